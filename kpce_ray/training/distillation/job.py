"""`kpce distill`: run the teacher over a sample of abstracts, and fit a student to its scores."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from kpce_ray.config import CompleteSettings, Settings
from kpce_ray.decisive import changed, decisive
from kpce_ray.errors import KpceError
from kpce_ray.execution.executor import Executor
from kpce_ray.extraction.card import GATE, Card, TrainingReport, read_card
from kpce_ray.nn import group
from kpce_ray.nn.loop import Fitter
from kpce_ray.records import Entity
from kpce_ray.storage.files import Location, fingerprint, list_files
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.shards import Survey
from kpce_ray.training.distillation.gating import fit_gate
from kpce_ray.training.distillation.plan import Distillation
from kpce_ray.training.distillation.student import SoftExample
from kpce_ray.training.distillation.teacher import TeacherScores, as_labels, score_part
from kpce_ray.training.distillation.types import finish_student_types
from kpce_ray.training.folder import ModelFolder
from kpce_ray.training.sample import draw_sample
from kpce_ray.training.splits import draw
from kpce_ray.training.tuning import MAX_ENTITIES, finish_model

_PART = 250
_TEACHING = "Running the teacher"


def distill_model(
    plan: Distillation, survey: Survey, out: Location, executor: Executor, overwrite: bool, lock: Confirm
) -> Card:
    """Train a student into `out`, unless this very one is there. The caller holds the folder's `lock`."""

    def fingerprints(settings: Settings) -> dict[str, str]:
        used = fingerprint(decisive(settings, "distill", "train") | changed(settings, "types"))
        return {"input": survey.fingerprint, "teacher": plan.teacher.files, "settings": used}

    target = ModelFolder.of(out, plan.settings, fingerprints)
    return target.ensure(partial(_build, plan, survey, target, executor), overwrite, lock)


def _build(plan: Distillation, survey: Survey, target: ModelFolder, executor: Executor, confirm: Confirm) -> None:
    if any(list_files(target.checkpoints / target.run_name())):  # Before 0.9.0, no student skimmed.
        plan = replace(plan, skims=False)
    settings, teacher = plan.settings, plan.teacher
    training, held_out = _sample(survey, executor)
    parts: dict[int, list[TeacherScores]] = {}
    executor.on_progress(_TEACHING, 0, len(training))
    numbered = ((start, training[start : start + _PART]) for start in range(0, len(training), _PART))
    for start, taught in executor.map(numbered, partial(score_part, teacher, settings.train.seed, plan.skims)):
        parts[start] = taught
        executor.on_progress(_TEACHING, min(len(parts) * _PART, len(training)), len(training))
    scored = [abstract for start in sorted(parts) for abstract in parts[start]]
    examples = [example for abstract in scored for example in abstract.examples]
    if not any(len(example.scores) or example.summary is not None for example in examples):
        raise KpceError(f"The teacher finds no concept in {len(training):,} abstracts. Give ones in its language.")

    confirm()
    shares = [executor.share(examples[rank :: settings.train.workers]) for rank in range(settings.train.workers)]
    work = partial(_work, partial(plan.train, len(training)), shares, target)
    executor.fit(work, target, target.run_name(*["skims"] * plan.skims))
    with target.finishing(executor.on_progress) as folder:
        report = TrainingReport(
            fingerprints=target.fingerprints,
            settings=settings.as_dict("distill", "train"),
            layers=plan.layers,
            teacher_layers=plan.teacher_layers,
            entities=len(training),
            sentences=len(examples),
        )
        report |= _add_gate(folder, plan, scored)
        reading_alike = replace(teacher, settings=CompleteSettings(read_all=not plan.skims))
        results = reading_alike.extractor().extract_many(held_out)
        validation = map(partial(as_labels, card=plan.card), held_out, results)
        finish_model(folder, [entity for entity in validation if entity.spans], None, report)
        if teacher.type_threshold:
            pairs, precision = [*zip(held_out, results, strict=True)], settings.types.precision
            finish_student_types(folder, teacher.local(), training, pairs, precision, executor.on_progress)


def _add_gate(folder: Path, plan: Distillation, scored: list[TeacherScores]) -> TrainingReport:
    if plan.skims:
        shutil.copy((teacher := plan.teacher.local()) / GATE, folder)
        return {"skimming": read_card(teacher).training.get("skimming", {})}
    gate, passes = fit_gate([sentence for abstract in scored for sentence in abstract.later], plan.gate_recall)
    gate.save(folder)
    return {"gate": passes}


def _sample(survey: Survey, executor: Executor) -> tuple[list[Entity], list[Entity]]:
    """Sample the entities, and split them into those to train on and those held out to tune the threshold."""
    settings = executor.settings
    entities = draw_sample(survey, executor, settings.distill.max_entities, concepts_first=False)
    share, training, held_out = (
        min(settings.train.validation_share, MAX_ENTITIES / len(entities)),
        list[Entity](),
        list[Entity](),
    )
    for entity in entities:
        (held_out if draw(entity.abstract or "", "validation", settings.train.seed) < share else training).append(
            entity
        )
    return training, held_out


def _work(
    train: Callable[..., None], shares: list[Callable[[], list[SoftExample]]], target: ModelFolder, fitter: Fitter
) -> None:
    target.save_networks(partial(train, shares[group.rank()](), fitter))
