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
from kpce_ray.concept_head.probabilities import Rated, Weights
from kpce_ray.concept_head.shortlist import ClassScorer, EntityFeatures, Shortlist
from kpce_ray.concept_head.words import WordModel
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
        arrays = vars(scorer.words) | vars(self.weights) | {name: getattr(scorer, name) for name in _SCORER_ARRAYS}
        save_file({name: np.ascontiguousarray(it) for name, it in arrays.items()}, folder / TYPE_WEIGHTS)

    def predict(self, entities: Sequence[EntityFeatures]) -> Iterator[Typed]:
        for entity, found in zip(entities, self.scorer.shortlists(entities), strict=True):
            candidates, broader = self.weights.rate(found, self.scorer.classes)
            evidence = _evidence(entity, found, [it.place for it in candidates]) | found.phrases
            own, above = (tuple(self._type(it, evidence) for it in each) for each in (candidates, broader))
            yield Typed(own, above, demoted(entity.concepts, candidates, self.scorer, entity.language))

    def _type(self, rated: Rated, evidence: dict[int, Span]) -> Type:
        its, span = self.scorer.classes[rated.place], evidence.get(rated.place) or evidence[rated.source]
        return Type(its.id, its.label, rated.score, *span, rated.narrower_score)


def _evidence(entity: EntityFeatures, found: Shortlist, places: list[int]) -> dict[int, Span]:
    """For each class, the sentence whose words vote most for it. The first has a head start, as it usually defines."""
    offsets = entity.offsets[found.votes.tokens]
    parts = sentences(entity.text[: offsets.max(initial=0) + _EVIDENCE_CHARS], entity.language)
    chosen = [0] * len(places)
    if len(parts) > 1:
        owners, votes = np.searchsorted([end for _, end in parts], offsets, side="right"), found.votes
        numbers, rows, columns = (votes.classes == np.array(places)[:, None, None]).nonzero()
        width = len(parts) + 1
        weights = np.maximum(votes.weights[rows, columns], 0)
        support = np.bincount(numbers * width + owners[rows], weights, len(places) * width).reshape(-1, width)
        chosen = (support.argmax(1) * (support.max(1) > _LATER_SENTENCE_LEAD * support[:, 0])).tolist()
    spans = {number: _trimmed(entity.text, *parts[number]) for number in chosen}
    return {place: spans[number] for place, number in zip(places, chosen, strict=True)}


def _trimmed(text: str, start: int, end: int) -> Span:
    start = end - len(text[start:end].lstrip()) if text[start:end].strip() else len(text) - len(text.lstrip())
    return start, start + max(len(text[start : min(end, start + _EVIDENCE_CHARS)].rstrip()), 1)
