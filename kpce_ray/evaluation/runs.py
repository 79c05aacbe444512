"""The entities that are evaluated, and what each system found for them."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from kpce_ray.config import InputSettings
from kpce_ray.decisions.reviews import EdgeKey, entity_id
from kpce_ray.errors import KpceError
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.labelling.distant import hearst_concepts
from kpce_ray.languages.detection import common_languages, language_of
from kpce_ray.languages.nouns import name_key
from kpce_ray.languages.text import concept_key
from kpce_ray.languages.visible import visible
from kpce_ray.outputs.finished import FinishedOutput, rows_of
from kpce_ray.records import DEFAULT_MAX_CHARS, Entity
from kpce_ray.storage.files import Location
from kpce_ray.tables.dumps.chunks import read_whole
from kpce_ray.tables.fields import Layout, filled
from kpce_ray.tables.identity import is_row_id, text_id
from kpce_ray.tables.shards import ShardSummary, Survey, id_hash, read_shards, text_digest
from kpce_ray.tables.sources import find_sources


class FoundEdge(NamedTuple):
    """An edge that a system found. `entity` is an index into the sample. `score` is 1 if the system has no scores."""

    entity: int
    concept: str
    key: str
    score: float
    known: bool


@dataclass(frozen=True)
class SystemRun:
    name: str
    candidates: list[FoundEdge]
    threshold: float = 1.0

    @classmethod
    def of(
        cls, name: str, entities: Sequence[Entity], found: Iterable[Iterable[tuple[str, float]]], threshold: float = 1
    ) -> "SystemRun":
        """Build a run from `found`, which has each entity's concepts and scores, best first."""
        candidates: list[FoundEdge] = []
        for place, (entity, pairs) in enumerate(zip(entities, found, strict=True)):
            known, own = {name_key(it, entity.language) for it in entity.concepts}, dict[str, FoundEdge]()
            for concept, score in pairs:
                key = concept_key(concept)
                own.setdefault(key, FoundEdge(place, concept, key, score, name_key(concept, entity.language) in known))
            candidates += own.values()
        return cls(name, candidates, threshold)

    @property
    def edges(self) -> list[FoundEdge]:
        return [found for found in self.candidates if found.score >= self.threshold]

    def keys(self, entities: Sequence[Entity]) -> set[EdgeKey]:
        return {(entities[found.entity].id, found.key) for found in self.candidates}


def sample_entities(table: Location, settings: InputSettings, size: int, wanted: Collection[str]) -> list[Entity]:
    """A fixed random sample of the entities with text, and those with the `wanted` ids. The table is checked whole.

    Each has its language filled in.
    """
    sources, summaries, kept = find_sources(table, settings), [], {}
    by_place = any(map(is_row_id, wanted))

    def entities() -> Iterator[Entity]:
        for number, source in enumerate(sources):
            for shard in read_shards(number, source, settings):
                summaries.append(ShardSummary.of(shard))
                shard.entities = (
                    [replace(it, id=_names(it)[-1]) for it in shard.entities] if by_place else shard.entities
                )
                kept.update({entity.id: entity for entity in shard.entities if entity.id in wanted})
                yield from (entity for entity in shard.entities if entity.has_text)

    sample = {entity.id: entity for entity in heapq.nsmallest(size, entities(), key=id_hash)}
    Survey(sources, settings, summaries).sample(size)
    found = sorted((sample | kept).values(), key=id_hash)
    expected = [*common_languages(found)]
    return [replace(it, language=language_of(visible(it.abstract or "").text, expected, it.language)) for it in found]


def model_run(name: str, extractor: Extractor, entities: Sequence[Entity]) -> SystemRun:
    results = (extractor.extract_many([entity])[0] for entity in entities)
    found = ([(it.concept, it.score) for it in result.candidates] for result in results)
    return SystemRun.of(name, entities, found, extractor.threshold)


def hearst_run(entities: Sequence[Entity]) -> SystemRun:
    texts = ((visible(entity.abstract or "").text[:DEFAULT_MAX_CHARS], entity.name) for entity in entities)
    return SystemRun.of("hearst", entities, ([(t[a:b], 1) for a, b in hearst_concepts(t, name)] for t, name in texts))


def output_run(name: str, output: FinishedOutput, entities: Sequence[Entity]) -> SystemRun:
    ids = [name for entity in entities for name in _names(entity)]
    rows = {row["entity_id"]: row["candidates"] for table in output.table("entities") for row in rows_of(table, ids)}
    if missing := [entity.id for entity in entities if rows.keys().isdisjoint(_names(entity))]:
        raise KpceError(f"{output.folder} lacks {len(missing):,} of the entities, such as {missing[0]!r:.80}.")
    own = (next(rows[name] for name in _names(entity) if name in rows) for entity in entities)
    found = ([(it["concept"], it["score"]) for it in candidates] for candidates in own)
    return SystemRun.of(name, entities, found, output.threshold)


def _names(entity: Entity) -> list[str]:
    """The ids that an entity may go by. Output formats 1 and 2, and their review sheets, have FILE:LINE for no id."""
    return [entity.id] if entity.has_own_id else [text_id(text_digest(entity)), f"{entity.source}:{entity.line}"]


def _edge(values: Mapping[str, Any], source: str, line: int) -> tuple[str, str]:
    return entity_id(values), filled("concept", values)


_EDGES = Layout({"concept": ("concept",), "entity_id": ("entity_id", "id")}, ("concept", "entity_id"), _edge)


def table_run(name: str, table: Location, encoding: str, entities: Sequence[Entity]) -> SystemRun:
    """Read another system's edges from a table."""
    found: dict[str, list[tuple[str, float]]] = {entity.id: [] for entity in entities}
    named = {name: found[entity.id] for entity in entities for name in _names(entity)}
    for entity, concept in read_whole("edges", [table], _EDGES, encoding):
        if entity in named:
            named[entity].append((concept, 1))
    if not any(found.values()):
        raise KpceError(f"{table} has no edge for any of the entities. Do its ids match theirs?")
    return SystemRun.of(name, entities, found.values())
