"""What `evaluation.json` holds."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class EvaluationReport:
    """An evaluation's results (see docs/evaluation.md). A part is None if it needs a model or domain not given."""

    format_version: int = 1
    scores: dict[str, Any]
    bias: dict[str, list[dict[str, Any]]]
    topics: dict[str, Any] | None
    attention: list[dict[str, Any]] | None
    transfer: dict[str, Any] | None
    review_sheet: str | None = None
