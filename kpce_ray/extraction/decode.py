"""Turns span scores into concepts."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import regex

from kpce_ray.extraction.card import Card
from kpce_ray.extraction.windows import Passage
from kpce_ray.languages.text import WORD, concept_key, is_empty_head, sentence_end
from kpce_ray.records import Concept

DEFINES = 0.5
_WORD_CONTEXT = 100
_CLAUSE_BREAK = regex.compile(r"[,;:]\s|\p{Ll}{3}\.(?![\p{Ll}\d])|[，。；：！？()（）《》]|\n\s*\n")


def decode(
    passage: Passage, scores: Sequence[np.ndarray | None], floor: float, card: Card, compounds: Container[str] = ()
) -> list[Concept]:
    """Every distinct concept that reaches `floor`, at its best occurrence, best first.

    `scores` has an array for each window read: `[j, w]` scores the span from its token `j - w` to its token `j`.
    """
    found = list(_spans(passage, scores, floor, card.whole_words))
    if card.whole_words:
        found = [c for c in _best_heads(passage.text, found) if not _cuts_compound(passage.text, c, compounds)]
        found = [concept for concept in found if not is_empty_head(concept.concept)]
    # An abstract first says what its entity is. After that, "is a" is more often about something else,
    # and a window cannot see that a definition has gone before.
    defined = defined_at(passage, found)
    if card.later_weight < 1 and any(concept.end > defined for concept in found):
        later = sentence_end(passage.text, defined)
        found = [replace(c, score=c.score * card.later_weight) if c.end > later else c for c in found]
    best: dict[str, Concept] = {}
    for concept in sorted(found, key=lambda concept: (-concept.score, concept.start, concept.end)):
        if concept.score >= floor:
            best.setdefault(concept_key(concept.concept), concept)
    return list(best.values())


def defined_at(passage: Passage, found: Sequence[Concept]) -> int:
    """Return the offset at which the first confident concept ends, or the text's length if there is none."""
    return min((concept.end for concept in found if concept.score >= DEFINES), default=len(passage.text))


def _spans(passage: Passage, scores: Sequence[np.ndarray | None], floor: float, whole_words: bool) -> Iterator[Concept]:
    for window, table in zip(passage.windows, scores, strict=True):
        if table is None:
            continue
        positions, widths = np.nonzero(table >= min(floor, DEFINES))
        for position, width in zip(positions.tolist(), widths.tolist(), strict=True):
            last = window.start + position
            if width <= position and window.own_start <= last < window.own_stop:
                start, end = int(passage.starts[last - width]), int(passage.ends[last])
                phrase = passage.text[start:end]
                if phrase.strip() and (not whole_words or _is_phrase(passage, last - width, last, phrase)):
                    yield Concept(phrase, start, end, float(table[position, width]))


def _best_heads(text: str, found: list[Concept]) -> list[Concept]:
    """Where concepts end at adjacent words, keep the better-scoring end: "ocean current" and not also "ocean"."""
    best: dict[int, float] = {}
    for concept in found:
        best[concept.end] = max(concept.score, best.get(concept.end, 0))
    rivals = [pair for pair in pairwise(sorted(best)) if WORD.fullmatch(text[pair[0] : pair[1]].lstrip(" "))]
    beaten = {min(pair, key=best.__getitem__) for pair in rivals}
    return [concept for concept in found if concept.end not in beaten]


def _cuts_compound(text: str, concept: Concept, compounds: Container[str]) -> bool:
    """Whether a concept's first modifier belongs to the word before it, as in "fiction novel"."""
    before, words = text[max(concept.start - _WORD_CONTEXT, 0) : concept.start].split(), concept.concept.split()
    return bool(before) and len(words) > 1 and f"{before[-1]} {words[0]}".lower() in compounds


def _is_phrase(passage: Passage, first: int, last: int, phrase: str) -> bool:
    """Whether the tokens `first` to `last`, which spell `phrase`, are whole words within one clause."""
    return bool(passage.opens[first] and passage.closes[last] and not _CLAUSE_BREAK.search(phrase))
