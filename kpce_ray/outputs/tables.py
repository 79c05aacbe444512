"""An output's tables, and how a shard's results become their rows."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.concept_head.classes import ClassIndex
from kpce_ray.outputs.heads import CANDIDATE, HEADS, TYPE, TYPE_COLUMNS
from kpce_ray.records import Entity, Reject, Result
from kpce_ray.storage.files import Location
from kpce_ray.tables.parquet import REJECTS, conformed, read_parquets, rejects_table
from kpce_ray.tables.shards import text_digest

_TEXT, _TEXTS = pa.string(), pa.list_(pa.string())
_NAMED = pa.schema({"entity_id": _TEXT, "entity_name": _TEXT})
_ANSWERS = [field for head in HEADS.values() for field in head.schema]
_READING = pa.schema({"truncated": pa.bool_(), "chars_read": pa.int32(), "language": _TEXT})
_PLACE = pa.schema({"source": _TEXT, "line": pa.int64(), "concepts": _TEXTS})
_GRAPH = pa.schema(
    {"instance_of": _TEXTS, "subclass_of": _TEXTS, "is_class": pa.bool_(), "former_ids": _TEXTS, "url": _TEXT}
    | {"concept_ids": _TEXTS}
)
SCHEMAS = {
    "edges": pa.schema([*_NAMED, *CANDIDATE.fields[:4], ("topic", _TEXT), *CANDIDATE.fields[4:], ("language", _TEXT)]),
    "entities": pa.schema([*_NAMED, ("status", _TEXT), *_ANSWERS, *_READING, *_PLACE, ("digest", pa.int64()), *_GRAPH]),
    "types": pa.schema([*_NAMED, *TYPE.fields[:8], ("language", _TEXT)]),
    "rejects": REJECTS,
}
RESULT_COLUMNS = ["digest", "status", *(field.name for field in _ANSWERS), *_READING.names]
"""The columns of `entities` that hold the model's results, which a refresh can reuse."""
HEAD_INPUTS = ["entity_id", "concepts", "concept_ids"]
"""The columns of `entities` on which the heads' columns depend, besides the text and its language."""
GRAPH_COLUMNS = [*_NAMED.names, "concepts", "digest", *_GRAPH.names]
"""The columns of `entities` that hold what the input said of an entity."""

ADDED, REMOVED, KEPT = "changes/added", "changes/removed", "changes/kept"
ABSENT, RENAMED = "changes/absent", "changes/renamed"
OF_TYPES = {"edges": "types"} | {name: name.replace("/", "/types_") for name in (ADDED, REMOVED, KEPT)}
"""For each table of edges, the table that says the same of types."""
CHANGES = {
    **dict.fromkeys([ADDED, REMOVED, KEPT], SCHEMAS["edges"]),
    **{OF_TYPES[name]: SCHEMAS["types"] for name in (ADDED, REMOVED, KEPT)},
    ABSENT: pa.schema([SCHEMAS["entities"].field(name) for name in GRAPH_COLUMNS]),
    RENAMED: pa.schema(dict.fromkeys(["former_id", "entity_id", "reason"], _TEXT)),
}
"""The schemas of a refresh's tables. ABSENT has the entities that have left the input but whose edges are kept."""

Tables: TypeAlias = dict[str, pa.Table]
"""A shard's rows, by table."""

_FILES_AT_ONCE = 32


def entity_rows(entities: Sequence[Entity], results: Sequence[Result], classes: ClassIndex) -> pa.Table:
    """Build rows of `entities`. A row depends on no other, so they can be built in any batches."""
    columns = {name: [getattr(it, name) for it in results] for name in ["status", *_READING.names]}
    for head in HEADS.values():
        answers = head.columns(entities, results, classes)
        columns |= dict(zip(answers.column_names, answers.columns, strict=True))
    return with_entities(entities, columns | {"digest": [*map(text_digest, entities)]})


def with_entities(entities: Sequence[Entity], answers: pa.Table | Mapping[str, Any]) -> pa.Table:
    """Make rows of `entities` from the RESULT_COLUMNS of `answers`, and from what the input says of each entity."""
    columns: dict[str, Any] = {"entity_id": [it.id for it in entities], "entity_name": [it.name for it in entities]}
    columns |= {name: [*map(attrgetter(name), entities)] for name in [*_PLACE.names, *_GRAPH.names]}
    return pa.table(columns | {name: answers[name] for name in RESULT_COLUMNS}, schema=SCHEMAS["entities"])


