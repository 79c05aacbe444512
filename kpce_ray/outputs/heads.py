"""A model's heads, by name. Each turns its part of some results into Arrow columns of the `entities` table.

The table, and what a refresh reuses, follow from `HEADS`. docs/extending.md has the steps for adding one.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

import pyarrow as pa

from kpce_ray.languages.nouns import name_key
from kpce_ray.languages.text import sentences
from kpce_ray.records import Concept, Entity, Result

CANDIDATE = pa.struct(
    {"concept": pa.string(), "start": pa.int32(), "end": pa.int32(), "score": pa.float32(), "known": pa.bool_()}
    | {"sentence": pa.string(), "sentence_start": pa.int32()}
)
_CONTEXT_CHARS = 250


class Head(Protocol):
    schema: pa.Schema

    def columns(self, entities: Sequence[Entity], results: Sequence[Result]) -> pa.Table:
        """This head's columns for some entities and their results, with one row for each entity."""
        ...

    def answer(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """Rebuild this head's fields of `Result` from a stored row."""
        ...


class TopicHead:
    schema = pa.schema({"topic": pa.string()})

    def columns(self, entities: Sequence[Entity], results: Sequence[Result]) -> pa.Table:
        return pa.table([[result.topic for result in results]], schema=self.schema)

    def answer(self, row: Mapping[str, Any]) -> dict[str, Any]:
        return {"topic": row["topic"]}


class SpanHead:
    """The extractor's candidates. Each comes with its sentence, and with whether the graph already knows it."""

    schema = pa.schema({"candidates": pa.list_(CANDIDATE)})

    def columns(self, entities: Sequence[Entity], results: Sequence[Result]) -> pa.Table:
        return pa.table([[[*_candidates(*pair)] for pair in zip(entities, results, strict=True)]], schema=self.schema)

    def answer(self, row: Mapping[str, Any]) -> dict[str, Any]:
        found = (Concept(it["concept"], it["start"], it["end"], it["score"]) for it in row["candidates"])
        return {"candidates": tuple(found)}


HEADS: dict[str, Head] = {"topic": TopicHead(), "spans": SpanHead()}


def _candidates(entity: Entity, result: Result) -> Iterator[tuple[Any, ...]]:
    known, text = {name_key(concept) for concept in entity.concepts}, entity.abstract or ""
    reach = max((concept.end for concept in result.candidates), default=0)
    cuts = [0, *(end for _, end in sentences(text[: reach + 2 * _CONTEXT_CHARS]))] if reach else []
    for found in result.candidates:
        start = max(cuts[bisect_right(cuts, found.start) - 1], found.start - _CONTEXT_CHARS)
        end = min(cuts[bisect_left(cuts, found.end)], found.end + _CONTEXT_CHARS)
        is_known = bool(known) and name_key(found.concept) in known
        sentence = text[start : found.end] + text[found.end : end].rstrip()
        yield found.concept, found.start, found.end, found.score, is_known, sentence, start
