"""Batches of rows under a token budget."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

_BUCKET = 16


def padded_length(length: int) -> int:
    """The next of a few fixed lengths. Kernels are built and cached for each shape that they meet."""
    return -(-length // _BUCKET) * _BUCKET


def token_batches(lengths: Sequence[int], budget: int) -> Iterator[tuple[list[int], int]]:
    """Yield row indices and the length to pad them to, at most `budget` tokens or one row at a time.

    A row's padded length follows from its own length alone, never from its neighbours'.
    """
    buckets = defaultdict(list)
    for index, length in enumerate(lengths):
        buckets[padded_length(length)].append(index)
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
