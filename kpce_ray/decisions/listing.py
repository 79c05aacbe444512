"""A graph's decisions as one list, from which any of them can be taken back."""

import hashlib
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

from kpce_ray.decisions.reviews import edge_key
from kpce_ray.decisions.store import Decisions, id_of, is_for_teaching
from kpce_ray.errors import KpceError
from kpce_ray.languages.text import concept_key
from kpce_ray.outputs.finished import FinishedOutput, rows_of


class Decided(NamedTuple):
    """All that was decided about one edge, type, concept or subclass edge. `id` is the one that sheets give it.

    `class_id` is a type's class, or else the class that was confirmed or chosen, where "" means that none fits.
    A subclass edge has its class as `entity_id`, and its parent as `concept`.
    """

    id: str
    kind: Literal["edge", "type", "concept", "subclass"]
    entity_id: str | None
    concept: str
    verdict: bool | None
    class_id: str | None = None
    teaching: bool = False

    def statement(self, name: str | None) -> str:
        """What the decision is about, in words. `name` is the entity's."""
        subject = f"{name} [{self.entity_id}]" if name else self.entity_id
        linked = (
            ""
            if self.class_id is None
            else f", with the class [{self.class_id}]"
            if self.class_id
            else ", with no class"
        )
        return {
            "edge": f"{subject} is a “{self.concept}”{linked}",
            "type": f"{subject} is in the class “{self.concept}”",
            "concept": f"“{self.concept}” for every entity{linked}",
            "subclass": f"[{self.entity_id}] is a subclass of [{self.concept}]",
        }[self.kind] + " (for teaching)" * self.teaching

    @property
    def answer(self) -> str:
        return {True: "yes", False: "no", None: "class"}[self.verdict]


def listed(decisions: Decisions) -> dict[str, Decided]:
    """Every decision by its id: concepts, subclass edges, types and then edges, the latest of each kind first."""
    return {it.id: it for it in reversed([*_each(decisions)])}


def undo(decisions: Decisions, decided: Decided) -> None:
    """Take back a verdict, and the class that was confirmed or chosen with it."""
    entity, concept = decided.entity_id or "", decided.concept
    if decided.kind == "subclass":
        decisions.set_subclass(entity, concept, None)
    elif decided.kind == "concept":
        decisions.set_concept(concept, None)
        decisions.concept_links.pop(concept_key(concept), None)
    else:
        if decided.kind == "type":
            decisions.set_type(entity, decided.class_id or "", concept, None, "")
        else:
            decisions.set_edge(entity, concept, None, "")
        if edge_key(entity, concept) not in _judged(decisions.under_present_ids()):
            decisions.set_edge_link(entity, concept, None, "")


def named(decisions: Decisions, names: Collection[str]) -> list[Decided]:
    """The decisions that a user names by their ids or, for concepts, in words."""
    every = listed(decisions)
    found = {name: every.get(name.strip().lower()) or every.get(_id("c", concept_key(name))) for name in names}
    if unknown := [name for name, it in found.items() if not it]:
        raise KpceError(f"{unknown[0]!r:.80} is not a decision's id or a decided concept. --list shows them all.")
    return [*dict.fromkeys(filter(None, found.values()))]


def entity_names(output: FinishedOutput, ids: Collection[str]) -> dict[str, str | None]:
    tables = output.standing_entities(["entity_id", "entity_name"]) if ids else ()
    return dict.fromkeys(ids) | {it["entity_id"]: it["entity_name"] for table in tables for it in rows_of(table, ids)}


def _each(decisions: Decisions) -> Iterator[Decided]:
    judged, links = _judged(decisions), decisions.edge_links
    for key, link in links.items():
        if key not in judged:
            yield Decided(id_of(key), "edge", link.entity_id, link.concept, None, link.class_id)
    for key, edge in decisions.edges.items():
        class_id = links[key].class_id if key in links else None
        yield Decided(id_of(key), "edge", edge.entity_id, edge.concept, edge.right, class_id, is_for_teaching(edge))
    for key, it in decisions.types.items():
        yield Decided(id_of(key), "type", it.entity_id, it.concept, it.right, it.class_id, is_for_teaching(it))
    for node, parent, right in decisions.subclasses.values():
        yield Decided(_id("s", f"{node}\n{parent}"), "subclass", node, parent, right)
    for name, each in (decisions.concept_links | decisions.concepts).items():
        verdict, linked = decisions.concepts.get(name), decisions.concept_links.get(name)
        yield Decided(
            _id("c", name),
            "concept",
            None,
            each.concept,
            verdict.right if verdict else None,
            linked.class_id if linked else None,
        )


def _judged(decisions: Decisions) -> set[tuple[str, str]]:
    """The keys of the links that belong to a verdict. A type that only names its class shares that span's link."""
    types = (edge_key(it.entity_id, it.concept) for it in decisions.types.values() if it.class_id == it.concept)
    return {*decisions.edges, *types}


def _id(letter: str, text: str) -> str:
    return letter + hashlib.sha256(text.encode()).hexdigest()[:24]
