"""Turns an abstract into the networks' input rows. Training and inference share it."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from kpce_ray.extraction.card import IN_SUBJECT, Card
from kpce_ray.extraction.gate import MARGIN, Gate, Skimmer
from kpce_ray.extraction.tokens import TokenFinder
from kpce_ray.languages.text import sentences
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

    @property
    def size(self) -> int:
        return self.stop - self.start


class Row(NamedTuple):
    """One input of the extractor. `ids[text_start:text_stop]` are its windows' tokens, with `roles` above 0."""

    ids: np.ndarray
    roles: np.ndarray
    text_start: int
    text_stop: int


class Scored(NamedTuple):
    """The extractor's answer for a row: the `spans` of its text, [tokens, widths], and its `summary` if it has one."""

    spans: np.ndarray
    summary: np.ndarray | None = None


class Passage(NamedTuple):
    """A tokenised abstract. `starts` and `ends` are each token's offsets in `text`.

    `opens` and `closes` say whether each token starts and ends a word. `doubted` numbers the windows the gate failed.
    `language` is that by whose rules the text was cut. Windows share a row as long as they fit in `row_tokens`.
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
    row_tokens: int = 0

    @property
    def trusted(self) -> list[int]:
        """The numbers of the windows that are read in any case."""
        return [number for number in range(len(self.windows)) if number not in self.doubted]

    def packs(self, numbers: Iterable[int]) -> list[list[Window]]:
        """Group the numbered windows, in order, into those of each row."""
        packs: list[list[Window]] = []
        room = 0
        for window in map(self.windows.__getitem__, numbers):
            if window.size > room:
                packs.append([])
                room = self.row_tokens
            packs[-1].append(window)
            room -= window.size
        return packs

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


def _breaks(passage: Passage) -> list[int]:
    stops = [end for _, end in sentences(passage.text, passage.language)]
    return passage.ends.searchsorted(stops, side="right").tolist()


def _skimmed(windows: list[Window], reaches: list[int]) -> tuple[list[Window], frozenset[int]]:
    """Split each later window into the part within its reach and the rest. Return the parts, and the rests' numbers."""
    parts, doubted = windows[:1], []
    for window, reach in zip(windows[1:], reaches[1:], strict=True):
        cut = window.own_start + reach
        if reach:
            parts.append(Window(window.start, min(cut + MARGIN, window.stop), window.own_start, cut))
        if cut < window.own_stop:
            doubted.append(len(parts))
            parts.append(Window(window.start, window.stop, cut, window.own_stop))
    return parts, frozenset(doubted)


