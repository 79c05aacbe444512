"""Turns span scores into concepts."""

from collections.abc import Container, Iterator, Sequence

import numpy as np

from kpce_ray.extraction.card import Card
from kpce_ray.extraction.pattern_rules import later_discounted, well_formed
from kpce_ray.extraction.windows import Passage
from kpce_ray.languages.text import concept_key
from kpce_ray.records import Concept

DEFINES = 0.5


def decode(
    passage: Passage, scores: Sequence[np.ndarray | None], floor: float, card: Card, compounds: Container[str] = ()
) -> list[Concept]:
    """Every distinct concept that reaches `floor`, at its best occurrence, best first.

    `scores` has an array for each window read: `[j, w]` scores the span from its token `j - w` to its token `j`.
    """
    found = list(_spans(passage, scores, floor, card.whole_words))
    if card.whole_words and card.decoder == "rules":
        found = well_formed(passage.text, found, compounds)
    if card.later_weight < 1:
        found = later_discounted(passage.text, found, defined_at(passage, found), card.later_weight)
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
        for place in (table >= min(floor, DEFINES)).ravel().nonzero()[0].tolist():
            position, width = divmod(place, table.shape[1])
            last = window.start + position
            if width <= position and window.own_start <= last < window.own_stop:
                start, end = int(passage.starts[last - width]), int(passage.ends[last])
                phrase = passage.text[start:end]
                if phrase.strip() and (not whole_words or (passage.opens[last - width] and passage.closes[last])):
                    yield Concept(phrase, start, end, float(table[position, width]))
