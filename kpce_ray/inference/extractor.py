"""From abstracts to concepts. Every caller goes through here, so none can disagree."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path

from kpce_ray.errors import KpceError
from kpce_ray.inference.decode import decode
from kpce_ray.inference.runtimes import OnnxRuntime, Runtime
from kpce_ray.inference.windows import Framer, Passage
from kpce_ray.models.card import TOKENIZER, read_card, read_topic_names
from kpce_ray.models.pieces import Pieces
from kpce_ray.records import DEFAULT_FLOOR, DEFAULT_MAX_CHARS, Concept, Entity, Result, Status
from kpce_ray.text import concept_key, sentences, subject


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
    ) -> None:
        self._card = read_card(folder)
        self.topics = read_topic_names(folder, self._card)
        self.threshold = self._card.threshold if threshold is None else threshold
        self._runtime = runtime or OnnxRuntime(folder)
        self._framer = Framer(Pieces.read(folder / TOKENIZER), self._card)
        self._floor, self._max_chars = min(floor, self.threshold), max_chars

    def extract(self, abstract: str | None, name: str | None = None) -> Result:
        """The topic and concepts of one entity."""
        for value in (abstract, name):
            if value is not None and (not isinstance(value, str) or value.encode(errors="replace").decode() != value):
                raise KpceError(f"An abstract or name must be valid Unicode text, and {value!r:.60} is not.")
        return self.extract_many([Entity("", name, abstract)])[0]

    def extract_many(self, entities: Sequence[Entity]) -> list[Result]:
        """One result for each entity, in order."""
        results = [Result("no_text")] * len(entities)
        passages: dict[int, Passage] = {}
        for index, entity in enumerate(entities):
            if entity.abstract and entity.has_text:
                text = self._readable_part(entity.abstract)
                passage = self._framer.passage(text, subject(entity.name, text))
                if self._framer.pieces.can_read(text, passage.ids):
                    passages[index] = passage
                else:
                    results[index] = Result("unreadable_text")

        topics = self._runtime.topics([self._framer.topic_row(passage) for passage in passages.values()])
        rows = [
            self._framer.row(passage, window, topic)
            for passage, topic in zip(passages.values(), topics, strict=True)
            for window in passage.windows
        ]
        scores = iter(self._runtime.scores(rows))
        for (index, passage), topic in zip(passages.items(), topics, strict=True):
            found = decode(passage, list(islice(scores, len(passage.windows))), self._floor, self._card)
            results[index] = self._result(entities[index], self.topics[topic], found, len(passage.text))
        return results

    def _readable_part(self, abstract: str) -> str:
        """The text up to the limit, ending with a whole sentence or word so that no phrase is cut."""
        if len(abstract) <= self._max_chars:
            return abstract
        head = abstract[: self._max_chars + 1]
        cuts = sentences(head)[-1][0], head.rfind(" "), self._max_chars
        return head[: next(cut for cut in cuts if 2 * cut >= self._max_chars)]

    def _result(self, entity: Entity, topic: str, found: list[Concept], chars_read: int) -> Result:
        own_name = concept_key(entity.name or "")
        candidates = tuple(concept for concept in found if concept_key(concept.concept) != own_name)
        concepts = tuple(concept for concept in candidates if concept.score >= self.threshold)
        truncated = chars_read < len(entity.abstract or "")
        status: Status = "truncated" if truncated else "ok" if concepts else "no_concepts"
        return Result(status, topic, concepts, candidates, chars_read, truncated)
