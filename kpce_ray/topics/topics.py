"""Topics: groups of a graph's concepts, with names that a user can edit."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from importlib.resources import files
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from kpce_ray.errors import KpceError
from kpce_ray.languages.text import concept_key, generalisations
from kpce_ray.storage.files import locate


class Topic(BaseModel):
    name: str = Field(min_length=1)
    concepts: list[str]


class Topics(BaseModel):
    """The contents of `topics.json`. `k_scores` holds the score of each number of topics tried."""

    format_version: int = Field(default=1, le=1)
    topics: list[Topic] = Field(min_length=1, max_length=1000)
    k_scores: list[dict[str, float]] = []

    @cached_property
    def _index(self) -> dict[str, int]:
        return {concept_key(c): number for number, topic in enumerate(self.topics) for c in topic.concepts}

    def of(self, known: Sequence[str], heads: Sequence[str] = (), language: str | None = None) -> int | None:
        """Return the topic of most of the `known` concepts or, if none of them has a topic, of most `heads`."""
        for concepts in (known, heads):
            votes = Counter(topic for concept in concepts if (topic := self._find(concept, language)) is not None)
            if votes:
                return votes.most_common(1)[0][0]
        return None

    def _find(self, concept: str, language: str | None) -> int | None:
        return self._index.get(self.typical(concept, language) or "")

    def typical(self, concept: str, language: str | None = None) -> str | None:
        """Return the key of the narrowest concept in any topic that equals or generalises `concept`."""
        return next((key for key in generalisations(concept, language) if key in self._index), None)


def one_topic() -> Topics:
    return Topics(topics=[Topic(name="entity", concepts=[])])


def read_topics(source: str | Path) -> Topics:
    """Read the paper's 17 topics (`paper`), or a file in the form of `topics.json`."""
    file = files(__package__) / "paper_topics.json" if source == "paper" else locate(source)
    try:
        return Topics.model_validate_json(file.read_bytes().decode("utf-8-sig"))
    except (OSError, UnicodeError, ValidationError) as error:
        raise KpceError(
            f"topics.source must be graph, paper, lda, none or a file, and {source} is not: {error}"
        ) from None
