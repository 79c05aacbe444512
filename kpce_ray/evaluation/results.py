"""What `evaluation.json` holds."""

from dataclasses import dataclass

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


BiasPair = TypedDict("BiasPair", {"from": str, "to": str, "topic": int | None, "entities": int, "rate": float})


class BiasRates(TypedDict):
    """How many of a run's `entities` are `biased`, and how often each concept's entities are given each other one."""

    name: str
    entities: int
    biased: int
    pairs: list[BiasPair]


class TopicScores(TypedDict):
    names: list[str]
    entities: int
    accuracy: float | None
    unsure: float
    confusion: list[list[int]]
    k_scores: list[dict[str, float]]


class Attention(TypedDict):
    topic: str
    tokens: list[str]
    attention: list[float]
    concepts: list[str]
    scores: dict[str, float]


class AttentionCase(TypedDict):
    name: str
    prompt: Attention
    no_prompt: Attention


@dataclass(frozen=True, kw_only=True)
class EvaluationReport:
    """An evaluation's results (see docs/evaluation.md). A part is None if it needs a model or domain not given."""

    format_version: int = 1
    scores: Scores
    bias: dict[str, list[BiasRates]]
    topics: TopicScores | None
    attention: list[AttentionCase] | None
    transfer: Scores | None
    review_sheet: str | None = None
