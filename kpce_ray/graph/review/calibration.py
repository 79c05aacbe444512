"""Finds, from reviewed edges, the lowest threshold that reaches a target precision with some confidence."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import betaincinv

from kpce_ray.decisions.reviews import Reviews, check_edges, check_entities, edge_key, is_type, type_key
from kpce_ray.errors import KpceError
from kpce_ray.outputs.finished import FinishedOutput, rows_of
from kpce_ray.outputs.heads import TYPE_COLUMNS

GRID = np.arange(20_001) / 10_000
"""The thresholds that can be chosen."""

_MAX_BANDS = 10
_REVIEWS_PER_BAND = 25
_MAX_GROWTH = 1000


class ReviewedEdge(NamedTuple):
    """A reviewed new edge or type. Past its score, a broader type may stand in for it, up to the threshold `reach`."""

    entity: str
    score: float
    right: bool
    reach: float = 0


@dataclass(frozen=True)
class Level:
    """The precision of the new edges at one threshold. `kept` says that the lower bound `low` reaches the target."""

    threshold: float
    new_edges: int
    reviews: int
    precision: float
    low: float
    high: float
    kept: bool


@dataclass(frozen=True)
class Calibration:
    """The thresholds tried, and the one `chosen`. If none is, `reviews_needed` estimates the total that would do.

    `types` is the same for the threshold of types, if any were reviewed. If only they were, `levels` is empty.
    `new_now` counts the new edges at the output's own threshold, and `output` is the one written at the chosen ones.
    """

    target: float
    confidence: float
    levels: list[Level]
    chosen: Level | None
    reviews_needed: int | None
    types: "Calibration | None" = None
    new_now: int = 0
    output: FinishedOutput | None = None

    @property
    def shortfall(self) -> str:
        """A message that says why no threshold was chosen for the reviewed edges or types. It is empty if one was."""
        return " ".join(it._why(kind) for kind, it in self.parts.items() if not it.chosen)

    @property
    def parts(self) -> dict[str, "Calibration"]:
        """The calibration of "edges" and that of "types", as far as they have reviews."""
        return {kind: it for kind, it in {"edges": self, "types": self.types}.items() if it and it.levels}

    def _why(self, kind: str) -> str:
        best, count = max(self.levels, key=lambda level: level.precision), self.levels[-1].reviews
        lead = f"{count:,} reviews of new {kind} cannot promise a precision of {self.target:g} at any threshold."
        if self.reviews_needed:
            return f"{lead} More reviews are needed: about {self.reviews_needed:,} in all, if they go on like these."
        hope = "More reviews are needed to tell" if best.high >= self.target else "More reviews will hardly help"
        return f"{lead} The best so far is {best.precision:.3f}. {hope}; or ask for a lower precision."


def cells(scores: Sequence[float] | np.ndarray) -> np.ndarray:
    """For each score, the index in GRID of the highest threshold that it reaches."""
    return GRID.searchsorted(np.asarray(scores, dtype=np.float64), side="right") - 1


def calibrate_output(output: FinishedOutput, reviews: Reviews, target: float, confidence: float) -> Calibration:
    """Calibrate an output's edges and its types, each by their own reviews."""
    population, wanted, rows = _population(()), {entity for entity, _ in reviews}, []
    for table in output.table("entities"):
        population += _population([pa.Table.from_struct_array(table["candidates"].combine_chunks().flatten())])
        rows += rows_of(table, wanted)
    found = {edge_key(row["entity_id"], it["concept"]): it for row in rows for it in row["candidates"]}
    stored = {row["entity_id"]: [it for name in TYPE_COLUMNS for it in row[name] or ()] for row in rows}
    for it in (it for table in output.table("types") for it in rows_of(table, wanted)):
        found[type_key(it["entity_id"], it["class_id"])] = it | {"reach": _reach(it, stored[it["entity_id"]])}
    check_entities(reviews, stored, str(output.folder))
    check_edges(reviews, found, str(output.folder))
    marks = defaultdict(list)
    for key, review in reviews.items():
        if not (it := found[key])["known"]:
            marks[is_type(key)].append(ReviewedEdge(review.entity, it["score"], bool(review.right), it.get("reach", 0)))
    if not marks:
        raise KpceError("Every reviewed edge is in the graph already. Review edges that are not `known`.")
    of_edges, of_types = (
        replace(calibrate(scores, marks[kind], target, confidence), new_now=output.manifest.counts.get(count, 0))
        if marks[kind]
        else None
        for kind, count, scores in [
            (False, "new_edges", population),
            (True, "new_types", _population(output.table("types", ["score", "known"]))),
        ]
    )
    return replace(of_edges or Calibration(target, confidence, [], None, None), types=of_types)


