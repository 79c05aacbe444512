"""Training: Ray Data samples, labels and shards the entities, and Ray Train fits the networks."""

import os
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ray
import ray.train
import torch
from ray.data import Dataset
from ray.train import DataConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchTrainer, get_device

from kpce_ray.cluster.datasets import Batch, check_unchanged, pack, read, stream, transform, unpack
from kpce_ray.cluster.relay import relay
from kpce_ray.cluster.session import TRAINING_NODES, is_attached, use_gpus, user_error
from kpce_ray.config import Settings, TrainSettings
from kpce_ray.data.labels import Labelled, label
from kpce_ray.data.shards import Shard, Survey, sample_rank
from kpce_ray.errors import KpceError
from kpce_ray.records import Entity, OnProgress
from kpce_ray.storage.files import Location, copy_tree, fingerprint
from kpce_ray.storage.locks import Confirm
from kpce_ray.tasks.kpce import train_networks
from kpce_ray.tasks.model_folder import ModelFolder
from kpce_ray.tasks.plan import Plan, is_validation, make_plan
from kpce_ray.tasks.tuning import finish_model
from kpce_ray.training.checkpoints import Checkpoints
from kpce_ray.training.loop import Fitter


@dataclass(frozen=True)
class _Assignment:
    plan: Plan
    target: ModelFolder
    threads: int


def train(
    survey: Survey,
    target: ModelFolder,
    settings: Settings,
    init: Location | None,
    on_progress: OnProgress,
    confirm: Confirm,
) -> None:
    """Train a model into its folder. Any model there stays whole until the new one is."""
    scaling, threads = _scaling(settings.train)
    labelled, sample = _label(survey, settings, on_progress)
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
    _fit(_Assignment(plan, target, threads), labelled, scaling, on_progress)
    on_progress("Exporting and tuning", 0, 1)
    validation = [entity for entity in sample if entity.spans and is_validation(entity, settings)]
    record = {
        "fingerprints": target.fingerprints,
        "input": {"entities": survey.entities, "rejects": survey.rejects},
        "settings": settings.of_training(),
    }
    with TemporaryDirectory() as scratch:
        copy_tree(target.networks, Path(scratch))
        finish_model(Path(scratch), validation, settings.extractor.threshold, record)
        target.install(Path(scratch), confirm)
    on_progress("Exporting and tuning", 1, 1)


def _label(survey: Survey, settings: Settings, on_progress: OnProgress) -> tuple[Dataset, list[Labelled]]:
    """The labelled training sample, and an even selection from it that fits on the driver."""
    (cutoff, size), digests = survey.sample(settings.train.max_entities), survey.digests
    labels, seed = settings.labels, settings.train.seed

    def sampled(shard: Shard) -> list[Entity]:
        check_unchanged(shard, digests)
        return [entity for entity in shard.entities if sample_rank(entity) <= cutoff]

    def label_batch(batch: Batch) -> Batch:
        return pack(label(entity, labels, seed) for entity in unpack(batch))

    on_progress("Labelling", 0, size)
    entities = read(survey.sources, survey.settings, sampled, ordered=True).materialize()
    labelled = transform(entities, label_batch).materialize()
    on_progress("Labelling", size, size)
    step = -(-size // settings.topics.max_entities)
    return labelled, [entity for number, entity in enumerate(stream(labelled)) if number % step == 0]


def _scaling(settings: TrainSettings) -> tuple[ScalingConfig, int]:
    """The workers' resources, and the threads that each may use."""
    resources = ray.cluster_resources()
    workers: dict[str, Any] = {"num_workers": settings.workers, "label_selector": TRAINING_NODES}
    if use_gpus(settings.device, "train.device"):
        if settings.workers > resources.get("GPU", 0) and not is_attached():
            raise KpceError(f"train.workers is {settings.workers}, but this machine has {resources['GPU']:g} GPUs.")
        return ScalingConfig(**workers, use_gpu=True), 1
    share = min(resources.get("CPU", 1) / settings.workers, max(n["Resources"].get("CPU", 1) for n in ray.nodes()))
    # Claiming half leaves room for Ray Data's tasks, which would otherwise never start.
    claim = {"CPU": int(share / 2) or round(share / 2, 2)}
    return ScalingConfig(**workers, resources_per_worker=claim), max(int(share), 1)


def _fit(assignment: _Assignment, labelled: Dataset, scaling: ScalingConfig, on_progress: OnProgress) -> None:
    # Ray Train's own split makes shares equal by dropping rows.
    settings = assignment.plan.settings
    count, workers = labelled.count(), settings.train.workers
    shares = labelled.split_at_indices([count * n // workers for n in range(1, workers)]) if workers > 1 else [labelled]
    # Ray Train's own restarts would also repeat every error that only the user can mend.
    for restart in range(1, settings.recovery.retries + 2):
        try:
            with relay(on_progress) as send, TemporaryDirectory() as scratch:
                TorchTrainer(
                    _work,
                    train_loop_config={"assignment": ray.put(assignment), "send": send},
                    scaling_config=scaling,
                    datasets={f"share{rank}": share for rank, share in enumerate(shares)},
                    dataset_config=DataConfig(datasets_to_split=[]),
                    run_config=RunConfig(name="train", storage_path=scratch),
                ).fit()
            return
        except TrainingFailedError as error:
            if user_error(error) or restart > settings.recovery.retries:
                raise
            on_progress(f"Restarting after a worker failed, {restart} of {settings.recovery.retries}", 1, 1)


def _work(config: dict[str, Any]) -> None:
    assignment: _Assignment = ray.get(config["assignment"])
    plan, target = assignment.plan, assignment.target
    if not target.is_begun:
        raise KpceError(f"A worker cannot see {target.folder}. On a cluster, use s3:// or a shared file system.")
    rank, device = ray.train.get_context().get_world_rank(), get_device()
    os.environ["DS_ACCELERATOR"] = device.type
    torch.set_num_threads(assignment.threads)
    share: Any = ray.train.get_dataset_shard(f"share{rank}")
    entities = [
        entity for batch in share.iter_batches(batch_size=None, batch_format="pyarrow") for entity in unpack(batch)
    ]
    run = fingerprint([target.fingerprints, plan.fingerprint])[:12]
    checkpoints = Checkpoints(target.checkpoints / run, plan.settings.recovery.save_seconds)
    fitter = Fitter(plan.settings.train, device, config["send"] if rank == 0 else lambda *_: None, checkpoints)
    with TemporaryDirectory() as scratch:
        train_networks(plan, entities, fitter, Path(scratch))
        copy_tree(Path(scratch), target.networks)
