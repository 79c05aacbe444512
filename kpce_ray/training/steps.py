"""The steps of a training: label a sample of the entities, plan the model, fit its networks and finish it."""

from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from kpce_ray.errors import KpceError
from kpce_ray.extraction.card import TrainingReport, read_card
from kpce_ray.extraction.gate import Gate
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.labelling.seed_corpus import seed_rows
from kpce_ray.labelling.sources import LabelSources
from kpce_ray.nn import encoders, group
from kpce_ray.nn.loop import Fitter
from kpce_ray.storage.files import list_files
from kpce_ray.storage.locks import Confirm
from kpce_ray.storage.mirror import local_copy
from kpce_ray.tables.shards import Survey
from kpce_ray.training.folder import ModelFolder
from kpce_ray.training.job import SECTIONS, Training
from kpce_ray.training.labelling import label_sample
from kpce_ray.training.networks import train_networks
from kpce_ray.training.plan import TrainingPlan, make_plan
from kpce_ray.training.sample import SharedSample
from kpce_ray.training.skimming import fit_skimmer
from kpce_ray.training.splits import is_validation
from kpce_ray.training.topic_tuning import tune_topics
from kpce_ray.training.tuning import Narrowing, finish_model
from kpce_ray.training.types.finishing import finishing_types
from kpce_ray.training.types.plan import TypePlan, plan_types

_INNER_SHARE = 2 / 3


def train_model(training: Training, survey: Survey, target: ModelFolder, confirm: Confirm) -> None:
    settings, on_progress = training.executor.settings, training.executor.on_progress
    labelled, sources, labelled_by = label_sample(training, survey, target, confirm)
    step = -(-len(labelled) // settings.topics.max_entities)
    sample = list(islice(labelled, 0, None, step))  # This must fit in memory.
    planned = plan_types(sample, training.classes, settings)
    types = planned if isinstance(planned, TypePlan) else None
    if not types and not sources.is_seeded and not any(entity.likely for entity in sample):
        raise KpceError(
            f"None of {len(sample):,} sampled abstracts has a label: no known concept stands in its entity's text"
            + (', and no "X is a Y" pattern matches.' if sources.patterns else ", and labels.patterns is off.")
        )
    on_progress("Choosing the encoder and topics", 0, 1)
    plan = make_plan(sample, settings, sources, training.init, types)
    untyped = replace(plan, types=None, card=replace(plan.card, summary="none"))
    if types and any(list_files(target.checkpoints / target.run_name(untyped.fingerprint))):
        plan, types, planned = untyped, None, "a release before 0.6.0 began this training; train into another folder"
    on_progress("Choosing the encoder and topics", 1, 1)

    confirm()
    training.executor.fit(partial(_work, plan, labelled, target), target, target.run_name(plan.fingerprint))
    with target.finishing(on_progress) as folder:
        report = TrainingReport(
            fingerprints=target.fingerprints,
            input={"entities": survey.entities, "rejects": survey.rejects},
            settings=settings.as_dict(*SECTIONS, "teacher", "types"),
            labelled_by=labelled_by,
        )
        report |= _add_gate(folder, training, sample, sources)
        checked = (it for it in sample if it.is_taught or (it.spans and it.checked is None))
        validation = [it for it in checked if is_validation(it, settings)]
        validation += seed_rows(sources.seed, held_out=True) if sources.is_seeded else []
        report |= {} if isinstance(planned, TypePlan) else {"types": {"reason": planned}}
        narrowing = _narrowing(training, plan, [it for it in sample if not is_validation(it, settings)])
        finish_model(folder, validation, settings.extractor.threshold, report, narrowing=narrowing)
        held_out = [it for it in sample if is_validation(it, settings) and (not types or types.holds_out(it))]
        with finishing_types(folder, types, sample, settings.types.precision, on_progress) if types else nullcontext():
            tune_topics(folder, plan.topics, held_out)


def _narrowing(training: Training, plan: TrainingPlan, entities: list[Labelled]) -> Narrowing | None:
    """By default, only the English encoder that we chose is narrowed. The multilingual one has no units to spare."""
    settings = training.executor.settings.extractor
    if share := settings.inner_share:
        return Narrowing(share, entities, is_required=True) if share < 1 else None
    is_ours = not training.init and settings.encoder == "auto" and plan.card.encoder == encoders.ENGLISH.name
    return Narrowing(_INNER_SHARE, entities) if is_ours else None


def _add_gate(folder: Path, training: Training, sample: list[Labelled], sources: LabelSources) -> TrainingReport:
    """Fit the model's gate. An adapted model keeps its old one if that is a student's, or if labels are too few."""
    init, recall = training.init and local_copy(training.init), training.executor.settings.extractor.gate_recall
    if isinstance(inherited := Gate.read(init) if init else None, Gate):
        inherited.save(folder)
        return {}
    gate, report = fit_skimmer(folder, sample, seed_rows(sources.seed), recall)
    if not gate and init and inherited and recall < 1:
        gate, report = inherited, read_card(init).training.get("skimming", {})
    if gate:
        gate.save(folder)
    return {"skimming": report}


def _work(plan: TrainingPlan, sample: SharedSample, target: ModelFolder, fitter: Fitter) -> None:
    target.save_networks(partial(train_networks, plan, sample.share(group.rank(), group.size()), fitter))
