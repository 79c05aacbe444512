"""A model's heads, by name. Each turns its part of some results into Arrow columns of the `entities` table.

The table, and what a refresh reuses, follow from `HEADS`. docs/extending.md has the steps for adding one.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import pyarrow as pa

from kpce_ray.concept_head.classes import ClassIndex
from kpce_ray.languages.nouns import label_key, name_key
from kpce_ray.languages.text import sentences
from kpce_ray.languages.visible import visible
from kpce_ray.records import Concept, Entity, Result, Type

CANDIDATE = pa.struct(
    {"concept": pa.string(), "start": pa.int32(), "end": pa.int32(), "score": pa.float32(), "known": pa.bool_()}
    | {"sentence": pa.string(), "sentence_start": pa.int32()}
)
TYPE = pa.struct(
    {"class_id": pa.string(), "class_label": pa.string(), "score": pa.float32(), "known": pa.bool_()}
    | {"start": pa.int32(), "end": pa.int32(), "sentence": pa.string(), "sentence_start": pa.int32()}
    | {"narrower_score": pa.float32(), "contradicted": pa.bool_()}
)
TYPE_COLUMNS = "type_candidates", "broader_types"
_CONTEXT_CHARS = 250


class Head(Protocol):
    schema: pa.Schema

    def columns(self, entities: Sequence[Entity], results: Sequence[Result], classes: ClassIndex) -> pa.Table:
        """This head's columns for some entities and their results, with one row for each entity."""
        ...

    def answer(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """Rebuild this head's fields of `Result` from a stored row."""
        ...


class TopicHead:
    schema = pa.schema({"topic": pa.string()})

    def columns(self, entities: Sequence[Entity], results: Sequence[Result], classes: ClassIndex) -> pa.Table:
        return pa.table([[result.topic for result in results]], schema=self.schema)

    def answer(self, row: Mapping[str, Any]) -> dict[str, Any]:
        return {"topic": row["topic"]}


class SpanHead:
    """The extractor's candidates. Each comes with its sentence, and with whether the graph already knows it."""

    schema = pa.schema({"candidates": pa.list_(CANDIDATE)})

    def columns(self, entities: Sequence[Entity], results: Sequence[Result], classes: ClassIndex) -> pa.Table:
        return pa.table([[[*_candidates(*pair)] for pair in zip(entities, results, strict=True)]], schema=self.schema)

    def answer(self, row: Mapping[str, Any]) -> dict[str, Any]:
        found = (Concept(it["concept"], it["start"], it["end"], it["score"]) for it in row["candidates"])
        return {"candidates": tuple(found)}


class TypeHead:
    """The concept head's classes. One is `known` if the graph has the entity in it or below it, and `contradicted`
    if the graph has the entity only in classes that never go with it, or if it is the entity itself.
    """

    schema = pa.schema(dict.fromkeys(TYPE_COLUMNS, pa.list_(TYPE)))

    def columns(self, entities: Sequence[Entity], results: Sequence[Result], classes: ClassIndex) -> pa.Table:
        rows = [_types(*pair, classes) for pair in zip(entities, results, strict=True)]
        return pa.table([[row[0] for row in rows], [row[1] for row in rows]], schema=self.schema)

    def answer(self, row: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: tuple(Type(*(it[key] for key in Type.__match_args__)) for it in row.get(name) or ())
            for name in TYPE_COLUMNS
        }


HEADS: dict[str, Head] = {"topic": TopicHead(), "spans": SpanHead(), "types": TypeHead()}


def _candidates(entity: Entity, result: Result) -> Iterator[tuple[Any, ...]]:
    known, sentence_of = (
        {name_key(concept, result.language) for concept in entity.concepts},
        _sentences(entity, result, result.candidates),
    )
    for found in result.candidates:
        is_known = bool(known) and name_key(found.concept, result.language) in known
        yield found.concept, found.start, found.end, found.score, is_known, *sentence_of(found.start, found.end)


def _types(entity: Entity, result: Result, classes: ClassIndex) -> list[list[tuple[Any, ...]]]:
    if not result.type_candidates:
        return [[], []]
    held = classes.of(entity.concepts, entity.concept_ids, result.language)
    implied, keys = classes.with_ancestors(held), {label_key(it, result.language) for it in entity.concepts}
    sentence_of = _sentences(entity, result, result.type_candidates + result.broader_types)

    def row(it: Type) -> tuple[Any, ...]:
        place = classes.places[it.class_id]
        known = place in implied or label_key(it.class_label, result.language) in keys
        contradicted = it.class_id == entity.id or (bool(held) and not known and not classes.goes_with(place, held))
        evidence = it.start, it.end, *sentence_of(it.start, it.end)
        return it.class_id, it.class_label, it.score, known, *evidence, it.narrower_score, contradicted

    return [[*map(row, result.type_candidates)], [*map(row, result.broader_types)]]


def _sentences(
    entity: Entity, result: Result, found: Sequence[Concept | Type]
) -> Callable[[int, int], tuple[str, int]]:
    """Return a function that gives the sentence around the offsets of any of `found`, and where that starts.

    The sentence is as a reader sees it. Its start is counted back from the offsets, so that it locates them within it.
    """
    shown = visible(entity.abstract or "")
    text, reach = shown.text, shown.seen(0, max((it.end for it in found), default=0))[1]
    part = text if not result.truncated else text[: reach + 2 * _CONTEXT_CHARS]
    cuts = [0, *(end for _, end in sentences(part, result.language))] if reach else [0]

    def sentence_of(given_start: int, given_end: int) -> tuple[str, int]:
        start, end = shown.seen(given_start, given_end)
        first = max(cuts[bisect_right(cuts, start) - 1], start - _CONTEXT_CHARS)
        last = min(cuts[bisect_left(cuts, end)], end + _CONTEXT_CHARS)
        return text[first:end] + text[end:last].rstrip(), given_start - (start - first)

    return sentence_of
