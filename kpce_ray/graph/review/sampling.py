"""Finds the audit's sample in one pass over a few columns, so that a review of millions of edges starts in seconds."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.decisions.store import EDGE_ID
from kpce_ray.graph.review.source import Source
from kpce_ray.outputs.all_edges import ALL_EDGES, with_edge_keys
from kpce_ray.outputs.tables import KEPT
from kpce_ray.storage.files import in_parallel
from kpce_ray.tables.parquet import conformed, read_parquet

BANDS = 5
_BATCH_ROWS = 500_000
_THREADS = 2
_NARROW = pa.schema([ALL_EDGES.field(name) for name in ("entity_id", "concept", "score", "known", "type_id")])
_TIEBREAK = "('0x' || left(md5(key || entity_id), 15))::BIGINT"

Found = TypeVar("Found")


class Sampled(NamedTuple):
    entity_id: str
    key: str
    file: str


class Sampler:
    """Samples a source's new edges, or its new types. Those that a refresh only kept are left out."""

    def __init__(self, source: Source, of_types: bool) -> None:
        self._source, self._files = source, source.files("types" if of_types else "edges")
        own = ["class_label", "class_id"] if of_types and not source.links else ["concept", "type_id"]
        self._columns = ["entity_id", own[0], "score", "known", *own[1:] * of_types]
        kept = [chunk for table in source.output.all_edges(KEPT) for chunk in table["entity_id"].chunks]
        self._kept = pa.chunked_array(kept, pa.string()).unique()

    def draw(self, depth: int) -> tuple[list[int], list[list[Sampled]]]:
        """The size of each fifth of the scores, and its `depth` edges with the lowest ids, in that order."""
        # Ids are hashes, so the chance that a fifth has fewer than `depth` of this many lowest is below 1e-20.
        lowest = f"SELECT *, {EDGE_ID} AS edge_id FROM edges ORDER BY edge_id LIMIT {BANDS * (2 * depth + 100)}"
        scores, first = [np.empty(0, np.float32)], None
        for some, found in self._map(lambda edges: (edges["score"].to_numpy(), _query(edges, lowest))):
            scores.append(some)
            first = _query(pa.concat_tables([first, found]).drop("edge_id"), lowest) if first else found
        edges = _query(first, f"SELECT *, {_TIEBREAK} AS tiebreak FROM edges").to_pylist() if first else []
        every = np.sort(np.concatenate(scores))
        sizes = [(len(every) + BANDS - 1 - band) // BANDS for band in range(BANDS)]
        starts = self._starts(every, [*accumulate(sizes[:-1])], {it["score"] for it in edges})
        names, bands = [*self._files], [list[Sampled]() for _ in range(BANDS)]
        for it in edges:
            band = bands[bisect_right(starts, (it["score"], it["tiebreak"]))]
            band.append(Sampled(it["entity_id"], it["key"], names[it["file"]]))
        return sizes, [band[:depth] for band in bands]

    def _starts(self, scores: np.ndarray, places: list[int], sampled: set[float]) -> list[tuple[float, int]]:
        """The score and tiebreak of the edges at some places. Only a tie with a sampled edge needs a second pass."""
        at = {place: float(scores[place]) for place in places if place < len(scores)}
        tied = [score for score in {*at.values()} & sampled if np.count_nonzero(scores == score) > 1]

        def tiebreaks(edges: pa.Table) -> pa.Table:
            among = edges.filter(pc.is_in(edges["score"], pa.array(tied, pa.float32())))
            return _query(among, f"SELECT score, {_TIEBREAK} AS tiebreak FROM edges")

        found = pa.concat_tables(self._map(tiebreaks)) if tied else None
        ranked = {it: np.sort(found["tiebreak"].to_numpy()[found["score"].to_numpy() == it]) for it in tied if found}
        return [
            (score, int(ranked[score][place - scores.searchsorted(np.float32(score))]) if score in ranked else 0)
            for place, score in at.items()
        ]

    def _map(self, function: Callable[[pa.Table], Found]) -> Iterator[Found]:
        """Apply a function to batches of the edges, which have `entity_id`, `key`, `score` and their file's number."""
        files = zip(enumerate(self._files), accumulate(self._files.values()), strict=True)
        batches = [dict(it[0] for it in some) for _, some in groupby(files, lambda it: it[1] // _BATCH_ROWS)]
        with ThreadPoolExecutor(_THREADS) as pool:
            yield from pool.map(lambda batch: function(self._read(batch)), batches)

    def _read(self, names: dict[int, str]) -> pa.Table:
        folder = self._source.folder
        each: Any = map if isinstance(folder, Path) else in_parallel  # On a disk, more threads only get in the way.
        tables = [*each(lambda name: read_parquet(folder / name, self._columns), names.values())]
        edges = pa.concat_tables(tables).select(self._columns).rename_columns(_NARROW.names[: len(self._columns)])
        files = pa.array(np.repeat([*names], [*map(len, tables)]))
        edges = conformed(edges, _NARROW).combine_chunks().append_column("file", files)
        edges = edges.filter(pc.invert(pc.or_(edges["known"], pc.is_in(edges["entity_id"], self._kept))))
        return with_edge_keys(edges).select(["entity_id", "key", "score", "file"])


def _query(edges: pa.Table, query: str) -> pa.Table:
    with duckdb.connect(config={"threads": 1}) as connection:
        connection.execute("SET enable_progress_bar = false")
        return connection.register("edges", edges).sql(query).to_arrow_table()