def _population(tables: Iterable[pa.Table]) -> np.ndarray:
    """Count the rows that are not `known` in each cell of GRID."""
    scores = (table["score"].filter(pc.invert(table["known"])).to_numpy() for table in tables)
    return sum((np.bincount(cells(it), minlength=len(GRID)) for it in scores), np.zeros(len(GRID), np.int64))


def _reach(accepted: dict[str, Any], stored: list[dict[str, Any]]) -> float:
    """The best score among the new types that take an accepted one's place as the threshold rises."""
    passed, reach = {accepted["score"]}, 0
    for it in sorted(stored, key=lambda it: it["narrower_score"]):
        if it["narrower_score"] in passed:
            passed.add(it["score"])
            reach = max(reach, 0 if it["known"] or it["contradicted"] else it["score"])
    return reach


def calibrate(population: np.ndarray, marks: Sequence[ReviewedEdge], target: float, confidence: float) -> Calibration:
    """Choose the lowest threshold that reaches `target`. `population` counts all new candidates in each cell of GRID.

    Scores are cut into bands of about equal size, and a review stands for its share of its band. So it does no harm if
    some scores were likelier to be reviewed. A band with no review counts as wrong. A broader type counts as right
    only if the reviewed type that it stands in for is.
    """
    cell, reach = cells([mark.score for mark in marks]), cells([max(mark.score, mark.reach) for mark in marks])
    right = np.array([mark.right for mark in marks])
    entity = np.unique([mark.entity for mark in marks], return_inverse=True)[1]
    edges = _bands(population, int(cell.min()), min(max(len(marks) // _REVIEWS_PER_BAND, 1), _MAX_BANDS))
    band, sizes = edges.searchsorted(cell, side="right") - 1, np.add.reduceat(population, edges)
    weight = sizes[band] / np.bincount(band)[band]

    rows = []
    for first in reversed(range(len(edges))):
        above = weight * (reach >= edges[first])
        total = int(sizes[first:].sum()) + round(above[band < first].sum())
        # An entity's edges tend to be wrong together, so they count as one trial (Kish's effective size).
        trials = above.sum() ** 2 / max((np.bincount(entity, above) ** 2).sum(), 1e-9)
        rows.append(
            (float(GRID[edges[first]]), total, int((reach >= edges[first]).sum()), above @ right / total, trials)
        )

    # Each threshold tried may pass by chance, so they share the risk. One that passes hands its share to the next
    # (Wiens's fallback procedure). A threshold with too few reviews to pass even with no error takes no share.
    risk = 1 - confidence
    sharing = [interval(1, trials, risk)[0] >= target for *_, trials in rows]
    share, spare, levels = risk / max(sum(sharing), 1), 0.0, []
    for (threshold, total, count, precision, trials), shares in zip(rows, sharing, strict=True):
        low, high = interval(precision, trials, share + spare)
        levels.append(Level(threshold, total, count, float(precision), low, high, bool(shares and low >= target)))
        spare = share + spare if levels[-1].kept else 0
    chosen = next((level for level in reversed(levels) if level.kept), None)
    hopeful = [] if chosen else [(precision, trials) for *_, precision, trials in rows if precision > target]
    growth = min((_growth(*row, target, risk / _MAX_BANDS) for row in hopeful), default=math.inf)
    needed = math.ceil(growth * len(marks)) if growth <= _MAX_GROWTH else None
    return Calibration(target, confidence, levels, chosen, needed)


def _bands(population: np.ndarray, lowest: int, count: int) -> np.ndarray:
    """The cells at which the bands start. Nothing is promised below the lowest reviewed score."""
    passed = population[lowest:].cumsum()
    return np.unique(lowest + passed.searchsorted(passed[-1] * np.arange(count) / count, side="right"))


def interval(precision: float, trials: float, risk: float) -> tuple[float, float]:
    """Clopper and Pearson's bounds, each of which fails with a chance of at most `risk`."""
    hits, misses = precision * trials, (1 - precision) * trials
    low = betaincinv(hits, max(misses, 0) + 1, risk) if hits > 0 else 0
    return float(low), float(betaincinv(hits + 1, misses, 1 - risk) if misses > 1e-9 else 1)


def _growth(precision: float, trials: float, target: float, risk: float) -> float:
    """The factor by which the reviews must grow for the lower bound to reach the target."""
    growth = 1.1
    while growth <= _MAX_GROWTH and interval(precision, growth * trials, risk)[0] < target:
        growth *= 1.1
    return growth
