"""What `evaluation.json` holds."""

from dataclasses import dataclass
from typing import Any

from typing_extensions import TypedDict


class RunScores(TypedDict):
    """One run's measures, which docs/evaluation.md defines. A measure is None if it has no edges to go by."""

    name: str
    new: int
    length: float | None
    precision: float | None
    new_precision: float | None
    floor: float | None
    relative_recall: float | None
    relative_f1: float | None
    gain: float | None
    known_recall: float | None
    known: int
    wrong: int
    unjudged: int
    intervals: dict[str, list[float] | None]
    curve: list[dict[str, int | float]]


class Scores(TypedDict):
    """The runs' scores on the same entities. `judged_by` is "reviews" or "graph"."""

    entities: int
    judged_by: str
    runs: list[RunScores]


@dataclass(frozen=True, kw_only=True)
class EvaluationReport:
    """An evaluation's results (see docs/evaluation.md). A part is None if it needs a model or domain not given."""

    format_version: int = 1
    scores: Scores
    bias: dict[str, list[dict[str, Any]]]
    topics: dict[str, Any] | None
    attention: list[dict[str, Any]] | None
    transfer: Scores | None
    review_sheet: str | None = None
