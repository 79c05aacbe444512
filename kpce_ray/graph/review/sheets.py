"""Review by spreadsheet. A row is found by an id that no spreadsheet alters, so most of its other cells may change."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa

from kpce_ray.decisions.reviews import EDGE_COLUMNS, MAX_REVIEWS, key_of
from kpce_ray.decisions.store import Decisions, id_of
from kpce_ray.errors import KpceError
from kpce_ray.graph.edges import apply_decisions
from kpce_ray.graph.review.catalogue import Catalogue
from kpce_ray.graph.review.class_names import find_class, shown_class
from kpce_ray.graph.review.questions import QueryRow
from kpce_ray.graph.review.recording import record_class, record_verdict
from kpce_ray.graph.review.teaching import TEACHING_PREFIX, teaching_questions
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.tables import evidence
from kpce_ray.tables.dumps.chunks import read_whole
from kpce_ray.tables.fields import Layout, as_text, as_verdict
from kpce_ray.tables.scratch import Scratch
from kpce_ray.tables.sources import Readable
from kpce_ray.tables.spreadsheets import from_cell, to_csv

_CLASS = "class", "class_description"


class SheetRow(NamedTuple):
    """A row of a filled-in sheet. `linked` is its cell under `class`, or None if the sheet has no such column."""

    place: str
    id: str
    right: bool | None
    linked: str | None


def edge_sheet(edges: Iterable[QueryRow], is_linked: bool) -> bytes:
    rows = (
        (
            it["entity_name"] or "",
            it["concept"],
            "",
            _marked(it),
            *_class(it, is_linked),
            it["entity_id"],
            it["edge_id"],
        )
        for it in edges
    )
    return to_csv([("name", "concept", "verdict", "evidence", *_CLASS * is_linked, "entity_id", "edge_id"), *rows])


def type_sheet(types: Iterable[QueryRow]) -> bytes:
    header = "name", "type", "verdict", "evidence", *_CLASS, "entity_id", "type_id", "edge_id"
    rows = (
        (it["entity_name"] or "", it["concept"], "", _marked(it), *_class(it, True), *(it[key] for key in header[-3:]))
        for it in types
    )
    return to_csv([header, *rows])


def concept_sheet(concepts: Iterable[QueryRow], is_linked: bool) -> bytes:
    rows = (
        (it["label"], it["new_edges"], "", _marked(it), *_class(it, is_linked), it["concept_id"]) for it in concepts
    )
    return to_csv([("concept", "new_edges", "verdict", "example", *_CLASS * is_linked, "concept_id"), *rows])


def subclass_sheet(proposals: Iterable[QueryRow]) -> bytes:
    rows = ((*proposal_names(it), "", it["entities"], it["subclass_id"]) for it in proposals)
    return to_csv([("subclass", "parent", "verdict", "entities", "subclass_id"), *rows])


def proposal_names(proposal: QueryRow) -> tuple[str, str]:
    parent = proposal["parent"] if proposal["parent_is_class"] else "new"
    return shown_class(proposal["node"], proposal["label"]), shown_class(parent, proposal["parent_label"])


def _class(edge: QueryRow, is_linked: bool) -> tuple[str, ...]:
    return (shown_class(edge["class_id"], edge["class_label"]), edge["class_description"] or "") * is_linked


def _marked(edge: QueryRow) -> str:
    return "{}[[{}]]{}".format(*parts) if any(parts := evidence(edge)) else ""


def _row(values: Mapping[str, Any], source: str, line: int) -> SheetRow:
    given, right = (as_text("id", values.get("id")) or "").strip().lower(), as_verdict("verdict", values)
    linked = from_cell((as_text("class", values["class"]) or "").strip()) if "class" in values else None
    if not given and (right is not None or linked):
        given = id_of(key_of(values))
        linked = linked or None  # This table is not one of our sheets, so a blank does not remove a class.
    return SheetRow(f"{source} line {line}", given, right, linked)


_COLUMNS = {
    "verdict": ("verdict",),
    "id": ("edge_id", "concept_id", "subclass_id", "edge id", "concept id", "subclass id"),
    "class": ("class",),
    **EDGE_COLUMNS,
}
VERDICTS_LAYOUT = Layout(_COLUMNS, ("verdict",), _row, ragged=True)


def take_verdicts(
    rows: dict[str, SheetRow], output: FinishedOutput, whole: Catalogue, decisions: Decisions, teaching: bool
) -> int:
    """Add the verdicts and corrected classes of some sheets to the decisions, and count their rows.

    A row that has a verdict and matches nothing is an error. With `teaching`, no verdict joins the audit.
    """
    count = _take_edges(rows, output, whole.db, decisions, "e", teaching)
    for concept in whole.concepts("concept_id IN (FROM given)"):
        row = rows.pop(concept["concept_id"])
        class_id, is_changed = _linked(whole.db, row, concept["class_id"])
        count += row.right is not None or is_changed
        if row.right is not None:
            decisions.set_concept(concept["label"], row.right)
        if is_changed or (class_id and row.right):
            decisions.set_concept_link(concept["label"], class_id or "", chosen=is_changed)
    for proposal in whole.proposals("subclass_id IN (FROM given)") if any(key[0] == "s" for key in rows) else ():
        if (right := rows.pop(proposal["subclass_id"]).right) is not None:
            decisions.set_subclass(proposal["node"], proposal["parent"], right)
            count += 1
    for letter in {key[0] for key in rows} & {TEACHING_PREFIX, *"e" * teaching}:
        with teaching_questions(output) as candidates:
            apply_decisions(candidates.db, Decisions())
            count += _take_edges(rows, output, candidates.db, decisions, letter, True)
    if strays := [row.place for row in rows.values() if row.right is not None]:
        raise KpceError(
            f"{len(strays):,} of {count + len(strays):,} verdicts match nothing in this output, so none was taken: "
            f"{', '.join(strays[:10])}."
        )
    return count


def _take_edges(
    rows: dict[str, SheetRow], output: FinishedOutput, db: Scratch, decisions: Decisions, letter: str, teaching: bool
) -> int:
    """Take out the rows that are about the database's edges, and whose ids start with `letter`, and count them."""
    db.load_rows("given", pa.schema({"id": pa.string()}), ([key] for key in rows))
    count = 0
    for edge in db.rows("FROM edges SEMI JOIN given ON id = ? || edge_id[2:]", letter):
        row = rows.pop(letter + edge["edge_id"][1:])
        class_id, is_changed = _linked(db, row, edge["class_id"])
        count += row.right is not None or is_changed
        if row.right is not None:
            record_verdict(decisions, output, edge, row.right, teaching)
        if is_changed or (class_id and row.right):
            with _naming(row):
                record_class(decisions, output, edge, class_id)
    return count


