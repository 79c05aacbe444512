"""The values that pass between stages.

Offsets count code points of the abstract as given, end exclusive. Without markup, `concept == abstract[start:end]`.
Where that span has markup, the concept is what a reader sees of it.
"""

import gc
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

Span: TypeAlias = tuple[int, int]
Status: TypeAlias = Literal["ok", "no_concepts", "no_text", "truncated", "unreadable_text"]

Frame: TypeAlias = Any
"""A pandas or Polars DataFrame, an Arrow table, or a mapping of names to columns."""
ExportFormat: TypeAlias = Literal["ntriples", "nquads", "neo4j", "quickstatements", "csv"]
ExportFilter: TypeAlias = Literal["new", "accepted", "added", "removed", "spans", "types"]
TaskName: TypeAlias = Literal["typing", "probing", "relation", "triples", "links", "similarity"]
OnProgress: TypeAlias = Callable[[str, int, int | None], None]
"""Called with a stage's name, the work done so far, and its total where that is known."""


class Bytes(int):
    """A progress stage's total that counts bytes, and not records."""


WAITING = "Waiting for"
"""The words that mark a progress stage as one that only waits."""

OTHER_TOPIC = "other"
"""An entity's topic when none of the model's fits, or the model is unsure."""

DEFAULT_MAX_CHARS = 20_000
DEFAULT_FLOOR = 0.05


@dataclass(frozen=True, slots=True)
class Entity:
    """A row of the user's table. `concepts` are the entity's concepts that the graph already holds.

    `instance_of` and `subclass_of` are those of the concepts for which the graph says which kind of edge it is.
    `concept_ids` are the ids of their classes, which tell apart classes that share a name. `language` is the
    code of the abstract's language, if the table gives it.
    """

    id: str
    name: str | None
    abstract: str | None
    concepts: tuple[str, ...] = ()
    source: str = ""
    line: int = 0
    instance_of: tuple[str, ...] = ()
    subclass_of: tuple[str, ...] = ()
    is_class: bool | None = None
    former_ids: tuple[str, ...] = ()
    url: str | None = None
    has_own_id: bool = True
    concept_ids: tuple[str, ...] = ()
    language: str | None = None

    @property
    def has_text(self) -> bool:
        return bool(self.abstract and not self.abstract.isspace())


@dataclass(frozen=True, slots=True)
class Reject:
    """A record that could not be read, with the start of its text."""

    source: str
    line: int
    reason: str
    record: str


@dataclass(frozen=True, slots=True)
class Concept:
    """A phrase of the abstract that says what the entity is."""

    concept: str
    start: int
    end: int
    score: float


@dataclass(frozen=True, slots=True)
class Prediction:
    """A concept of a taxonomy, and the probability that a mention's entity belongs to it."""

    id: str
    label: str
    score: float


@dataclass(frozen=True, slots=True)
class Type:
    """A class of the graph that an entity may be in. `abstract[start:end]` is the phrase or sentence that supports it.

    `narrower_score` is the best score among the entity's candidates below this class. Only the narrowest is accepted.
    """

    class_id: str
    class_label: str
    score: float
    start: int
    end: int
    narrower_score: float = 0

    def is_accepted(self, threshold: float) -> bool:
        return self.narrower_score < threshold <= self.score


@dataclass(frozen=True, slots=True)
class Result:
    """What a model found for one entity. Its concepts are in order of score, the highest first.

    `concepts` reach the threshold. `candidates` also holds those that reach only the candidate floor.
    `types` are the accepted classes. They come from `type_candidates`, the likeliest classes whether accepted or not,
    or from `broader_types`, the classes above those. `language` is the code of the abstract's language.
    """

    status: Status
    topic: str | None = None
    concepts: tuple[Concept, ...] = ()
    candidates: tuple[Concept, ...] = ()
    chars_read: int = 0
    truncated: bool = False
    types: tuple[Type, ...] = ()
    type_candidates: tuple[Type, ...] = ()
    broader_types: tuple[Type, ...] = ()
    language: str | None = None


ExtractBatches: TypeAlias = Callable[[Iterable[Sequence[Entity]]], Iterable[list[Result]]]
"""A function that takes batches of entities, and yields each batch's results in order."""


SectionValues: TypeAlias = dict[str, dict[str, Any]]
"""The values of some settings by section, as a manifest records them. Each release may have other settings."""

_OBJECTS_PER_COLLECTION = 50_000


def collect_seldom() -> None:
    """For a worker's process. A batch's many small records hold no cycles, so looking for any is wasted."""
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
