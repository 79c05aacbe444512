"""Shortlists an entity's classes, and gathers the signs that speak for or against each of them."""

import math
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

SIGNS = [
    *"logit words likeness unseen frequency unseen_parent unseen_likeness".split(),
    *"trust unseen_named name_words in_concept is_concept in_subject is_subject".split(),
]
"""The columns of `Shortlist.signs`. docs/types.md explains them."""
LIKENESS = SIGNS.index("likeness")

_LENGTH = 24
_AT_ONCE = 64
_WORD_WEIGHT = 6
_OPENING_CHARS = 300
_MAX_NAME_WORDS = 10
_MAX_HOMONYMS = 4


class EntityFeatures(NamedTuple):
    """What the concept head knows of an entity. `ids` are the tokens of the subject and then of the text.

    `offsets` say where each token starts in the text. The subject's count as starting at 0.
    """

    subject: str
    text: str
    ids: np.ndarray
    offsets: np.ndarray
    summary: np.ndarray
    concepts: Sequence[Concept]
    language: str | None = None


class Shortlist(NamedTuple):
    """Some classes' `places`, and a row of `signs` for each. `phrases` say where the text names some of them."""

    places: np.ndarray
    signs: np.ndarray
    phrases: dict[int, Span]
    votes: WordVotes


@dataclass(frozen=True)
class ClassScorer:
    """Scores the classes. A class's centre is the mean of its name and of the summaries of its `sizes` entities.

    `trust` is the log of the odds that an entity is in a class if its abstract opens with the class's name.
    """

    classes: ClassIndex
    vectors: np.ndarray
    words: WordModel
    centres: np.ndarray
    sizes: np.ndarray
    trust: np.ndarray

    def shortlists(
        self, entities: Sequence[EntityFeatures], hidden: Sequence[Collection[int]] = ()
    ) -> Iterator[Shortlist]:
        """Each entity's shortlist. Training hides some classes from each, to see how a stranger to the graph looks."""
        for start in range(0, len(entities), _AT_ONCE):
            some = entities[start : start + _AT_ONCE]
            for number, logits in enumerate(self._logits(np.stack([it.summary for it in some])), start):
                yield self._shortlist(entities[number], logits, hidden[number] if hidden else ())

    def _logits(self, summaries: np.ndarray) -> np.ndarray:
        """Each class's logit for each summary. Whole numbers add exactly, so no row depends on the others."""
        (rows, row_scales), (vectors, scales) = _whole_numbers(summaries), self._rounded
        return (rows @ vectors.T) * (SHARPNESS * row_scales[:, None] * scales)

    def _shortlist(self, entity: EntityFeatures, logits: np.ndarray, without: Collection[int]) -> Shortlist:
        """The likeliest classes, and any that the opening words or the subject name."""
        votes = self.words.votes(entity.ids)
        words = np.bincount(votes.classes.ravel(), votes.weights.ravel(), len(logits))
        merit = logits + _WORD_WEIGHT * words
        merit[[*without]] = -np.inf
        ends = {it.end for it in entity.concepts}  # Of a name's places, keep the first that is a concept, if any is.
        phrases = dict(sorted(self.named_in(entity.text), key=lambda it: (it[1][1] in ends, -it[1][0])))
        namesakes = self.classes.named.get(concept_key(entity.subject), [])[:_MAX_HOMONYMS]
        in_subject = dict(self.named_in(entity.subject)) | dict.fromkeys(namesakes, (0, len(entity.subject)))
        best = np.argpartition(-merit, min(_LENGTH, len(merit)) - 1)[:_LENGTH].tolist()
        places = np.array(sorted({*best, *phrases, *in_subject}.difference(without)), np.int64)
        signs, sizes, likeness = np.zeros((len(places), len(SIGNS))), self.sizes[places], self.likeness(entity, places)
        unseen = sizes == 0
        scores = logits[places], words[places], likeness, unseen, np.log1p(sizes)
        signs[:, :7] = np.transpose([*scores, unseen & self._is_parent[places], unseen * likeness])
        for place in {*phrases, *in_subject}.difference(without):
            phrase, row = phrases.get(place), places.searchsorted(place)
            signs[row, 7:9] = (self.trust[place], unseen[row]) if phrase else 0
            signs[row, 9:] = _naming_signs(entity, phrase, in_subject.get(place))
        return Shortlist(places, signs, phrases, votes)

    def likeness(self, entity: EntityFeatures, places: np.ndarray | list[int]) -> np.ndarray:
        """The cosine between an entity's pooled summary and some classes' centres."""
        return (self.centres[places] * entity.summary[: self.centres.shape[1]]).sum(1)

    def named_in(self, text: str) -> Iterator[tuple[int, Span]]:
        """Each class that some of a text's opening words name, unless they are part of a longer name."""
        found, names, reached = [*WORD.finditer(text[:_OPENING_CHARS])], self._names, 0
        keys = [concept_key(word[0]) for word in found]
        for first in [place for place, key in enumerate(keys) if f" {key}" in names]:
            key, longest, word = "", None, found[first]
            for last in range(first, min(first + _MAX_NAME_WORDS, len(found))):
                if (places := names.get(key := f"{key} {keys[last]}")) is None:
                    break
                longest = (places, found[last].end()) if places else longest
            if longest and longest[1] > reached:
                reached = longest[1]
                yield from ((place, (word.start(), reached)) for place in longest[0][:_MAX_HOMONYMS])

    @cached_property
    def _rounded(self) -> tuple[np.ndarray, np.ndarray]:
        return _whole_numbers(self.vectors)

    @cached_property
    def _is_parent(self) -> np.ndarray:
        return np.isin(np.arange(len(self.classes)), [parent for it in self.classes for parent in it.parents])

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


def _naming_signs(entity: EntityFeatures, phrase: Span | None, in_subject: Span | None) -> list[float]:
    """The last five signs, from where the text and the subject name a class, if they do."""
    ending = [it for it in entity.concepts if phrase and it.end == phrase[1]]
    is_subject = in_subject == (0, len(entity.subject))
    return [
        math.log1p(len(entity.text[slice(*phrase)].split())) if phrase else 0,
        max((it.score for it in ending), default=0),
        bool(phrase and ending and phrase[0] <= min(it.start for it in ending)),
        bool(in_subject) and not is_subject,
        is_subject,
    ]


def _whole_numbers(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Round each row to multiples of a scale, from -127 to 127. Return the multiples and the scales."""
    scales = np.abs(rows := rows.astype(np.float32)).max(1).clip(1e-9) / 127
    return np.rint(rows / scales[:, None]), scales
