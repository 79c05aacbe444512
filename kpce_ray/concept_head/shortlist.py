"""Shortlists an entity's classes, and gathers the signs that speak for or against each of them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kpce_ray.concept_head.classes import ClassIndex
from kpce_ray.concept_head.files import SHARPNESS
from kpce_ray.concept_head.words import WordModel, WordVotes
from kpce_ray.languages.text import WORD, concept_key
from kpce_ray.records import Concept, Span

SIGNS = "logit words name centre typical unseen frequency phrase_words in_concept is_concept in_subject is_subject".split()
"""The columns of `Shortlist.signs`. docs/method.md explains them."""

_LENGTH = 16
_WORD_WEIGHT = 6
_OPENING_CHARS = 300
_MAX_NAME_WORDS = 10
_MAX_HOMONYMS = 4


class Described(NamedTuple):
    """What the concept head knows of an entity. `ids` are the tokens of the subject and then of the text."""

    subject: str
    text: str
    ids: np.ndarray
    summary: np.ndarray
    concepts: Sequence[Concept]


class Shortlist(NamedTuple):
    """Some classes' `places`, and a row of `signs` for each. `phrases` say where the text names some of them."""

    places: np.ndarray
    signs: np.ndarray
    phrases: dict[int, Span]
    votes: WordVotes


@dataclass(frozen=True)
class ClassScorer:
    """`vectors` has a row for each class. A class with entities also has a row of `centres`, the mean of their
    summaries, which `centre_rows` locates. Row 0 is blank. `sizes` counts each row's entities.
    """

    classes: ClassIndex
    vectors: np.ndarray
    words: WordModel
    centres: np.ndarray
    centre_rows: np.ndarray
    sizes: np.ndarray

    def logits(self, summaries: np.ndarray) -> np.ndarray:
        """Each class's logit for each summary. Whole numbers add exactly, so no row depends on the others."""
        (rows, row_scales), (vectors, scales) = _whole_numbers(summaries), self._rounded
        return (rows @ vectors.T) * (SHARPNESS * row_scales[:, None] * scales)

    def shortlist(self, entity: Described, logits: np.ndarray, without: Collection[int] = ()) -> Shortlist:
        """The likeliest classes, and any that the opening words name. Training hides the classes `without`."""
        votes = self.words.votes(entity.ids)
        words = np.bincount(votes.classes.ravel(), votes.weights.ravel(), len(logits))
        merit = logits + _WORD_WEIGHT * words
        merit[[*without]] = -np.inf
        phrases = dict(reversed([*self._named_in(entity.text[:_OPENING_CHARS])]))
        in_subject = dict(self._named_in(entity.subject))
        best = np.argpartition(-merit, min(_LENGTH, len(merit)) - 1)[:_LENGTH].tolist()
        places = np.array(sorted({*best, *phrases, *in_subject}.difference(without)), np.int64)
        rows = self.centre_rows[places]
        signs = np.zeros((len(places), len(SIGNS)))
        signs[:, 0], signs[:, 1] = logits[places], words[places]
        signs[:, 3] = (self.centres[rows] * entity.summary).sum(1)
        signs[:, 5], signs[:, 6] = rows == 0, np.log1p(self.sizes[rows])
        for own, place in zip(signs, places.tolist(), strict=True):
            if phrase := phrases.get(place):
                ending = [it for it in entity.concepts if it.end == phrase[1]]
                own[7] = np.log1p(len(entity.text[slice(*phrase)].split()))
                own[8] = max((it.score for it in ending), default=0)
                own[9] = bool(ending) and phrase[0] <= min(it.start for it in ending)
            if phrase := in_subject.get(place):
                own[11 if phrase == (0, len(entity.subject)) else 10] = 1
        return Shortlist(places, signs, phrases, votes)

    def _named_in(self, text: str) -> Iterator[tuple[int, Span]]:
        """Each class that some words of the text name, in the text's order, unless they are part of a longer name."""
        found, names, reached = [*WORD.finditer(text)], self._names, 0
        keys = [concept_key(word[0]) for word in found]
        for first, word in enumerate(found):
            key, longest = "", None
            for last in range(first, min(first + _MAX_NAME_WORDS, len(found))):
                if (places := names.get(key := f"{key} {keys[last]}")) is None:
                    break
                longest = (places, found[last].end()) if places else longest
            if longest and longest[1] > reached:
                reached = longest[1]
                yield from ((place, (word.start(), reached)) for place in longest[0][:_MAX_HOMONYMS])

    @cached_property
    def _names(self) -> dict[str, list[int]]:
        """The classes under the keys of their names' words. The start of a name has an empty list."""
        names: dict[str, list[int]] = defaultdict(list)
        for name, places in self.classes.named.items():
            key = ""
            for word in WORD.findall(name):
                names.setdefault(key := f"{key} {word}", [])
            names[key] += sorted(places, key=lambda place: -self.classes[place].instances)
        return dict(names)

    @cached_property
    def _rounded(self) -> tuple[np.ndarray, np.ndarray]:
        return _whole_numbers(self.vectors)


def _whole_numbers(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Round each row to multiples of a scale, from -127 to 127. Return the multiples and the scales."""
    scales = np.abs(rows).max(1).clip(1e-9) / 127
    return np.rint(rows / scales[:, None]), scales
