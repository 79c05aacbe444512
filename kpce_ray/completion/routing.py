"""Sends a previous output's rows to the shards that now hold their texts, in bounded memory and in any order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from tempfile import TemporaryFile

import numpy as np
import pyarrow as pa

from kpce_ray.tables.streams import StreamStore, stream_bytes

_HELD_BYTES, _GROUP_ROWS = 2**25, 20_000


def routed(tables: Iterable[pa.Table], wanted: Sequence[np.ndarray]) -> Iterator[tuple[int, pa.Table]]:
    """Yield the number of each shard that gets rows, with the first row for each `digest` that it has in `wanted`.

    The rows wait in a scratch file, sorted into groups of neighbouring shards, each of which fits in memory.
    """
    groups, names = np.cumsum([*map(len, wanted)]) // _GROUP_ROWS, defaultdict[int, list[str]](list)
    with TemporaryFile() as scratch:
        store = StreamStore(scratch)
        for turn, held in enumerate(_gathered(_addressed(tables, wanted))):
            for group, rows in _divided(held, groups[held["shard"].to_numpy()]):
                names[group].append(name := f"{turn}-{group}")
                store.add({name: stream_bytes(rows)})
        for own in names.values():
            rows = pa.concat_tables(map(store.read, own))
            yield from _divided(rows.drop_columns("shard"), rows["shard"].to_numpy())


def _addressed(tables: Iterable[pa.Table], wanted: Sequence[np.ndarray]) -> Iterator[pa.Table]:
    """The wanted rows with their `shard`. A row is repeated for each shard that wants it."""
    distinct = [*map(np.unique, wanted)]
    order = (digests := np.concatenate(distinct)).argsort()
    digests, shards = digests[order], np.arange(len(wanted), dtype=np.int32).repeat([*map(len, distinct)])[order]
    is_sent = np.zeros(len(digests) + 1, bool)
    del distinct, order
    for table in tables:
        found, rows = np.unique(table["digest"].to_numpy(), return_index=True)
        starts = digests.searchsorted(found)
        counts = (digests.searchsorted(found, "right") - starts) * ~is_sent[starts]
        is_sent[starts[counts > 0]] = True
        places = (starts - counts.cumsum() + counts).repeat(counts) + np.arange(counts.sum())
        yield table.take(rows.repeat(counts)).append_column("shard", pa.array(shards[places]))


def _gathered(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held, size = [], 0
    for table in tables:
        held.append(table)
        if (size := size + table.nbytes) >= _HELD_BYTES:
            yield pa.concat_tables(held)
            held, size = [], 0
    if held:
        yield pa.concat_tables(held)


def _divided(table: pa.Table, keys: np.ndarray) -> Iterator[tuple[int, pa.Table]]:
    order = keys.argsort(kind="stable")
    found, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    return zip(found.tolist(), map(table.take(order).slice, starts, counts), strict=True)
