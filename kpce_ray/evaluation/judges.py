"""Judges whether an edge is right, by reviewers' verdicts or, as an estimate, by the graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from kpce_ray.config import LabelSettings
from kpce_ray.decisions.reviews import Reviews
from kpce_ray.evaluation.runs import FoundEdge
from kpce_ray.labelling.distant import label
from kpce_ray.languages.text import concept_key, generalisations
from kpce_ray.records import Entity


@dataclass(frozen=True)
class EdgeJudge:
    """Judges edges by the reviews or, if there are none, by the concepts that the graph already has."""

    entities: Sequence[Entity]
    reviews: Reviews

    @cached_property
    def stated(self) -> list[set[str]]:
        """The keys of each entity's known concepts that its abstract states."""
        labelled = (label(entity, LabelSettings(patterns=False)) for entity in self.entities)
        return [{concept_key(it.text[a:b]) for a, b in it.spans} for it in labelled]

    def verdict(self, found: FoundEdge) -> bool | None:
        """Return whether an edge is right, or None. Without reviews, it is right if it has a known concept's head.

        Without reviews, only entities whose abstracts state a known concept are judged, and many right edges fail.
        """
        entity = self.entities[found.entity]
        if found.known:
            return True
        if self.reviews:
            review = self.reviews.get((entity.id, found.key))
            return review.right if review else None
        if not self.stated[found.entity]:
            return None
        broader = {key for concept in entity.concepts for key in generalisations(concept, entity.language)}
        return not broader.isdisjoint(generalisations(found.concept, entity.language))
