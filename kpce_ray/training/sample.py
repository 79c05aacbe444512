"""Chooses the entities that a training uses, and deals them out to its workers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import TypeVar

from kpce_ray.errors import KpceError
from kpce_ray.execution.executor import Executor
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.labelling.labeller import Labeller
from kpce_ray.languages.visible import visible
from kpce_ray.records import Entity
from kpce_ray.tables.scratch import in_batches
from kpce_ray.tables.shards import Survey, sample_rank
from kpce_ray.tables.sources import Source

_BATCH_ENTITIES = 250
_SPREAD = 1000
_LABELLING = "Labelling"

Item = TypeVar("Item")


def spread(items: Sequence[Item]) -> Sequence[Item]:
    """Enough of a sample, evenly spaced, to tell its languages and its lengths."""
    return items[:: len(items) // _SPREAD + 1]


def draw_sample(
    survey: Survey,
    executor: Executor,
    most: int,
    concepts_first: bool = True,
    also: Callable[[Entity], bool] = lambda _: False,
) -> list[Entity]:
    """A fixed sample, in input order and without markup: up to `most` entities with text, and any that `also` takes."""
    cutoff, read = survey.sample(most, concepts_first)[0], survey.reader()

    def batches(file: tuple[int, Source]) -> Iterator[tuple[tuple[int, int], list[Entity]]]:
        entities = (_as_seen(entity) for shard in read(file, ()) for entity in shard.entities)
        chosen = (it for it in entities if it.has_text and (sample_rank(it, concepts_first) <= cutoff or also(it)))
        return (((file[0], number), batch) for number, batch in enumerate(in_batches(chosen, _BATCH_ENTITIES)))

    found = dict(executor.map_parts(enumerate(survey.sources), batches))
    if not found:
        raise KpceError("The sampled abstracts hold nothing but markup.")
    return [entity for key in sorted(found) for entity in found[key]]


def _as_seen(entity: Entity) -> Entity:
    name, abstract = (text and visible(text).text for text in (entity.name, entity.abstract))
    return (
        entity if (name, abstract) == (entity.name, entity.abstract) else replace(entity, name=name, abstract=abstract)
    )


@dataclass(frozen=True)
class SharedSample:
    """Labelled entities that the executor stores. Each batch is its size and a function that fetches it."""

    batches: list[tuple[int, Callable[[], list[Labelled]]]]

    @classmethod
    def labelled(cls, entities: list[Entity], labeller: Labeller, executor: Executor) -> "SharedSample":
        batches, done = {}, 0
        executor.on_progress(_LABELLING, done, len(entities))
        for number, labelled in executor.map(
            enumerate(in_batches(entities, _BATCH_ENTITIES)), lambda part: (part[0], labeller.label(part[1]))
        ):
            batches[number], done = (len(labelled), executor.share(labelled)), done + len(labelled)
            executor.on_progress(_LABELLING, done, len(entities))
        return cls([batches[number] for number in sorted(batches)])

    def __len__(self) -> int:
        return sum(size for size, _ in self.batches)

    def __iter__(self) -> Iterator[Labelled]:
        return (entity for _, fetch in self.batches for entity in fetch())

    def share(self, worker: int, workers: int) -> list[Labelled]:
        """One worker's slice of the entities. The slices are about equally long, and together hold every entity."""
        low, high = (len(self) * number // workers for number in (worker, worker + 1))
        starts = accumulate((size for size, _ in self.batches), initial=0)
        return [
            entity
            for start, (size, fetch) in zip(starts, self.batches, strict=False)
            if start < high and low < start + size
            for entity in fetch()[max(low - start, 0) : high - start]
        ]
