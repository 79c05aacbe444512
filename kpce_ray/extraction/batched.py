"""The CPU side of the GPU runtime: pads rows into batches, and expands the device's sparse scores into tables.

It does not need torch, so it can run outside the process that holds the device.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from kpce_ray.extraction.windows import Row, Scored
from kpce_ray.nn.batching import pad, token_batches


class Padded(NamedTuple):
    """Rows of one padded length: `ids` and `roles` are [rows, tokens]. The classifier takes no roles."""

    ids: np.ndarray
    lengths: np.ndarray
    roles: np.ndarray | None = None


class Spans(NamedTuple):
    """The `scores` that reach the floor, at their `places` in a flattened array of `shape` [rows, tokens, widths]."""

    shape: tuple[int, ...]
    places: np.ndarray
    scores: np.ndarray
    summaries: np.ndarray | None = None


class NetworkDevice(Protocol):
    def topics(self, batches: list[Padded]) -> list[np.ndarray]: ...

    def spans(self, batches: list[Padded], floor: float) -> list[Spans]: ...


class BatchedRuntime:
    def __init__(self, device: NetworkDevice, batch_tokens: int) -> None:
        self._device, self._batch_tokens = device, batch_tokens

    def topics(self, rows: Sequence[np.ndarray]) -> list[np.ndarray]:
        return classify(self._device.topics, rows, self._batch_tokens)

    def scores(self, rows: Sequence[Row], floor: float = 0) -> list[Scored]:
        groups = list(token_batches([len(row.ids) for row in rows], self._batch_tokens))
        batches = [
            _padded([rows[index].ids for index in indices], length)._replace(
                roles=pad([rows[index].roles for index in indices], length).astype(np.int8)
            )
            for indices, length in groups
        ]
        found = {}
        for (indices, _), spans in zip(groups, self._device.spans(batches, floor), strict=True):
            tables = np.zeros(spans.shape, np.float32)
            tables.put(spans.places, spans.scores)
            for place, index in enumerate(indices):
                summary = None if spans.summaries is None else spans.summaries[place]
                found[index] = Scored(tables[place, rows[index].text_start : rows[index].text_stop], summary)
        return [found[index] for index in range(len(rows))]


def classify(
    topics: Callable[[list[Padded]], list[np.ndarray]], rows: Sequence[np.ndarray], batch_tokens: int
) -> list[np.ndarray]:
    groups = list(token_batches([len(row) for row in rows], batch_tokens))
    batches = [_padded([rows[index] for index in indices], length) for indices, length in groups]
    found: dict[int, np.ndarray] = {}
    for (indices, _), logits in zip(groups, topics(batches), strict=True):
        found.update(zip(indices, logits, strict=True))
    return [found[index] for index in range(len(rows))]


def _padded(rows: list[np.ndarray], length: int) -> Padded:
    return Padded(pad(rows, length).astype(np.int32), np.array([len(row) for row in rows]))
