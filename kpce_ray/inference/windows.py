"""Turns an abstract into the networks' input rows. Training and inference share it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kpce_ray.models.card import BEGINS_WORD, CONTINUES_WORD, Card
from kpce_ray.models.pieces import Pieces
from kpce_ray.text import WORD, sentences

MAX_TOPIC_TOKENS = 12
MAX_SUBJECT_TOKENS = 16
MAX_FRAME_TOKENS = MAX_TOPIC_TOKENS + MAX_SUBJECT_TOKENS + 6


class Window(NamedTuple):
    """The tokens `start:stop`. It answers for the spans that end in `own_start:own_stop`."""

    start: int
    stop: int
    own_start: int
    own_stop: int


class Row(NamedTuple):
    """One input of the extractor. `ids[text_start:text_stop]` are a window's tokens, and `roles` is 0 elsewhere."""

    ids: np.ndarray
    roles: np.ndarray
    text_start: int
    text_stop: int


@dataclass(frozen=True)
class Passage:
    """A tokenised abstract. `starts` and `ends` are each token's offsets in `text`."""

    text: str
    subject: list[int]
    ids: np.ndarray
    roles: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    windows: list[Window]


def split_windows(breaks: list[int], size: int, margin: int) -> list[Window]:
    """Pack whole sentences, which end at the token indices `breaks`, into windows.

    A longer sentence is read in overlapping windows, each of which keeps `margin` tokens of context on
    both sides of what it owns. Every token is owned by exactly one window.
    """
    windows = []
    start = stop = 0
    for end in breaks:
        if end - start > size and stop > start:
            windows.append(Window(start, stop, start, stop))
            start = stop
        if end - start > size:
            own_start = start
            while end - start > size:
                windows.append(Window(start, start + size, own_start, start + size - margin))
                own_start = start + size - margin
                start = own_start - margin
            windows.append(Window(start, end, own_start, end))
            start = end
        stop = end
    return [*windows, Window(start, stop, start, stop)] if stop > start else windows


def _roles(text: str, starts: np.ndarray) -> np.ndarray:
    """For each token, whether it continues a word, or begins a word or a mark."""
    inside = np.zeros(len(text) + 1, dtype=bool)
    for word in WORD.finditer(text):
        inside[word.start() + 1 : word.end()] = True
    continues = inside[starts]
    continues[1:] |= starts[1:] == starts[:-1]  # One character can take several tokens.
    return np.where(continues, CONTINUES_WORD, BEGINS_WORD).astype(np.int64)


class Framer:
    """Lays out `[CLS] topic [SEP] subject, text [SEP]` in an encoder's own special tokens."""

    def __init__(self, pieces: Pieces, card: Card) -> None:
        self.pieces, self._card = pieces, card
        self._prompts = [pieces.ids(prompt)[:MAX_TOPIC_TOKENS] for prompt in card.prompts]

    def passage(self, text: str, subject: str) -> Passage:
        encoding = self.pieces.encode(text)
        starts, ends = np.array(encoding.offsets, dtype=np.int64).reshape(-1, 2).T
        for token in np.flatnonzero(starts < ends):  # Some tokenizers count the space before a word.
            starts[token] += text[starts[token]].isspace()
        size = self._card.window_tokens
        breaks = [len(ends)]
        if len(ends) > size:
            breaks = np.searchsorted(ends, [end for _, end in sentences(text)], side="right").tolist()
        return Passage(
            text,
            self.pieces.ids(subject)[:MAX_SUBJECT_TOKENS],
            np.array(encoding.ids, dtype=np.int64),
            _roles(text, starts),
            starts,
            ends,
            split_windows(breaks, size, self._card.max_span_tokens),
        )

    def topic_row(self, passage: Passage) -> np.ndarray:
        """The classifier's input: the subject and the opening of the abstract."""
        limit = self._card.classifier.max_tokens
        lead = np.array([*self.pieces.prefix, *passage.subject, *self.pieces.comma], dtype=np.int64)
        return np.concatenate([lead, passage.ids[:limit]])[:limit]

    def row(self, passage: Passage, window: Window, topic: int) -> Row:
        pieces = self.pieces
        lead = [*pieces.prefix, *self._prompts[topic], *pieces.middle, *passage.subject, *pieces.comma]
        ids = np.array([*lead, *passage.ids[window.start : window.stop].tolist(), *pieces.suffix], dtype=np.int64)
        roles, stop = np.zeros_like(ids), len(ids) - len(pieces.suffix)
        roles[len(lead) : stop] = passage.roles[window.start : window.stop]
        return Row(ids, roles, len(lead), stop)
