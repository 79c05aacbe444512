"""An evaluation as tables of text, for the terminal and the page alike."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from kpce_ray.evaluation.results import BiasRates, EvaluationReport, Scores

_PAIRS_SHOWN = 3
_JUDGES = {"reviews": "by the reviews", "graph": "an ESTIMATE from the graph, which rejects many right edges"}
_COLUMNS = {
    "New": ("new", ",.0f"),
    "Length": ("length", ".2f"),
    "Precision": ("precision", ".3f"),
    "New precision": ("new_precision", ".3f"),
    "Floor": ("floor", ".3f"),
    "Relative recall": ("relative_recall", ".3f"),
    "Relative F1": ("relative_f1", ".3f"),
    "Gain in F1": ("gain", "+.3f"),
    "Known recall": ("known_recall", ".3f"),
}
_COUNTS = "known", "wrong", "unjudged"
_BRIEF = "New", "Precision", "Relative F1", "Gain in F1"


class ScoreTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def tables(report: EvaluationReport) -> Iterator[ScoreTable]:
    yield from _scores("Runs", report.scores)
    for judge, runs in report.bias.items():
        rows = [[run["name"], f"{run['biased']:,} of {run['entities']:,}", _pairs(run)] for run in runs]
        title = "Concept bias, " + ("by the reviews" if judge == "reviews" else "an ESTIMATE from the graph")
        yield ScoreTable(title, ["Run", "Biased entities", "Commonest, with their rates"], rows)
    if topics := report.topics:
        row = [str(len(topics["names"])), f"{topics['entities']:,}", _figure(topics["accuracy"], ".1%")]
        header = ["Topics", "Entities with one in the graph", "Accuracy", "Unsure"]
        yield ScoreTable("The topic classifier", header, [[*row, f"{topics['unsure']:.1%}"]])
    if report.attention:
        rows = [
            [case["name"], case[side]["topic"] or "none", ", ".join(f"{c} {s:.2f}" for c, s in scores.items())]
            for case in report.attention
            for side in ("prompt", "no_prompt")
            for scores in [case[side]["scores"]]
        ]
        yield ScoreTable("The paper's cases", ["Entity", "Prompt", "Best spans"], rows)
    if report.transfer:
        yield from _scores("Domain transfer", report.transfer)


def _scores(title: str, scores: Scores) -> Iterator[ScoreTable]:
    runs: Sequence[Mapping[str, Any]] = scores["runs"]
    rows = [
        [run["name"], *(_figure(run[key], form) for key, form in _COLUMNS.values()), *(f"{run[c]:,}" for c in _COUNTS)]
        for run in runs
    ]
    header = ["Run", *_COLUMNS, *map(str.title, _COUNTS)]
    yield ScoreTable(f"{title}: {scores['entities']:,} entities, {_JUDGES[scores['judged_by']]}", header, rows)
    rows = [[run["name"], *(_range(run["intervals"], *_COLUMNS[column]) for column in _BRIEF)] for run in runs]
    yield ScoreTable(f"{title}: 95% intervals", ["Run", *_BRIEF], rows)


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _range(intervals: dict[str, list[float] | None], key: str, form: str) -> str:
    return " to ".join(format(bound, form) for bound in intervals[key] or ()) or "-"


def _pairs(run: BiasRates) -> str:
    return ", ".join(f"{pair['from']} → {pair['to']} {pair['rate']:.0%}" for pair in run["pairs"][:_PAIRS_SHOWN])
