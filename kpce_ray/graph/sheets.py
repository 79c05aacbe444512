"""Review by spreadsheet. A row is found by an id that no spreadsheet alters, so its other cells may change."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from kpce_ray.data.dumps.chunks import read_whole
from kpce_ray.data.fields import Layout, as_text, filled
from kpce_ray.data.review_store import Decisions, edge_id
from kpce_ray.data.reviews import MAX_REVIEWS, as_verdict, entity_id
from kpce_ray.data.spreadsheets import from_cell, to_csv
from kpce_ray.data.tables import evidence
from kpce_ray.errors import KpceError
from kpce_ray.graph.audit import Audit
from kpce_ray.storage.files import Location


class _Row(NamedTuple):
    place: str
    id: str
    right: bool | None


def edge_sheet(edges: Iterable[dict[str, Any]]) -> bytes:
    rows = ((it["entity_name"] or "", it["concept"], "", _marked(it), it["entity_id"], it["edge_id"]) for it in edges)
    return to_csv([("name", "concept", "verdict", "evidence", "entity_id", "edge_id"), *rows])


def concept_sheet(concepts: Iterable[dict[str, Any]]) -> bytes:
    rows = ((it["label"], it["new_edges"], "", _marked(it), it["concept_id"]) for it in concepts)
    return to_csv([("concept", "new_edges", "verdict", "example", "concept_id"), *rows])


def _marked(edge: dict[str, Any]) -> str:
    return "{}[[{}]]{}".format(*evidence(edge))


def _row(values: Mapping[str, Any], source: str, line: int) -> _Row:
    given, right = (as_text("id", values.get("id")) or "").strip().lower(), as_verdict("verdict", values)
    if not given and right is not None:
        given = edge_id(from_cell(entity_id(values)), from_cell(filled("concept", values)))
    return _Row(f"{source} line {line}", given, right)


_COLUMNS = {
    "verdict": ("verdict",),
    "id": ("edge_id", "concept_id", "edge id", "concept id"),
    "entity_id": ("entity_id", "id", "entity id"),
    "concept": ("concept",),
}


def take_verdicts(files: Sequence[Location], encoding: str, audit: Audit, decisions: Decisions) -> int:
    """Add the verdicts of some sheets to the decisions, and count them. A row that matches nothing is an error."""
    rows: dict[str, _Row] = {}
    for row in read_whole("verdicts", files, Layout(_COLUMNS, ("verdict",), _row, ragged=True), encoding):
        if row.right is not None and (earlier := rows.setdefault(row.id, row)).right != row.right:
            raise KpceError(f"{earlier.place} and {row.place} give different verdicts on one thing.")
        if len(rows) > MAX_REVIEWS:
            raise KpceError(f"There are more than {MAX_REVIEWS:,} verdicts.")
    if not (count := len(rows)):
        raise KpceError(f"No row of {', '.join(map(str, files))} has a verdict. Write yes or no in that column.")
    audit.db.load_rows("given", pa.schema({"id": pa.string()}), ([key] for key in rows))
    for edge in audit.db.rows("SELECT edge_id, entity_id, concept FROM edges JOIN given ON id = edge_id"):
        decisions.set_edge(edge["entity_id"], edge["concept"], rows.pop(edge["edge_id"]).right, audit.run)
    for concept in audit.db.rows("SELECT concept_id, label FROM concepts JOIN given ON id = concept_id"):
        decisions.set_concept(concept["label"], rows.pop(concept["concept_id"]).right)
    if rows:
        places = ", ".join(row.place for row in list(rows.values())[:10])
        raise KpceError(
            f"{len(rows):,} of {count:,} verdicts match nothing in this output, so none was taken: {places}."
        )
    return count
