"""Turns any table of edges or types into an output, to be linked, reviewed and exported like one of ours."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import pyarrow as pa

from kpce_ray.decisions.reviews import entity_id, type_id
from kpce_ray.errors import KpceError
from kpce_ray.graph.linking.job import link_output
from kpce_ray.graph.linking.links import ALL_LINKED
from kpce_ray.languages.codes import ENGLISH
from kpce_ray.languages.declared import own_rules
from kpce_ray.languages.detection import language_of
from kpce_ray.outputs.all_edges import edges_keyed, with_edge_keys
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.folder import MANIFEST, OutputFolder
from kpce_ray.outputs.heads import TYPE_COLUMNS
from kpce_ray.outputs.manifest import OutputManifest, RunSettings
from kpce_ray.outputs.tables import GRAPH_COLUMNS, SCHEMAS, at_threshold, select
from kpce_ray.outputs.writer import OutputWriter
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import Location, fingerprint, parent
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.dumps.chunks import read_whole
from kpce_ray.tables.dumps.wikidata import short_id
from kpce_ray.tables.fields import Layout, as_language, as_text, as_url, as_verdict, filled
from kpce_ray.tables.frames import MemoryFile
from kpce_ray.tables.hierarchy import Class
from kpce_ray.tables.parquet import conformed
from kpce_ray.tables.scratch import Scratch, in_batches, scratch
from kpce_ray.tables.sources import Readable
from kpce_ray.tables.spreadsheets import from_cell

MAX_ENTITY_EDGES = 1000
FACT_COLUMNS = [*GRAPH_COLUMNS, *TYPE_COLUMNS]

_ROWS = pa.schema([*ALL_LINKED, ("is_class", pa.bool_()), ("url", pa.string()), ("detected", pa.string())])
_MATCHES, _STATUSES = ("id", "label", "alias", "head", "decided"), ("known", "implied", "new")
# The table's types are accepted at any threshold up to their score. The model's other candidates are kept as clues
# for linking, and their `narrower_score` is such that no threshold accepts them.
_ENTITIES = """
    SELECT entity_id, coalesce(own.entity_name, facts.entity_name) AS entity_name, 'ok' AS status, topic, language,
        coalesce(candidates, []) AS candidates, concept_ids, coalesce(types, []) AS type_candidates,
        [
            struct_update(it, narrower_score := 2::FLOAT) FOR it IN list_concat(facts.type_candidates, broader_types)
        ] AS broader_types,
        coalesce(facts.concepts, own.concepts, []) AS concepts, digest, instance_of, subclass_of, former_ids,
        coalesce(own.is_class, facts.is_class) AS is_class, coalesce(own.url, facts.url) AS url
    FROM (
        SELECT entity_id, min(entity_name) AS entity_name, min(topic) AS topic, bool_or(is_class) AS is_class,
            min(url) AS url, min(language) AS language, list(concept ORDER BY concept) FILTER (known) AS concepts,
            list(struct_pack(concept, start, "end", score, known, sentence, sentence_start) ORDER BY score DESC, key)
                FILTER (type_id ISNULL) AS candidates,
            list(struct_pack(
                class_id := type_id, class_label := concept, score, known, start, "end", sentence, sentence_start,
                narrower_score := -1, contradicted := false
            ) ORDER BY score DESC, key) FILTER (type_id NOTNULL) AS types
        FROM edges SEMI JOIN (FROM shards WHERE shard = ?) USING (entity_id) GROUP BY entity_id
    ) own LEFT JOIN facts USING (entity_id) ORDER BY entity_id
