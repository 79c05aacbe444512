"""Turns packed rows into a batch for the network, with words and whole mentions masked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kpce_ray.nn.batching import padded_length
from kpce_ray.pretraining.corpus.folder import PackedRow
from kpce_ray.pretraining.corpus.packing import Segment

# Of the words to be guessed, BERT hides this share, swaps the next for random ones, and shows the rest.
_HIDDEN, _SWAPPED = 0.8, 0.1


class Masked(NamedTuple):
    """A segment as the network sees it, and which of its tokens it must guess."""

    original: Segment
    ids: np.ndarray
    asked: np.ndarray


@dataclass(frozen=True)
class Masker:
    """Masks segments. `words` are the non-special token ids. `frame` counts the special tokens at each end."""

    mask_id: int
    words: np.ndarray
    frame: tuple[int, int]
    rate: float
    mention_rate: float

    def at_random(self, segment: Segment, generator: np.random.Generator) -> Masked:
        """Mask random words and mentions. A mention is masked whole, since part of a name gives the rest away."""
        ids, length = segment.ids.copy(), len(segment.ids)
        asked, (lots, whole) = generator.random(length) < self.rate, (generator.random(length), np.zeros(length, bool))
        asked[: self.frame[0]] = asked[length - self.frame[1] :] = False
        for start, end in _groups(segment):
            asked[start:end] = False
            whole[start:end] = generator.random() < self.mention_rate
        swapped = asked & (lots >= _HIDDEN) & (lots < _HIDDEN + _SWAPPED)
        ids[swapped] = generator.choice(self.words, swapped.sum())
        ids[whole | (asked & (lots < _HIDDEN))] = self.mask_id
        return Masked(segment, ids, asked | whole)

    def for_testing(self, segment: Segment, hide: bool) -> Masked:
        """Mask every mention if `hide` is true, and nothing otherwise."""
        ids = segment.ids.copy()
        for mention in segment.mentions if hide else ():
            ids[mention.start : mention.end] = self.mask_id
        return Masked(segment, ids, np.zeros(len(ids), bool))


def _groups(segment: Segment) -> list[list[int]]:
    """The mentions' spans, with those that overlap joined."""
    groups: list[list[int]] = []
    for start, end in sorted((mention.start, mention.end) for mention in segment.mentions):
        if groups and start < groups[-1][1]:
            groups[-1][1] = max(groups[-1][1], end)
        else:
            groups.append([start, end])
    return groups


@dataclass(frozen=True)
class PackedBatch:
    """The network's inputs, the right `words`, and the number in the taxonomy of each mention's entity."""

    ids: np.ndarray
    positions: np.ndarray
    segments: np.ndarray
    masked: np.ndarray
    bounds: np.ndarray
    words: np.ndarray
    entities: np.ndarray

    def inputs(self, device: torch.device) -> list[Tensor]:
        arrays = self.ids, self.positions, self.segments, self.masked, self.bounds
        return [torch.from_numpy(array).to(device) for array in arrays]


def collate(rows: Sequence[Sequence[Masked]], find: Callable[[list[str]], np.ndarray]) -> PackedBatch:
    """Build a batch. A mention whose entity `find` does not know is left out, since its concepts are unknown."""
    length = padded_length(max(1, *(sum(len(segment.ids) for segment in row) for row in rows)))
    ids, positions, segments, words, asked = np.zeros((5, len(rows) * length), np.int64)
    bounds, names = [], []
    for number, row in enumerate(rows):
        start = number * length
        for segment in row:
            place = slice(start, start + len(segment.ids))
            ids[place], words[place], asked[place] = segment.ids, segment.original.ids, segment.asked
            positions[place], segments[place] = np.arange(len(segment.ids)), start + 1
            for mention in segment.original.mentions:
                bounds.append((start + mention.start, start + mention.end - 1))
                names.append(mention.entity or "")
            start = place.stop
    entities, masked = find(names), np.flatnonzero(asked)
    known = np.array(bounds, np.int64).reshape(-1, 2)[entities >= 0]
    grids = ids.reshape(-1, length), positions.reshape(-1, length), segments.reshape(-1, length)
    return PackedBatch(*grids, masked, known, words[masked], entities[entities >= 0])


def without(row: PackedRow, entities: frozenset[str]) -> PackedRow:
    """Return the row's segments that mention none of `entities`."""
    return [segment for segment in row if entities.isdisjoint(mention.entity for mention in segment.mentions)]
