"""A random sample of an output's new edges and one of its new types, and the precision that their verdicts give."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.decisions.discovery import GraphDecisions
from kpce_ray.decisions.reviews import Review, Reviews
from kpce_ray.decisions.store import Decisions, is_for_teaching
from kpce_ray.errors import KpceError
from kpce_ray.graph.review.calibration import interval
from kpce_ray.graph.review.questions import QueryRow, Questions, own_decision
from kpce_ray.graph.review.recording import run_of
from kpce_ray.graph.review.sampling import BANDS, Sampler
from kpce_ray.graph.review.source import ReviewedOutput
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.storage.files import Location
from kpce_ray.tables.scratch import Scratch, scratch

_USUAL_SIZE = 200
_RISK = 0.025
_OFFERED = pa.schema({"entity_id": pa.string(), "key": pa.string(), "band": pa.int64(), "place": pa.int64()})


@dataclass(frozen=True)
class Precision:
    """The precision of the new edges. `types` is that of the new types, if the model predicts any."""

    new_edges: int
    reviewed: int
    precision: float | None
    low: float
    high: float
    types: "Precision | None" = None

    def __str__(self) -> str:
        return "\n".join([self._sentence("edges"), *([self.types._sentence("types")] if self.types else [])])

    def _sentence(self, kind: str) -> str:
        if self.precision is None:
            return f"None of the {self.new_edges:,} new {kind} has been audited yet."
        return (
            f"Precision {self.precision:.3f} (95% interval {self.low:.3f} to {self.high:.3f}), "
            f"from {self.reviewed:,} of {self.new_edges:,} new {kind}."
        )


class Audit(Questions):
    """Samples of an output's new edges and types. The bands are the fifths of the scores.

    Within a band, edges are in the order of their ids. So a larger sample extends a smaller one, and the sample of a
    later output has most of the same edges.
    """

    def __init__(self, db: Scratch, source: ReviewedOutput, size: int, decisions: Decisions) -> None:
        """Draw at least `size` edges and types, and enough to include those that already have verdicts."""
        super().__init__(db, source.links is not None, [[]] * BANDS, [[]] * BANDS)
        self._output, self._sizes, drawn = source.output, dict[bool, list[int]](), []
        for of_types, verdicts in [(False, len(decisions.edges)), (True, len(decisions.types))]:
            depth = math.ceil(max(size, _USUAL_SIZE, 2 * verdicts) / BANDS)
            self._sizes[of_types], bands = Sampler(source, of_types).draw(depth)
            drawn += [(it, number, place) for number, band in enumerate(bands) for place, it in enumerate(band)]
        self._has_types = source.output.type_threshold is not None or any(source.files("types").values())
        entities = pa.array([it.entity_id for it, *_ in drawn], pa.string())
        tables = source.only({it.file for it, *_ in drawn}).edges()
        found = [table.filter(pc.is_in(table["entity_id"], entities)) for table in tables]
        source.load(db, [pa.concat_tables(found, promote_options="default")] if found else [])
        db.load_rows("offered", _OFFERED, ((it.entity_id, it.key, *order) for it, *order in drawn))
        self.refresh(decisions)

    def marks(self, decisions: Decisions, of_types: bool) -> Iterator[tuple[int, QueryRow, bool]]:
        """Yield the band, the edge and the verdict of each sampled edge whose verdict counts towards the precision.

        Another run's verdicts cover only unchanged edges, so in each band they count up to the first unreviewed edge.
        A verdict for teaching never counts, since its edge was chosen for being doubtful.
        """
        run = run_of(self._output, of_types)
        for number, band in enumerate(self.type_bands if of_types else self.bands):
            is_unbroken = True
            for edge in band:
                decided = own_decision(decisions, edge)
                is_unbroken &= decided is not None and not is_for_teaching(decided)
                if decided and (is_unbroken or decided.run == run):
                    yield number, edge, decided.right

    def reviews(self, decisions: Decisions) -> Reviews:
        return {
            (it["entity_id"], it["key"]): Review("the audit", it["entity_id"], it["concept"], right)
            for of_types in (False, True)
            for _, it, right in self.marks(decisions, of_types)
        }

    def precision(self, decisions: Decisions) -> Precision:
        types = self._estimate(decisions, True) if self._has_types else None
        return replace(self._estimate(decisions, False), types=types)

    def _estimate(self, decisions: Decisions, of_types: bool) -> Precision:
        """Estimate the precision, weighting each band by its size. A band with no verdict widens the interval."""
        sizes = self._sizes[of_types]
        marks, total = list(self.marks(decisions, of_types)), sum(sizes)
        if not marks:
            return Precision(total, 0, None, 0, 1)
        counts, weights, right = Counter(band for band, *_ in marks), defaultdict[str, float](float), 0.0
        for band, edge, verdict in marks:
            weights[edge["entity_id"]] += sizes[band] / counts[band]
            right += verdict * sizes[band] / counts[band]
        covered = sum(sizes[band] for band in counts)
        # An entity's edges tend to be wrong together, so they count as one trial.
        low, high = interval(right / covered, covered**2 / sum(it**2 for it in weights.values()), _RISK)
        return Precision(total, len(marks), right / covered, low * covered / total, 1 - (1 - high) * covered / total)


@contextmanager
def audit(source: ReviewedOutput, size: int, decisions: Decisions) -> Iterator[Audit]:
    with scratch() as db:
        yield Audit(db, source, size, decisions)


def audited(output: FinishedOutput, given: Location | None) -> Reviews:
    """The verdicts on the output's sample, from a given folder of decisions or the usual one."""
    decisions = (found := GraphDecisions(output, given)).read()
    with audit(ReviewedOutput.of(output), 0, decisions) as drawn:
        if not (reviews := drawn.reviews(decisions)):
            raise KpceError(
                f"{found.folder} has no verdict on this output's sample. Run `kpce review`, or give --reviews."
            )
        return reviews