"""
_SHARD_EDGES = 200_000


def store_edges(
    tables: Sequence[Readable],
    facts: pa.Table | None,
    out: Location,
    encoding: str,
    overwrite: bool,
    on_progress: OnProgress,
) -> FinishedOutput:
    """Store tables of edges and types as an output, with any links in them. `facts` has some FACT_COLUMNS."""
    with scratch() as db:
        digest, described = _load(db, tables, encoding), select("entities", FACT_COLUMNS)
        db.load("facts", described, [] if facts is None else [conformed(facts, described)])
        released = "SELECT * EXCLUDE (concept_ids, type_candidates, broader_types) FROM facts"  # As 0.5.0 hashed them.
        hashed = f"SELECT bit_xor(hash(it)) FROM ({released}) it"
        target = OutputFolder(out, {"input": fingerprint([digest, db.run(hashed)]), "model": "none"})
        settings = RunSettings(threshold=0, candidate_floor=0)
        if db.count("edges WHERE type_id NOTNULL"):
            settings["type_threshold"] = 0

        def build(_: Confirm) -> OutputManifest:
            output, receipts = OutputWriter(target), []
            for (shard,) in db.run("SELECT DISTINCT shard FROM shards ORDER BY 1"):
                entities = conformed(pa.concat_tables(db.tables(_ENTITIES, shard)), SCHEMAS["entities"])
                rows = at_threshold(entities, 0, 0) | {"rejects": SCHEMAS["rejects"].empty_table()}
                receipts.append(output.save(f"0-{shard:06}", rows))
            return output.manifest(db.count("shards"), 0, receipts, settings, _origin(tables[0]))

        stored = FinishedOutput(out, target.ensure(build, overwrite))
        query = "SELECT class_id, min(class_label), bool_or(occupation) FROM edges GROUP BY 1 ORDER BY 1"
        if classes := [
            Class(key, label, [], [], None, occupation, 0) for key, label, occupation in db.run(query) if key
        ]:

            def given(condition: str) -> Iterator[pa.Table]:
                return db.tables(f"FROM edges WHERE {condition} ORDER BY entity_id, key")

            link_output(stored, classes, on_progress, has_all_classes=False, given=given)
    return stored


def _load(db: Scratch, tables: Sequence[Readable], encoding: str) -> str:
    """Make the tables `edges` and `shards`, and return a fingerprint. A repeated edge keeps its highest-scoring row."""
    digest = hashlib.sha256()

    def parts() -> Iterator[pa.Table]:
        for rows in in_batches(read_whole("edges", tables, EDGES_LAYOUT, encoding)):
            digest.update(repr(rows).encode())
            for row in rows:
                if "language" not in row and "sentence" in row:
                    row["detected"] = _detected(row["sentence"])
            yield with_edge_keys(pa.Table.from_pylist(rows, _ROWS))

    db.load("given", edges_keyed(_ROWS), parts())
    if not isinstance(tables[0], MemoryFile) and not db.count("given"):
        raise KpceError(f"There are no edges in {tables[0]}.")
    db.run(f"""
        CREATE TABLE spoken AS SELECT entity_id, coalesce(min(language), arg_min(detected, (start, detected))) AS code
            FROM given GROUP BY entity_id;
        UPDATE given SET language = nullif(code, '') FROM spoken
            WHERE given.entity_id = spoken.entity_id AND code NOTNULL;
        CREATE TABLE edges AS FROM given
            QUALIFY row_number() OVER (PARTITION BY entity_id, key ORDER BY score DESC, rowid) = 1;
        CREATE TABLE shards AS SELECT entity_id, count(*) AS size,
            (sum(count(*)) OVER (ORDER BY entity_id) // {_SHARD_EDGES})::INT AS shard FROM edges GROUP BY entity_id
    """)
    if crowded := db.run("SELECT entity_id, size FROM shards WHERE size > ? LIMIT 1", MAX_ENTITY_EDGES):
        raise KpceError(
            f"The entity {crowded[0][0]!r:.80} has {crowded[0][1]:,} edges. The most is {MAX_ENTITY_EDGES:,}."
        )
    return digest.hexdigest()


@lru_cache(maxsize=2**8)
def _detected(sentence: str) -> str:
    """A sentence's language. It is empty for English and Chinese, of which the first is also the guess in any doubt."""
    return own_rules(language_of(sentence, [ENGLISH])) or ""


def _origin(table: Readable) -> dict[str, list[str]]:
    """An `origin` that keeps decisions beside the file or its output or, for memory, in the working directory."""
    if isinstance(table, MemoryFile):
        return {"home": [str(Path.cwd())]}
    homes = [table]
    for _ in range(4):
        homes.append(parent(homes[-1]))
    above = (
        home for folder, home in pairwise(homes[1:]) if (folder / MANIFEST).is_file() and (folder / "edges").is_dir()
    )
    return {"home": [str(next(above, homes[1]))]}


def _edge(values: Mapping[str, Any], _source: str, _line: int) -> dict[str, Any]:
    if as_verdict("verdict", values) is False:
        raise ValueError("the verdict is no. Give a reviewed sheet to `kpce review --verdicts`, or leave that row out")
    row: dict[str, Any] = {name: as_text(name, values.get(name)) or None for name in ("entity_name", "topic")}
    class_id, label = type_id(values), "concept"
    if class_id and not (as_text(label, values.get(label)) or "").strip():  # A row of an output's `types` has no link.
        values, label = {**values, "class_id": None}, "class_label"
    row |= {"entity_id": from_cell(entity_id(values)), "concept": from_cell(filled(label, values))}
    row |= {"known": bool(as_verdict("known", values)), "is_class": as_verdict("is_class", values)}
    score = _number("score", values)
    row |= {"score": 1 if score is None else score, "url": as_url(values.get("url"))}
    row |= {"language": language} if (language := as_language(values.get("language"))) else {}
    if class_id:
        row |= {"type_id": class_id if class_id == row["concept"] else short_id(class_id)} | _type_place(values)
    return row | ({} if class_id else _place(values, row["concept"])) | _link(values, row["known"])


def _type_place(values: Mapping[str, Any]) -> dict[str, Any]:
    """A type's offsets and sentence, as columns. With no offsets within the sentence, all of it is the evidence."""
    start, end, first = (_number(name, values) for name in ("start", "end", "sentence_start"))
    if not (sentence := as_text("sentence", values.get("sentence"))):
        return {}
    if start is None or end is None or first is None or not first <= start <= end <= first + len(sentence):
        start = first = first or 0
        end = start + len(sentence)
    return {"start": int(start), "end": int(end), "sentence": sentence, "sentence_start": int(first)}


def _place(values: Mapping[str, Any], concept: str) -> dict[str, Any]:
    """An edge's offsets and sentence, as columns. The sentence is kept only if it holds the concept."""
    start, first, sentence = (
        _number("start", values),
        _number("sentence_start", values),
        as_text("sentence", values.get("sentence")) or "",
    )
    within = int(start - first) if start is not None and first is not None else -1
    within = within if within >= 0 and sentence.startswith(concept, within) else sentence.find(concept)
    if start is None and within < 0:
        return {}
    start = within if start is None else int(start)
    evidence = {"sentence": sentence, "sentence_start": start - within} if within >= 0 else {}
    end = max(int(_number("end", values) or 0), start + len(concept))  # It also counts markup within the concept.
    return {"start": start, "end": end, **evidence}


def _link(values: Mapping[str, Any], known: bool) -> dict[str, Any]:
    """A row's values for the columns that `kpce link` adds. A class with no `match` counts as matched by label."""
    class_id, label, match, status, class_status = (
        (as_text(name, values.get(name)) or "").strip()
        for name in ("class_id", "class_label", "match", "status", "class_status")
    )
    status = status if status in _STATUSES else "known" if known else "new"
    link: dict[str, Any] = {name: bool(as_verdict(name, values)) for name in ("occupation", "human", "sure")}
    link["status"] = status
    if not class_id:
        return link | {"match": "ambiguous" if match == "ambiguous" else "none"}
    link |= {
        "class_id": short_id(class_id),
        "class_label": label or None,
        "match": match if match in _MATCHES else "label",
    }
    return link | {"class_status": class_status if class_status in _STATUSES else status}


def _number(field: str, values: Mapping[str, Any]) -> float | None:
    if not (text := (as_text(field, values.get(field)) or "").strip()):
        return None
    with suppress(ValueError):
        if 0 <= (number := float(text.replace(",", "."))) < 2**30:
            return number
    raise ValueError(f"{field} is {text[:40]!r}, not a number from 0 up")


EDGES_LAYOUT = Layout(
    {name: tuple(dict.fromkeys([name, name.replace("_", " ")])) for name in (*_ROWS.names[:-1], "verdict")}
    | {"entity_id": ("entity_id", "entity id", "id"), "entity_name": ("entity_name", "entity name", "name")}
    | {"edge": ("concept", "class_label", "class label")},
    ("edge", "entity_id"),
    _edge,
    ragged=True,
)
