"""Predicts entities' types, each with its evidence, from what the encoder has made of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file, save_file

from kpce_ray.concept_head.classes import ClassIndex
from kpce_ray.concept_head.demotion import demoted
from kpce_ray.concept_head.files import TYPE_WEIGHTS, read_class_vectors
from kpce_ray.concept_head.probabilities import CANDIDATES, Rated, Weights
from kpce_ray.concept_head.shortlist import ClassScorer, EntityFeatures
from kpce_ray.concept_head.words import MAX_TEXTS, MAX_TOKENS, WordModel, WordVotes
from kpce_ray.errors import RETRAIN, damage_in
from kpce_ray.languages.text import sentences
from kpce_ray.records import Concept, Span, Type

_SCORER_ARRAYS = "centres", "sizes", "trust"
_EVIDENCE_CHARS = 500
_LATER_SENTENCE_LEAD = 1.5


class Typed(NamedTuple):
    """An entity's type `candidates`, the `broader` types above them, and its `concepts` after any demotion."""

    candidates: tuple[Type, ...]
    broader: tuple[Type, ...]
    concepts: Sequence[Concept]


@dataclass(frozen=True)
class TypePredictor:
    scorer: ClassScorer
    weights: Weights

    @classmethod
    def read(cls, folder: Path) -> "TypePredictor":
        classes, vectors = ClassIndex.read(folder), read_class_vectors(folder)
        with damage_in(folder / TYPE_WEIGHTS, RETRAIN):
            stored = load_file(folder / TYPE_WEIGHTS)
            if not len(classes) == len(vectors) == len(stored["centres"]):
                raise ValueError("it does not match the list of classes")
            words = WordModel(*(stored[it.name] for it in fields(WordModel)))
            scorer = ClassScorer(classes, vectors, words, *(stored[name] for name in _SCORER_ARRAYS))
            return cls(scorer, Weights(*(stored[it.name] for it in fields(Weights))))

    def save(self, folder: Path) -> None:
        """Store the parts that are fitted after the network. The classes and their vectors are there already."""
        scorer = self.scorer
        arrays = {it.name: getattr(part, it.name) for part in (scorer.words, self.weights) for it in fields(part)}
        arrays |= {name: getattr(scorer, name) for name in _SCORER_ARRAYS}
        save_file({name: np.ascontiguousarray(it) for name, it in arrays.items()}, folder / TYPE_WEIGHTS)

    def predict(self, entities: Sequence[EntityFeatures]) -> Iterator[Typed]:
        for start in range(0, len(entities), MAX_TEXTS):
            yield from self._predict(entities[start : start + MAX_TEXTS])

    def _predict(self, entities: Sequence[EntityFeatures]) -> Iterator[Typed]:
        votes, classes = self.scorer.words.votes([it.ids for it in entities]), self.scorer.classes
        shortlists = self.scorer.shortlisted(entities, votes)
        rated = self.weights.rate(shortlists, classes)
        supported = _evidence(entities, votes, [[it.place for it in own] for own, _ in rated], len(classes))
        for entity, found, (candidates, broader), spans in zip(entities, shortlists, rated, supported, strict=True):
            evidence = spans | found.phrases
            own, above = (tuple([self._type(it, evidence) for it in each]) for each in (candidates, broader))
            yield Typed(own, above, demoted(entity.concepts, candidates, self.scorer, entity.language))

    def _type(self, rated: Rated, evidence: dict[int, Span]) -> Type:
        its, span = self.scorer.classes[rated.place], evidence.get(rated.place) or evidence[rated.source]
        return Type(its.id, its.label, rated.score, *span, rated.narrower_score)


def _evidence(
    entities: Sequence[EntityFeatures], votes: WordVotes, places: list[list[int]], classes: int
) -> Iterator[dict[int, Span]]:
    """For each entity's classes, the sentence whose words vote most for each. The first, which defines, is favoured."""
    parts = [sentences(it.text, it.language) for it in entities]
    numbers = np.zeros((len(entities), MAX_TOKENS), np.int64)  # The number of each token's sentence.
    for row, entity, own in zip(numbers, entities, parts, strict=True):
        if len(own) > 1:
            offsets = entity.offsets[:MAX_TOKENS]
            row[: len(offsets)] = np.array([end for _, end in own[:-1]]).searchsorted(offsets, side="right")
    ranks = np.zeros(len(entities) * classes, np.int8)
    ranks[[owner * classes + it for owner, own in enumerate(places) for it in own]] = [
        rank for own in places for rank in range(1, len(own) + 1)
    ]
    voted = ranks.take(votes.cells(classes))
    hits, width = np.flatnonzero(voted > 0), int(numbers.max()) + 1
    owners, tokens = (it[hits // votes.classes.shape[1]] for it in (votes.owners, votes.tokens))
    cells = (owners * CANDIDATES + voted[hits] - 1) * width + numbers[owners, tokens]
    support = np.bincount(cells, np.maximum(votes.weights.ravel()[hits], 0), len(entities) * CANDIDATES * width)
    support = support.reshape(len(entities), CANDIDATES, width)
    chosen = (support.argmax(2) * (support.max(2) > _LATER_SENTENCE_LEAD * support[..., 0])).tolist()
    for entity, own, its_places, best in zip(entities, parts, places, chosen, strict=True):
        spans = {number: _trimmed(entity.text, *own[number]) for number in {*best}}
        yield {place: spans[number] for place, number in zip(its_places, best, strict=False)}


def _trimmed(text: str, start: int, end: int) -> Span:
    start = end - len(text[start:end].lstrip()) if text[start:end].strip() else len(text) - len(text.lstrip())
    return start, start + max(len(text[start : min(end, start + _EVIDENCE_CHARS)].rstrip()), 1)
