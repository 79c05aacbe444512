"""Extracts concepts from abstracts. Every caller uses this module, so all get the same results."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from operator import add
from pathlib import Path
from typing import TypeAlias

import numpy as np

from kpce_ray.concept_head.classes import ClassIndex
from kpce_ray.concept_head.expectation import NO_TYPES
from kpce_ray.concept_head.predictor import Typed, TypePredictor
from kpce_ray.concept_head.shortlist import EntityFeatures
from kpce_ray.errors import KpceError
from kpce_ray.extraction.card import read_card, read_compounds, read_topic_names
from kpce_ray.extraction.decode import DEFINES, decode, defined_at
from kpce_ray.extraction.reader import AbstractReader, Prompted, Reading
from kpce_ray.extraction.runtimes import OnnxRuntime, Runtime
from kpce_ray.extraction.topic_choice import TopicChooser
from kpce_ray.extraction.windows import Passage, Scored
from kpce_ray.languages.codes import language_code
from kpce_ray.languages.text import concept_key, is_unicode, subject
from kpce_ray.nn.batching import within_memory
from kpce_ray.records import DEFAULT_FLOOR, DEFAULT_MAX_CHARS, OTHER_TOPIC, Concept, Entity, Result, Status

WindowScores: TypeAlias = list[np.ndarray | None]
"""The span scores of each of a passage's windows, or None for a window that has not been read."""

_NO_SUMMARY = np.zeros(0, np.float32)


