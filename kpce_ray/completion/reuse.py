"""Makes rows of `entities` from stored ones, for the entities whose text the model has read before."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.languages.detection import language_of
from kpce_ray.languages.visible import visible
from kpce_ray.outputs.tables import HEAD_INPUTS, entity_rows, result_of, with_entities
from kpce_ray.records import Entity, Result
from kpce_ray.tables.shards import text_digest


def reused_rows(
    entities: Sequence[Entity], stored: pa.Table, model: PinnedModel, some_declare: bool
) -> tuple[list[int], list[pa.Table]]:
    """Return the places of the entities that `stored` has results for, and their rows in the order of those places.

    Where all that the heads read of an entity is unchanged, its results stay in Arrow. The others' are built again.
    If `some_declare` their language, an entity that does not may have done so when its row was stored.
    """
    by_digest = {digest: row for row, digest in enumerate(stored["digest"].to_pylist())}
    found = {place: row for place, it in enumerate(entities) if (row := by_digest.get(text_digest(it))) is not None}
    if some_declare and "language" in stored.column_names:
        languages = stored["language"].to_pylist()
        undeclared = (place for place, row in found.items() if languages[row] and not entities[place].language)
        for place in [it for it in undeclared if own_language(entities[it], model) != languages[found[it]]]:
            del found[place]
    same = _unchanged(entities, stored, found)
    others = {place: row for place, row in found.items() if place not in same}
    pairs = zip(others, _take(stored, others).to_pylist(), strict=True)
    results = {place: result for place, row in pairs if (result := _result(entities[place], row, model))}
    parts = [with_entities([entities[it] for it in same], _take(stored, same))] if same else []
    parts += [entity_rows([entities[it] for it in results], [*results.values()], model.classes())] if results else []
    return [*same, *results], parts


def own_language(entity: Entity, model: PinnedModel) -> str | None:
    """The language that the model would find for an entity."""
    text = visible(entity.abstract or "").text
    return language_of(text, model.languages, entity.language) if text.strip() else None


def _unchanged(entities: Sequence[Entity], stored: pa.Table, found: dict[int, int]) -> dict[int, int]:
    """Those of the `found` rows that can stay as they are. Only rows that were built in format 5 have a language."""
    if not {"language", *HEAD_INPUTS} <= {*stored.column_names}:
        return {}
    languages, inputs = (
        stored["language"].to_pylist(),
        [*zip(*(stored[it].to_pylist() for it in HEAD_INPUTS), strict=True)],
    )
    return {
        place: row
        for place, row in found.items()
        if languages[row]
        and (it := entities[place]).language in (None, languages[row])
        and inputs[row] == (it.id, [*it.concepts], [*it.concept_ids])
    }


def _take(stored: pa.Table, rows: dict[int, int]) -> pa.Table:
    return stored.take(pa.array(rows.values(), pa.int64()))


def _result(entity: Entity, row: dict[str, Any], model: PinnedModel) -> Result | None:
    """A stored row's result, unless its language has changed. One from before format 5 gains its language."""
    if row["status"] == "no_text" or (row.get("language") and entity.language in (None, row["language"])):
        return result_of(row)
    language, is_ascii = own_language(entity, model), (entity.abstract or "").isascii()
    may_be_unreadable = row["status"] == "no_concepts" and not is_ascii and language not in ("en", "zh")
    is_valid = row["language"] == language if row.get("language") else not may_be_unreadable
    return result_of(row | {"language": language}) if is_valid else None
