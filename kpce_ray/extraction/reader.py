"""The first half of extraction: tokenises abstracts, and chooses their topics."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from kpce_ray.extraction.card import TOKENIZER, read_card
from kpce_ray.extraction.gate import Gate
from kpce_ray.extraction.windows import Framer, Passage
from kpce_ray.languages.detection import language_of
from kpce_ray.languages.text import sentences, subject
from kpce_ray.languages.visible import Visible, visible
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.records import Entity, Result

_LIKELY_MASS = 0.9
_WITH_OFFSETS = "concepts", "candidates", "types", "type_candidates", "broader_types"

Classify: TypeAlias = Callable[[Sequence[np.ndarray]], list[np.ndarray]]


class Prompted(NamedTuple):
    """An entity that is ready for the extractor. `topics` are the likeliest first, with weights that sum to 1.

    The passage is the text that a reader sees. If the abstract has markup, `markup` holds the way back to its offsets,
    and the number of its characters that were read.
    """

    name: str | None
    passage: Passage
    topics: dict[int, float]
    truncated: bool
    topic_probability: float = 1
    markup: tuple[Visible, int] | None = None
    language: str | None = None

    def as_given(self, result: Result) -> Result:
        """Move a result's offsets from the passage to the abstract as it was given."""
        if self.markup is None:
            return result
        shown, chars_read = self.markup

        def moved(found: Any) -> Any:
            start, end = shown.given(found.start, found.end)
            return replace(found, start=start, end=end)

        lists: dict[str, Any] = {name: tuple(map(moved, getattr(result, name))) for name in _WITH_OFFSETS}
        return replace(result, chars_read=chars_read, **lists)


Reading: TypeAlias = Prompted | Result
"""The outcome of the first half of extraction. An entity with no readable text already has its final `Result`."""


def likely_topics(logits: np.ndarray, most: int) -> dict[int, float]:
    """The fewest topics, up to `most`, that hold nearly all of the probability."""
    order = np.argsort(-logits, kind="stable")
    odds = np.exp(logits[order] - logits[order[0]], dtype=np.float64)
    odds = odds[: min(most, np.searchsorted(odds.cumsum(), _LIKELY_MASS * odds.sum()) + 1)]
    return dict(zip(order.tolist(), (odds / odds.sum()).tolist(), strict=False))


class AbstractReader:
    def __init__(self, folder: Path, topics: Classify, max_chars: int, max_topics: int, read_all: bool = False) -> None:
        self.framer = Framer(PlainTokenizer.read(folder / TOKENIZER), read_card(folder), Gate.read(folder))
        self._topics, self._max_chars, self._max_topics, self._gated = topics, max_chars, max_topics, not read_all

    def read(self, entities: Sequence[Entity]) -> list[Reading]:
        """Return one reading for each entity, in order."""
        readings: list[Reading] = [Result("no_text")] * len(entities)
        prompts: dict[int, Prompted] = {}
        for index, entity in enumerate(entities):
            shown, name = visible(entity.abstract or ""), entity.name and visible(entity.name).text
            if shown.text and not shown.text.isspace():
                text = self._readable_part(shown.text)
                language = language_of(text, self.framer.card.likely_languages, entity.language)
                passage = self.framer.passage(text, subject(name, text), language, self._gated)
                truncated = text != shown.text
                read = shown.given(0, len(text))[1] if truncated else len(entity.abstract or "")
                if self.framer.can_read(passage, language):
                    markup = (shown, read) if shown.steps else None
                    prompts[index] = Prompted(name, passage, {}, truncated, 1, markup, language)
                else:
                    readings[index] = Result("unreadable_text", language=language)
        classified = self._topics([self.framer.topic_row(prompt.passage) for prompt in prompts.values()])
        for (index, prompt), logits in zip(prompts.items(), classified, strict=True):
            topics, probability = likely_topics(logits, self._max_topics), 1 / np.exp(logits - logits.max()).sum()
            readings[index] = prompt._replace(topics=topics, topic_probability=float(probability))
        return readings

    def _readable_part(self, abstract: str) -> str:
        """The text up to the limit, ending with a whole sentence or word so that no phrase is cut."""
        if len(abstract) <= self._max_chars:
            return abstract
        head = abstract[: self._max_chars + 1]
        cuts = sentences(head)[-1][0], head.rfind(" "), self._max_chars
        return head[: next(cut for cut in cuts if 2 * cut >= self._max_chars)]
