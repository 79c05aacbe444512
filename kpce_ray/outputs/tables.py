"""An output's tables, and how a shard's results become their files."""

import io
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from kpce_ray.errors import damage_in
from kpce_ray.languages.nouns import name_key
from kpce_ray.languages.text import sentences
from kpce_ray.records import Concept, Result, Status
from kpce_ray.storage.files import Location, in_parallel, write_bytes
from kpce_ray.tables.shards import Shard, text_digest

_SPAN = [("concept", pa.string()), ("start", pa.int32()), ("end", pa.int32()), ("score", pa.float32())]
_ENTITY = [("entity_id", pa.string()), ("entity_name", pa.string())]
_ORIGIN = [("source", pa.string()), ("line", pa.int64())]
_SENTENCE = [("sentence", pa.string()), ("sentence_start", pa.int32())]
_TEXTS = pa.list_(pa.string())
_GRAPH = [("instance_of", _TEXTS), ("subclass_of", _TEXTS), ("is_class", pa.bool_())]
_GRAPH += [("former_ids", _TEXTS), ("url", pa.string())]
SCHEMAS = {
    "edges": pa.schema([*_ENTITY, *_SPAN, ("topic", pa.string()), ("known", pa.bool_()), *_SENTENCE]),
    "entities": pa.schema(
        [
            *_ENTITY,
            ("status", pa.string()),
            ("topic", pa.string()),
            ("candidates", pa.list_(pa.struct([*_SPAN, ("known", pa.bool_()), *_SENTENCE]))),
            ("truncated", pa.bool_()),
            ("chars_read", pa.int32()),
            *_ORIGIN,
            ("concepts", pa.list_(pa.string())),
            ("digest", pa.int64()),
            *_GRAPH,
        ]
    ),
    "rejects": pa.schema([*_ORIGIN, ("reason", pa.string()), ("record", pa.string())]),
}
ADDED, REMOVED, KEPT = "changes/added", "changes/removed", "changes/kept"
"""A refresh's tables, with the columns of `edges`."""
ABSENT, RENAMED = "changes/absent", "changes/renamed"
GRAPH_COLUMNS = ["entity_id", "entity_name", "concepts", "digest", *(name for name, _ in _GRAPH)]
CHANGES = dict.fromkeys([ADDED, REMOVED, KEPT], SCHEMAS["edges"]) | {
    ABSENT: pa.schema([SCHEMAS["entities"].field(name) for name in GRAPH_COLUMNS]),
    RENAMED: pa.schema(dict.fromkeys(["former_id", "entity_id", "reason"], pa.string())),
}
"""ABSENT has what the graph last said of the entities that have kept edges and are no longer in the input."""
RESULT_COLUMNS = ["digest", "status", "topic", "candidates", "truncated", "chars_read"]
FORMAT_VERSION = 3
REBUILD = "Run the command that wrote it again, with --overwrite."

_CONTEXT_CHARS = 250
_FILES_AT_ONCE = 32

Tables: TypeAlias = dict[str, list[dict[str, Any]]]
"""A shard's rows, by table."""


@dataclass(frozen=True)
class Receipt:
    """What was written for a shard: the rows in each file, and counts for the manifest."""

    files: dict[str, int]
    counts: dict[str, int]
    format_version: int = FORMAT_VERSION


def table_bytes(table: str, rows: list[dict[str, Any]]) -> bytes:
    return parquet_bytes(pa.Table.from_pylist(rows, SCHEMAS[table]))


def write_table(folder: Location, table: str, part: str, rows: list[dict[str, Any]], like: str | None = None) -> str:
    """Write one file of a table, and return its path within `folder`."""
    file = f"{table}/part-{part}.parquet"
    write_bytes(folder / file, table_bytes(like or table, rows))
    return file


def parquet_bytes(table: pa.Table) -> bytes:
    content = io.BytesIO()
    pq.write_table(table, content, compression="zstd")
    return content.getvalue()


def read_parquet(file: Location, columns: Sequence[str] | None = None) -> pa.Table:
    with _reading(file):
        return pq.ParquetFile(pa.BufferReader(file.read_bytes())).read(columns, use_threads=False)


@contextmanager
def _reading(file: Location) -> Iterator[None]:
    with damage_in(file, REBUILD):
        try:
            yield
        except OSError:
            if not file.is_file():
                raise ValueError("it is missing") from None
            raise


def select(table: str, columns: Sequence[str] | None) -> pa.Schema:
    schema = (SCHEMAS | CHANGES)[table]
    return pa.schema([schema.field(name) for name in columns]) if columns else schema


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """What an older format lacks is null."""
    names = table.column_names
    return pa.table(
        [table[it.name].cast(it.type) if it.name in names else pa.nulls(len(table), it.type) for it in schema],
        schema=schema,
    )


