"""Models that learn from the seed corpus alone. They depend on no graph, so a machine trains each once and keeps it."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from kpce_ray.config import ClassifierSettings, ExtractorSettings, Settings, TopicSettings
from kpce_ray.decisive import decisive
from kpce_ray.errors import KpceError
from kpce_ray.execution.executor import Executor
from kpce_ray.extraction.card import CARD, TrainingReport
from kpce_ray.labelling.seed_corpus import seed_files, seed_rows
from kpce_ray.labelling.sources import LabelSources
from kpce_ray.nn.encoder_names import pretraining_fingerprint
from kpce_ray.records import WAITING
from kpce_ray.storage.cache import cache_folder
from kpce_ray.storage.files import Location, copy_tree, fingerprint, fingerprint_files
from kpce_ray.storage.locks import Confirm, exclusive
from kpce_ray.training.folder import ModelFolder

_LONGEST_WAIT = 24 * 3600


@dataclass(frozen=True)
class SeedModel:
    """A model with no topics and no concept head. `role` says what it is for, and `extractor` how it is trained."""

    role: str
    extractor: ExtractorSettings
    languages: tuple[str, ...] = ("en",)

    @property
    def is_teacher(self) -> bool:
        return self.role == "teacher"

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        settings = fingerprint(decisive(Settings(extractor=self.extractor), "extractor"))
        seed = fingerprint_files([file for language in self.languages for file in seed_files(language)])
        found = {"seed": seed, "settings": settings, "algorithm": "1" if self.is_teacher else "2"}
        return found | pretraining_fingerprint(self.extractor.encoder)

    @property
    def folder(self) -> Path:
        return cache_folder() / f"{self.role}-{fingerprint(self.fingerprints)[:16]}"

    @property
    def is_cached(self) -> bool:
        return (self.folder / CARD).is_file()

    def local(self, executor: Executor) -> Path:
        """The model's folder in this machine's cache. If it is absent or damaged, the model is trained there."""
        if self.is_cached and not os.access(self.folder, os.W_OK):  # As in a container with a ready-made cache.
            return self.folder
        with self._cache(executor) as (target, lock):
            target.ensure(partial(self._train, target, executor), True, lock)
        return self.folder

    def for_workers(self, executor: Executor, shared: Location) -> Location:
        """A folder in which all of the executor's workers can read the model: the cache's, or else `shared`."""
        if executor.is_on_this_machine:
            return self.local(executor)
        theirs = ModelFolder(shared, self.fingerprints)
        with self._cache(executor) as (ours, lock):
            if ours.is_due(True):
                theirs.ensure(partial(self._train, theirs, executor), True)
                ours.ensure(partial(_copy, theirs, ours), True, lock)
            else:
                theirs.ensure(partial(_copy, ours, theirs), True)
        return shared

    @contextmanager
    def _cache(self, executor: Executor) -> Iterator[tuple[ModelFolder, Confirm]]:
        """Lock the cached model's folder. If another process is training the model there, wait for it."""
        try:
            cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            self.folder.mkdir(exist_ok=True)
        except OSError as error:
            raise KpceError(f"Cannot keep the {self.role}: {error}. Set XDG_CACHE_HOME to a writable folder.") from None
        with ExitStack() as stack:
            try:
                lock = stack.enter_context(exclusive(self.folder, wait_seconds=2))
            except KpceError:
                executor.on_progress(stage := f"{WAITING} another run to train the {self.role}", 0, 1)
                lock = stack.enter_context(exclusive(self.folder, wait_seconds=_LONGEST_WAIT))
                executor.on_progress(stage, 1, 1)
            yield ModelFolder(self.folder, self.fingerprints), lock

    def _train(self, target: ModelFolder, executor: Executor, confirm: Confirm) -> None:
        from kpce_ray.training.networks import train_networks  # A cached model does not need torch.
        from kpce_ray.training.plan import make_plan
        from kpce_ray.training.tuning import finish_model

        given = executor.settings
        # The batch is shared out, so that the number of workers changes little in the model.
        extractor = replace(self.extractor, batch_size=-(-self.extractor.batch_size // given.train.workers))
        settings = replace(given, extractor=extractor, train=replace(given.train, seed=0))
        settings = replace(settings, topics=TopicSettings(source="none"), classifier=ClassifierSettings())
        sources = LabelSources(self.languages, patterns=False, languages=self.languages)
        executor = executor.for_step(self.role.capitalize(), settings)
        plan = replace(make_plan(seed_rows(self.languages), settings, sources), reads_on=not self.is_teacher)
        executor.fit(
            lambda fitter: target.save_networks(partial(train_networks, plan, [], fitter)),
            target,
            target.run_name(given.train.engine, str(given.train.workers)),
        )
        with target.finishing(executor.on_progress) as folder:
            report = TrainingReport(fingerprints=self.fingerprints, settings=settings.as_dict("extractor"))
            held_out = seed_rows(self.languages, held_out=True)  # int8 would add a third to a teacher's errors.
            finish_model(folder, held_out, extractor.threshold, report, int8=not self.is_teacher)


def _copy(source: ModelFolder, target: ModelFolder, confirm: Confirm) -> None:
    copy_tree(source.folder, target.staged)
