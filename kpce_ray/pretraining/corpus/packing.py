"""Cuts tokenised texts into segments, and packs those into rows. No cut falls within a mention."""

from bisect import bisect_left, insort
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kpce_ray.languages.text import sentences
from kpce_ray.records import Span

_NEVER, _IN_WORD, _AT_WORD, _AT_SENTENCE = range(4)


class LinkedMention(NamedTuple):
    """A mention's character offsets or, after tokenising, token offsets. `entity` is None if it is unknown."""

    start: int
    end: int
    entity: str | None


class Segment(NamedTuple):
    """One input of the encoder, special tokens included. The offsets of its mentions count tokens."""

    ids: np.ndarray
    mentions: list[LinkedMention]


def token_spans(offsets: np.ndarray, spans: Sequence[Span]) -> list[Span]:
    """The tokens that touch each span of characters. `offsets` is [tokens, 2]."""
    starts, ends = np.array(spans, dtype=np.int64).reshape(-1, 2).T
    first, last = offsets[:, 1].searchsorted(starts, "right"), offsets[:, 0].searchsorted(ends)
    return list(zip(first.tolist(), last.tolist(), strict=True))


def cut(text: str, offsets: np.ndarray, mentions: Sequence[LinkedMention], room: int) -> Iterator[Span]:
    """Cut a text into runs of at most `room` tokens. A run ends at a sentence end if that fills half of `room`.

    A mention is cut only where overlapping mentions together are longer than `room`.
    """
    count = len(offsets)
    merit = np.full(count + 1, _IN_WORD)  # How good a cut before each token would be.
    if count > room:
        merit[1:-1][offsets[1:, 0] > offsets[:-1, 1]] = _AT_WORD
        merit[[first for first, _ in token_spans(offsets, sentences(text))]] = _AT_SENTENCE
        for mention in mentions:
            merit[mention.start + 1 : mention.end] = _NEVER
    start = 0
    while count - start > room:
        options = merit[start + room : start : -1]  # The latest first.
        late = options[: room // 2 + 1]
        end = start + room - int((late if late.any() else options).argmax())
        yield start, end
        start = end
    if start < count:
        yield start, count


def pack(segments: Sequence[Segment], size: int) -> list[list[Segment]]:
    """Rows of at most `size` tokens. The longest segment goes first, each into the fullest row that has room."""
    rows: list[list[Segment]] = []
    free: list[tuple[int, int]] = []
    for segment in sorted(segments, key=lambda segment: -len(segment.ids)):
        place = bisect_left(free, (len(segment.ids), 0))
        room, number = free.pop(place) if place < len(free) else (size, len(rows))
        if number == len(rows):
            rows.append([])
        rows[number].append(segment)
        insort(free, (room - len(segment.ids), number))
    return rows
