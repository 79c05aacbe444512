"""Turns span scores into concepts."""

from collections.abc import Sequence

import numpy as np

from kpce_ray.inference.windows import Passage
from kpce_ray.records import Concept
from kpce_ray.text import WORD, concept_key

_WORD_CONTEXT = 100


def decode(passage: Passage, scores: Sequence[np.ndarray], floor: float, whole_words: bool = True) -> list[Concept]:
    """Every distinct concept that reaches `floor`, at its best occurrence, best first.

    `scores` has one array for each window: `[j, w]` scores the span from its token `j - w` to its token `j`.
    """
    best: dict[str, Concept] = {}
    for window, table in zip(passage.windows, scores, strict=True):
        for position, width in zip(*np.nonzero(table >= floor), strict=True):
            last = window.start + position
            if width > position or not window.own_start <= last < window.own_stop:
                continue
            start, end = int(passage.starts[last - width]), int(passage.ends[last])
            phrase = passage.text[start:end]
            if not phrase.strip() or (whole_words and not is_whole_words(passage.text, start, end)):
                continue
            key, score = concept_key(phrase), float(table[position, width])
            if key not in best or score > best[key].score:
                best[key] = Concept(phrase, start, end, score)
    return sorted(best.values(), key=lambda concept: (-concept.score, concept.start, concept.end))


def is_whole_words(text: str, start: int, end: int) -> bool:
    """Whether a span starts where a word starts and ends where one ends."""
    words = [word.span() for word in WORD.finditer(text, max(start - _WORD_CONTEXT, 0), end + _WORD_CONTEXT)]
    return any(first == start for first, _ in words) and any(last == end for _, last in words)
