"""A random sample of an output's new edges and one of its new types, and the precision that their verdicts give."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain, zip_longest
from typing import Any

from kpce_ray.decisions.discovery import GraphDecisions
from kpce_ray.decisions.reviews import MAX_REVIEWS, EdgeKey, Review, Reviews
from kpce_ray.decisions.store import EDGE_ID, Decisions, EdgeDecision, TypeDecision
from kpce_ray.errors import KpceError
from kpce_ray.graph.edges import apply_decisions, load_names, load_nesting
from kpce_ray.graph.hierarchy import PLACED, suggest_subclasses
from kpce_ray.graph.linking.links import Links, load_linked
from kpce_ray.graph.review.calibration import interval
from kpce_ray.languages.nouns import lemma_key
from kpce_ray.outputs.all_edges import ALL_EDGES
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.tables import KEPT
from kpce_ray.storage.files import Location
from kpce_ray.tables.scratch import Scratch, scratch

BANDS = 5
_USUAL_SIZE = 200
_RISK = 0.025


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


@dataclass
class Audit:
    """A sample of an output's new edges. `bands` hold it by fifths of the scores, and `sizes` count each whole fifth.

    Within a band, edges are in the order of their ids. So a larger sample extends a smaller one, and the sample of a
    later output has most of the same edges. `types` is a second audit, `of_types`, if the model predicts any.
    """

    db: Scratch
    run: str
    sizes: list[int]
    is_linked: bool
    of_types: bool = False
    types: "Audit | None" = None
    bands: list[list[dict[str, Any]]] = field(default_factory=list)

    def draw(self, size: int, decisions: Decisions) -> None:
        """Fill `bands` with at least `size` edges, and with enough to include those that already have verdicts."""
        apply_decisions(self.db, decisions)
        for it in filter(None, [self, self.types]):
            depth = math.ceil(max(size, _USUAL_SIZE, 2 * len(it.verdicts(decisions))) / BANDS)
            drawn = f"""
                FROM banded WHERE is_type = {it.of_types}
                QUALIFY row_number() OVER (PARTITION BY band ORDER BY {EDGE_ID}) <= ?
            """
            it.bands = [[] for _ in range(BANDS)]
            for edge in self.db.rows(
                f"{_described(f'edges JOIN ({drawn}) USING (entity_id, key)')} ORDER BY edge_id", depth
            ):
                it.bands[edge["band"] - 1].append(edge)

    def verdicts(self, decisions: Decisions) -> Mapping[EdgeKey, EdgeDecision | TypeDecision]:
        return decisions.types if self.of_types else decisions.edges

    def decide(self, decisions: Decisions, edge: dict[str, Any], right: bool | None) -> None:
        """Set or clear the verdict on an edge or a type."""
        if edge["type_id"] and self.types:
            decisions.set_type(edge["entity_id"], edge["type_id"], edge["concept"], right, self.types.run)
        else:
            decisions.set_edge(edge["entity_id"], edge["concept"], right, self.run)

    def link(self, decisions: Decisions, edge: dict[str, Any], class_id: str | None) -> None:
        """Record the class that a person saw or chose. A type that has its class's id can take no other."""
        if edge["match"] != "id":
            decisions.set_edge_link(edge["entity_id"], edge["concept"], class_id, self.run)
        elif class_id != edge["class_id"]:
            raise KpceError(f"The type {edge['concept']!r:.80} cannot take another class. If it is wrong, reject it.")

    def sample(self, size: int) -> list[dict[str, Any]]:
        """The first `size` sampled edges. They come from each band in turn, so any prefix is stratified too."""
        return [edge for edge in chain.from_iterable(zip_longest(*self.bands)) if edge][:size]

    def undecided_edges(self, size: int) -> list[dict[str, Any]]:
        """The sampled edges that have no verdict, or that are accepted but have a doubtful class that nobody saw."""
        return [it for it in self.sample(size) if it["own_verdict"] is None or (it["own_verdict"] and _is_in_doubt(it))]

    def undecided_concepts(self, size: int) -> list[dict[str, Any]]:
        doubted = "SELECT concept_key FROM edges WHERE class_id NOTNULL AND NOT (seen OR sure) AND NOT known"
        undecided = "key NOT IN (SELECT key FROM on_concepts)"
        accepted = "SELECT key FROM on_concepts ANTI JOIN concept_links USING (key) WHERE on_concept"
        unseen = f"key IN ({accepted} AND key IN ({doubted}))"
        return self.concepts(f"new_edges > 0 AND ({undecided} OR {unseen})", size)

    def effect_of(self, concept: str, right: bool) -> str:
        """A sentence that tells the user how many of this output's edges a verdict on a concept decides."""
        query = "SELECT count(*), coalesce(count_if(own_verdict <> ?), 0) FROM edges WHERE lemma = ?"
        [(edges, exceptions)] = self.db.run(query, right, lemma_key(concept))
        done, undone = ("Accepted", "rejected") if right else ("Rejected", "accepted")
        kept = f" {exceptions:,} more were {undone} one by one, and stay so." if exceptions else ""
        return f"{done} {concept}: {edges - exceptions:,} edges here.{kept}"

    def concepts(self, condition: str = "new_edges > 0", size: int = MAX_REVIEWS) -> list[dict[str, Any]]:
        """The concepts with the most new edges, each with an example edge that has the concept's commonest class."""
        top = f"""
            SELECT key AS concept_key, concept_id, label, new_edges FROM concepts
            WHERE {condition} ORDER BY new_edges DESC, key LIMIT ?
        """
        example = f"""(
            SELECT DISTINCT ON (concept_key) *, count(*) OVER (PARTITION BY concept_key, class_id) AS alike
            FROM edges JOIN ({top}) USING (concept_key)
            ORDER BY concept_key, known, type_id NOTNULL, alike DESC, edge_id
        )"""
        return list(self.db.rows(f"{_described(example)} ORDER BY new_edges DESC, concept_key", size))

    def proposals(self, condition: str = "true", size: int = MAX_REVIEWS) -> list[dict[str, Any]]:
        """The proposed subclass edges for the graph's own classes, those found for the most entities first."""
        if not self.is_linked:
            return []
        if not self.db.count("duckdb_tables() WHERE table_name = 'within'"):
            load_names(self.db)
            load_nesting(self.db)
        self.db.run(f"CREATE OR REPLACE TABLE standing AS FROM ({PLACED}) WHERE verdict IS NOT false")
        suggest_subclasses(self.db, "standing")
        return list(
            self.db.rows(f"FROM proposals WHERE {condition} ORDER BY entities DESC, node, parent LIMIT ?", size)
        )

    def marks(self, decisions: Decisions) -> Iterator[tuple[int, dict[str, Any], bool]]:
        """Yield the band, the edge and the verdict of each sampled edge whose verdict counts towards the precision.

        Another run's verdicts cover only unchanged edges, so in each band they count up to the first unreviewed edge.
        """
        for number, band in enumerate(self.bands):
            is_unbroken = True
            for edge in band:
                decided = self.verdicts(decisions).get((edge["entity_id"], edge["key"]))
                is_unbroken &= decided is not None
                if decided and (is_unbroken or decided.run == self.run):
                    yield number, edge, decided.right

    def reviews(self, decisions: Decisions) -> Reviews:
        return {
            (it["entity_id"], it["key"]): Review("the audit", it["entity_id"], it["concept"], right)
            for _, it, right in self.marks(decisions)
        } | (self.types.reviews(decisions) if self.types else {})

    def precision(self, decisions: Decisions) -> Precision:
        return replace(self._estimate(decisions), types=self.types._estimate(decisions) if self.types else None)

    def _estimate(self, decisions: Decisions) -> Precision:
        """Estimate the precision, weighting each band by its size. A band with no verdict widens the interval."""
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
def audit(output: FinishedOutput, decisions: Decisions) -> Iterator[Audit]:
    """Open an output's audit for a block. Edges that a refresh only kept can be decided, but are never sampled."""
    links = found if (found := Links.find(output)) and found.is_current else None
    with scratch() as db:
        load_linked(db, links, output.standing_edges())
        apply_decisions(db, decisions)
        db.load("kept", ALL_EDGES, output.all_edges(KEPT))
        band = f"ntile({BANDS}) OVER (PARTITION BY type_id NOTNULL ORDER BY score, md5(key || entity_id))"
        new = "stored ANTI JOIN kept USING (entity_id) WHERE NOT known"
        db.run(f"CREATE TABLE banded AS SELECT entity_id, key, type_id NOTNULL AS is_type, {band} AS band FROM {new}")

        def part(of_types: bool, run: str) -> Audit:
            sizes = [db.count(f"banded WHERE band = {band + 1} AND is_type = {of_types}") for band in range(BANDS)]
            return Audit(db, run, sizes, links is not None, of_types)

        # Another threshold brings other, broader types, so it makes another run.
        has_types = output.type_threshold is not None or db.count("stored WHERE type_id NOTNULL")
        types = part(True, f"{output.run} at {output.type_threshold}") if has_types else None
        yield replace(part(False, output.run), types=types)


def audited(output: FinishedOutput, given: Location | None) -> Reviews:
    """The verdicts on the output's sample, from a given folder of decisions or the usual one."""
    decisions = (found := GraphDecisions(output, given)).read()
    with audit(output, decisions) as drawn:
        drawn.draw(0, decisions)
        if not (reviews := drawn.reviews(decisions)):
            raise KpceError(
                f"{found.folder} has no verdict on this output's sample. Run `kpce review`, or give --reviews."
            )
        return reviews


def _is_in_doubt(edge: dict[str, Any]) -> bool:
    return bool(edge["class_id"]) and not (edge["seen"] or edge["sure"])


def _described(edges: str) -> str:
    described = "SELECT id AS class_id, description AS class_description FROM classes"
    return f"FROM (FROM {edges}) LEFT JOIN ({described}) USING (class_id)"
