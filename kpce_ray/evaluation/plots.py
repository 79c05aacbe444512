"""An evaluation's figures, as SVG. Text stays text there, so the viewer's fonts show any script."""

import io
import warnings
from collections import Counter
from collections.abc import Iterator

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.preprocessing import minmax_scale

from kpce_ray.evaluation.results import AttentionCase, BiasRates, EvaluationReport, Scores
from kpce_ray.languages.text import printable

CAPTIONS = {
    "precision_yield": "Precision against yield, as the threshold falls",
    "bias_map": "The bias map: the share of a row's entities that were wrongly given a column's concept",
    "confusion": "The topic classifier's confusion",
    "cluster_counts": "The scores of each number of topics",
    "attention": "The attention of [CLS] in the last layer",
}
_MAP_CONCEPTS = 15
_MAX_TOPICS_DRAWN = 40
_LABEL_CHARS = 30


def figures(report: EvaluationReport) -> dict[str, bytes]:
    drawn = {}
    with mpl.rc_context({"svg.fonttype": "none", "text.parse_math": False, "svg.hashsalt": "kpce", "font.size": 9}):
        for name, figure in _draw(report):
            content = io.BytesIO()
            with warnings.catch_warnings(action="ignore"):  # Glyphs that only the layout's font lacks.
                figure.savefig(content, format="svg", metadata={"Date": None})
            drawn[name] = content.getvalue()
    return drawn


def _draw(report: EvaluationReport) -> Iterator[tuple[str, Figure]]:
    yield "precision_yield", _precision_yield(report.scores)
    judge, runs = next(iter(report.bias.items()))
    yield "bias_map", _bias_map([run for run in runs if run is runs[0] or run["name"] == "no-prompt"], judge)
    if topics := report.topics:
        figure, [axes] = _figure(1, 8, 7)
        names = topics["names"][:_MAX_TOPICS_DRAWN]
        _grid(axes, np.array(topics["confusion"])[: len(names), : len(names)], names, names, "{:.0f}")
        axes.set(ylabel="By the graph", xlabel="By the classifier")
        yield "confusion", figure
        if topics["k_scores"]:
            yield "cluster_counts", _cluster_counts(topics["k_scores"], len(topics["names"]))
    if report.attention:
        yield "attention", _attention(report.attention)


def _figure(rows: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, rows * height), layout="constrained")
    return figure, list(figure.subplots(rows, squeeze=False)[:, 0])


def _label(text: str) -> str:
    return printable(text if len(text) <= _LABEL_CHARS else "…" + text[-_LABEL_CHARS:])


def _precision_yield(scores: Scores) -> Figure:
    figure, [axes] = _figure(1, 8, 4.5)
    lines = []
    for run in scores["runs"]:
        [line] = axes.plot(*([point[key] for point in run["curve"]] for key in ("right", "new_precision")))
        axes.plot([run["new"]], np.array([run["new_precision"]], float), "o", color=line.get_color())
        lines.append(line)
    figure.legend(lines, [_label(run["name"]) for run in scores["runs"]], loc="outside right upper")
    estimate = "" if scores["judged_by"] == "reviews" else " (estimated from the graph)"
    axes.set(xlabel="Right new edges. A dot is a run's own threshold.", ylabel=f"New precision{estimate}")
    return figure


def _bias_map(runs: list[BiasRates], judge: str) -> Figure:
    figure, panels = _figure(len(runs), 8, 5.5)
    pairs = [pair for run in runs for pair in run["pairs"]]
    rows, columns = (
        [name for name, _ in Counter(p[end] for p in pairs for _ in range(p["entities"])).most_common(_MAP_CONCEPTS)]
        for end in ("from", "to")
    )
    rows.sort(key={pair["from"]: pair["topic"] or 0 for pair in pairs}.__getitem__)
    for axes, run in zip(panels, runs, strict=True):
        rates = {(pair["from"], pair["to"]): pair["rate"] for pair in run["pairs"]}
        if pairs:
            _grid(axes, np.array([[rates.get((a, b), 0) for b in columns] for a in rows]), rows, columns, "{:.0%}")
        else:
            axes.set_axis_off()
            axes.text(0.5, 0.5, "No bias was found.", ha="center")
        axes.set_title(_label(run["name"]) + ("" if judge == "reviews" else " (estimated from the graph)"))
    return figure


def _grid(axes: Axes, values: np.ndarray, rows: list[str], columns: list[str], form: str) -> None:
    axes.imshow(values, cmap="Blues", aspect="auto", vmin=0, vmax=1.6 * values.max() or 1)
    axes.set_yticks(range(len(rows)), map(_label, rows))
    axes.set_xticks(range(len(columns)), map(_label, columns), rotation=45, ha="right")
    for row, column in zip(*values.nonzero(), strict=True):
        axes.text(column, row, form.format(values[row, column]), ha="center", va="center", size=8)


def _cluster_counts(scores: list[dict[str, float]], chosen: int) -> Figure:
    figure, [axes] = _figure(1, 8, 3.5)
    for key, name in {"silhouette": "Silhouette", "calinski_harabasz": "Calinski-Harabasz"}.items():
        axes.plot([row["k"] for row in scores], minmax_scale([row[key] for row in scores]), ".-", label=name)
    axes.axvline(chosen, color="grey", linestyle=":", label="Chosen")
    axes.set(xlabel="Topics", ylabel="Score, rescaled")
    axes.legend()
    return figure


def _attention(cases: list[AttentionCase]) -> Figure:
    figure, panels = _figure(len(cases), 8, 2.8)
    for axes, case in zip(panels, cases, strict=True):
        for side, name, shift in ((case["no_prompt"], "No prompt", -0.2), (case["prompt"], "Prompt", 0.2)):
            axes.bar(np.arange(len(side["tokens"])) + shift, side["attention"], 0.4, label=name)
        axes.set_xticks(range(len(case["prompt"]["tokens"])), case["prompt"]["tokens"], rotation=45, ha="right")
        axes.set_title(f"{case['name']}, prompted with: {_label(case['prompt']['topic'])}")
        axes.legend()
    return figure
