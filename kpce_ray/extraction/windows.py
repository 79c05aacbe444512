"""Turns an abstract into the networks' input rows. Training and inference share it."""

from dataclasses import dataclass
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from kpce_ray.extraction.card import BEGINS_WORD, CONTINUES_WORD, IN_SUBJECT, Card
from kpce_ray.extraction.gate import Gate
from kpce_ray.languages.text import sentences, word_pattern
from kpce_ray.nn.tokenizer import PlainTokenizer

MAX_TOPIC_TOKENS = 12
MAX_SUBJECT_TOKENS = 16
MAX_FRAME_TOKENS = MAX_TOPIC_TOKENS + MAX_SUBJECT_TOKENS + 6


class Window(NamedTuple):
    """The tokens `start:stop`. Only the spans that end in `own_start:own_stop` are taken from this window."""

    start: int
    stop: int
    own_start: int
    own_stop: int


class Row(NamedTuple):
    """One input of the extractor. `ids[text_start:text_stop]` are a window's tokens, whose `roles` are above 0."""

    ids: np.ndarray
    roles: np.ndarray
    text_start: int
    text_stop: int


class Scored(NamedTuple):
    """The extractor's answer for a row: the `spans` of its text, [tokens, widths], and its `summary` if it has one."""

    spans: np.ndarray
    summary: np.ndarray | None = None


@dataclass(frozen=True)
class Passage:
    """A tokenised abstract. `starts` and `ends` are each token's offsets in `text`.

    `opens` and `closes` say whether each token starts and ends a word. `doubted` numbers the windows the gate failed.
    `language` is that by whose rules the text was cut.
    """

    text: str
    subject: list[int]
    ids: np.ndarray
    roles: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    opens: np.ndarray
    closes: np.ndarray
    windows: list[Window]
    doubted: frozenset[int] = frozenset()
    language: str | None = None

    def with_subject(self) -> np.ndarray:
        return np.concatenate([np.array(self.subject, np.int64), self.ids])


def split_windows(breaks: list[int], size: int, margin: int, start: int = 0) -> list[Window]:
    """Pack whole sentences, which end at the token indices `breaks`, into windows.

    A longer sentence is read in overlapping windows, each of which keeps `margin` tokens of context on
    both sides of what it owns. Every token is owned by exactly one window.
    """
    windows, stop = [], start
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


def _words(
    text: str, language: str | None, starts: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each token's role, and whether it opens and closes a word."""
    bounds = np.fromiter(chain.from_iterable(word.span() for word in word_pattern(language).finditer(text)), np.int64)
    opens, closes = np.zeros((2, len(text) + 1), dtype=bool)
    opens[bounds[::2]] = closes[bounds[1::2]] = True
    continues = (bounds.searchsorted(starts, side="right") % 2 == 1) & ~opens[starts]
    continues[1:] |= starts[1:] == starts[:-1]  # One character can take several tokens.
    return np.where(continues, CONTINUES_WORD, BEGINS_WORD), opens[starts], closes[ends]


def _breaks(text: str, language: str | None, ends: np.ndarray) -> list[int]:
    return np.searchsorted(ends, [end for _, end in sentences(text, language)], side="right").tolist()


class Framer:
    """Builds input rows of the form `[CLS] topic [SEP] subject, text [SEP]`, with the encoder's special tokens.

    With a gate, each sentence is a window of its own.
    """

    def __init__(self, tokenizer: PlainTokenizer, card: Card, gate: Gate | None = None) -> None:
        self.tokenizer, self.card, self._gate = tokenizer, card, gate
        self._prompts = [tokenizer.ids(prompt)[:MAX_TOPIC_TOKENS] for prompt in card.prompts]

    def passage(self, text: str, subject: str, language: str | None = None) -> Passage:
        language = language if self.card.languages else None  # Earlier models cut every language alike.
        encoding = self.tokenizer.encode(text)
        ids, offsets = np.array(encoding.ids, dtype=np.int64), encoding.offsets
        # Some tokenizers count the space before a word.
        starts = np.array([start + (start < end and text[start].isspace()) for start, end in offsets], dtype=np.int64)
        ends = np.array([end for _, end in offsets], dtype=np.int64)
        size, doubted = self.card.window_tokens, frozenset[int]()
        if self._gate:
            windows = self.sentence_windows(text, language, ends)
            if len(windows) > 1:  # The first is always read.
                passes = self._gate.passes(ids, [window.own_start for window in windows])
                doubted = frozenset(number for number in range(1, len(windows)) if not passes[number])
        else:
            breaks = _breaks(text, language, ends) if len(ends) > size else [len(ends)]
            windows = split_windows(breaks, size, self.card.max_span_tokens)
        roles, opens, closes = _words(text, language, starts, ends)
        about = self.tokenizer.ids(subject)[:MAX_SUBJECT_TOKENS]
        return Passage(text, about, ids, roles, starts, ends, opens, closes, windows, doubted, language)

    def can_read(self, passage: Passage, language: str | None) -> bool:
        return self.card.reads(passage.text, language) and self.tokenizer.can_read(passage.text, passage.ids)

    def sentence_windows(self, text: str, language: str | None, ends: np.ndarray) -> list[Window]:
        size, margin = self.card.window_tokens, self.card.max_span_tokens
        bounds = pairwise([0, *_breaks(text, language, ends)])
        return [window for start, stop in bounds for window in split_windows([stop], size, margin, start)]

    def topic_row(self, passage: Passage) -> np.ndarray:
        """The classifier's input: the subject and the opening of the abstract."""
        limit = self.card.classifier.max_tokens
        lead = np.array([*self.tokenizer.prefix, *passage.subject, *self.tokenizer.comma], dtype=np.int64)
        return np.concatenate([lead, passage.ids[:limit]])[:limit]

    def row(self, passage: Passage, window: Window, topic: int) -> Row:
        tokenizer = self.tokenizer
        lead = [*tokenizer.prefix, *self._prompts[topic], *tokenizer.middle, *passage.subject, *tokenizer.comma]
        ids = np.array([*lead, *passage.ids[window.start : window.stop].tolist(), *tokenizer.suffix], dtype=np.int64)
        roles, stop = np.zeros_like(ids), len(ids) - len(tokenizer.suffix)
        roles[len(lead) : stop] = passage.roles[window.start : window.stop]
        if self.card.summary != "none":
            comma = len(lead) - len(tokenizer.comma)
            roles[comma - len(passage.subject) : comma] = IN_SUBJECT
        return Row(ids, roles, len(lead), stop)
