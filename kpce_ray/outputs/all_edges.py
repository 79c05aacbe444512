"""Types in the shape of edges, so that one piece of code compares, links, reviews and exports both.

A type's `concept` is its class's label, and its `type_id` is the class's id. A span has no `type_id`. If the model was
trained without a table of classes, the two are equal, and the type only names its class as a span does.
"""

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.outputs.tables import SCHEMAS
from kpce_ray.tables.parquet import conformed
from kpce_ray.tables.scratch import keyed, with_keys

ALL_EDGES = SCHEMAS["edges"].append(pa.field("type_id", pa.string()))
TYPE_PREFIX = "Type:"
"""A type's key is this and its class's id. No concept's key has a capital letter."""

_AS_EDGE = {"class_label": "concept", "class_id": "type_id"}


def as_edges(table: pa.Table) -> pa.Table:
    """Convert rows of `edges` or of `types` to ALL_EDGES."""
    return conformed(table.rename_columns([_AS_EDGE.get(name, name) for name in table.column_names]), ALL_EDGES)


def as_types(edges: pa.Table) -> pa.Table:
    """Undo `as_edges` for types."""
    return edges.select([_AS_EDGE.get(name, name) for name in SCHEMAS["types"].names]).rename_columns(
        SCHEMAS["types"].names
    )


def edges_keyed(schema: pa.Schema = ALL_EDGES) -> pa.Schema:
    return keyed(schema).append(pa.field("concept_key", pa.string()))


def with_edge_keys(edges: pa.Table) -> pa.Table:
    """Add `key`, which tells an entity's edges apart, and `concept_key`, which a type shares with its name's span."""
    of_concept = with_keys(edges)["key"]
    key = pc.coalesce(pc.binary_join_element_wise(TYPE_PREFIX, edges["type_id"], ""), of_concept)
    return edges.append_column("key", key).append_column("concept_key", of_concept)
