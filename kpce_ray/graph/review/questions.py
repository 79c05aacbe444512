"""The edges and the types that a review asks about, in the order in which it asks."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any, TypeAlias

from kpce_ray.decisions.reviews import EdgeKey
from kpce_ray.decisions.store import Decisions, EdgeDecision, TypeDecision, is_for_teaching
from kpce_ray.graph.edges import apply_decisions
from kpce_ray.graph.review.source import described
from kpce_ray.tables.scratch import Scratch

QueryRow: TypeAlias = dict[str, Any]
"""An edge, a type, a concept or a proposal, as a query gave it."""


@dataclass
class Questions:
    """Some edges in `bands`, and some types in `type_bands`. The table `offered` has each one's `band` and `place`."""

    db: Scratch
    is_linked: bool
    bands: list[list[QueryRow]] = field(default_factory=list)
    type_bands: list[list[QueryRow]] = field(default_factory=list)

    def refresh(self, decisions: Decisions) -> None:
        """Fill the bands with the offered edges as the decisions leave them."""
        apply_decisions(self.db, decisions)
        bands = [[list[QueryRow]() for _ in kind] for kind in (self.bands, self.type_bands)]
        for edge in self.db.rows(f"{described('edges JOIN offered USING (entity_id, key)')} ORDER BY place"):
            edge["is_taught"] = is_for_teaching(own_decision(decisions, edge))
            is_open = edge["own_verdict"] is None
            edge["concept_verdict"] = (
                edge["verdict"] if is_open else decisions.verdict((), edge["concept"], edge["language"])
            )
            bands[bool(edge["type_id"])][edge["band"]].append(edge)
        self.bands, self.type_bands = bands

    def sample(self, size: int, of_types: bool = False) -> list[QueryRow]:
        """The first `size` edges or types. They come from each band in turn, so any prefix is stratified too."""
        turns = zip_longest(*(self.type_bands if of_types else self.bands))
        return [edge for edge in chain.from_iterable(turns) if edge][:size]

    def undecided(self, size: int, of_types: bool = False) -> list[QueryRow]:
        """Those that have no verdict or one for teaching, or are accepted with a doubtful class that nobody saw."""
        return [
            it
            for it in self.sample(size, of_types)
            if it["own_verdict"] is None or it["is_taught"] or (it["own_verdict"] and _is_in_doubt(it))
        ]


def own_decision(decisions: Decisions, edge: QueryRow) -> EdgeDecision | TypeDecision | None:
    stored: Mapping[EdgeKey, EdgeDecision | TypeDecision] = decisions.types if edge["type_id"] else decisions.edges
    return stored.get((edge["entity_id"], edge["key"]))


def _is_in_doubt(edge: QueryRow) -> bool:
    return bool(edge["class_id"]) and not (edge["seen"] or edge["sure"])
