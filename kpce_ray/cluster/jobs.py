"""The commands' work from end to end. Whatever can be refused without Ray is refused before Ray starts."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kpce_ray.cluster.session import ray_session
from kpce_ray.config import Settings
from kpce_ray.data.output import holds_output
from kpce_ray.data.readers import read_records
from kpce_ray.data.shards import Survey
from kpce_ray.data.sources import find_sources
from kpce_ray.errors import KpceError
from kpce_ray.models.card import model_files, read_card, read_topic_names
from kpce_ray.records import OnProgress
from kpce_ray.storage import exclusive
from kpce_ray.tasks.model_folder import needs_training, training_fingerprints


@dataclass(frozen=True)
class Job:
    entities: Path
    out: Path
    settings: Settings
    overwrite: bool = False
    on_progress: OnProgress = lambda *_: None

    def train(self, init: Path | None = None) -> None:
        """Train a model into `out`, unless this very model is there."""
        fingerprints = training_fingerprints(self.settings, init)
        with self._surveyed(self.out) as survey:
            self._train(survey, self.out, init, fingerprints)

    def complete(self, model: Path) -> dict[str, Any]:
        """Extract for every entity, and return the manifest."""
        model_files(model)
        read_topic_names(model, read_card(model))
        holds_output(self.out)
        with self._surveyed(self.out) as survey:
            return self._complete(survey, model)

    def run(self) -> dict[str, Any]:
        """Train into `out/model`, then complete."""
        model, fingerprints = self.out / "model", training_fingerprints(self.settings, None)
        occupied = holds_output(self.out)
        with self._surveyed(self.out, model) as survey:
            if occupied and not self.overwrite and not any(model.glob("[!._]*")):
                raise KpceError(f"{self.out} holds another model's output. Choose another --out, or pass --overwrite.")
            self._train(survey, model, None, fingerprints)
            return self._complete(survey, model)

    @contextmanager
    def _surveyed(self, *folders: Path) -> Iterator[Survey]:
        """Check the input, lock the folders to be written, and hold Ray for the length of a block."""
        if self.out.resolve().is_relative_to(self.entities.resolve()):
            raise KpceError(f"{self.out} is within the input, so the next run would read it. Choose another --out.")
        sources = find_sources(self.entities, self.settings.input)
        next(read_records(sources[0], self.settings.input), None)  # A wrong header is worth knowing at once.
        with ExitStack() as stack:
            for folder in folders:
                stack.enter_context(exclusive(folder))
            self.on_progress("Starting Ray", 0, 1)
            stack.enter_context(ray_session())
            from kpce_ray.cluster.datasets import survey_input

            self.on_progress("Starting Ray", 1, 1)
            yield survey_input(sources, self.settings.input, self.on_progress)

    def _train(self, survey: Survey, model: Path, init: Path | None, fingerprints: dict[str, str]) -> None:
        fingerprints = {"input": survey.fingerprint, **fingerprints}
        if needs_training(model, fingerprints, self.overwrite):
            from kpce_ray.cluster.training import train

            record = {
                "fingerprints": fingerprints,
                "input": {"entities": survey.entities, "rejects": survey.rejects},
                "settings": self.settings.model_dump(exclude={"input", "complete"}),
            }
            train(survey, model, self.settings, init, record, self.on_progress)

    def _complete(self, survey: Survey, model: Path) -> dict[str, Any]:
        from kpce_ray.cluster.completion import complete

        return complete(survey, model, self.out, self.settings.complete, self.overwrite, self.on_progress)