def read_tables(files: Sequence[Location], table: str, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """Some files of one of an output's tables, a few at a time."""
    schema = select(table, columns)
    for start in range(0, len(files), _FILES_AT_ONCE):
        some = files[start : start + _FILES_AT_ONCE]
        yield pa.concat_tables(in_parallel(lambda file: conformed(read_parquet(file, columns), schema), some))


def files_of(folder: Location, files: Iterable[str], table: str) -> list[Location]:
    return [folder / file for file in files if file.startswith(f"{table}/")]


def count_rows(file: Location) -> int:
    with _reading(file), file.open("rb") as stream:
        return pq.read_metadata(stream).num_rows


def shard_tables(shard: Shard, results: Sequence[Result]) -> Tables:
    edges, entities = [], []
    for entity, result in zip(shard.entities, results, strict=True):
        known = {name_key(concept) for concept in entity.concepts}
        text = entity.abstract or ""
        reach = max((concept.end for concept in result.candidates), default=0)
        cuts = [0, *(end for _, end in sentences(text[: reach + 2 * _CONTEXT_CHARS]))] if reach else []
        candidates = {concept: _span(concept, known, text, cuts) for concept in result.candidates}
        entities.append(
            {
                "entity_id": entity.id,
                "entity_name": entity.name,
                "status": result.status,
                "topic": result.topic,
                "candidates": list(candidates.values()),
                "truncated": result.truncated,
                "chars_read": result.chars_read,
                "source": entity.source,
                "line": entity.line,
                "concepts": entity.concepts,
                "digest": text_digest(entity),
                "instance_of": entity.instance_of,
                "subclass_of": entity.subclass_of,
                "is_class": entity.is_class,
                "former_ids": entity.former_ids,
                "url": entity.url,
            }
        )
        edges += edges_of(entities[-1], [candidates[concept] for concept in result.concepts])
    return {"edges": edges, "entities": entities, "rejects": [asdict(reject) for reject in shard.rejects]}


def edges_of(entity: dict[str, Any], accepted: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The rows of `edges` for a row of `entities` and some of its candidates."""
    shared = {column: entity[column] for column in ("entity_id", "entity_name", "topic")}
    return [shared | candidate for candidate in accepted]


def write_shard(folder: Location, part: str, tables: Tables) -> Receipt:
    counts = Counter[str](entity["status"] for entity in tables["entities"])
    counts.update({table: len(rows) for table, rows in tables.items()})
    counts["new_edges"] = sum(not edge["known"] for edge in tables["edges"])
    return Receipt(
        {write_table(folder, table, part, rows): len(rows) for table, rows in tables.items() if rows},
        dict(counts),
    )


def _span(found: Concept, known: set[str], text: str, cuts: list[int]) -> dict[str, Any]:
    start = max(cuts[bisect_right(cuts, found.start) - 1], found.start - _CONTEXT_CHARS)
    end = min(cuts[bisect_left(cuts, found.end)], found.end + _CONTEXT_CHARS)
    is_known = bool(known) and name_key(found.concept) in known
    return {
        "concept": found.concept,
        "start": found.start,
        "end": found.end,
        "score": found.score,
        "known": is_known,
        "sentence": text[start : found.end] + text[found.end : end].rstrip(),
        "sentence_start": start,
    }


def evidence(edge: dict[str, Any]) -> tuple[str, str, str]:
    """An edge's sentence before its concept, the concept, and the rest. Format 1 has no sentences."""
    if edge["sentence"] is None:
        return "", edge["concept"], ""
    start, end = (edge[key] - edge["sentence_start"] for key in ("start", "end"))
    return edge["sentence"][:start], edge["concept"], edge["sentence"][end:]


def result_of(row: dict[str, Any], threshold: float) -> Result:
    """What gave a row of `entities`, at some threshold."""
    candidates = tuple(Concept(it["concept"], it["start"], it["end"], it["score"]) for it in row["candidates"])
    concepts = tuple(concept for concept in candidates if concept.score >= threshold)
    return Result(
        status_of(row, bool(concepts)), row["topic"], concepts, candidates, row["chars_read"], row["truncated"]
    )


def status_of(row: dict[str, Any], has_edges: bool) -> Status:
    return row["status"] if row["status"] not in ("ok", "no_concepts") else "ok" if has_edges else "no_concepts"


def sample_edges(out: Location, files: Sequence[str], entities: int = 5) -> dict[str, list[str]]:
    """The new concepts of the first few entities that have some, under the entity's name or id."""
    found: dict[str, list[str]] = {}
    for file in [file for file in files if file.startswith("edges/")][:entities]:
        for edge in read_parquet(out / file).slice(0, 1000).to_pylist():
            key = edge["entity_name"] or edge["entity_id"]
            if not edge["known"] and (key in found or len(found) < entities):
                found.setdefault(key, []).append(edge["concept"])
    return found
