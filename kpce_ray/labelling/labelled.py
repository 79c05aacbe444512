"""An abstract with the positions of its concepts."""

from dataclasses import dataclass, field

from kpce_ray.records import Span


@dataclass(frozen=True)
class Labelled:
    """An abstract with its labels.

    `spans` are concepts, and `weak` spans are possible concepts. Training treats an `unsure` range as neither right nor
    wrong. `heads` are the head nouns that patterns found, and `counts` counts the outcomes of the known concepts.
    `type_verdicts` say, by class id, whether people found a predicted type right.
    """

    id: str
    subject: str
    text: str
    concepts: list[str]
    spans: list[Span]
    weak: list[Span] = field(default_factory=list)
    unsure: list[Span] = field(default_factory=list)
    heads: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)
    concept_ids: tuple[str, ...] = ()
    type_verdicts: dict[str, bool] = field(default_factory=dict)

    @property
    def is_corrected(self) -> bool:
        """Whether a person's decision changed the labels."""
        return "corrected" in self.counts
