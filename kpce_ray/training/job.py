"""Training: Ray Data samples, labels and shards the entities, and Ray Train fits the networks."""

from collections.abc import Set
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ray.data import Dataset

from kpce_ray.cluster.datasets import Batch, Slice, check_unchanged, pack, read, split, stream, transform, unpack
from kpce_ray.cluster.workers import run_workers
from kpce_ray.config import Settings
from kpce_ray.decisions.store import Decisions
from kpce_ray.errors import KpceError
from kpce_ray.extraction.card import COMPOUNDS, read_compounds
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.labelling.reviewed import Corrections, ids_of
from kpce_ray.nn import group
from kpce_ray.nn.loop import Fitter
from kpce_ray.records import Entity, OnProgress
from kpce_ray.storage.files import Location, copy_tree, fingerprint, write_json
from kpce_ray.storage.locks import Confirm
from kpce_ray.storage.mirror import local_copy
from kpce_ray.tables.shards import Shard, Survey, sample_rank
from kpce_ray.training.compounds import find_compounds
from kpce_ray.training.folder import ModelFolder
from kpce_ray.training.networks import train_networks
from kpce_ray.training.plan import TrainingPlan, is_validation, make_plan
from kpce_ray.training.tuning import finish_model


def train(
    survey: Survey,
    target: ModelFolder,
    settings: Settings,
    init: Location | None,
    decisions: Decisions,
    on_progress: OnProgress,
    confirm: Confirm,
) -> None:
    """Train a model into its folder. Any model there stays whole until the new one is."""
    labelled, sample = _label(survey, settings, Corrections(decisions), on_progress)
    if not any(entity.spans for entity in sample):
        raise KpceError(
            f"None of {len(sample):,} sampled abstracts has a label: no known concept stands in its entity's text"
            + (', and no "X is a Y" pattern matches.' if settings.labels.patterns else ", and labels.patterns is off.")
        )
    on_progress("Choosing the encoder and topics", 0, 1)
    plan = make_plan(sample, settings, init)
    on_progress("Choosing the encoder and topics", 1, 1)

    confirm()
    target.begin()
    run = fingerprint([target.fingerprints, plan.fingerprint])
    run_workers(
        partial(_work, plan, split(labelled, settings.train.workers), target), target, run, settings, on_progress
    )
    on_progress("Exporting and tuning", 0, 1)
    validation = [entity for entity in sample if entity.spans and is_validation(entity, settings)]
    record = {
        "fingerprints": target.fingerprints,
        "input": {"entities": survey.entities, "rejects": survey.rejects},
        "settings": settings.of_training(),
    }
    with TemporaryDirectory() as scratch:
        copy_tree(target.networks, Path(scratch))
        compounds = find_compounds([entity.text for entity in sample])
        compounds |= read_compounds(local_copy(init)) if init else set()
        write_json(Path(scratch) / COMPOUNDS, sorted(compounds))
        finish_model(Path(scratch), validation, settings.extractor.threshold, record)
        target.install(Path(scratch), confirm)
    on_progress("Exporting and tuning", 1, 1)


def sample_entities(
    survey: Survey, most: int, concepts_first: bool = True, also: Set[str] = frozenset()
) -> tuple[Dataset, int]:
    """A fixed sample and the entities named in `also`, in the input's order, and the sample's size."""
    (cutoff, size), digests = survey.sample(most, concepts_first), survey.digests

    def sampled(shard: Shard) -> list[Entity]:
        check_unchanged(shard, digests)
        return [
            it
            for it in shard.entities
            if sample_rank(it, concepts_first) <= cutoff or (it.has_text and also and not also.isdisjoint(ids_of(it)))
        ]

    return read(survey.sources, survey.settings, sampled, ordered=True).materialize(), size


def _label(
    survey: Survey, settings: Settings, corrections: Corrections, on_progress: OnProgress
) -> tuple[Dataset, list[Labelled]]:
    """The labelled training sample, and an even selection from it that fits on the driver."""
    labels, seed = settings.labels, settings.train.seed

    def label_batch(batch: Batch) -> Batch:
        return pack(corrections.label(entity, labels, seed) for entity in unpack(batch))

    on_progress("Labelling", 0, None)
    entities, size = sample_entities(survey, settings.train.max_entities, also=set(corrections.edges))
    labelled = transform(entities, label_batch).materialize()
    on_progress("Labelling", size, size)
    step = -(-size // settings.topics.max_entities)
    return labelled, [entity for number, entity in enumerate(stream(labelled)) if number % step == 0]


def _work(plan: TrainingPlan, shares: list[list[Slice]], target: ModelFolder, fitter: Fitter) -> None:
    entities = [entity for part in shares[group.rank()] for entity in part.values()]
    with TemporaryDirectory() as scratch:
        train_networks(plan, entities, fitter, Path(scratch))
        copy_tree(Path(scratch), target.networks)
