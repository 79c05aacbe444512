"""Chooses the candidates whose verdicts would teach the model most: those that it is least sure of."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.decisions.store import Decisions
from kpce_ray.graph.edges import apply_decisions
from kpce_ray.graph.review.questions import Questions
from kpce_ray.graph.review.source import ReviewedOutput
from kpce_ray.outputs.all_edges import as_edges
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.tables import at_threshold
from kpce_ray.tables.scratch import scratch

TEACHING_PREFIX = "t"
"""A teaching question's id has this in place of an edge's "e", so that a sheet's verdict shows what it is for."""

_POOL_ENTITIES = 50_000
_PER_CONCEPT, _PER_ENTITY = 3, 2
_UNSURE, _LOWEST_TYPE = 0.5, 0.1


class TeachingQuestions(Questions):
    """An output's candidates, accepted or not, with no links. They come from a fixed part of a large output."""

    def draw(self, size: int, decisions: Decisions, threshold: float) -> None:
        """Offer the undecided edges nearest to the threshold, and the types nearest to even odds.

        Repeats of one concept or one entity teach less, so they come last.
        """
        apply_decisions(self.db, decisions)
        query = f"""
            CREATE TABLE offered AS SELECT entity_id, key, 0 AS band, row_number() OVER (
                PARTITION BY is_type ORDER BY is_repeat, distance, edge_id
            ) AS place FROM (
                SELECT entity_id, key, edge_id, verdict, type_id NOTNULL AS is_type,
                    abs(score - if(is_type, {_UNSURE}, ?)) AS distance,
                    row_number() OVER (PARTITION BY key ORDER BY distance, edge_id) > {_PER_CONCEPT}
                    OR row_number() OVER (PARTITION BY entity_id, is_type ORDER BY distance, edge_id) > {_PER_ENTITY}
                    AS is_repeat
                FROM edges
            ) WHERE verdict ISNULL QUALIFY place <= ?
        """
        self.db.run(query, threshold or _UNSURE, size)
        self.refresh(decisions)

    def refresh(self, decisions: Decisions) -> None:
        super().refresh(decisions)
        for edge in [*self.bands[0], *self.type_bands[0]]:
            edge["edge_id"] = TEACHING_PREFIX + edge["edge_id"][1:]


@contextmanager
def teaching_questions(output: FinishedOutput) -> Iterator[TeachingQuestions]:
    files = (source := ReviewedOutput(output, None)).files("entities")
    spread = [*files][:: max(-(-sum(files.values()) // _POOL_ENTITIES), 1)]
    with scratch() as db:
        tables = (it for table in source.only(spread).output.table("entities") for it in _candidates(table))
        source.load(db, (as_edges(table.filter(~pc.field("known"))) for table in tables))
        yield TeachingQuestions(db, False, [[]], [[]])


def _candidates(entities: pa.Table) -> Iterator[pa.Table]:
    yield at_threshold(entities, 0)["edges"]
    found = entities["type_candidates"].combine_chunks()
    types = pa.Table.from_struct_array(found.flatten())
    for name in ("entity_id", "entity_name", "language"):
        types = types.append_column(name, entities[name].take(pc.list_parent_indices(found)))
    yield types.filter((pc.field("score") >= _LOWEST_TYPE) & ~pc.field("contradicted"))