class Extractor:
    """Loads a model folder, and extracts topics, concepts and types with it."""

    def __init__(
        self,
        folder: Path,
        runtime: Runtime | None = None,
        *,
        threshold: float | None = None,
        type_threshold: float | None = None,
        floor: float = DEFAULT_FLOOR,
        max_chars: int = DEFAULT_MAX_CHARS,
        max_topics: int = 1,
        read_all: bool = False,
    ) -> None:
        self._card, self._compounds = read_card(folder), read_compounds(folder)
        self.topics = read_topic_names(folder, self._card)
        self.threshold = self._card.threshold if threshold is None else threshold
        self.type_threshold = self._card.type_threshold_for(type_threshold)
        self._types = TypePredictor.read(folder) if self.type_threshold else None
        self.classes = self._types.scorer.classes if self._types else ClassIndex()
        self._chooser = None if self._card.topic_threshold is None else TopicChooser(folder)
        self._runtime = runtime or OnnxRuntime(folder)
        classify = partial(within_memory, self._runtime.topics)
        self.reader = AbstractReader(folder, classify, max_chars, max_topics, read_all)
        self._floor = min(floor, self.threshold)

    def extract(self, abstract: str | None, name: str | None = None, language: str | None = None) -> Result:
        """Return the topic, concepts and types of one entity. With no code for its `language`, that is detected."""
        for value in (abstract, name):
            if value is not None and (not isinstance(value, str) or not is_unicode(value)):
                raise KpceError(f"An abstract or name must be valid Unicode text, and {value!r:.60} is not.")
        return self.extract_many([Entity("", name, abstract, language=language and language_code(language))])[0]

    def extract_many(self, entities: Sequence[Entity]) -> list[Result]:
        """Return one result for each entity, in order."""
        return self.finish(self.reader.read(entities))

    def finish(self, readings: Sequence[Reading]) -> list[Result]:
        """Do the second half of extraction: score and decode readings, which another process may have made."""
        prompted = [reading for reading in readings if isinstance(reading, Prompted)]
        described = self.describe(prompted)
        predicted = self._types.predict([it for it in described if it.summary.size]) if self._types else iter(())
        typed = (next(predicted) if self._types and it.summary.size else Typed((), (), it.concepts) for it in described)
        results = map(self._result, prompted, typed)
        return [next(results) if isinstance(reading, Prompted) else reading for reading in readings]

    def describe(self, prompted: Sequence[Prompted]) -> list[EntityFeatures]:
        """Run the extractor. Return each reading's candidates, and what else the concept head needs of it."""
        summaries = [_NO_SUMMARY] * len(prompted)
        tables: list[WindowScores] = [[None] * len(reading.passage.windows) for reading in prompted]
        found: list[list[Concept]] = [[] for _ in prompted]
        wanted = [it.passage.trusted for it in prompted]
        while any(wanted):
            scores = self.score(prompted, wanted)
            for index, reading in enumerate(prompted):
                if wanted[index]:
                    for number in wanted[index]:
                        tables[index][number], summary = next(scores)
                        summaries[index] = summaries[index] if number or summary is None else summary
                    found[index] = decode(reading.passage, tables[index], self._floor, self._card, self._compounds)
                    wanted[index] = _overlooked(reading.passage, tables[index], self._defining(reading, found[index]))
        return [*map(_described, prompted, summaries, found)]

    def _defining(self, reading: Prompted, found: list[Concept]) -> list[Concept]:
        """The concepts that may let later text be skipped. In skimming, those are edges at the model's threshold."""
        if not reading.passage.row_tokens:
            return found
        own_name = concept_key(reading.name or "")
        return [it for it in found if it.score >= self._card.threshold and concept_key(it.concept) != own_name]

    def score(self, readings: Sequence[Prompted], windows: Sequence[Sequence[int]]) -> Iterator[Scored]:
        """Return the extractor's answers for the given windows of each reading, in order.

        Windows that share a row share its summary.
        """
        pairs = [
            (it, pack) for it, numbers in zip(readings, windows, strict=True) for pack in it.passage.packs(numbers)
        ]
        frame = self.reader.framer.row
        rows = [frame(it.passage, first, topic, more) for it, (first, *more) in pairs for topic in it.topics]
        floor = min(self._floor, DEFINES) if len(rows) == len(pairs) else 0  # Small scores can add up.
        scores = iter(within_memory(lambda some: self._runtime.scores(some, floor), rows))
        for reading, pack in pairs:
            spans, summary = _mixed([(weight, next(scores)) for weight in reading.topics.values()])
            for start, stop in pairwise(accumulate((window.size for window in pack), initial=0)):
                yield Scored(spans[start:stop], summary)

    def _result(self, reading: Prompted, typed: Typed) -> Result:
        name, passage, topics, truncated, *_ = reading
        own_name = concept_key(name or "")
        kept = (concept for concept in typed.concepts if concept.score >= self._floor)
        candidates = tuple(concept for concept in kept if concept_key(concept.concept) != own_name)
        concepts = tuple(concept for concept in candidates if concept.score >= self.threshold)
        status: Status = "truncated" if truncated else "ok" if concepts else "no_concepts"
        types = [it for it in typed.candidates + typed.broader if it.is_accepted(self.type_threshold or NO_TYPES)]
        topic = self.topics[next(iter(topics))]
        if self._chooser and self._card.topic_threshold is not None:
            number, sureness = self._chooser.choose(reading, candidates, typed.candidates)
            topic = self.topics[number] if sureness >= self._card.topic_threshold else OTHER_TOPIC
        read, accepted = (len(passage.text), truncated), tuple(sorted(types, key=lambda it: -it.score))
        result = Result(status, topic, concepts, candidates, *read, accepted, *typed[:2], reading.language)
        return reading.as_given(result)


def _described(reading: Prompted, summary: np.ndarray, found: list[Concept]) -> EntityFeatures:
    passage = reading.passage
    offsets = np.concatenate([np.zeros(len(passage.subject), np.int64), passage.starts])
    about = subject(reading.name, passage.text)
    return EntityFeatures(about, passage.text, passage.with_subject(), offsets, summary, found, passage.language)


def _mixed(answers: list[tuple[float, Scored]]) -> Scored:
    """The paper's equation 3: each topic's span scores count by its probability. The summary is the likeliest's."""
    return Scored(reduce(add, (weight * it.spans for weight, it in answers)), answers[0][1].summary)


def _overlooked(passage: Passage, tables: WindowScores, found: list[Concept]) -> list[int]:
    """Return the windows that the gate skipped but that must be read, because no definition comes before them."""
    defined = defined_at(passage, found) if passage.doubted else 0
    unread = (number for number in passage.doubted if tables[number] is None)
    return sorted(number for number in unread if passage.starts[passage.windows[number].own_start] < defined)
