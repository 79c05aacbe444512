"""Corrections for a network that learnt from patterns. One that learnt from the seed corpus needs none of them."""

from collections.abc import Container
from dataclasses import replace
from itertools import pairwise

import regex

from kpce_ray.languages.text import WORD, is_empty_head, sentence_end
from kpce_ray.records import Concept

LATER_WEIGHT = 0.5
_WORD_CONTEXT = 100
_CLAUSE_BREAK = regex.compile(r"[,;:]\s|\p{Ll}{3}\.(?![\p{Ll}\d])|[，。；：！？()（）《》]|\n\s*\n")


def well_formed(text: str, found: list[Concept], compounds: Container[str]) -> list[Concept]:
    """Drop the spans that cross a clause, lose to the head beside them, cut a compound or are an empty head."""
    found = _best_heads(text, [it for it in found if not _CLAUSE_BREAK.search(it.concept)])
    return [it for it in found if not _cuts_compound(text, it, compounds) and not is_empty_head(it.concept)]


def later_discounted(text: str, found: list[Concept], defined: int, weight: float) -> list[Concept]:
    """Lower the scores after the sentence at the offset `defined`, where "is a" is more often about something else."""
    if all(concept.end <= defined for concept in found):
        return found
    later = sentence_end(text, defined)
    return [replace(it, score=it.score * weight) if it.end > later else it for it in found]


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
