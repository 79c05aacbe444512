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


def likely_topics(logits: np.ndarray, most: int) -> list[tuple[dict[int, float], float]]:
    """For each row, the fewest topics up to `most` that hold nearly all of the probability, and the first's share."""
    order = np.argsort(-logits, kind="stable")
    odds = np.exp(np.take_along_axis(logits, order, 1) - logits.max(1, keepdims=True), dtype=np.float64)
    sums, found = odds.cumsum(1), []
    counts = np.minimum((sums < _LIKELY_MASS * sums[:, -1:]).sum(1) + 1, most)
    for count, topics, own, its_sums in zip(*(it.tolist() for it in (counts, order, odds, sums)), strict=True):
        weights = {topics[place]: own[place] / its_sums[count - 1] for place in range(count)}
        found.append((weights, 1 / its_sums[-1]))
    return found


class AbstractReader:
    def __init__(self, folder: Path, topics: Classify, max_chars: int, max_topics: int, read_all: bool = False) -> None:
        self.framer = Framer(PlainTokenizer.read(folder / TOKENIZER), read_card(folder), Gate.read(folder))
        self._topics, self._max_chars, self._max_topics, self._gated = topics, max_chars, max_topics, not read_all

    def read(self, entities: Sequence[Entity]) -> list[Reading]:
        """Return one reading for each entity, in order."""
        readings: list[Reading] = [Result("no_text")] * len(entities)
        seen = ((index, visible(entity.abstract or "")) for index, entity in enumerate(entities))
        shown = {index: it for index, it in seen if it.text and not it.text.isspace()}
        texts, own = [self._readable_part(it.text) for it in shown.values()], [entities[index] for index in shown]
        names, likely = [it.name and visible(it.name).text for it in own], self.framer.card.likely_languages
        languages = [language_of(text, likely, it.language) for text, it in zip(texts, own, strict=True)]
        passages = self.framer.passages(texts, [*map(subject, names, texts)], languages, self._gated)
        prompts: dict[int, Prompted] = {}
        for (index, whole), name, language, passage in zip(shown.items(), names, languages, passages, strict=True):
            truncated = passage.text != whole.text
            read = whole.given(0, len(passage.text))[1] if truncated else len(entities[index].abstract or "")
            if self.framer.can_read(passage, language):
                markup = (whole, read) if whole.steps else None
                prompts[index] = Prompted(name, passage, {}, truncated, 1, markup, language)
            else:
                readings[index] = Result("unreadable_text", language=language)
        logits = self._topics([self.framer.topic_row(prompt.passage) for prompt in prompts.values()])
        chosen = likely_topics(np.array(logits), self._max_topics) if logits else []
        for (index, prompt), (topics, probability) in zip(prompts.items(), chosen, strict=True):
            readings[index] = prompt._replace(topics=topics, topic_probability=probability)
        return readings

    def _readable_part(self, abstract: str) -> str:
        """The text up to the limit, ending with a whole sentence or word so that no phrase is cut."""
        if len(abstract) <= self._max_chars:
            return abstract
        head = abstract[: self._max_chars + 1]
        cuts = sentences(head)[-1][0], head.rfind(" "), self._max_chars
        return head[: next(cut for cut in cuts if 2 * cut >= self._max_chars)]
