"""What people decided about edges, types, concepts, links and subclass edges, and the file that holds it."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from pydantic import StrictBool, StrictStr

from kpce_ray.decisions.reviews import MAX_REVIEWS, EdgeKey, edge_key, type_key
from kpce_ray.errors import DamagedError, KpceError
from kpce_ray.languages.declared import own_rules
from kpce_ray.languages.nouns import lemma_key, singular
from kpce_ray.languages.text import concept_key
from kpce_ray.storage.files import Location, fingerprint, write_json
from kpce_ray.storage.locks import exclusive
from kpce_ray.storage.manifests import read_versioned, validated

FORMAT_VERSION = 3
FILE = "decisions.json"
# SQL for the ids of edges and concepts, from `entity_id` and `key`. The letter stops spreadsheets reading a number.
EDGE_HASH = "sha256(key || chr(10) || entity_id)"
EDGE_ID = f"'e' || left({EDGE_HASH}, 24)"
CONCEPT_ID = "'c' || left(sha256(key), 24)"
FOR_TEACHING = " for teaching"
"""Ends the `run` of a verdict that no audit may count."""

_WAIT_SECONDS = 120
_MEND = "Undo the edit, or restore the file from a copy. Nothing has been written over it."


def edge_id(entity: str, concept: str) -> str:
    return id_of(edge_key(entity, concept))


def id_of(edge: EdgeKey) -> str:
    return "e" + hashlib.sha256(f"{edge[1]}\n{edge[0]}".encode()).hexdigest()[:24]


class EdgeDecision(NamedTuple):
    """A verdict on one edge. `run` names the output that was under review."""

    entity_id: StrictStr
    concept: StrictStr
    right: StrictBool
    run: StrictStr


class TypeDecision(NamedTuple):
    """A verdict on a predicted type. `concept` is the class's label."""

    entity_id: StrictStr
    class_id: StrictStr
    concept: StrictStr
    right: StrictBool
    run: StrictStr


def is_for_teaching(decision: EdgeDecision | TypeDecision | None) -> bool:
    return decision is not None and decision.run.endswith(FOR_TEACHING)


def output_run(run: str) -> str:
    """The part of a decision's `run` that names the output."""
    return run.partition(" ")[0]


class ConceptDecision(NamedTuple):
    concept: StrictStr
    right: StrictBool


class EdgeLink(NamedTuple):
    """The class that a person saw or chose for an edge. An empty `class_id` means that no class fits."""

    entity_id: StrictStr
    concept: StrictStr
    class_id: StrictStr
    run: StrictStr


class ConceptLink(NamedTuple):
    """A concept's class. If `chosen`, it applies to all the concept's edges. If not, it only confirms their links."""

    concept: StrictStr
    class_id: StrictStr
    chosen: StrictBool


class SubclassDecision(NamedTuple):
    class_id: StrictStr
    parent_id: StrictStr
    right: StrictBool


OnEdge = TypeVar("OnEdge", EdgeDecision, TypeDecision, EdgeLink)
_KINDS: dict[str, Any] = {
    "edges": (dict[str, list[EdgeDecision]], lambda it: edge_key(it.entity_id, it.concept)),
    "concepts": (dict[str, list[ConceptDecision]], lambda it: concept_key(it.concept)),
    "edge_links": (dict[str, list[EdgeLink]], lambda it: edge_key(it.entity_id, it.concept)),
    "concept_links": (dict[str, list[ConceptLink]], lambda it: concept_key(it.concept)),
    "subclasses": (dict[str, list[SubclassDecision]], lambda it: (it.class_id, it.parent_id)),
    "types": (dict[str, list[TypeDecision]], lambda it: type_key(it.entity_id, it.class_id)),
}


