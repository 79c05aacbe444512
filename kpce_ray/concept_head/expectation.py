"""What to expect of a model's types at each threshold, as measured on held-out entities."""

from collections.abc import Sequence
from dataclasses import dataclass

DEFAULT_PRECISION = 0.95
NO_TYPES = 2.0
"""A threshold that no score reaches."""


@dataclass(frozen=True)
class Expectation:
    """The `precision` of the types that reach `threshold`, and the share of entities that get one, its `coverage`.

    `assured` is the precision that this threshold can be trusted to reach, given how few entities were held out.
    """

    threshold: float
    precision: float
    coverage: float
    assured: float


def for_precision(curve: Sequence[Expectation], precision: float) -> float:
    """The lowest threshold that assures a precision. `curve` is in order of rising threshold."""
    return next((it.threshold for it in curve if it.assured >= precision), NO_TYPES)


def expected_at(curve: Sequence[Expectation], threshold: float) -> Expectation:
    """What was measured at a threshold, or at the nearest one above it."""
    return next((it for it in curve if it.threshold >= threshold), Expectation(threshold, 0, 0, 0))
