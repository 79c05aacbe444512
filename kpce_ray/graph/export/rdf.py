"""N-Triples, and N-Quads with provenance."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

import smart_open
from pyoxigraph import Literal, NamedNode

from kpce_ray.config import ExportSettings
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.tables.dumps.rdf import RDF_TYPE, RDFS
from kpce_ray.tables.dumps.wikidata import is_item
from kpce_ray.tables.ontologies.addresses import OBO_ADDRESS, obo_address
from kpce_ray.tables.scratch import Scratch

_TYPE, _LABEL, _SUBCLASS = (f"<{address}>" for address in (RDF_TYPE, f"{RDFS}label", f"{RDFS}subClassOf"))
_RELATIONS = {"instance": _TYPE, "subclass": _SUBCLASS, "unclear": "<urn:kpce:isA>"}
_GENERATED_BY = "<http://www.w3.org/ns/prov#wasGeneratedBy>"
_PROVENANCE = "concept", "score", "start", "end", "sentence", "known", "verdict", "kind"


def write_rdf(db: Scratch, file: Path, settings: ExportSettings, provenance: FinishedOutput | None) -> None:
    with smart_open.open(file, "w", encoding="utf-8", newline="\n") as stream:
        stream.writelines(f"{' '.join(terms)} .\n" for terms in _statements(db, settings, provenance))


def _statements(db: Scratch, settings: ExportSettings, provenance: FinishedOutput | None) -> Iterator[tuple[str, ...]]:
    """Yield each statement's terms. With provenance, each edge has a named graph, which the run's graph describes."""
    own_prefixes = _own_prefixes(db)

    def made(kind: str, name: str) -> str:
        is_plain = name.isascii() and name.replace("-", "").isalnum()
        return f"<{settings.base}{kind}/{name if is_plain else quote(name, safe='')}>"

    @lru_cache(maxsize=1)
    def given(kind: str, identifier: str) -> str:
        if settings.wikidata_ids and identifier.isascii() and is_item(identifier):
            return f"<http://www.wikidata.org/entity/{identifier}>"
        if address := obo_address(identifier, own_prefixes):
            return f"<{address}>"
        if identifier.startswith(("http://", "https://", "urn:")):
            with suppress(ValueError):
                return str(NamedNode(identifier))
        return made(kind, identifier)

    @lru_cache(maxsize=2**16)
    def node(identifier: str, is_class: bool) -> str:
        return given("class", identifier) if is_class else made("concept", identifier)

    run = made("run", provenance.fingerprint[:16]) if provenance else ""
    for name, value in provenance.manifest.fingerprints.items() if provenance else ():
        yield run, _term(name), _literal(value), run
    columns = [
        "entity_id",
        "relation",
        "node",
        "is_class",
        *(["edge_id", "language", *_PROVENANCE] if provenance else []),
    ]
    for edge in db.rows(f"""SELECT "{'", "'.join(columns)}" FROM chosen ORDER BY entity_id, key"""):
        triple = given("entity", edge["entity_id"]), _RELATIONS[edge["relation"]], node(edge["node"], edge["is_class"])
        if not provenance:
            yield triple
            continue
        graph = made("edge", edge["edge_id"])
        yield *triple, graph
        yield graph, _GENERATED_BY, run, run
        tags = dict.fromkeys(["sentence"] if edge["kind"] == "type" else ["sentence", "concept"], edge["language"])
        stated = (name for name in _PROVENANCE if edge[name] is not None)
        yield from ((graph, _term(name), _literal(edge[name], tags.get(name)), run) for name in stated)
    for row in db.rows("FROM subjects WHERE entity_name IS NOT NULL ORDER BY ALL"):
        yield given("entity", row["entity_id"]), _LABEL, _literal(row["entity_name"], row["language"])
    for row in db.rows("FROM node_labels ORDER BY node, language"):
        yield node(row["node"], row["is_class"]), _LABEL, _literal(row["label"], row["language"])
    for row in db.rows("FROM subclasses ORDER BY node, parent"):
        yield node(row["node"], row["is_class"]), _SUBCLASS, node(row["parent"], row["parent_is_class"])


def _own_prefixes(db: Scratch) -> set[str]:
    """The prefixes of the graph's OBO ontologies. Their terms have their address as an alias or a former id."""
    names = "SELECT unnest(aliases) AS name FROM classes UNION ALL SELECT unnest(former_ids) FROM facts"
    query = f"SELECT DISTINCT regexp_extract(name, $1, 1) FROM ({names}) WHERE regexp_full_match(name, $1)"
    return {prefix for (prefix,) in db.run(query, OBO_ADDRESS.pattern)}


def _term(name: str) -> str:
    return f"<urn:kpce:{name}>"


def _literal(value: Any, language: str | None = None) -> str:
    return str(Literal(round(value, 4) if isinstance(value, float) else value, language=language))