def joined_rows(parts: Sequence[pa.Table]) -> pa.Table:
    return pa.concat_tables(parts or [SCHEMAS["entities"].empty_table()])


def tables_of_rows(rows: pa.Table, rejects: Sequence[Reject], threshold: float, type_threshold: float | None) -> Tables:
    """A shard's tables, from its rows of `entities`. Their files are the same however the rows were batched."""
    return {**at_threshold(rows.combine_chunks(), threshold, type_threshold), "rejects": rejects_table(rejects)}


def at_threshold(entities: pa.Table, threshold: float, type_threshold: float | None = None) -> Tables:
    """Apply the thresholds to rows of `entities`. Return their edges, their types, and the rows with a new status."""
    candidates = entities["candidates"].combine_chunks()
    found = candidates.flatten()
    accepted = pc.greater_equal(found.field("score").cast(pa.float64()), threshold)
    owners = pc.list_parent_indices(candidates).filter(accepted)
    edges = pa.Table.from_struct_array(found.filter(accepted))
    for name in (*_NAMED.names, "topic", "language"):
        edges = edges.append_column(name, entities[name].take(owners))
    has_edges = np.isin(np.arange(len(entities)), owners.to_numpy())
    was_read = pc.is_in(entities["status"], pa.array(["ok", "no_concepts"]))
    status = pc.if_else(was_read, pc.if_else(has_edges, "ok", "no_concepts"), entities["status"])
    entities = entities.set_column(entities.schema.get_field_index("status"), "status", status)
    types = SCHEMAS["types"].empty_table() if type_threshold is None else accepted_types(entities, type_threshold)
    return {"edges": edges.select(SCHEMAS["edges"].names), "entities": entities, "types": types}


def accepted_types(entities: pa.Table, threshold: float) -> pa.Table:
    """The rows of `types`: what `Type.is_accepted` accepts, less the classes that the graph contradicts."""
    score, narrower = (pc.field(name).cast(pa.float64()) for name in ("score", "narrower_score"))
    lists = [entities[name].combine_chunks() for name in TYPE_COLUMNS]
    found = pa.concat_tables(
        pa.Table.from_struct_array(it.flatten()).append_column("owner", pc.list_parent_indices(it)) for it in lists
    )
    found = found.filter((score >= threshold) & (narrower < threshold) & ~pc.field("contradicted"))
    found = found.sort_by([("owner", "ascending"), ("score", "descending")])
    for name in {*_NAMED.names, "language"}.intersection(entities.column_names):
        found = found.append_column(name, entities[name].take(found["owner"]))
    return conformed(found, SCHEMAS["types"])


def result_of(row: Mapping[str, Any]) -> Result:
    """Rebuild a `Result` from a row of `entities`. It has no `concepts` or `types`, which depend on the thresholds."""
    answers = {name: value for head in HEADS.values() for name, value in head.answer(row).items()}
    return Result(row["status"], **answers, **{name: row[name] for name in _READING.names if name in row})


def select(table: str, columns: Sequence[str] | None) -> pa.Schema:
    schema = (SCHEMAS | CHANGES)[table]
    return pa.schema([schema.field(name) for name in columns]) if columns else schema


def read_tables(files: Sequence[Location], table: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """Read some files of one of an output's tables, and yield them joined a few at a time."""
    schema = select(table, columns)
    for start in range(0, len(files), _FILES_AT_ONCE):
        some = files[start : start + _FILES_AT_ONCE]
        alike = groupby(read_parquets(some, columns), attrgetter("schema"))
        yield pa.concat_tables(conformed(pa.concat_tables(tables), schema) for _, tables in alike)


def files_of(folder: Location, files: Iterable[str], table: str) -> list[Location]:
    return [folder / file for file in files if file.startswith(f"{table}/")]


def evidence(edge: dict[str, Any]) -> tuple[str, str, str]:
    """Split a sentence into the text before an edge's or a type's offsets, the text within them, and the rest.

    An edge of format 1 has no sentence, and nor need one from a user's table.
    """
    if edge["sentence"] is None:
        return "", "" if edge.get("type_id") else edge["concept"], ""
    start, end = (edge[key] - edge["sentence_start"] for key in ("start", "end"))
    if not edge.get("type_id") and edge["sentence"].startswith(edge.get("concept") or "\0", start):
        end = start + len(edge["concept"])  # The offsets also count any markup within the concept.
    return edge["sentence"][:start], edge["sentence"][start:end], edge["sentence"][end:]
