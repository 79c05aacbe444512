"""`kpce export`: chooses the edges, works out the nodes that they lead to, and hands them to a format."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import pyarrow as pa

from kpce_ray.config import ExportSettings
from kpce_ray.decisions.discovery import GraphDecisions
from kpce_ray.decisions.store import Decisions
from kpce_ray.errors import KpceError
from kpce_ray.graph.edges import apply_decisions, load_cancelled, load_names, load_nesting, with_lemmas
from kpce_ray.graph.export import flat, rdf
from kpce_ray.graph.export.quickstatements import write_quickstatements
from kpce_ray.graph.export.relations import load_relations
from kpce_ray.graph.hierarchy import PLACED, drop_circular, uphold_rejections
from kpce_ray.graph.linking.links import Links, load_linked
from kpce_ray.outputs.all_edges import ALL_EDGES, edges_keyed, with_edge_keys
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.tables import ADDED, REMOVED, SCHEMAS
from kpce_ray.records import ExportFilter, ExportFormat
from kpce_ray.storage.files import Location, copy_together, is_stream, is_within
from kpce_ray.tables.scratch import Scratch, keyed, scratch, with_keys

_FILTERS = {
    "new": "NOT known AND coalesce(status, 'new') = 'new'",
    "accepted": "verdict",
    "added": "(entity_id, key) IN (SELECT (entity_id, key) FROM added)",
    "removed": "true",
    "spans": "type_id ISNULL",
    "types": "type_id NOTNULL",
}
_NAMING = pa.schema(map(ALL_EDGES.field, ("entity_id", "concept", "type_id", "language")))
# A removed span still holds if a type of its name stands, and the other way round. So does a type under another id.
_STILL_STANDING = """
    DELETE FROM chosen a USING standing b WHERE a.entity_id = b.entity_id
        AND (a.lemma = b.lemma OR a.concept_key = b.key)
        AND coalesce(a.type_id, b.type_id) NOTNULL AND (a.type_id <> a.concept AND b.type_id <> b.concept) IS NOT true
"""
# A span takes in the types that lead to its node, and of other such types the likeliest stays.
_MERGE = """
    CREATE TABLE types AS SELECT DISTINCT ON (entity_id, node) entity_id, node, key, verdict, relation
        FROM chosen WHERE type_id NOTNULL ORDER BY entity_id, node, verdict NULLS LAST, score DESC, key;
    UPDATE chosen a SET kind = 'both', verdict = coalesce(a.verdict, b.verdict),
        relation = if(a.relation = 'unclear', b.relation, a.relation)
    FROM types b WHERE type_id ISNULL AND a.entity_id = b.entity_id AND a.node = b.node;
    DELETE FROM chosen WHERE type_id NOTNULL AND (
        (entity_id, key) NOT IN (SELECT (entity_id, key) FROM types)
        OR (entity_id, node) IN (SELECT (entity_id, node) FROM chosen WHERE kind = 'both')
    )
"""
_NODES = """
    CREATE TABLE node_labels AS SELECT node, language, bool_or(is_class) AS is_class, min(label) AS label FROM (
        SELECT DISTINCT node, label_language AS language, is_class,
            CASE WHEN is_class THEN coalesce(class_label, name) ELSE name END AS label
        FROM chosen
        UNION SELECT parent, NULL, parent_is_class, parent_label FROM subclasses
    ) GROUP BY node, language QUALIFY language NOTNULL OR count(language) OVER (PARTITION BY node) = 0;
    CREATE VIEW nodes AS SELECT node, bool_or(is_class) AS is_class, min(label) AS label FROM node_labels GROUP BY node;
    CREATE VIEW subjects AS SELECT entity_id, entity_name, min(language) AS language FROM chosen GROUP BY ALL
