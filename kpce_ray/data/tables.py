"""The three output tables, and how a shard's results become their files."""

import io
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.parquet as pq

from kpce_ray.data.shards import Shard
from kpce_ray.errors import KpceError
from kpce_ray.records import Concept, Result
from kpce_ray.storage.files import Location, write_bytes
from kpce_ray.text import concept_key

_SPAN = [("concept", pa.string()), ("start", pa.int32()), ("end", pa.int32()), ("score", pa.float32())]
_ENTITY = [("entity_id", pa.string()), ("entity_name", pa.string())]
_ORIGIN = [("source", pa.string()), ("line", pa.int64())]
SCHEMAS = {
    "edges": pa.schema([*_ENTITY, *_SPAN, ("topic", pa.string()), ("known", pa.bool_())]),
    "entities": pa.schema(
        [
            *_ENTITY,
            ("status", pa.string()),
            ("topic", pa.string()),
            ("candidates", pa.list_(pa.struct([*_SPAN, ("known", pa.bool_())]))),
            ("truncated", pa.bool_()),
            ("chars_read", pa.int32()),
            *_ORIGIN,
        ]
    ),
    "rejects": pa.schema([*_ORIGIN, ("reason", pa.string()), ("record", pa.string())]),
}

Tables: TypeAlias = dict[str, list[dict[str, Any]]]
"""A shard's rows, by table."""


@dataclass(frozen=True)
class Receipt:
    """What was written for a shard: the rows in each file, and counts for the manifest."""

    files: dict[str, int]
    counts: dict[str, int]


def table_bytes(table: str, rows: list[dict[str, Any]]) -> bytes:
    return parquet_bytes(pa.Table.from_pylist(rows, SCHEMAS[table]))


def write_table(folder: Location, table: str, part: str, rows: list[dict[str, Any]]) -> str:
    """Write one file of a table, and return its path within `folder`."""
    file = f"{table}/part-{part}.parquet"
    write_bytes(folder / file, table_bytes(table, rows))
    return file


def parquet_bytes(table: pa.Table) -> bytes:
    content = io.BytesIO()
    pq.write_table(table, content, compression="zstd")
    return content.getvalue()


def read_parquet(file: Location) -> pa.Table:
    try:
        return pq.ParquetFile(pa.BufferReader(file.read_bytes())).read()
    except (FileNotFoundError, pa.ArrowException) as error:
        raise KpceError(f"Cannot read {file}: {error}") from None


def count_rows(file: Location) -> int:
    with file.open("rb") as stream:
        return pq.read_metadata(stream).num_rows


def shard_tables(shard: Shard, results: Sequence[Result]) -> Tables:
    edges, entities = [], []
    for entity, result in zip(shard.entities, results, strict=True):
        known = {concept_key(concept) for concept in entity.concepts}
        candidates = {concept: _span(concept, known) for concept in result.candidates}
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


def _span(found: Concept, known: set[str]) -> dict[str, Any]:
    is_known = bool(known) and concept_key(found.concept) in known
    return {
        "concept": found.concept,
        "start": found.start,
        "end": found.end,
        "score": found.score,
        "known": is_known,
    }


def sample_edges(out: Location, files: Sequence[str], entities: int = 5) -> dict[str, list[str]]:
    """The new concepts of the first few entities that have some, under the entity's name or id."""
    found: dict[str, list[str]] = {}
    for file in [file for file in files if file.startswith("edges/")][:entities]:
        for edge in read_parquet(out / file).slice(0, 1000).to_pylist():
            key = edge["entity_name"] or edge["entity_id"]
            if not edge["known"] and (key in found or len(found) < entities):
                found.setdefault(key, []).append(edge["concept"])
    return found
