"""Fits the concept head's probabilities on held-out entities."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax

from kpce_ray.concept_head.classes import ClassIndex
from kpce_ray.concept_head.files import SHARPNESS
from kpce_ray.concept_head.probabilities import Inputs, Weights
from kpce_ray.concept_head.shortlist import LIKENESS, SIGNS, ClassScorer, EntityFeatures, Shortlist
from kpce_ray.nn.batching import pad

# Each model is drawn towards these weights, which matters when few entities are held out.
_USUAL = Weights(
    ranking=np.array([0.4, 3, 6, -2, 0, -1, 2, 0.3, 1, 0, 0.5, 0.5, 0.5, 0]),
    direct=np.array([0, 0.7, 0, -3, 0.05, 2, 3, 0, 0]),
    broader=np.array([0.3, 0.6, -1, 0.02, 0.1, 1]),
    least_likeness=np.zeros(1),
)
_STRANGER_WEIGHT = 0.2
_PIONEER_WEIGHT = 0.25
_STRANGER_SHARE = 0.01


class LabelledShortlist(NamedTuple):
    """A shortlist, the entity's true `classes`, and the case's `weight` in fitting."""

    found: Shortlist
    classes: list[int]
    weight: float


class HeldOut(NamedTuple):
    """A held-out entity as it is, and as it would look if it were not like the typed ones.

    A stranger's classes are not in the graph at all. A pioneer's rarest class is there, but has no entities yet.
    """

    real: LabelledShortlist
    stranger: LabelledShortlist
    pioneer: LabelledShortlist


def held_out_cases(
    scorer: ClassScorer, names: np.ndarray, entities: Sequence[EntityFeatures], classes: Sequence[list[int]]
) -> list[HeldOut]:
    """`names` has the vector of each class's name."""

    def cases(entity: EntityFeatures, own: list[int], found: Shortlist, hidden: Shortlist) -> HeldOut:
        place, signs = min(own, key=scorer.sizes.__getitem__, default=-1), found.signs.copy()
        for row in np.flatnonzero(found.places == place):
            name, parents = names[place].astype(np.float32), scorer.classes[place].parents[:1]
            likeness = name @ (summary := entity.summary[: len(name)])
            inherited = sum((scorer.vectors[it, : len(name)] - names[it]) @ summary for it in parents)
            unseen = {"logit": SHARPNESS * (likeness + inherited), "likeness": likeness, "unseen_likeness": likeness}
            unseen |= {"unseen": 1, "unseen_named": place in found.phrases, "words": 0, "frequency": 0, "trust": 0}
            signs[row, [*map(SIGNS.index, unseen)]] = [*unseen.values()]
        pioneer = LabelledShortlist(found._replace(signs=signs), own, _PIONEER_WEIGHT)
        return HeldOut(LabelledShortlist(found, own, 1), LabelledShortlist(hidden, own, _STRANGER_WEIGHT), pioneer)

    return [*map(cases, entities, classes, scorer.shortlists(entities), scorer.shortlists(entities, classes))]


def fit_weights(entities: Sequence[HeldOut], classes: ClassIndex) -> Weights:
    """Fit the three models in turn."""
    if not entities:
        return _USUAL
    cases, likeness = (
        [case for it in entities for case in it],
        [it.real.found.signs[:, LIKENESS].max() for it in entities],
    )
    least = np.quantile(likeness, [_STRANGER_SHARE], method="lower")
    weights = replace(_USUAL, ranking=_fit_ranking(cases), least_likeness=least)
    direct, counts = weights.direct_inputs([it.found for it in cases]), [it.weight for it in cases]
    weights = replace(weights, direct=_fit_logistic(direct, [it.classes for it in cases], counts, _USUAL.direct))
    broader = [weights.broader_inputs(inputs, classes) for inputs in direct]
    right = [classes.with_ancestors(it.classes) for it in cases]
    return replace(weights, broader=_fit_logistic(broader, right, counts, _USUAL.broader))


def _fit_ranking(cases: Sequence[LabelledShortlist]) -> np.ndarray:
    """A softmax over each shortlist, in which an entity's classes share the probability."""
    signs = pad([it.found.signs for it in cases])
    absent = 1e9 * (pad([np.ones(len(it.found.places)) for it in cases]) - 1)
    right = pad([np.isin(it.found.places, it.classes) * it.weight / max(len(it.classes), 1) for it in cases])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logs = log_softmax(signs @ weights + absent, axis=1)
        errors = np.exp(logs) * right.sum(1, keepdims=True) - right
        return -(logs * right).sum(), np.einsum("ec,ecs->s", errors, signs)

    return _minimised(loss, _USUAL.ranking, signs[absent == 0])


def _fit_logistic(
    inputs: Sequence[Inputs], right: Sequence[Collection[int]], counts: Sequence[float], usual: np.ndarray
) -> np.ndarray:
    values = np.concatenate([it.values for it in inputs])
    signs = np.array([1 if place in own else -1 for it, own in zip(inputs, right, strict=True) for place in it.places])
    counted = np.repeat(counts, [len(it.places) for it in inputs])

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        margins = signs * (values @ weights)
        return -counted @ log_expit(margins), -(counted * signs * expit(-margins)) @ values

    return _minimised(loss, usual, values) if len(values) else usual


def _minimised(
    loss: Callable[[np.ndarray], tuple[float, np.ndarray]], usual: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Minimise a loss, with a penalty for leaving the `usual` weights that suits the spread of each one's `values`."""
    scales = np.maximum(values.std(0), 0.2)

    def penalised(moves: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(usual + moves / scales)
        return value + moves @ moves, gradient / scales + 2 * moves

    bounds = [(-it if it > 0 else None, None) for it in usual * scales]  # A good sign never counts against a class.
    return usual + minimize(penalised, np.zeros(len(usual)), jac=True, bounds=bounds).x / scales