"""


@dataclass(frozen=True)
class ExportSummary:
    """What an export wrote and left out. `decisions` is the folder of decisions that it applied, if there were any.

    `types` are those of the `edges` that only a type gives.
    `relations` counts the edges that make their entity an instance, a subclass or neither for sure. `implying` edges
    would bring back a rejected one by inference, and `cancelled` ones follow a word such as "fake". `proposals` are
    subclass edges that await review. The last three fields are only for QuickStatements.
    """

    out: Location
    decisions: Location | None
    linked: bool
    edges: int
    relations: dict[str, int] = field(default_factory=dict)
    types: int = 0
    subclasses: int | None = None
    rejected: int = 0
    implying: int = 0
    cancelled: int = 0
    circular: int = 0
    proposals: int = 0
    statements: int | None = None
    accepted: int = 0
    left_out: dict[str, int] = field(default_factory=dict)


def export_output(
    output: FinishedOutput,
    form: str,
    out: Location,
    only: Collection[str],
    given: Location | None,
    settings: ExportSettings,
    overwrite: bool,
) -> ExportSummary:
    """Write the edges and types that pass every filter in `only`, and that no verdict rules out."""
    _check(output, form, out, only)
    if given:
        Decisions.read(given, must_exist=True)
    decisions = (store := GraphDecisions(output, given)).read()
    links = None if "removed" in only else Links.find(output)
    if links and not links.is_current:
        raise KpceError(f"{links.folder} is from an earlier output in that folder. Run `kpce link` again.")
    with scratch() as db, TemporaryDirectory() as folder:
        load_linked(db, links, output.all_edges(REMOVED) if "removed" in only else output.standing_edges())
        apply_decisions(db, decisions)
        counts, local = _choose(db, output, only), Path(folder) / out.name
        if form != "quickstatements":  # That format takes whichever of a span and a type it can be sure of.
            db.run(_MERGE)
        relations = dict(db.run("SELECT relation, count(*) FROM chosen GROUP BY 1"))
        counts |= {"edges": sum(relations.values()), "types": db.count("chosen WHERE kind = 'type'")}
        counts |= {"relations": {} if "removed" in only else relations}
        counts |= _write(db, form, local, output, settings)
        _install({out / it.name: it for it in local.iterdir()} if local.is_dir() else {out: local}, overwrite)
    return ExportSummary(out, store.folder if decisions else None, links is not None, **counts)


def _check(output: FinishedOutput, form: str, out: Location, only: Collection[str]) -> None:
    for value, allowed in [(form, get_args(ExportFormat)), *((name, get_args(ExportFilter)) for name in only)]:
        if value not in allowed:
            raise KpceError(f"{value!r} is not one of {', '.join(allowed)}.")
    if {"added", "removed"}.intersection(only) and "added" not in output.manifest.counts:
        raise KpceError(f"{output.folder} has no added or removed edges. `kpce complete --previous` writes them.")
    if "removed" in only and (form != "csv" or {*only} - {"removed", "spans", "types"}):
        raise KpceError("Removed edges are a list to act on: use --format csv, and no other --only but spans or types.")
    if {"spans", "types"} <= {*only}:
        raise KpceError("No edge passes both --only spans and --only types. Leave them out to export both.")
    if any(is_within(out, output.folder / name) for name in (*SCHEMAS, "changes", "links", "manifest.json")):
        raise KpceError(f"{out} is part of the output. Choose another --out.")
    if form != "neo4j" and not out.is_file() and out.is_dir():
        raise KpceError(f"{out} is a folder. For {form}, --out names a file.")
    if form == "neo4j" and (out.is_file() or is_stream(out)):
        raise KpceError(f"{out} is not a folder. For neo4j, --out names one.")


def _choose(db: Scratch, output: FinishedOutput, only: Collection[str]) -> dict[str, Any]:
    """Make the tables `chosen`, `subclasses` and `nodes`, and count what is left out."""
    load_names(db)
    load_relations(db, output)
    db.load("added", edges_keyed(), map(with_edge_keys, output.all_edges(ADDED) if "added" in only else ()))
    wanted = " AND ".join(["true", *(_FILTERS[name] for name in only)])
    db.run(f"""
        CREATE VIEW placed AS FROM ({PLACED}) JOIN relations USING (entity_id, key);
        CREATE TABLE chosen AS SELECT *, if(type_id ISNULL, 'span', 'type') AS kind FROM placed WHERE {wanted}
    """)
    if "removed" in only:
        standing = (with_lemmas(with_keys(table.select(_NAMING.names))) for table in output.standing_edges())
        db.load("standing", keyed(_NAMING).append(pa.field("lemma", pa.string())), standing)
        db.run(_STILL_STANDING)
        return {}
    load_cancelled(db)
    load_nesting(db)
    reasons = {
        "rejected": "NOT verdict",
        "cancelled": "own_verdict ISNULL AND (entity_id, key) IN (SELECT (entity_id, key) FROM cancelled)",
    }
    counts = {name: db.run(f"DELETE FROM chosen WHERE {condition}")[0][0] for name, condition in reasons.items()}
    counts["circular"] = drop_circular(db)
    counts["implying"] = uphold_rejections(db, only_reviewed="accepted" in only)
    db.run(_NODES)
    counts["proposals"] = db.count("proposals WHERE accepted ISNULL")
    return counts


def _write(db: Scratch, form: str, file: Path, output: FinishedOutput, settings: ExportSettings) -> dict[str, Any]:
    if form == "quickstatements":
        return write_quickstatements(db, file, settings)
    if form == "csv":
        flat.write_csv(db, file)
        return {}
    if form == "neo4j":
        flat.write_neo4j(db, file)
    else:
        rdf.write_rdf(db, file, settings, output if form == "nquads" else None)
    return {"subclasses": db.count("subclasses")}


def _install(files: dict[Location, Path], overwrite: bool) -> None:
    def digest(file: Location) -> bytes:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest()  # type: ignore[call-overload]

    for target, file in files.items():
        is_at_risk = not overwrite and target.is_file() and not is_stream(target)
        if is_at_risk and digest(target) not in (digest(file), hashlib.sha256().digest()):
            raise KpceError(f"{target} holds something else. Choose another --out, or pass --overwrite.")
    copy_together(files)