class Framer:
    """Builds input rows of the form `[CLS] topic [SEP] subject, text [SEP]`, with the encoder's special tokens.

    With a student's gate, each sentence is a window of its own.
    """

    def __init__(self, tokenizer: PlainTokenizer, card: Card, gate: Gate | Skimmer | None = None) -> None:
        self.tokenizer, self.card, self._gate, self._tokens = tokenizer, card, gate, TokenFinder(tokenizer)
        self._prompts = [tokenizer.ids(prompt)[:MAX_TOPIC_TOKENS] for prompt in card.prompts]

    def passage(self, text: str, subject: str, language: str | None = None, gated: bool = False) -> Passage:
        return self.passages([text], [subject], [language], gated)[0]

    def passages(
        self, texts: Sequence[str], subjects: Sequence[str], languages: Sequence[str | None], gated: bool = False
    ) -> list[Passage]:
        """Tokenise texts and cut them into windows. Only if they are `gated` can the gate doubt some of those."""
        languages = languages if self.card.languages else [None] * len(texts)  # Earlier models cut all languages alike.
        tokens = self._tokens.of([*texts, *subjects], [*languages, *languages])
        whole = [
            Passage(text, about.ids[:MAX_SUBJECT_TOKENS].tolist(), *own, [], language=language)
            for text, language, own, about in zip(texts, languages, tokens, tokens[len(texts) :], strict=False)
        ]
        return self.cut(whole, gated)

    def cut(self, passages: Sequence[Passage], gated: bool) -> list[Passage]:
        """Give passages their windows. One in which the gate fails no sentence is read as if there were no gate."""
        gate = self._gate
        if isinstance(gate, Gate):
            return [self._by_sentence(passage, gate if gated else None) for passage in passages]
        skimmed = self._skim(passages, gate) if gate and gated else {}
        return [skimmed.get(number) or self._packed(passage) for number, passage in enumerate(passages)]

    def _by_sentence(self, passage: Passage, gate: Gate | None) -> Passage:
        windows, doubted = self.sentence_windows(passage), frozenset[int]()
        if gate and len(windows) > 1:  # The first is always read.
            passes = gate.passes(passage.ids, [window.own_start for window in windows])
            doubted = frozenset(number for number in range(1, len(windows)) if not passes[number])
        return passage._replace(windows=windows, doubted=doubted)

    def _skim(self, passages: Sequence[Passage], gate: Skimmer) -> dict[int, Passage]:
        """The passages of which the gate doubts a part, by their numbers."""
        long = [
            (number, it, windows)
            for number, it in enumerate(passages)
            if len(it.ids) > gate.opening and it.language in gate.least
            if len(windows := self.sentence_windows(it, gate.opening)) > 1
        ]
        reaches = gate.reaches([(it.ids, [each.own_start for each in own], it.language or "") for _, it, own in long])
        found = {}
        for (number, passage, whole), own in zip(long, reaches, strict=True):
            windows, doubted = _skimmed(whole, own)
            if doubted:
                found[number] = passage._replace(windows=windows, doubted=doubted, row_tokens=self.card.window_tokens)
        return found

    def _packed(self, passage: Passage) -> Passage:
        size, count = self.card.window_tokens, len(passage.ids)
        breaks = _breaks(passage) if count > size else [count]
        return passage._replace(windows=split_windows(breaks, size, self.card.max_span_tokens))

    def can_read(self, passage: Passage, language: str | None) -> bool:
        return self.card.reads(passage.text, language) and self.tokenizer.can_read(passage.text, passage.ids)

    def sentence_windows(self, passage: Passage, opening: int = 0) -> list[Window]:
        """A window for each sentence. Those that end within the first `opening` tokens share the first one."""
        size, margin, breaks = self.card.window_tokens, self.card.max_span_tokens, _breaks(passage)
        bounds = pairwise([0, *breaks[max(bisect_right(breaks, min(opening, size)) - 1, 0) :]])
        return [window for start, stop in bounds for window in split_windows([stop], size, margin, start)]

    def topic_row(self, passage: Passage) -> np.ndarray:
        """The classifier's input: the subject and the opening of the abstract."""
        limit = self.card.classifier.max_tokens
        lead = np.array([*self.tokenizer.prefix, *passage.subject, *self.tokenizer.comma], dtype=np.int64)
        return np.concatenate([lead, passage.ids[:limit]])[:limit]

    def row(self, passage: Passage, window: Window, topic: int, more: Sequence[Window] = ()) -> Row:
        """The row of a window. The tokens of any `more` windows follow its own, within the same frame."""
        tokenizer, parts = self.tokenizer, [slice(it.start, it.stop) for it in (window, *more)]
        lead = [*tokenizer.prefix, *self._prompts[topic], *tokenizer.middle, *passage.subject, *tokenizer.comma]
        text = chain.from_iterable(passage.ids[part].tolist() for part in parts)
        ids = np.array([*lead, *text, *tokenizer.suffix], dtype=np.int64)
        roles, stop = np.zeros_like(ids), len(ids) - len(tokenizer.suffix)
        roles[len(lead) : stop] = np.concatenate([passage.roles[part] for part in parts])
        if self.card.summary != "none":
            comma = len(lead) - len(tokenizer.comma)
            roles[comma - len(passage.subject) : comma] = IN_SUBJECT
        return Row(ids, roles, len(lead), stop)
