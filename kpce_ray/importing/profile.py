"""The statistics with which an import describes its entities."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from typing_extensions import TypedDict

from kpce_ray.config import LabelSettings
from kpce_ray.labelling.distant import label
from kpce_ray.records import DEFAULT_MAX_CHARS, Entity
from kpce_ray.tables.shards import id_hash

_PROFILED = 1000


class ImportProfile(TypedDict, total=False):
    """Statistics of the entities. `stated` and `usable` are shares of a random sample, labelled as in training."""

    rows: int
    characters: dict[str, int]
    too_long: int
    with_concepts: float
    sampled: int
    stated: float
    usable: float


@dataclass
class Profile:
    lengths: Counter[int] = field(default_factory=Counter)
    with_concepts: int = 0
    sample: list[Entity] = field(default_factory=list)

    @classmethod
    def of(cls, entities: Sequence[Entity]) -> "Profile":
        lengths, sample = Counter(len(it.abstract or "") for it in entities), _sampled(entities)
        return cls(lengths, sum(bool(entity.concepts) for entity in entities), sample)

    def add(self, other: "Profile") -> None:
        self.lengths.update(other.lengths)
        self.with_concepts += other.with_concepts
        self.sample = _sampled(self.sample + other.sample)

    def figures(self, settings: LabelSettings) -> ImportProfile:
        if not (rows := self.lengths.total()):
            return {"rows": 0}
        lengths, labelled = sorted(self.lengths), [label(entity, settings) for entity in self.sample]
        passed = np.cumsum([self.lengths[length] for length in lengths])
        median, high = (lengths[passed.searchsorted(share * rows)] for share in (0.5, 0.95))
        return {
            "rows": rows,
            "characters": {"median": median, "p95": high, "most": lengths[-1]},
            "too_long": sum(count for length, count in self.lengths.items() if length > DEFAULT_MAX_CHARS),
            "with_concepts": self.with_concepts / rows,
            "sampled": len(labelled),
            "stated": sum("concepts_found" in it.counts for it in labelled) / len(labelled),
            "usable": sum(bool(it.spans) for it in labelled) / len(labelled),
        }


def _sampled(entities: Sequence[Entity]) -> list[Entity]:
    return heapq.nsmallest(_PROFILED, entities, key=id_hash)
