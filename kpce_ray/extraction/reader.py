"""The first half of extraction: tokenises abstracts, and chooses their topics."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np

from kpce_ray.extraction.card import TOKENIZER, read_card
from kpce_ray.extraction.gate import Gate
from kpce_ray.extraction.windows import Framer, Passage
from kpce_ray.languages.text import sentences, subject
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.records import Entity, Result

_LIKELY_MASS = 0.9

Classify: TypeAlias = Callable[[Sequence[np.ndarray]], list[np.ndarray]]


class Prompted(NamedTuple):
    """An entity that is ready for the extractor. `topics` are the likeliest first, with weights that sum to 1."""

    name: str | None
    passage: Passage
    topics: dict[int, float]
    truncated: bool
    topic_probability: float = 1


Reading: TypeAlias = Prompted | Result
"""The outcome of the first half of extraction. An entity with no readable text already has its final `Result`."""


def likely_topics(logits: np.ndarray, most: int) -> dict[int, float]:
    """The fewest topics, up to `most`, that hold nearly all of the probability."""
    order = np.argsort(-logits, kind="stable")
    odds = np.exp(logits[order] - logits[order[0]], dtype=np.float64)
    odds = odds[: min(most, np.searchsorted(odds.cumsum(), _LIKELY_MASS * odds.sum()) + 1)]
    return dict(zip(order.tolist(), (odds / odds.sum()).tolist(), strict=False))


class AbstractReader:
    def __init__(self, folder: Path, topics: Classify, max_chars: int, max_topics: int) -> None:
        self.framer = Framer(PlainTokenizer.read(folder / TOKENIZER), read_card(folder), Gate.read(folder))
        self._topics, self._max_chars, self._max_topics = topics, max_chars, max_topics

    def read(self, entities: Sequence[Entity]) -> list[Reading]:
        """Return one reading for each entity, in order."""
        readings: list[Reading] = [Result("no_text")] * len(entities)
        passages: dict[int, Passage] = {}
        for index, entity in enumerate(entities):
            if entity.abstract and entity.has_text:
                text = self._readable_part(entity.abstract)
                passage = self.framer.passage(text, subject(entity.name, text))
                if self.framer.tokenizer.can_read(text, passage.ids):
                    passages[index] = passage
                else:
                    readings[index] = Result("unreadable_text")
        classified = self._topics([self.framer.topic_row(passage) for passage in passages.values()])
        for (index, passage), logits in zip(passages.items(), classified, strict=True):
            entity, topics = entities[index], likely_topics(logits, self._max_topics)
            probability = float(1 / np.exp(logits - logits.max()).sum())
            readings[index] = Prompted(entity.name, passage, topics, passage.text != entity.abstract, probability)
        return readings

    def _readable_part(self, abstract: str) -> str:
        """The text up to the limit, ending with a whole sentence or word so that no phrase is cut."""
        if len(abstract) <= self._max_chars:
            return abstract
        head = abstract[: self._max_chars + 1]
        cuts = sentences(head)[-1][0], head.rfind(" "), self._max_chars
        return head[: next(cut for cut in cuts if 2 * cut >= self._max_chars)]
