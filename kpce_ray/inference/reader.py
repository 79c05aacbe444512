"""The first half of extraction: tokenises abstracts, and chooses their topics."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from kpce_ray.inference.windows import Framer, Passage
from kpce_ray.models.card import TOKENIZER, read_card
from kpce_ray.models.pieces import Pieces
from kpce_ray.records import Entity, Result
from kpce_ray.text import sentences, subject


class Prompted(NamedTuple):
    """An entity that is ready for the extractor."""

    name: str | None
    passage: Passage
    topic: int
    truncated: bool


Reading: TypeAlias = Prompted | Result
"""An entity with nothing to read has its result already."""


class Reader:
    def __init__(self, folder: Path, topics: Callable[[Sequence[np.ndarray]], list[int]], max_chars: int) -> None:
        self.framer = Framer(Pieces.read(folder / TOKENIZER), read_card(folder))
        self._topics, self._max_chars = topics, max_chars

    def read(self, entities: Sequence[Entity]) -> list[Reading]:
        """One reading for each entity, in order."""
        readings: list[Reading] = [Result("no_text")] * len(entities)
        passages: dict[int, Passage] = {}
        for index, entity in enumerate(entities):
            if entity.abstract and entity.has_text:
                text = self._readable_part(entity.abstract)
                passage = self.framer.passage(text, subject(entity.name, text))
                if self.framer.pieces.can_read(text, passage.ids):
                    passages[index] = passage
                else:
                    readings[index] = Result("unreadable_text")
        topics = self._topics([self.framer.topic_row(passage) for passage in passages.values()])
        for (index, passage), topic in zip(passages.items(), topics, strict=True):
            entity = entities[index]
            readings[index] = Prompted(entity.name, passage, topic, passage.text != entity.abstract)
        return readings

    def _readable_part(self, abstract: str) -> str:
        """The text up to the limit, ending with a whole sentence or word so that no phrase is cut."""
        if len(abstract) <= self._max_chars:
            return abstract
        head = abstract[: self._max_chars + 1]
        cuts = sentences(head)[-1][0], head.rfind(" "), self._max_chars
        return head[: next(cut for cut in cuts if 2 * cut >= self._max_chars)]
