"""From abstracts to concepts. Every caller goes through here, so none can disagree."""

from collections.abc import Iterator, Sequence
from functools import partial, reduce
from operator import add
from pathlib import Path

import numpy as np

from kpce_ray.errors import KpceError
from kpce_ray.inference.batching import within_memory
from kpce_ray.inference.decode import decode
from kpce_ray.inference.reader import Prompted, Reader, Reading
from kpce_ray.inference.runtimes import OnnxRuntime, Runtime
from kpce_ray.models.card import read_card, read_compounds, read_topic_names
from kpce_ray.records import DEFAULT_FLOOR, DEFAULT_MAX_CHARS, Entity, Result, Status
from kpce_ray.text import concept_key, is_unicode


class Extractor:
    """A model folder, ready to run."""

    def __init__(
        self,
        folder: Path,
        runtime: Runtime | None = None,
        *,
        threshold: float | None = None,
        floor: float = DEFAULT_FLOOR,
        max_chars: int = DEFAULT_MAX_CHARS,
        max_topics: int = 1,
    ) -> None:
        self._card, self._compounds = read_card(folder), read_compounds(folder)
        self.topics = read_topic_names(folder, self._card)
        self.threshold = self._card.threshold if threshold is None else threshold
        self._runtime = runtime or OnnxRuntime(folder)
        self.reader = Reader(folder, partial(within_memory, self._runtime.topics), max_chars, max_topics)
        self._floor = min(floor, self.threshold)

    def extract(self, abstract: str | None, name: str | None = None) -> Result:
        """The topic and concepts of one entity."""
        for value in (abstract, name):
            if value is not None and (not isinstance(value, str) or not is_unicode(value)):
                raise KpceError(f"An abstract or name must be valid Unicode text, and {value!r:.60} is not.")
        return self.extract_many([Entity("", name, abstract)])[0]

    def extract_many(self, entities: Sequence[Entity]) -> list[Result]:
        """One result for each entity, in order."""
        return self.finish(self.reader.read(entities))

    def finish(self, readings: Sequence[Reading]) -> list[Result]:
        """The second half of extraction, for readings that may have been made in another process."""
        rows = [
            self.reader.framer.row(reading.passage, window, topic)
            for reading in readings
            if isinstance(reading, Prompted)
            for window in reading.passage.windows
            for topic in reading.topics
        ]
        scores = iter(within_memory(self._runtime.scores, rows))
        return [self._result(reading, scores) if isinstance(reading, Prompted) else reading for reading in readings]

    def _result(self, reading: Prompted, scores: Iterator[np.ndarray]) -> Result:
        name, passage, topics, truncated = reading
        # The paper's equation 3: each topic's scores count by its probability.
        tables = [reduce(add, (weight * next(scores) for weight in topics.values())) for _ in passage.windows]
        found = decode(passage, tables, self._floor, self._card, self._compounds)
        own_name = concept_key(name or "")
        candidates = tuple(concept for concept in found if concept_key(concept.concept) != own_name)
        concepts = tuple(concept for concept in candidates if concept.score >= self.threshold)
        status: Status = "truncated" if truncated else "ok" if concepts else "no_concepts"
        return Result(status, self.topics[next(iter(topics))], concepts, candidates, len(passage.text), truncated)
