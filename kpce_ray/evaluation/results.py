"""What `evaluation.json` holds."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class EvaluationReport:
    """The parts that need a model, or another domain, are None without one. docs/evaluation.md lists the measures."""

    format_version: int = 1
    scores: dict[str, Any]
    bias: dict[str, list[dict[str, Any]]]
    topics: dict[str, Any] | None
    attention: list[dict[str, Any]] | None
    transfer: dict[str, Any] | None
    review_sheet: str | None = None
