"""Turns a shortlist's signs into probabilities, for the likeliest classes and for the classes above them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from kpce_ray.concept_head.classes import ClassIndex
from kpce_ray.concept_head.shortlist import LIKENESS, Shortlist

CANDIDATES = 5
_WEIGHED = 10
_BROADER = 5
_LEAST_SHARE = 0.3
_STRANGER_FACTOR = 0.25

_Scored: TypeAlias = tuple[int, float]


class Inputs(NamedTuple):
    """Some classes' `places`, and for each a row of `values` for a logistic model."""

    places: list[int]
    values: np.ndarray


class Rated(NamedTuple):
    """A class's `score`, and the best score below it. `source` is the candidate whose evidence it takes."""

    place: int
    score: float
    narrower_score: float
    source: int


@dataclass(frozen=True)
class Weights:
    """Three small linear models, fitted on held-out entities.

    `ranking` shares out the probability within a shortlist. `direct` says if the graph would give the entity that very
    class, and `broader` if the entity is anywhere under a class. An entity that is less like every class than
    `least_likeness` is a stranger to the graph.
    """

    ranking: np.ndarray
    direct: np.ndarray
    broader: np.ndarray
    least_likeness: np.ndarray

    def direct_inputs(self, shortlists: Sequence[Shortlist]) -> list[Inputs]:
        """Each shortlist's best classes. Their first value is the log of their share of its probability."""
        sizes = np.array([len(it.places) for it in shortlists])
        signs, owners = np.concatenate([it.signs for it in shortlists]), np.arange(len(sizes)).repeat(sizes)
        merit, firsts = (signs * self.ranking).sum(1), (sizes.cumsum() - sizes)[owners]
        order = np.lexsort((-merit, owners))
        behind = merit[order] - merit[order[firsts]]
        shares = behind - np.log(np.bincount(owners, np.exp(behind))[owners])
        kept = np.flatnonzero(np.arange(len(order)) - firsts < _WEIGHED)
        best, own = order[kept], (shares[kept], _logit(np.exp(shares[kept])), behind[kept], np.ones(len(kept)))
        values, places = (
            np.column_stack([*own, signs[best, :5]]),
            np.concatenate([it.places for it in shortlists])[best],
        )
        bounds = pairwise([0, *np.minimum(sizes, _WEIGHED).cumsum().tolist()])
        return [Inputs(places[start:stop].tolist(), values[start:stop]) for start, stop in bounds]

    def broader_inputs(self, direct: Inputs, classes: ClassIndex) -> Inputs:
        """The ancestors that hold a good part of the probability, each with what its candidates add up to."""
        if not any(classes[place].parents for place in direct.places):
            return Inputs([], np.empty((0, len(self.broader))))
        below = defaultdict(list)
        for row, place in enumerate(direct.places):
            for ancestor in classes.lineage(place):
                below[ancestor].append(row)
        shares, scores = np.exp(direct.values[:, 0]).tolist(), _sigmoid(direct.values, self.direct).tolist()
        places, sums, signs = [], [], []
        for place, rows in sorted(below.items()):
            is_above = len(rows) > 1 or direct.places[rows[0]] != place
            if is_above and (share := sum(shares[row] for row in rows)) >= _LEAST_SHARE and classes.narrows(place):
                places.append(place)
                sums.append((sum(scores[row] for row in rows), share))
                signs.append((1, *direct.values[rows[0], 4:7]))
        return Inputs(places, np.hstack([_logit(np.reshape(sums, (-1, 2))), np.reshape(signs, (-1, 4))]))

    def rate(self, shortlists: Sequence[Shortlist], classes: ClassIndex) -> list[tuple[list[Rated], list[Rated]]]:
        """Each one's candidates, and the broader classes that score above all under them. Both are best first."""
        if not shortlists:
            return []
        least = self.least_likeness.item()
        factors = [1 if it.signs[:, LIKENESS].max(initial=-1) >= least else _STRANGER_FACTOR for it in shortlists]
        direct = self.direct_inputs(shortlists)
        above = [self.broader_inputs(it, classes) for it in direct]
        own, ancestors = _scored(direct, self.direct, factors), _scored(above, self.broader, factors)
        return [_arranged(*pair, classes) for pair in zip(own, ancestors, strict=True)]


def _scored(inputs: Sequence[Inputs], weights: np.ndarray, factors: Sequence[float]) -> list[list[_Scored]]:
    scores = _sigmoid(np.concatenate([it.values for it in inputs]), weights)
    rounded = iter((np.repeat(factors, [len(it.places) for it in inputs]) * scores).astype(np.float32).tolist())
    return [[*zip(it.places, rounded, strict=False)] for it in inputs]


def _arranged(own: list[_Scored], ancestors: list[_Scored], classes: ClassIndex) -> tuple[list[Rated], list[Rated]]:
    candidates = [Rated(place, score, 0, place) for place, score in sorted(own, key=lambda it: -it[1])[:CANDIDATES]]
    if not ancestors and not any(classes[it.place].parents for it in candidates):
        return candidates, []
    broader: list[Rated] = []

    def under(place: int) -> list[Rated]:
        return [it for it in candidates + broader if place in classes.lineage(it.place)]

    for place, score in sorted(ancestors, key=lambda it: -len(classes.lineage(it[0]))):
        if (below := under(place)) and score > (narrower := max(it.score for it in below)):
            broader.append(Rated(place, score, narrower, below[0].source))
            if len(broader) == _BROADER:
                break
    # Two classes in a cycle are under each other, and neither hides the other.
    narrower_scores = (
        max((it.score for it in under(place) if it.place not in classes.lineage(place)), default=0)
        for place, *_ in candidates
    )
    candidates = [it._replace(narrower_score=score) for it, score in zip(candidates, narrower_scores, strict=True)]
    return candidates, sorted(broader, key=lambda it: -it.score)


def _sigmoid(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -(values * weights).sum(1)))


def _logit(shares: np.ndarray) -> np.ndarray:
    shares = np.minimum(np.maximum(shares, 1e-4), 1 - 1e-4)  # Several times as fast as `clip`, for a few values.
    return np.log(shares / (1 - shares))
