"""A random sample of an output's new edges, stratified by score, and the precision that its verdicts give."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any

from kpce_ray.data.finished import Finished
from kpce_ray.data.review_store import Decisions, decisions_folder
from kpce_ray.data.reviews import Review, Reviews, edge_key
from kpce_ray.data.scratch import Scratch, scratch
from kpce_ray.data.tables import SCHEMAS
from kpce_ray.errors import KpceError
from kpce_ray.evaluation.calibration import interval
from kpce_ray.graph.edges import load_edges
from kpce_ray.storage.files import fingerprint

BANDS = 5
_USUAL_SIZE = 200
_RISK = 0.025


@dataclass(frozen=True)
class Precision:
    new_edges: int
    reviewed: int
    precision: float | None
    low: float
    high: float

    def __str__(self) -> str:
        if self.precision is None:
            return f"None of the {self.new_edges:,} new edges has been audited yet."
        return (
            f"Precision {self.precision:.3f} (95% interval {self.low:.3f} to {self.high:.3f}), "
            f"from {self.reviewed:,} of {self.new_edges:,} new edges."
        )


@dataclass
class Audit:
    """`bands` hold the sampled edges of each fifth of the scores, and `sizes` count all of that fifth's.

    Their order follows from their ids alone. So a larger sample extends a smaller one, and next month's has most of
    the same edges.
    """

    db: Scratch
    run: str
    sizes: list[int]
    bands: list[list[dict[str, Any]]] = field(default_factory=list)

    def draw(self, size: int, decisions: Decisions) -> None:
        """At least `size` edges, and enough to reach those that have verdicts."""
        depth = math.ceil(max(size, _USUAL_SIZE, 2 * len(decisions.edges)) / BANDS)
        query = "FROM edges SEMI JOIN (FROM banded WHERE band = ?) USING (entity_id, key) ORDER BY edge_id LIMIT ?"
        self.bands = [list(self.db.rows(query, band + 1, depth)) for band in range(BANDS)]

    def sample(self, size: int) -> list[dict[str, Any]]:
        """The bands take turns, so any first part is stratified too."""
        return [edge for edge in chain.from_iterable(zip_longest(*self.bands)) if edge][:size]

    def concepts(self, size: int) -> list[dict[str, Any]]:
        """Those with the most new edges, each with one of them."""
        top = "FROM concepts WHERE new_edges > 0 ORDER BY new_edges DESC, key LIMIT ?"
        example = f"""
            SELECT DISTINCT ON (key) * FROM edges JOIN ({top}) USING (key, concept_id)
            WHERE NOT known ORDER BY key, edge_id
        """
        return list(self.db.rows(f"FROM ({example}) ORDER BY new_edges DESC, key", size))

    def marks(self, decisions: Decisions) -> Iterator[tuple[int, dict[str, Any], bool]]:
        """The band, edge and verdict of those that count.

        Verdicts from other runs cover only what has not changed, so they count only up to the first edge with none.
        """
        for number, band in enumerate(self.bands):
            is_unbroken = True
            for edge in band:
                decided = decisions.edges.get((edge["entity_id"], edge["key"]))
                is_unbroken &= decided is not None
                if decided and (is_unbroken or decided.run == self.run):
                    yield number, edge, decided.right

    def reviews(self, decisions: Decisions) -> Reviews:
        found = [Review("the audit", it["entity_id"], it["concept"], right) for _, it, right in self.marks(decisions)]
        return {edge_key(review.entity, review.concept): review for review in found}

    def precision(self, decisions: Decisions) -> Precision:
        """Each verdict stands for its share of its band. A band with none could be all right or all wrong."""
        marks, total = list(self.marks(decisions)), sum(self.sizes)
        if not marks:
            return Precision(total, 0, None, 0, 1)
        counts, weights, right = Counter(band for band, *_ in marks), defaultdict[str, float](float), 0.0
        for band, edge, verdict in marks:
            weights[edge["entity_id"]] += self.sizes[band] / counts[band]
            right += verdict * self.sizes[band] / counts[band]
        covered = sum(self.sizes[band] for band in counts)
        # An entity's edges tend to be wrong together, so they count as one trial.
        low, high = interval(right / covered, covered**2 / sum(it**2 for it in weights.values()), _RISK)
        return Precision(total, len(marks), right / covered, low * covered / total, 1 - (1 - high) * covered / total)


@contextmanager
def audit(output: Finished, decisions: Decisions) -> Iterator[Audit]:
    with scratch() as db:
        load_edges(db, output.table("edges"), SCHEMAS["edges"], decisions)
        band = f"ntile({BANDS}) OVER (ORDER BY score, md5(key || entity_id))"
        db.run(f"CREATE TABLE banded AS SELECT entity_id, key, {band} AS band FROM stored WHERE NOT known")
        run = fingerprint([output.manifest["fingerprints"].get(key) for key in ("input", "model")])[:16]
        yield Audit(db, run, [db.count(f"banded WHERE band = {band + 1}") for band in range(BANDS)])


def audited(output: Finished, given: str | None) -> Reviews:
    """The verdicts on the output's sample, from a given folder of decisions or the usual one."""
    decisions = Decisions.read(folder := decisions_folder(output.folder, given))
    with audit(output, decisions) as drawn:
        drawn.draw(0, decisions)
        if not (reviews := drawn.reviews(decisions)):
            raise KpceError(f"{folder} has no verdict on this output's sample. Run `kpce review`, or give --reviews.")
        return reviews
