"""The commands' work from end to end. Whatever can be refused without Ray is refused before Ray starts."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kpce_ray.cluster.session import ray_session
from kpce_ray.completion.refresh import Refresh
from kpce_ray.config import Settings
from kpce_ray.decisions.discovery import GraphDecisions, decisions_to_learn
from kpce_ray.decisions.store import Decisions
from kpce_ray.errors import DamagedError, KpceError
from kpce_ray.extraction.card import CARD
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.folder import holds_output, read_manifest
from kpce_ray.outputs.tables import FORMAT_VERSION
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import Location, check_outside, is_within
from kpce_ray.storage.locks import Confirm, exclusive
from kpce_ray.tables.readers import read_records
from kpce_ray.tables.shards import Shard, Survey, text_digest
from kpce_ray.tables.sources import Source, find_sources
from kpce_ray.training.folder import ModelFolder, training_fingerprints


def checked_sources(entities: Location, settings: Settings) -> list[Source]:
    sources = find_sources(entities, settings.input)
    next(read_records(sources[0], settings.input), None)  # A wrong header is worth knowing at once.
    return sources


def _text_digests(shard: Shard) -> dict[str, np.ndarray]:
    return {shard.name: np.array([*map(text_digest, shard.entities)], np.int64)}


@dataclass(frozen=True)
class Job:
    entities: Location
    out: Location
    settings: Settings
    overwrite: bool = False
    on_progress: OnProgress = lambda *_: None

    def train(self, init: Location | None = None, decisions: Location | None = None) -> None:
        """Train a model into `out`, unless this very model is there."""
        fingerprints, made = training_fingerprints(self.settings, init), Decisions()
        if decisions:
            made = decisions_to_learn(decisions)
            fingerprints["decisions"] = made.fingerprint
        with self._surveyed(self.out, trains=True) as (survey, [confirm]):
            self._train(survey, self.out, init, fingerprints, confirm, made)

    def complete(
        self,
        model: Location,
        previous: Location | None = None,
        confirmed: bool = False,
        decisions: Location | None = None,
    ) -> dict[str, Any]:
        """Extract for every entity, and return the manifest. `confirmed` allows a mass removal."""
        pinned, refresh = PinnedModel.pin(model, self.settings.complete), None
        holds_output(self.out, self.overwrite)
        if previous:
            if is_within(previous, self.out):
                raise KpceError(f"A refresh reads {previous} until its end. Choose another --out.")
            max_removed = 1 if confirmed else self.settings.complete.max_removed
            refresh = Refresh.of(FinishedOutput.open(previous), self.out, max_removed, decisions)
            if refresh.is_of(pinned.fingerprint) and self.settings.complete.threshold is None:
                threshold = refresh.threshold
                pinned = replace(pinned, threshold=threshold, settings=replace(pinned.settings, threshold=threshold))
        with self._surveyed(self.out, completes=True, refresh=refresh) as (survey, [confirm]):
            return self._complete(survey, pinned, confirm, refresh)

    def estimate(self, model: Location) -> dict[str, Any]:
        """What `complete` would take and give. Nothing is written."""
        pinned, sources = PinnedModel.pin(model, self.settings.complete), checked_sources(self.entities, self.settings)
        with ray_session(self.settings, self.on_progress):
            from kpce_ray.completion.estimate import estimate

            return estimate(sources, pinned, self.settings, self.on_progress)

    def distill(self, teacher: Location) -> None:
        """Train a student into `out`, unless this very one is there."""
        from kpce_ray.training.distillation.plan import Distillation

        if is_within(teacher, self.out):
            raise KpceError(f"The student would replace its teacher in {self.out}. Choose another --out.")
        plan = Distillation.of(teacher, self.settings)
        with self._surveyed(self.out, trains=True) as (survey, [confirm]):
            target = ModelFolder(self.out, {"input": survey.fingerprint, **plan.fingerprints()})
            if target.is_due(self.overwrite):
                from kpce_ray.training.distillation.job import distill

                distill(survey, plan, target, self.on_progress, confirm)

    def run(self) -> dict[str, Any]:
        """Train into `out/model`, then complete."""
        model, fingerprints = self.out / "model", training_fingerprints(self.settings, None)
        occupied = holds_output(self.out, self.overwrite)
        with self._surveyed(self.out, model, trains=True, completes=True) as (survey, [confirm_out, confirm_model]):
            if occupied and not self.overwrite and not (model / CARD).is_file():
                raise KpceError(f"{self.out} holds another model's output. Choose another --out, or pass --overwrite.")
            self._train(survey, model, None, fingerprints, confirm_model, Decisions())
            return self._complete(survey, PinnedModel.pin(model, self.settings.complete), confirm_out)

    @contextmanager
    def _surveyed(
        self, *folders: Location, trains: bool = False, completes: bool = False, refresh: Refresh | None = None
    ) -> Iterator[tuple[Survey, list[Confirm]]]:
        """Check the input, lock the folders to be written, and hold Ray for the length of a block."""
        check_outside(self.out, self.entities)
        sources = checked_sources(self.entities, self.settings)
        with ExitStack() as stack:
            locks = [stack.enter_context(exclusive(folder)) for folder in folders]
            stack.enter_context(ray_session(self.settings, self.on_progress))
            from kpce_ray.cluster.datasets import survey_input
            from kpce_ray.cluster.gpus import GpuRequest

            if trains:
                GpuRequest.to_train(self.settings).check()
            if completes:
                GpuRequest.to_complete(self.settings).check()

            notes = (_text_digests, refresh.texts.update) if refresh else ()
            survey = survey_input(sources, self.settings.input, self.on_progress, *notes)
            for confirm in locks:
                confirm()
            yield survey, locks

    def _train(
        self,
        survey: Survey,
        model: Location,
        init: Location | None,
        fingerprints: dict[str, str],
        confirm: Confirm,
        decisions: Decisions,
    ) -> None:
        target = ModelFolder(model, {"input": survey.fingerprint, **fingerprints})
        if target.is_due(self.overwrite):
            from kpce_ray.training.job import train

            train(survey, target, self.settings, init, decisions, self.on_progress, confirm)

    def _complete(
        self, survey: Survey, model: PinnedModel, confirm: Confirm, refresh: Refresh | None = None
    ) -> dict[str, Any]:
        from kpce_ray.completion.job import Completion

        if (
            self.overwrite
            and (replaced := read_manifest(self.out, True))
            and replaced["format_version"] < FORMAT_VERSION
        ):
            with suppress(DamagedError):
                GraphDecisions(FinishedOutput(self.out, replaced)).secure()
        return Completion(survey, model, self.out, self.settings, self.on_progress, confirm, refresh).run(
            self.overwrite
        )
