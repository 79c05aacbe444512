"""Batches of entities and of rows, bounded in size and in memory."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from kpce_ray.errors import KpceError
from kpce_ray.records import Entity

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

BUCKET = 16
_CHARS_PER_ENTITY = 512


def entity_batches(entities: Sequence[Entity], size: int) -> Iterator[Sequence[Entity]]:
    """Yield batches of at most `size` entities, or fewer if abstracts are long, so that all take a similar time."""
    start = chars = 0
    for stop, entity in enumerate(entities, 1):
        chars += len(entity.abstract or "")
        if stop - start == size or chars >= size * _CHARS_PER_ENTITY or stop == len(entities):
            yield entities[start:stop]
            start, chars = stop, 0


def within_memory(run: Callable[[Sequence[Item]], list[Outcome]], rows: Sequence[Item]) -> list[Outcome]:
    """Run some rows. If memory runs out, run each half of them in the same way."""
    try:
        return run(rows)
    except MemoryError:
        if len(rows) <= 1:
            raise KpceError("One row alone does not fit in memory. Use fewer workers on each device.") from None
    # Outside the `except` block, the traceback has been freed, and with it the failed attempt's tensors.
    half = len(rows) // 2
    return within_memory(run, rows[:half]) + within_memory(run, rows[half:])


def padded_length(length: int, multiple: int = BUCKET) -> int:
    """Round a length up to a multiple. This keeps shapes few, since a kernel is built and cached for each shape."""
    return -(-length // multiple) * multiple


def token_batches(lengths: Sequence[int], budget: int, multiple: int = BUCKET) -> Iterator[tuple[list[int], int]]:
    """Yield row indices and the length to pad them to, at most `budget` tokens or one row at a time.

    A row's padded length follows from its own length alone, never from its neighbours'.
    """
    buckets = defaultdict(list)
    for index, length in enumerate(lengths):
        buckets[padded_length(length, multiple)].append(index)
    for padded, indices in sorted(buckets.items()):
        size = max(budget // padded, 1)
        for start in range(0, len(indices), size):
            yield indices[start : start + size], padded


def pad(rows: Sequence[np.ndarray], length: int | None = None) -> np.ndarray:
    """Stack arrays, filling their first axis with zeros up to `length` or to the longest."""
    padded = np.zeros((len(rows), length or max(map(len, rows)), *rows[0].shape[1:]), dtype=rows[0].dtype)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded


def attention_mask(rows: Sequence[np.ndarray], length: int | None = None) -> np.ndarray:
    return pad([np.ones(len(row), dtype=np.int64) for row in rows], length)
