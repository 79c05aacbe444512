"""The interface that training needs from a source of labels."""

from collections.abc import Sequence
from typing import Protocol

from kpce_ray.labelling.labelled import Labelled
from kpce_ray.records import Entity


class Labeller(Protocol):
    """A source of labels. It is pickled for workers, so it must be small and load anything large on first use."""

    def label(self, entities: Sequence[Entity]) -> list[Labelled]:
        """Return one labelled abstract for each entity, in order."""
        ...

    def insists_on(self, entity: Entity) -> bool:
        """Whether to train on an entity even though it is not in the random sample."""
        ...
