"""Finds the audit's sample in one pass over a few columns, so that a review of millions of edges starts in seconds."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, groupby
from typing import NamedTuple, TypeVar

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.decisions.store import EDGE_HASH
from kpce_ray.graph.review.source import ReviewedOutput
from kpce_ray.outputs.all_edges import ALL_EDGES, with_edge_keys
from kpce_ray.outputs.tables import KEPT
from kpce_ray.tables.parquet import conformed, read_parquets

BANDS = 5
_BATCH_ROWS = 500_000
_THREADS = 2
_NARROW = pa.schema([ALL_EDGES.field(name) for name in ("entity_id", "concept", "score", "known", "type_id")])
_KEYED = ["entity_id", "score", "file"]
_TIEBREAK = "('0x' || left(md5(key || entity_id), 15))::BIGINT"
# Most concepts are plain words with no ending that a key folds, so that the key is the concept in lower case.
_PLAIN = r"^[a-z0-9]+( [a-z0-9]+)*$"
_FOLDED = r"(s|ie|sse|xe|che|she|use|oe)( |$)"

Found = TypeVar("Found")


class Sampled(NamedTuple):
    entity_id: str
    key: str
    file: str


class Sampler:
    """Samples a source's new edges, or its new types. Those that a refresh only kept are left out."""

    def __init__(self, source: ReviewedOutput, of_types: bool) -> None:
        self._source, self._files = source, source.files("types" if of_types else "edges")
        own = ["class_label", "class_id"] if of_types and not source.links else ["concept", "type_id"]
        self._columns = ["entity_id", own[0], "score", "known", *own[1:] * of_types]
        kept = [chunk for table in source.output.all_edges(KEPT) for chunk in table["entity_id"].chunks]
        self._kept = pa.chunked_array(kept, pa.string()).unique()

    def draw(self, depth: int) -> tuple[list[int], list[list[Sampled]]]:
        """The size of each fifth of the scores, and its `depth` edges with the lowest ids, in that order."""
        with duckdb.connect(config={"threads": 1}) as self._db:
            return self._draw(depth)

    def _draw(self, depth: int) -> tuple[list[int], list[list[Sampled]]]:
        # Ids are hashes, so the chance that a fifth has fewer than `depth` of this many lowest is below 1e-20.
        lowest = f"FROM edges ORDER BY {EDGE_HASH} LIMIT {BANDS * (2 * depth + 100)}"
        scores, first = [np.empty(0, np.float32)], None
        for some, found in self._map(lambda edges: (edges["score"].to_numpy(), self._query(_keyed(edges), lowest))):
            scores.append(some)
            first = self._query(pa.concat_tables([first, found]), lowest) if first else found
        edges = self._query(first, f"SELECT *, {_TIEBREAK} AS tiebreak FROM edges").to_pylist() if first else []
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
            return self._query(_keyed(among), f"SELECT score, {_TIEBREAK} AS tiebreak FROM edges")

        found = pa.concat_tables(self._map(tiebreaks)) if tied else None
        ranked = {it: np.sort(found["tiebreak"].to_numpy()[found["score"].to_numpy() == it]) for it in tied if found}
        return [
            (score, int(ranked[score][place - scores.searchsorted(np.float32(score))]) if score in ranked else 0)
            for place, score in at.items()
        ]

    def _map(self, function: Callable[[pa.Table], Found]) -> Iterator[Found]:
        """Apply a function to batches of the edges, which have the columns of `_NARROW` and their file's number."""
        files = zip(enumerate(self._files), accumulate(self._files.values()), strict=True)
        batches = [dict(it[0] for it in some) for _, some in groupby(files, lambda it: it[1] // _BATCH_ROWS)]
        with ThreadPoolExecutor(_THREADS) as pool:
            yield from pool.map(lambda batch: function(self._read(batch)), batches)

    def _read(self, names: dict[int, str]) -> pa.Table:
        tables = read_parquets([self._source.folder / name for name in names.values()], self._columns)
        edges = pa.concat_tables(tables).select(self._columns).rename_columns(_NARROW.names[: len(self._columns)])
        files = pa.array(np.repeat([*names], [*map(len, tables)]))
        edges = conformed(edges, _NARROW).combine_chunks().append_column("file", files)
        is_old = pc.or_(edges["known"], pc.is_in(edges["entity_id"], self._kept)) if self._kept else edges["known"]
        return edges.filter(pc.invert(is_old))

    def _query(self, edges: pa.Table, query: str) -> pa.Table:
        with self._db.cursor() as cursor:
            cursor.execute("SET enable_progress_bar = false")
            return cursor.register("edges", edges).sql(query).to_arrow_table()


def _keyed(edges: pa.Table) -> pa.Table:
    """The edges, in another order, with their `key`. Only the few that need it go through Python."""
    concepts = edges["concept"].combine_chunks().dictionary_encode()
    lowered = pc.ascii_lower(concepts.dictionary)
    is_key = pc.and_not(pc.match_substring_regex(lowered, _PLAIN), pc.match_substring_regex(lowered, _FOLDED))
    is_plain = pc.and_(is_key.take(concepts.indices), edges["type_id"].is_null())
    plain = edges.select(_KEYED).append_column("key", lowered.take(concepts.indices)).filter(is_plain)
    return pa.concat_tables([plain, with_edge_keys(edges.filter(pc.invert(is_plain))).select(plain.column_names)])
