"""Distillation: Ray Data runs the teacher over a sample, and Ray Train fits the student."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray

from kpce_ray.cluster.datasets import map_each, stream
from kpce_ray.cluster.workers import run_workers
from kpce_ray.errors import KpceError
from kpce_ray.nn import group
from kpce_ray.nn.loop import Fitter
from kpce_ray.records import Entity, OnProgress
from kpce_ray.storage.files import copy_tree, fingerprint
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.shards import Survey
from kpce_ray.training.distillation.gating import fit_gate
from kpce_ray.training.distillation.plan import Distillation
from kpce_ray.training.distillation.teacher import TeacherScores, as_labels, score_part
from kpce_ray.training.folder import ModelFolder
from kpce_ray.training.job import sample_entities
from kpce_ray.training.plan import draw
from kpce_ray.training.tuning import MAX_ENTITIES, finish_model

_PART = 250
_TEACHING = "Running the teacher"


def distill(survey: Survey, plan: Distillation, target: ModelFolder, on_progress: OnProgress, confirm: Confirm) -> None:
    settings, teacher = plan.settings, plan.teacher
    sampled, size = sample_entities(survey, settings.distill.max_entities, concepts_first=False)
    share, training, held_out = (
        min(settings.train.validation_share, MAX_ENTITIES / size),
        list[Entity](),
        list[Entity](),
    )
    for entity in stream(sampled):
        is_held_out = draw(entity.abstract, "validation", settings.train.seed) < share
        (held_out if is_held_out else training).append(entity)

    parts: dict[int, list[TeacherScores]] = {}
    work = partial(score_part, teacher, settings.train.seed)
    on_progress(_TEACHING, 0, len(training))
    for start, taught in map_each(((n, training[n : n + _PART]) for n in range(0, len(training), _PART)), work):
        parts[start] = taught
        on_progress(_TEACHING, min(len(parts) * _PART, len(training)), len(training))
    scored = [abstract for start in sorted(parts) for abstract in parts[start]]
    examples = [example for abstract in scored for example in abstract.examples]
    if not any(len(example.scores) for example in examples):
        raise KpceError(f"The teacher finds no concept in {len(training):,} abstracts. Give ones in its language.")

    confirm()
    target.begin()
    shares = [ray.put(examples[rank :: settings.train.workers]) for rank in range(settings.train.workers)]
    run_workers(partial(_work, plan, shares, target), target, fingerprint(target.fingerprints), settings, on_progress)
    on_progress("Exporting and tuning", 0, 1)
    gate, report = fit_gate([sentence for abstract in scored for sentence in abstract.later], plan.gate_recall)
    validation = map(as_labels, held_out, teacher.extractor().extract_many(held_out))
    record: dict[str, Any] = {"fingerprints": target.fingerprints, "settings": plan.used_settings(), "gate": report}
    record |= {"layers": plan.layers, "teacher_layers": plan.teacher_layers}
    record |= {"entities": len(training), "sentences": len(examples)}
    with TemporaryDirectory() as scratch:
        copy_tree(target.networks, Path(scratch))
        gate.save(Path(scratch))
        finish_model(Path(scratch), [entity for entity in validation if entity.spans], None, record)
        target.install(Path(scratch), confirm)
    on_progress("Exporting and tuning", 1, 1)


def _work(plan: Distillation, shares: list[ray.ObjectRef], target: ModelFolder, fitter: Fitter) -> None:
    with TemporaryDirectory() as scratch:
        plan.train(ray.get(shares[group.rank()]), fitter, Path(scratch))
        copy_tree(Path(scratch), target.networks)
