"""The paper's measures (section 5.2), with bootstrap intervals, and the precision-yield curve."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kpce_ray.evaluation.judges import EdgeJudge
from kpce_ray.evaluation.results import RunScores
from kpce_ray.evaluation.runs import SystemRun
from kpce_ray.languages.text import WORD

_RESAMPLES = 1000
_CURVE_POINTS = 60
_COUNTS = "known", "new", "wrong", "unjudged", "words", "recalled", "stated", "pool"


def score_runs(runs: Sequence[SystemRun], judge: EdgeJudge, seed: int = 0) -> list[RunScores]:
    """Score each run. All runs share the same bootstrap samples, so `gain` over the first run has a paired interval."""
    counts, size = _counts(runs, judge), len(judge.entities)
    generator = np.random.default_rng(seed)
    draws = (np.bincount(generator.integers(size, size=size), minlength=size) for _ in range(_RESAMPLES))
    exact, resampled = _measures(counts.sum(-1)), _measures(np.stack([counts @ draw for draw in draws], axis=-1))
    scores: list[Any] = [
        {
            "name": run.name,
            **{name: None if np.isnan(values[number]) else float(values[number]) for name, values in exact.items()},
            **{name: int(counts[column, number].sum()) for column, name in enumerate(_COUNTS[:4])},
            "intervals": {name: _interval(values[number]) for name, values in resampled.items()},
            "curve": _curve(run, judge),
        }
        for number, run in enumerate(runs)
    ]
    return scores


def _counts(runs: Sequence[SystemRun], judge: EdgeJudge) -> np.ndarray:
    """Return an array of shape [counts, runs, entities], with the counts in the order of `_COUNTS`."""
    counts = {name: np.zeros((len(runs), len(judge.entities))) for name in _COUNTS}
    pool = set()
    for number, run in enumerate(runs):
        for edge in run.edges:
            kind = "known" if edge.known else {True: "new", False: "wrong", None: "unjudged"}[judge.verdict(edge)]
            counts[kind][number, edge.entity] += 1
            counts["recalled"][number, edge.entity] += edge.key in judge.stated[edge.entity]
            if kind == "new":
                counts["words"][number, edge.entity] += len(WORD.findall(edge.concept))
                pool.add((edge.entity, edge.key))
    counts["stated"] += [len(keys) for keys in judge.stated]
    counts["pool"] += np.bincount([entity for entity, _ in pool], minlength=len(judge.entities))
    return np.stack(list(counts.values()))


@np.errstate(invalid="ignore")
def _measures(counts: np.ndarray) -> dict[str, np.ndarray]:
    known, new, wrong, unjudged, words, recalled, stated, pool = counts
    edges, new_precision, recall = known + new + wrong + unjudged, new / (new + wrong), new / pool
    # The judged edges may be only a sample, so assume that the unjudged ones are right at the same rate.
    precision = (known + new + np.where(unjudged, unjudged * new_precision, 0)) / edges
    f1 = np.where(recall == 0, 0, 2 * precision * recall / (precision + recall))
    return {
        "new": new,
        "length": words / new,
        "precision": precision,
        "new_precision": new_precision,
        "floor": (known + new) / edges,
        "relative_recall": recall,
        "relative_f1": f1,
        "gain": f1 - f1[0],
        "known_recall": recalled / stated,
    }


def _interval(values: np.ndarray) -> list[float] | None:
    values = values[~np.isnan(values)]
    return np.percentile(values, [2.5, 97.5]).tolist() if len(values) else None


def _curve(run: SystemRun, judge: EdgeJudge) -> list[dict[str, float]]:
    """Return, for falling thresholds, the number of new edges, the number judged right, and their precision."""
    ranked = sorted((found for found in run.candidates if not found.known), key=lambda found: -found.score)
    verdicts = [judge.verdict(found) for found in ranked]
    right, wrong = (np.cumsum([verdict is wanted for verdict in verdicts]) for wanted in (True, False))
    scores = np.array([found.score for found in ranked])
    lasts = np.flatnonzero((np.diff(scores, append=-1) < 0) & (right + wrong > 0))
    return [
        {
            "threshold": float(scores[last]),
            "new_edges": int(last + 1),
            "right": int(right[last]),
            "new_precision": float(right[last] / (right[last] + wrong[last])),
        }
        for last in lasts[:: -(len(lasts) // _CURVE_POINTS + 1)][::-1]
    ]
