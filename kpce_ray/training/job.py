"""`kpce train`: label a sample of the entities, plan the model, fit its networks and finish it."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice

from kpce_ray.config import Settings
from kpce_ray.decisions.store import Decisions
from kpce_ray.decisive import decisive
from kpce_ray.errors import KpceError
from kpce_ray.execution.executor import Executor
from kpce_ray.extraction.card import COMPOUNDS, Card, TrainingReport, model_files, read_compounds
from kpce_ray.extraction.gate import Gate
from kpce_ray.extraction.loading import local_model
from kpce_ray.labelling.distant import DistantLabeller
from kpce_ray.labelling.labeller import Labeller
from kpce_ray.labelling.reviewed import ReviewedLabeller
from kpce_ray.nn import group
from kpce_ray.nn.base_encoder import pretraining_fingerprint
from kpce_ray.nn.loop import Fitter
from kpce_ray.storage.files import Location, fingerprint, fingerprint_files, write_json
from kpce_ray.storage.locks import Confirm
from kpce_ray.storage.mirror import local_copy
from kpce_ray.tables.shards import Survey
from kpce_ray.topics.topics import read_topics
from kpce_ray.training.compounds import find_compounds
from kpce_ray.training.folder import ModelFolder
from kpce_ray.training.networks import train_networks
from kpce_ray.training.plan import TrainingPlan, is_validation, make_plan
from kpce_ray.training.sample import SharedSample, map_sample
from kpce_ray.training.tuning import finish_model

_SECTIONS = "labels", "topics", "classifier", "extractor", "train"


@dataclass(frozen=True)
class Training:
    """`init` is a model to adapt, and `decisions` are people's verdicts to learn from."""

    executor: Executor
    init: Location | None = None
    decisions: Decisions | None = None

    def __post_init__(self) -> None:
        self._fingerprints(self.executor.settings)  # A wrong topics file or initial model is refused at once.

    def run(self, survey: Survey, out: Location, overwrite: bool, lock: Confirm) -> Card:
        """Train a model into `out`, unless this very one is there. The caller holds the folder's `lock`."""
        target = ModelFolder.of(
            out, self.executor.settings, lambda it: {"input": survey.fingerprint, **self._fingerprints(it)}
        )
        return target.ensure(lambda confirm: self._build(survey, target, confirm), overwrite, lock)

    def _fingerprints(self, settings: Settings) -> dict[str, str]:
        used = decisive(settings, *_SECTIONS)
        if settings.topics.source not in ("graph", "lda", "none"):
            used["topics"]["source"] = read_topics(settings.topics.source).model_dump()
        found = {"settings": fingerprint(used), "init": self._init_fingerprint}
        found |= {} if self.init else pretraining_fingerprint(settings.extractor.encoder)
        return found | ({} if self.decisions is None else {"decisions": self.decisions.fingerprint})

    @cached_property
    def _init_fingerprint(self) -> str:
        return fingerprint_files(model_files(local_model(self.init))) if self.init else "none"

    def _build(self, survey: Survey, target: ModelFolder, confirm: Confirm) -> None:
        settings, on_progress = self.executor.settings, self.executor.on_progress
        size = survey.sample(settings.train.max_entities)[1]
        labelled = self._label(survey, size)
        sample = list(islice(labelled, 0, None, -(-size // settings.topics.max_entities)))  # This must fit in memory.
        if not any(entity.spans for entity in sample):
            raise KpceError(
                f"None of {len(sample):,} sampled abstracts has a label: no known concept stands in its entity's text"
                + (
                    ', and no "X is a Y" pattern matches.'
                    if settings.labels.patterns
                    else ", and labels.patterns is off."
                )
            )
        on_progress("Choosing the encoder and topics", 0, 1)
        plan = make_plan(sample, settings, self.init)
        on_progress("Choosing the encoder and topics", 1, 1)

        confirm()
        self.executor.fit(partial(_work, plan, labelled, target), target, target.run_name(plan.fingerprint))
        with target.finishing(on_progress) as folder:
            compounds = find_compounds([entity.text for entity in sample])
            if self.init:
                compounds |= read_compounds(local_copy(self.init))
                if gate := Gate.read(local_copy(self.init)):
                    gate.save(folder)
            write_json(folder / COMPOUNDS, sorted(compounds))
            report = TrainingReport(
                fingerprints=target.fingerprints,
                input={"entities": survey.entities, "rejects": survey.rejects},
                settings=settings.as_dict(*_SECTIONS),
            )
            validation = [entity for entity in sample if entity.spans and is_validation(entity, settings)]
            finish_model(folder, validation, settings.extractor.threshold, report)

    def _label(self, survey: Survey, size: int) -> SharedSample:
        executor, settings = self.executor, self.executor.settings
        labeller: Labeller = DistantLabeller(settings.labels, settings.train.seed)
        labeller = ReviewedLabeller(labeller, self.decisions) if self.decisions else labeller
        batches, done = {}, 0
        executor.on_progress("Labelling", done, size)
        for key, labelled in map_sample(survey, executor, size, labeller.label, also=labeller.insists_on):
            batches[key], done = (len(labelled), executor.share(labelled)), done + len(labelled)
            executor.on_progress("Labelling", min(done, size), size)
        return SharedSample([batches[key] for key in sorted(batches)])


def _work(plan: TrainingPlan, sample: SharedSample, target: ModelFolder, fitter: Fitter) -> None:
    target.save_networks(partial(train_networks, plan, sample.share(group.rank(), group.size()), fitter))
