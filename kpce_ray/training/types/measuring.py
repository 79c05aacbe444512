"""Measures the precision and the coverage of held-out types at every threshold."""

from collections.abc import Sequence

import numpy as np

from kpce_ray.concept_head.expectation import Expectation

_THRESHOLDS = np.concatenate([np.arange(500, 900, 10), np.arange(900, 990, 5), np.arange(990, 1000)]) / 1000
_Z = 1.645  # A one-sided bound at 95%.
_MOST_FORECASTS = 150
_WORST_ODDS = 2


def measure(entities: Sequence[Sequence[tuple[float, float, bool]]]) -> tuple[Expectation, ...]:
    """Each entity has, for each of its types, the score, the `narrower_score`, and whether it is right."""
    owners = np.repeat(np.arange(len(entities)), [*map(len, entities)])
    scores, narrower, right = np.reshape([it for types in entities for it in types], (-1, 3)).T
    curve = []
    for threshold in _THRESHOLDS.tolist():
        if (accepted := (narrower < threshold) & (threshold <= scores)).any():
            # However many easy types there are to hide it among, none may be twice as doubtful as is asked.
            assured = min(_assured(right[accepted], scores[accepted]), 1 - (1 - threshold) / _WORST_ODDS)
            figures = right[accepted].mean(), len(np.unique(owners[accepted])) / len(entities), assured
            curve.append(Expectation(threshold, *(round(float(it), 4) for it in figures)))
    return tuple(curve)


def _assured(right: np.ndarray, scores: np.ndarray) -> float:
    """The lower end of Wilson's interval, and no more than was measured.

    Where few types are accepted, one error would swing the figure. Their scores were fitted on all the held-out
    entities, so their mean counts as up to 150 more types, but never as more than were judged.
    """
    count = len(right) + (forecasts := min(len(right), _MOST_FORECASTS))
    share = (right.sum() + forecasts * scores.mean()) / count
    spread = _Z * np.sqrt(share * (1 - share) / count + (_Z / (2 * count)) ** 2)
    return min((share + _Z**2 / (2 * count) - spread) / (1 + _Z**2 / count), right.mean())
