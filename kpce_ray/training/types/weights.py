"""Fits the concept head's probabilities on held-out entities."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax

from kpce_ray.concept_head.classes import ClassIndex
from kpce_ray.concept_head.probabilities import Inputs, Weights
from kpce_ray.concept_head.shortlist import LIKENESS, Shortlist
from kpce_ray.nn.batching import pad

# Each model is drawn towards these weights, which matters when few entities are held out.
_USUAL = Weights(
    ranking=np.array([0.4, 3, 8, -0.5, 0, 0.5, 0.5, 0.5, 0.5, 0]),
    direct=np.array([0, 0.8, 0, -4, 0, 1, 5, 0, 0]),
    broader=np.array([0.3, 0.6, -2, 0, 0, 3]),
    least_likeness=np.zeros(1),
)
_STRANGER_WEIGHT = 0.15
_STRANGER_SHARE = 0.01


class HeldOut(NamedTuple):
    """A held-out entity's `classes`, its shortlist, and the shortlist that it would have if those did not exist."""

    classes: list[int]
    found: Shortlist
    as_stranger: Shortlist


def fit_weights(entities: Sequence[HeldOut], classes: ClassIndex) -> Weights:
    """Fit the three models in turn. Entities also count a little as strangers, so that a weak best class is doubted."""
    if not entities:
        return _USUAL
    least = np.quantile([it.found.signs[:, LIKENESS].max() for it in entities], [_STRANGER_SHARE], method="lower")
    weights = replace(_USUAL, ranking=_fit_ranking(entities), least_likeness=least)
    direct = [weights.direct_inputs(found) for it in entities for found in (it.found, it.as_stranger)]
    own = [it.classes for it in entities for _ in range(2)]
    counts = [1, _STRANGER_WEIGHT] * len(entities)
    weights = replace(weights, direct=_fit_logistic(direct, own, counts, _USUAL.direct))
    broader = [weights.broader_inputs(inputs, classes) for inputs in direct]
    return replace(weights, broader=_fit_logistic(broader, [*map(classes.with_ancestors, own)], counts, _USUAL.broader))


def _fit_ranking(entities: Sequence[HeldOut]) -> np.ndarray:
    """A softmax over each shortlist, in which an entity's classes share the probability."""
    signs = pad([it.found.signs for it in entities])
    absent = 1e9 * (pad([np.ones(len(it.found.places)) for it in entities]) - 1)
    right = pad([np.isin(it.found.places, it.classes) / max(len(it.classes), 1) for it in entities])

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

    return usual + minimize(penalised, np.zeros(len(usual)), jac=True, method="L-BFGS-B").x / scales