@dataclass
class Decisions:
    """All the decisions on one graph. `other_ids` maps an entity to older ids under which its verdicts are stored."""

    edges: dict[EdgeKey, EdgeDecision] = field(default_factory=dict)
    concepts: dict[str, ConceptDecision] = field(default_factory=dict)
    edge_links: dict[EdgeKey, EdgeLink] = field(default_factory=dict)
    concept_links: dict[str, ConceptLink] = field(default_factory=dict)
    subclasses: dict[tuple[str, str], SubclassDecision] = field(default_factory=dict)
    types: dict[EdgeKey, TypeDecision] = field(default_factory=dict)
    other_ids: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Location, must_exist: bool = False) -> "Decisions":
        if not must_exist and not (folder / FILE).is_file():
            return cls()
        stored = read_versioned(folder, FILE, "a decisions", "review", FORMAT_VERSION, _MEND)
        if unknown := min(stored.keys() - {"format_version", *_KINDS}, default=None):
            raise DamagedError(folder / FILE, f"{unknown!r} is not one of its parts", _MEND)
        stored = {name: [] for name in _KINDS if name not in ("edges", "concepts")} | stored  # Older formats lack some.
        parts = {}
        for name, (kind, key) in _KINDS.items():
            found = validated(kind, {name: stored.get(name)}, folder / FILE, _MEND)[name]
            parts[name] = {key(it): it for it in found}
        return cls(**parts)

    def __len__(self) -> int:
        return sum(len(getattr(self, name)) for name in _KINDS)

    @property
    def fingerprint(self) -> str:
        """A hash of the verdicts on edges, concepts and any types, which are the parts that training learns from."""
        learnt: list[Mapping[Any, Any]] = [self.edges, self.concepts, *([self.types] if self.types else [])]
        return fingerprint([sorted((key, it.right) for key, it in each.items()) for each in learnt])

    @property
    def on_entities(self) -> list[EdgeDecision | TypeDecision | EdgeLink]:
        return [*self.edges.values(), *self.types.values(), *self.edge_links.values()]

    def under_present_ids(self) -> "Decisions":
        """A copy with the decisions under older ids moved to the present ids. One under the present id wins."""
        present: dict[str, list[str]] = {}
        for own, others in self.other_ids.items():
            for other in others:
                present.setdefault(other, []).append(own)

        def moved(stored: dict[EdgeKey, OnEdge]) -> dict[EdgeKey, OnEdge]:
            found = {
                (own, key): it._replace(entity_id=own)
                for (entity, key), it in stored.items()
                for own in present.get(entity, ())
            }
            return found | {key: it for key, it in stored.items() if key[0] not in present or key[0] in self.other_ids}

        edges, types, links = moved(self.edges), moved(self.types), moved(self.edge_links)
        return replace(self, edges=edges, types=types, edge_links=links, other_ids={})

    def rename(self, ids: Mapping[tuple[str, str], str]) -> None:
        """Move the decisions on some entities to new ids. `ids` maps a run and an old id to the new id."""

        def moved(stored: dict[EdgeKey, OnEdge]) -> dict[EdgeKey, OnEdge]:
            found = ((ids.get((it.run, entity), entity), key, it) for (entity, key), it in stored.items())
            return {(entity, key): it._replace(entity_id=entity) for entity, key, it in found}

        if ids:
            self.edges, self.types, self.edge_links = moved(self.edges), moved(self.types), moved(self.edge_links)
            vars(self).pop("_types_by_entity", None)

    def verdict(self, entities: Sequence[str], concept: str, language: str | None = None) -> bool | None:
        """The verdict on an edge, or else on its concept. `entities` are one entity's ids, the present one first."""
        keys = concept_key(concept), concept_key(singular(concept, language))
        on_edge = (self.edges.get((entity, key)) for entity in entities for key in keys)
        found = next(filter(None, on_edge), None) or next(filter(None, map(self.concepts.get, keys)), None)
        if found or not (code := own_rules(language)):
            return found.right if found else None
        if code not in self._by_lemma:  # Of two forms with opposite verdicts, the rejected one comes last and wins.
            in_order = sorted(self.concepts.values(), key=lambda it: not it.right)
            self._by_lemma[code] = {lemma_key(it.concept, code): it.right for it in in_order}
        return self._by_lemma[code].get(lemma_key(concept, code))

    @cached_property
    def _by_lemma(self) -> dict[str, dict[str, bool]]:
        """For each language that has been asked about, the verdicts on concepts."""
        return {}

    def type_verdicts(self, entity_ids: Sequence[str]) -> dict[str, bool]:
        """Whether each class is right, for an entity's reviewed types. Its present id comes first, and wins."""
        found = self._types_by_entity
        return {it.class_id: it.right for entity in reversed(entity_ids) for it in found.get(entity, ())}

    @cached_property
    def _types_by_entity(self) -> dict[str, list[TypeDecision]]:
        found: dict[str, list[TypeDecision]] = {}
        for it in self.types.values():
            found.setdefault(it.entity_id, []).append(it)
        return found

    def set_type(self, entity: str, class_id: str, label: str, right: bool | None, run: str) -> None:
        decision = None if right is None else TypeDecision(entity, class_id, label, right, run)
        self._set(self.types, type_key(entity, class_id), decision)
        vars(self).pop("_types_by_entity", None)

    def set_edge(self, entity: str, concept: str, right: bool | None, run: str) -> None:
        decision = None if right is None else EdgeDecision(entity, concept, right, run)
        self._set(self.edges, edge_key(entity, concept), decision)

    def set_edge_link(self, entity: str, concept: str, class_id: str | None, run: str) -> None:
        link = None if class_id is None else EdgeLink(entity, concept, class_id, run)
        self._set(self.edge_links, edge_key(entity, concept), link)

    def set_concept(self, concept: str, right: bool | None) -> None:
        self.concepts.pop(concept_key(concept), None)
        self._by_lemma.clear()
        if right is not None:
            self.concepts[concept_key(concept)] = ConceptDecision(concept, right)

    def set_concept_link(self, concept: str, class_id: str, chosen: bool) -> None:
        earlier = self.concept_links.get(concept_key(concept))
        if chosen or not (earlier and earlier.chosen):
            self.concept_links[concept_key(concept)] = ConceptLink(concept, class_id, chosen)

    def set_subclass(self, class_id: str, parent_id: str, right: bool | None) -> None:
        self.subclasses.pop((class_id, parent_id), None)
        if right is not None:
            self.subclasses[class_id, parent_id] = SubclassDecision(class_id, parent_id, right)

    def _set(self, stored: dict[EdgeKey, OnEdge], edge: EdgeKey, decision: OnEdge | None) -> None:
        """Set or clear a decision on an edge. Any under the entity's older ids changes too, for older outputs."""
        for name in [*self.other_ids.get(edge[0], ()), edge[0]]:
            was_there = stored.pop((name, edge[1]), None)
            if decision and (was_there or name == edge[0]):
                stored[name, edge[1]] = decision._replace(entity_id=name)


@contextmanager
def editing(folder: Location) -> Iterator[Decisions]:
    """Lock and yield the latest decisions, and store them if the block raises no error. Other writers wait."""
    with exclusive(folder, wait_seconds=_WAIT_SECONDS) as confirm:
        yield (decisions := Decisions.read(folder))
        if max(len(decisions.edges) + len(decisions.types) + len(decisions.concepts), len(decisions) / 2) > MAX_REVIEWS:
            raise KpceError(f"{folder} would hold more than {MAX_REVIEWS:,} verdicts.")
        stored = {name: [it._asdict() for it in getattr(decisions, name).values()] for name in _KINDS}
        confirm()
        write_json(folder / FILE, {"format_version": FORMAT_VERSION, **stored})
