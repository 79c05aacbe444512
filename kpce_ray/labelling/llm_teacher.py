"""The user's own language model as the teacher. It is asked about one excerpt in each request."""

import logging
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from queue import SimpleQueue
from threading import Event, Thread

from kpce_ray.config import LlmSettings
from kpce_ray.errors import KpceError
from kpce_ray.labelling.llm_prompt import phrases_in, question
from kpce_ray.labelling.llm_server import LlmServer, RefusedError, UnusableError
from kpce_ray.labelling.placing import place_phrases
from kpce_ray.labelling.stored import Excerpt, save_answers
from kpce_ray.records import Concept, Entity
from kpce_ray.storage.files import Location, fingerprint
from kpce_ray.tables.shards import sample_rank

logger = logging.getLogger(__name__)

_TRIAL_ANSWERS = 20
_GRACE_SECONDS = 20
_HARMLESS = "Porto", "Porto is a city."


@dataclass(frozen=True)
class LlmTeacher:
    """`name` is the model's. The address is no part of the fingerprint, so a job can go on at another one."""

    server: LlmServer
    name: str
    _has_answered: Event = field(default_factory=Event)

    @classmethod
    def at(cls, url: str, model: str | None, settings: LlmSettings) -> "LlmTeacher":
        server = LlmServer(url, settings)
        return cls(server, model or server.only_model())

    @property
    def fingerprint(self) -> str:
        return fingerprint([self.name, question("", "")])

    def excerpts(self, entities: Sequence[Entity]) -> list[Excerpt]:
        """Every language is cut alike, since an answer that was paid for is reused only for the very same excerpt."""
        return [Excerpt.of(replace(it, language=None)) for it in sorted(entities, key=sample_rank)]

    def label(self, excerpts: Sequence[Excerpt], work: Location) -> Iterator[Sequence[Excerpt]]:
        """Unusable answers wait until a usable one has come, so those of a failed trial are not kept."""
        count = f"{len(excerpts):,} request{'s' * (len(excerpts) != 1)}"
        logger.warning("Sending %s to %s at %s, one for each abstract.", count, self.name, self.server.origin)
        held = []
        with closing(self._answers(excerpts, work)) as answers:
            for answer in answers:
                held.append([answer])
                if self._has_answered.is_set():
                    yield from held
                    held.clear()
                elif len(held) == _TRIAL_ANSWERS:
                    raise KpceError(
                        f"The first {_TRIAL_ANSWERS} answers of {self.name} were all unusable, so no more were asked "
                        "for. Choose a stronger model, or raise llm.max_tokens if they were cut off."
                    )
        yield from held

    def _answers(self, excerpts: Sequence[Excerpt], work: Location) -> Generator[Excerpt, None, None]:
        """The first request goes alone. Each thread saves its own answer, which then outlives whatever ends the job."""
        outcomes, running, waiting = SimpleQueue[Excerpt | Exception](), dict[str, Thread](), iter(excerpts)

        def ask(excerpt: Excerpt) -> None:
            try:
                answer = replace(excerpt, concepts=self._concepts(excerpt))
                if self._has_answered.is_set():
                    save_answers(work, self.fingerprint, [answer])
                outcomes.put(answer)
            except Exception as error:
                outcomes.put(error)

        patience: float = _GRACE_SECONDS
        try:
            for answered in range(len(excerpts)):
                for excerpt in islice(waiting, (self.server.settings.parallel if answered else 1) - len(running)):
                    running[excerpt.key] = Thread(target=ask, args=[excerpt], daemon=True)
                    running[excerpt.key].start()
                if isinstance(outcome := outcomes.get(), Exception):
                    patience = self.server.settings.timeout_seconds
                    raise outcome
                del running[outcome.key]
                yield outcome
        finally:
            self.server.stopping.set()
            deadline = time.monotonic() + patience
            for thread in filter(Thread.is_alive, running.values()):
                self.server.notify("Waiting for the answers that are on their way, to save them.")
                thread.join(max(deadline - time.monotonic(), 0))

    def _concepts(self, excerpt: Excerpt) -> list[Concept] | None:
        try:
            if (phrases := phrases_in(self._answer(excerpt))) is None:
                raise UnusableError("it holds no JSON list of concepts")
            if not (concepts := place_phrases(phrases, excerpt.name, excerpt.text)) and phrases:
                raise UnusableError("none of its phrases is in the abstract")
        except UnusableError as error:
            self.server.notify(f"An answer is unusable: {error}.")
            return None
        self._has_answered.set()
        return concepts

    def _answer(self, excerpt: Excerpt) -> str:
        """A harmless question tells a refusal of one text, as by a content filter, from a refusal of every text."""
        try:
            return self.server.chat(self.name, question(excerpt.name, excerpt.text))
        except RefusedError:
            if self.server.stopping.is_set():
                raise
        try:
            self.server.chat(self.name, question(*_HARMLESS))
        except RefusedError as error:
            raise KpceError(f"{error} {self.server.advice(self.name)}") from None
        with suppress(RefusedError):  # The fault may have passed meanwhile.
            return self.server.chat(self.name, question(excerpt.name, excerpt.text))
        raise UnusableError("the server refuses that abstract, although it takes others")
