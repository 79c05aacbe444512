"""An output's edges in a scratch database, with their ids and what people decided."""

from collections.abc import Iterable

import pyarrow as pa

from kpce_ray.data.review_store import CONCEPT_ID, EDGE_ID, Decisions
from kpce_ray.data.scratch import Scratch, keyed, with_keys


def load_edges(db: Scratch, tables: Iterable[pa.Table], schema: pa.Schema, decisions: Decisions) -> None:
    """Make the view `edges`, with `key`, `edge_id`, `concept_id` and `verdict`, and the table `concepts`."""
    db.load("stored", keyed(schema), map(with_keys, tables))
    on_edges = pa.schema({"entity_id": pa.string(), "key": pa.string(), "on_edge": pa.bool_()})
    db.load_rows("on_edges", on_edges, ((*key, it.right) for key, it in decisions.edges.items()))
    on_concepts = pa.schema({"key": pa.string(), "on_concept": pa.bool_()})
    db.load_rows("on_concepts", on_concepts, ((key, it.right) for key, it in decisions.concepts.items()))
    db.run(f"""
        CREATE VIEW edges AS
        SELECT stored.*, {EDGE_ID} AS edge_id, {CONCEPT_ID} AS concept_id, coalesce(on_edge, on_concept) AS verdict
        FROM stored LEFT JOIN on_edges USING (entity_id, key) LEFT JOIN on_concepts USING (key);
        CREATE TABLE concepts AS
        SELECT key, {CONCEPT_ID} AS concept_id, concept AS label, new_edges FROM (
            SELECT key, concept, sum(fresh) OVER (PARTITION BY key)::BIGINT AS new_edges,
                row_number() OVER (PARTITION BY key ORDER BY uses DESC, concept) AS place
            FROM (SELECT key, concept, count(*) AS uses, count_if(NOT known) AS fresh FROM stored GROUP BY ALL)
        ) WHERE place = 1
    """)


def nesting(edges: str, column: str) -> str:
    """A query for a column of a `narrow` and a `broad` concept, and the `entities` that have one within the other.

    The broad one must be the head: *novelist* of *American novelist*, and *species*, not *frog*, of *species of frog*.
    """
    return rf"""
        SELECT a.{column} AS narrow, b.{column} AS broad, count(*) AS entities
        FROM {edges} a JOIN {edges} b USING (entity_id)
        WHERE a.start <= b.start AND b."end" <= a."end" AND a.key <> b.key AND (
            ends_with(' ' || split_part(a.key, ' of ', 1), ' ' || b.key)
            OR (contains(b.key, ' of ') AND ends_with(a.key, ' ' || b.key))
            OR (regexp_matches(b.key, '^\p{{Han}}') AND ends_with(a.key, b.key))
        ) GROUP BY ALL
    """
