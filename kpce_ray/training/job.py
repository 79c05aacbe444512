"""`kpce train`: what a model depends on, and whether it must be trained."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from kpce_ray.config import Settings
from kpce_ray.decisions.store import Decisions
from kpce_ray.decisive import changed, decisive, with_released_defaults
from kpce_ray.execution.executor import Executor
from kpce_ray.extraction.card import Card, model_files
from kpce_ray.extraction.loading import local_model
from kpce_ray.labelling.stored import LabelsFolder
from kpce_ray.languages.codes import given_languages
from kpce_ray.nn.encoder_names import pretraining_fingerprint
from kpce_ray.storage.files import Location, fingerprint, fingerprint_files
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.hierarchy import Class
from kpce_ray.tables.shards import Survey
from kpce_ray.topics.topics import read_topics
from kpce_ray.training.folder import ModelFolder

SECTIONS = "labels", "topics", "classifier", "extractor", "train"


@dataclass(frozen=True)
class Training:
    """One training job. `init` is a model to adapt, and `decisions` are people's verdicts to learn from.

    `classes` are the graph's classes. Without them, the entities' concepts are the classes. `labels` is a folder that
    `kpce label` wrote. `kept_labels` is where the built-in teacher's labels go, if several trainings are to share them.
    """

    executor: Executor
    init: Location | None = None
    decisions: Decisions | None = None
    classes: Sequence[Class] | None = None
    labels: Location | None = None
    kept_labels: Location | None = None

    def __post_init__(self) -> None:
        self._fingerprints(self.executor.settings)  # A wrong topics file or initial model is refused at once.
        given_languages("train.languages", self.executor.settings.train.languages)

    def run(self, survey: Survey, out: Location, overwrite: bool, lock: Confirm) -> Card:
        """Train a model into `out`, unless this very one is there. The caller holds the folder's `lock`."""
        read = {"input": survey.fingerprint} | (survey.class_ids_fingerprint if self.classes else {})
        settings, released = self.executor.settings, with_released_defaults(self.executor.settings)
        target = ModelFolder.of(out, released, lambda it: read | self._fingerprints(it))
        if target.is_here and not overwrite:  # A release up to 0.6.0 made this model, or began to.
            settings = replace(released, labels=replace(released.labels, seed=False))
        else:
            read |= {"algorithm": "2"}
            target = ModelFolder.of(out, settings, lambda it: read | self._fingerprints(it))
            if overwrite or not target.is_here or target.records_languages:  # Release 0.7.0 read no column of them.
                read |= survey.languages_fingerprint
                target = ModelFolder.of(out, settings, lambda it: read | self._fingerprints(it))
        training = replace(self, executor=self.executor.for_step("", settings))

        def build(confirm: Confirm) -> None:
            from kpce_ray.training.steps import train_model  # A finished training does not need torch.

            train_model(training, survey, target, confirm)

        return target.ensure(build, overwrite, lock)

    def _fingerprints(self, settings: Settings) -> dict[str, str]:
        used = decisive(settings, *SECTIONS)
        if settings.topics.source not in ("graph", "lda", "none"):
            used["topics"]["source"] = read_topics(settings.topics.source).model_dump()
        used |= changed(settings, "types") | changed(settings, "teacher")
        found = {"settings": fingerprint(used), "init": self._init_fingerprint}
        found |= {} if self.init else pretraining_fingerprint(settings.extractor.encoder)
        found |= {} if self.classes is None else {"classes": self._classes_fingerprint}
        found |= {} if self.labels is None else {"labels": fingerprint(asdict(LabelsFolder.read(self.labels)))}
        return found | ({} if self.decisions is None else {"decisions": self.decisions.fingerprint})

    @cached_property
    def _classes_fingerprint(self) -> str:
        return fingerprint(self.classes)

    @cached_property
    def _init_fingerprint(self) -> str:
        return fingerprint_files(model_files(local_model(self.init))) if self.init else "none"
