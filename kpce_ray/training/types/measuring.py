"""Measures the precision and the coverage of held-out types at every threshold."""

from collections.abc import Sequence

import numpy as np

from kpce_ray.concept_head.expectation import Expectation

_THRESHOLDS = np.concatenate([np.arange(500, 900, 10), np.arange(900, 990, 5), np.arange(990, 1000)]) / 1000
_Z = 1.645  # A one-sided bound at 95%.
_WORST_ODDS = 4


def measure(entities: Sequence[Sequence[tuple[float, float, float]]]) -> tuple[Expectation, ...]:
    """Each entity has, for each type, its score, its `narrower_score`, and how right it is, from 0 to 1.

    A threshold assures the lower end of Wilson's interval. It also must not let in a single type that is more than four
    times as likely to be wrong as the precision allows, however many easy types there are to hide it among.
    """
    owners = np.repeat(np.arange(len(entities)), [*map(len, entities)])
    scores, narrower, right = np.reshape([it for types in entities for it in types], (-1, 3)).T
    curve = []
    for threshold in _THRESHOLDS.tolist():
        if count := int((accepted := (narrower < threshold) & (threshold <= scores)).sum()):
            share = right[accepted].mean()
            spread = _Z * np.sqrt(share * (1 - share) / count + (_Z / (2 * count)) ** 2)
            least = min((share + _Z**2 / (2 * count) - spread) / (1 + _Z**2 / count), 1 - (1 - threshold) / _WORST_ODDS)
            coverage = len(np.unique(owners[accepted])) / len(entities)
            curve.append(Expectation(threshold, *(round(float(it), 4) for it in (share, coverage, least))))
    return tuple(curve)
