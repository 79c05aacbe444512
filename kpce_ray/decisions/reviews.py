"""People's verdicts on edges and types."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from kpce_ray.errors import KpceError
from kpce_ray.languages.text import concept_key
from kpce_ray.outputs.all_edges import TYPE_PREFIX
from kpce_ray.records import Entity
from kpce_ray.tables.dumps.chunks import read_whole
from kpce_ray.tables.fields import Layout, as_text, as_verdict, filled
from kpce_ray.tables.sources import Readable
from kpce_ray.tables.spreadsheets import from_cell, to_csv

MAX_REVIEWS = 1_000_000
_ROWS_NAMED = 20
_CELL_CHARS = 2000

EdgeKey: TypeAlias = tuple[str, str]
"""An entity's id, and the key of a concept or of a type."""


class Review(NamedTuple):
    place: str
    entity: str
    concept: str
    right: bool | None


Reviews: TypeAlias = dict[EdgeKey, Review]


def edge_key(entity: str, concept: str) -> EdgeKey:
    return entity, concept_key(concept)


def type_key(entity: str, class_id: str) -> EdgeKey:
    return entity, TYPE_PREFIX + class_id


def is_type(key: EdgeKey) -> bool:
    return key[1].startswith(TYPE_PREFIX)


def entity_id(values: Mapping[str, Any]) -> str:
    filled("entity_id", values)
    return as_text("entity_id", values["entity_id"]) or ""


def type_id(values: Mapping[str, Any]) -> str | None:
    """The class of a row that is a type: its `type_id`, or its `class_id` if it has no concept. None for a span."""
    own, concept, class_id = ((as_text(it, values.get(it)) or "").strip() for it in ("type_id", "concept", "class_id"))
    return from_cell(own or ("" if concept else class_id)) or None


def key_of(values: Mapping[str, Any]) -> EdgeKey:
    """The edge or type that a row of verdicts is about."""
    entity, class_id = from_cell(entity_id(values)), type_id(values)
    return type_key(entity, class_id) if class_id else edge_key(entity, from_cell(filled("concept", values)))


def _review(values: Mapping[str, Any], source: str, line: int) -> tuple[EdgeKey, Review]:
    right, key = as_verdict("verdict", values), key_of(values)
    return key, Review(f"{source} line {line}", key[0], type_id(values) or from_cell(filled("concept", values)), right)


EDGE_COLUMNS: dict[str, tuple[str, ...]] = {
    "entity_id": ("entity_id", "id", "entity id"),
    "concept": ("concept",),
    "type_id": ("type_id", "type id"),
    "class_id": ("class_id", "class id"),
}
_COLUMNS = {"verdict": ("verdict",), "edge": ("concept", "type_id", "class_id", "type id", "class id"), **EDGE_COLUMNS}
REVIEWS_LAYOUT = Layout(_COLUMNS, ("verdict", "entity_id", "edge"), _review, ragged=True)


def read_reviews(files: Sequence[Readable], encoding: str) -> Reviews:
    """Read the rows that have a verdict. An edge may be repeated only with the same verdict."""
    reviews: Reviews = {}
    for key, review in read_whole("reviews", files, REVIEWS_LAYOUT, encoding):
        if review.right is not None:
            earlier = reviews.setdefault(key, review)
            if earlier.right != review.right:
                raise KpceError(f"{earlier.place} and {review.place} give one edge different verdicts.")
            if len(reviews) > MAX_REVIEWS:
                raise KpceError(f"There are more than {MAX_REVIEWS:,} reviews.")
    if files and not reviews:
        raise KpceError(f"No row of {', '.join(map(str, files))} has a verdict. Write yes or no in that column.")
    return reviews


def check_entities(reviews: Reviews, entities: Container[str], where: str) -> None:
    _check(reviews, lambda key: key[0] in entities, where, "there is no entity {0!r:.80}")


def check_edges(reviews: Reviews, edges: Container[EdgeKey], where: str) -> None:
    _check(reviews, lambda key: key in edges, where, "{1!r:.80} was not found for the entity {0!r:.80}")


def _check(reviews: Reviews, matches: Callable[[EdgeKey], bool], where: str, fault: str) -> None:
    if strays := [review for key, review in reviews.items() if not matches(key)]:
        rows = [f"  {it.place}: {fault.format(it.entity, it.concept)}" for it in strays[:_ROWS_NAMED]]
        more = [f"  and {len(strays) - len(rows):,} more"] if len(strays) > len(rows) else []
        raise KpceError("\n".join([f"{len(strays):,} of {len(reviews):,} reviews do not match {where}:", *rows, *more]))


def review_sheet(edges: Iterable[tuple[Entity, str]]) -> bytes:
    """A CSV sheet of some edges, with an empty `verdict` column for a reviewer to fill."""
    rows = ((it.id, it.name or "", concept, "", (it.abstract or "")[:_CELL_CHARS]) for it, concept in edges)
    return to_csv([("entity_id", "name", "concept", "verdict", "abstract"), *rows])
