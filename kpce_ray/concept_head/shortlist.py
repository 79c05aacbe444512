"""Shortlists an entity's classes, and gathers the signs that speak for or against each of them."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from kpce_ray.concept_head.classes import ClassIndex
from kpce_ray.concept_head.files import SHARPNESS
from kpce_ray.concept_head.words import MAX_TEXTS, WordModel, WordVotes
from kpce_ray.languages.text import WORD, concept_key
from kpce_ray.records import Concept, Span

SIGNS = [
    *"logit words likeness unseen frequency unseen_parent unseen_likeness".split(),
    *"trust unseen_named name_words in_concept is_concept in_subject is_subject".split(),
]
"""The columns of `Shortlist.signs`. docs/types.md explains them."""
LIKENESS = SIGNS.index("likeness")

_LENGTH = 24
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
        for start in range(0, len(entities), MAX_TEXTS):
            some, without = entities[start : start + MAX_TEXTS], hidden[start : start + MAX_TEXTS]
            yield from self.shortlisted(some, self.words.votes([it.ids for it in some]), without)

    def shortlisted(
        self, entities: Sequence[EntityFeatures], votes: WordVotes, hidden: Sequence[Collection[int]] = ()
    ) -> list[Shortlist]:
        """For each of a few entities, the likeliest classes and any that its opening words or its subject name."""
        logits, hidden = self._logits(np.array([it.summary for it in entities])), hidden or [()] * len(entities)
        words = np.bincount(votes.cells(logits.shape[1]), votes.weights.ravel(), logits.size).reshape(logits.shape)
        demerit = words * -float(_WORD_WEIGHT) - logits
        for row, without in zip(demerit, hidden, strict=True):
            if without:
                row[[*without]] = np.inf
        likeliest = np.argpartition(demerit, min(_LENGTH, logits.shape[1]) - 1)[:, :_LENGTH].tolist()
        listed, bounds, phrases, naming = list[int](), [0], [], {}
        for entity, best, without in zip(entities, likeliest, hidden, strict=True):
            own, in_subject = self._named(entity)
            places = sorted({*best, *own, *in_subject}.difference(without))
            for place in {*own, *in_subject}.difference(without):
                naming[len(listed) + places.index(place)] = _naming_signs(entity, own.get(place), in_subject.get(place))
            listed += places
            bounds.append(len(listed))
            phrases.append(own)
        chosen, owners = np.array(listed, np.int64), np.arange(len(entities)).repeat(np.diff(bounds))
        parts, sizes = [*map(slice, bounds, bounds[1:])], self.sizes[chosen]
        likeness = np.concatenate([self.likeness(it, chosen[part]) for it, part in zip(entities, parts, strict=True)])
        signs, unseen = np.zeros((len(chosen), len(SIGNS))), sizes == 0
        scores = logits[owners, chosen], words[owners, chosen], likeness, unseen, np.log1p(sizes)
        signs.T[:7] = *scores, unseen & self._is_parent[chosen], unseen * likeness
        signs[[*naming], 8:] = np.reshape([*naming.values()], (-1, 6))
        signs.T[7:9] = self.trust[chosen] * signs[:, 8], unseen * signs[:, 8]
        return [Shortlist(chosen[part], signs[part], own) for part, own in zip(parts, phrases, strict=True)]

    def _logits(self, summaries: np.ndarray) -> np.ndarray:
        """Each class's logit for each summary. Whole numbers add exactly, so no row depends on the others."""
        (rows, row_scales), (vectors, scales) = _whole_numbers(summaries), self._rounded
        return (rows @ vectors.T) * (SHARPNESS * row_scales[:, None] * scales)

    def _named(self, entity: EntityFeatures) -> tuple[dict[int, Span], dict[int, Span]]:
        """The classes that the text names and those that the subject names, each with the name's place."""
        ends = {it.end for it in entity.concepts}  # Of a name's places, keep the first that is a concept, if any is.
        phrases = dict(sorted(self.named_in(entity.text), key=lambda it: (it[1][1] in ends, -it[1][0])))
        namesakes = self.classes.named.get(concept_key(entity.subject), [])[:_MAX_HOMONYMS]
        return phrases, dict(self.named_in(entity.subject)) | dict.fromkeys(namesakes, (0, len(entity.subject)))

    def likeness(self, entity: EntityFeatures, places: np.ndarray) -> np.ndarray:
        """The cosine between an entity's pooled summary and some classes' centres."""
        return np.einsum("cw,w->c", self._centres.take(places, 0), entity.summary[: self.centres.shape[1]])

    def named_in(self, text: str) -> Iterator[tuple[int, Span]]:
        """Each class that some of a text's opening words name, unless they are part of a longer name."""
        chunks, names, reached = text[:_OPENING_CHARS].split(" "), self._names, 0
        found = [*map(_words_of, chunks)]
        words, owners, starts = [*chain.from_iterable(found)], list[int](), list[int]()
        for first in [place for place, word in enumerate(words) if word[0] in names]:
            key, longest = "", None
            for last in range(first, min(first + _MAX_NAME_WORDS, len(words))):
                if (places := names.get(key := key + words[last][0])) is None:
                    break
                longest = (places, last) if places else longest
            if longest and (last := longest[1]) >= reached:
                if not reached:
                    owners, starts = [*accumulate(map(len, found))], [*accumulate(map(len, chunks), initial=0)]
                opening, closing, reached = bisect_right(owners, first), bisect_right(owners, last), last + 1
                span = starts[opening] + opening + words[first][1], starts[closing] + closing + words[last][2]
                yield from ((place, span) for place in longest[0][:_MAX_HOMONYMS])

    @cached_property
    def _centres(self) -> np.ndarray:
        return self.centres.astype(np.float32)  # Half precision is slow to compute with.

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


@lru_cache(maxsize=2**16)
def _words_of(chunk: str) -> tuple[tuple[str, int, int], ...]:
    """The words of a text that has no space. Each is a space and its key, its start and its end."""
    if chunk.isascii() and chunk.isalnum():
        return ((f" {concept_key(chunk)}", 0, len(chunk)),)
    return tuple([(f" {concept_key(it[0])}", it.start(), it.end()) for it in WORD.finditer(chunk)])


def _naming_signs(entity: EntityFeatures, phrase: Span | None, in_subject: Span | None) -> list[float]:
    """Whether the text names a class, and then the last five signs, from where the text and the subject do."""
    ending = [it for it in entity.concepts if phrase and it.end == phrase[1]]
    is_subject = in_subject == (0, len(entity.subject))
    return [
        bool(phrase),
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
