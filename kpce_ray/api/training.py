"""Training a model, and distilling a faster one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from kpce_ray.api.options import BRIEF_TRAINING, Options, PathLike, Table, optional_place, place, settings_of
from kpce_ray.api.work import executor_of, readable
from kpce_ray.completion.job import Completion
from kpce_ray.decisions.discovery import decisions_to_learn
from kpce_ray.decisions.store import Decisions
from kpce_ray.errors import KpceError
from kpce_ray.execution.executor import Executor
from kpce_ray.execution.survey import holding, survey_input
from kpce_ray.extraction.card import CARD, Card, read_topic_names
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.folder import OutputFolder
from kpce_ray.storage.files import Location, is_within
from kpce_ray.storage.manifests import Stored
from kpce_ray.storage.mirror import local_copy
from kpce_ray.tables.classes import class_layout, read_classes
from kpce_ray.tables.fields import entity_layout
from kpce_ray.tables.hierarchy import Class
from kpce_ray.tables.sources import Readable
from kpce_ray.training.job import Training


@dataclass(frozen=True)
class TrainedModel(Stored[Card]):
    """A model's folder. `manifest.training` says how it was trained, and how well it did."""

    topics: list[str]


@dataclass(frozen=True)
class RunResult:
    model: TrainedModel
    output: FinishedOutput


def train(
    entities: Table,
    out: PathLike,
    *,
    classes: Table | None = None,
    init: PathLike | None = None,
    decisions: PathLike | None = None,
    labels: PathLike | None = None,
    **options: Unpack[Options],
) -> TrainedModel:
    """Train a model on a table of entities, and write it to the folder `out`.

    `classes` are those to predict: a table, an ontology file or an import. By default they are the entities' concepts.
    `init` is an existing model to train further. `decisions` is a folder of reviewers' verdicts to learn from.
    `labels` is a folder that `label` wrote, which takes the place of the built-in teacher. An interrupted training goes
    on from its last checkpoint, and a finished one is not repeated.
    """
    executor, verdicts = executor_of(options, entities), decisions_to_learn(place(decisions)) if decisions else None
    table = readable(entities, entity_layout(executor.settings.input))
    overwrite, given = options.get("overwrite", False), _classes(classes, executor)
    return train_with(
        table, place(out), optional_place(init), executor, overwrite, verdicts, given, optional_place(labels)
    )


def train_with(
    entities: Readable,
    out: Location,
    init: Location | None,
    executor: Executor,
    overwrite: bool,
    decisions: Decisions | None = None,
    classes: list[Class] | None = None,
    labels: Location | None = None,
    kept_labels: Location | None = None,
) -> TrainedModel:
    training = Training(executor, init, decisions, classes, labels, kept_labels)
    with holding(entities, executor, out) as (sources, [lock]):
        executor.check_devices(train=True)
        return _trained(out, training.run(survey_input(sources, executor), out, overwrite, lock))


def run(
    entities: Table,
    out: PathLike,
    *,
    classes: Table | None = None,
    labels: PathLike | None = None,
    **options: Unpack[Options],
) -> RunResult:
    """Train a model into `out/model`, and then write the same entities' edges and types to `out`."""
    executor, overwrite, folder = executor_of(options, entities), options.get("overwrite", False), place(out)
    table, training, model = (
        readable(entities, entity_layout(executor.settings.input)),
        Training(executor, classes=_classes(classes, executor), labels=optional_place(labels)),
        folder / "model",
    )
    unnamed = OutputFolder(folder, {})
    unnamed.check_folder(overwrite)
    with holding(table, executor, folder, model) as (sources, [output_lock, model_lock]):
        if not overwrite and not (model / CARD).is_file() and (unnamed.finished_job() or unnamed.begun_job()):
            raise KpceError(f"{folder} holds another model's output. Choose another --out, or pass --overwrite.")
        executor.check_devices(train=True, complete=True)
        survey = survey_input(sources, executor)
        trained = _trained(model, training.run(survey, model, overwrite, model_lock))
        pinned = PinnedModel.pin(model, executor.settings.complete)
        return RunResult(trained, Completion(survey, pinned, folder, executor).run(overwrite, output_lock))


def demo(out: PathLike = "out/demo", **options: Unpack[Options]) -> RunResult:
    """Train and complete, as `run` does, on the small model-written graph that ships with kpce-ray."""
    options = {**options, "config": None, "settings": settings_of(options, BRIEF_TRAINING)}
    return run(Path(__file__).parents[1] / "samples" / "entities.csv", out, **options)


def distill(entities: Table, model: PathLike, out: PathLike, **options: Unpack[Options]) -> TrainedModel:
    """Train a faster model on what `model` finds in some abstracts. The entities need no concepts."""
    from kpce_ray.training.distillation.job import distill_model
    from kpce_ray.training.distillation.plan import Distillation

    executor, teacher, folder = executor_of(options, entities), place(model), place(out)
    if is_within(teacher, folder):
        raise KpceError(f"The student would replace its teacher in {folder}. Choose another --out.")
    plan, table = (
        Distillation.of(teacher, executor.settings),
        readable(entities, entity_layout(executor.settings.input)),
    )
    with holding(table, executor, folder) as (sources, [lock]):
        executor.check_devices(train=True)
        survey = survey_input(sources, executor)
        return _trained(folder, distill_model(plan, survey, folder, executor, options.get("overwrite", False), lock))


def _classes(classes: Table | None, executor: Executor) -> list[Class] | None:
    if classes is None:
        return None
    settings = executor.settings.input
    return list(read_classes(readable(classes, class_layout(settings)), settings))


def _trained(folder: Location, card: Card) -> TrainedModel:
    return TrainedModel(folder, card, read_topic_names(local_copy(folder), card))