def read_verdicts(files: Sequence[Readable], encoding: str) -> dict[str, SheetRow]:
    rows: dict[str, SheetRow] = {}
    for row in read_whole("verdicts", files, VERDICTS_LAYOUT, encoding):
        if row.id and (row.right is not None or row.linked is not None):
            earlier = rows.get(row.id)
            if earlier and earlier.right is not None:
                if row.right is not None and (earlier.right, earlier.linked or row.linked) != (
                    row.right,
                    row.linked or earlier.linked,
                ):
                    raise KpceError(f"{earlier.place} and {row.place} give different verdicts on one thing.")
            else:
                rows[row.id] = row
        if len(rows) > MAX_REVIEWS:
            raise KpceError(f"There are more than {MAX_REVIEWS:,} verdicts.")
    return rows


def _linked(db: Scratch, row: SheetRow, present: str | None) -> tuple[str | None, bool]:
    """The class that a row names, and whether that is a correction.

    A blank or "label [id]" cell counts only if the row is accepted, since the output may have been linked again.
    """
    if row.linked is None or (row.right is not True and (not row.linked or row.linked.endswith("]"))):
        return None, False
    with _naming(row):
        class_id = find_class(db, row.linked, present)
    return class_id, class_id != (present or "")


@contextmanager
def _naming(row: SheetRow) -> Iterator[None]:
    try:
        yield
    except KpceError as error:
        raise KpceError(f"{row.place}: {error} No verdict was taken.") from None
