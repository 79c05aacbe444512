"""An abstract with the positions of its concepts."""

from dataclasses import dataclass, field

from kpce_ray.languages.text import subject
from kpce_ray.records import DEFAULT_MAX_CHARS, Entity, Span

LIKELY = 0.5
"""The probability from which a span counts as a concept."""


@dataclass(frozen=True)
class Labelled:
    """An abstract with its labels.

    `spans` are concepts. `rated` spans have the probability of being one, which is 0 if they are known to be wrong.
    `optional` spans are true, but neither wanted nor wrong. Nothing is known of what ends in an `unsure` range, or
    after the first `checked` characters. Every other span is wrong. `checked` is None if the whole text was.

    `heads` are the head nouns that patterns found, and `counts` counts the outcomes of labelling.
    `type_verdicts` say, by class id, whether people found a predicted type right.
    """

    id: str
    subject: str
    text: str
    concepts: list[str]
    spans: list[Span]
    rated: dict[Span, float] = field(default_factory=dict)
    unsure: list[Span] = field(default_factory=list)
    heads: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    concept_ids: tuple[str, ...] = ()
    type_verdicts: dict[str, bool] = field(default_factory=dict)
    optional: list[Span] = field(default_factory=list)
    checked: int | None = None
    language: str | None = None

    @classmethod
    def blank(cls, entity: Entity) -> "Labelled":
        """An entity's abstract with no labels yet."""
        text = (entity.abstract or "")[:DEFAULT_MAX_CHARS]
        about, concepts = subject(entity.name, text), [*entity.concepts]
        return cls(entity.id, about, text, concepts, [], concept_ids=entity.concept_ids, language=entity.language)

    def as_entity(self) -> Entity:
        return Entity(self.id, self.subject, self.text, language=self.language)

    @property
    def is_corrected(self) -> bool:
        """Whether a person's decision changed the labels."""
        return "corrected" in self.counts

    @property
    def is_taught(self) -> bool:
        """Whether a teacher read the opening, so that having no label there means having no concept."""
        return bool(self.checked)

    @property
    def teaches(self) -> bool:
        return bool(self.spans) or self.is_taught or self.is_corrected

    @property
    def likely(self) -> list[Span]:
        return [*self.spans, *(span for span, probability in self.rated.items() if probability >= LIKELY)]
