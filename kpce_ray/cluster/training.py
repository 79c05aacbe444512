"""Training: Ray Data samples, labels and shards the entities, and Ray Train fits the networks."""

import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

import ray
import ray.train
import torch
from ray.data import Dataset
from ray.train import Checkpoint, DataConfig, RunConfig, ScalingConfig
from ray.train.torch import TorchTrainer, get_device

from kpce_ray.cluster.datasets import Batch, check_unchanged, pack, read, stream, unpack
from kpce_ray.cluster.relay import relay
from kpce_ray.cluster.session import is_attached, use_gpus
from kpce_ray.config import Settings, TrainSettings
from kpce_ray.data.labels import Labelled, label
from kpce_ray.data.shards import Shard, Survey, sample_rank
from kpce_ray.errors import KpceError
from kpce_ray.records import Entity, OnProgress
from kpce_ray.storage import WORK
from kpce_ray.tasks.kpce import train_networks
from kpce_ray.tasks.model_folder import install_model
from kpce_ray.tasks.plan import Plan, is_validation, make_plan
from kpce_ray.tasks.tuning import finish_model
from kpce_ray.training.loop import Fitter


def train(
    survey: Survey,
    folder: Path,
    settings: Settings,
    init: Path | None,
    record: dict[str, Any],
    on_progress: OnProgress,
) -> None:
    """Train a model into `folder`. Any model there stays whole until the new one is. `record` joins its card."""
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

    work = folder / WORK
    shutil.rmtree(work, ignore_errors=True)  # Ray Train would take up any checkpoint that it found there.
    work.mkdir(parents=True)
    try:
        staged = _fit(plan, labelled, scaling, threads, work, on_progress)
        on_progress("Exporting and tuning", 0, 1)
        validation = [entity for entity in sample if entity.spans and is_validation(entity, settings)]
        finish_model(staged, validation, settings.extractor.threshold, record)
        on_progress("Exporting and tuning", 1, 1)
    except BaseException:
        shutil.rmtree(work, ignore_errors=True)
        raise
    install_model(staged, folder)
    shutil.rmtree(work)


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
    labelled = entities.map_batches(label_batch, batch_size=None, batch_format="pyarrow").materialize()
    on_progress("Labelling", size, size)
    step = -(-size // settings.topics.max_entities)
    return labelled, [entity for number, entity in enumerate(stream(labelled)) if number % step == 0]


def _scaling(settings: TrainSettings) -> tuple[ScalingConfig, int]:
    """The workers' resources, and the threads that each may use."""
    resources = ray.cluster_resources()
    if use_gpus(settings.device, "train.device"):
        if settings.workers > resources.get("GPU", 0) and not is_attached():
            raise KpceError(f"train.workers is {settings.workers}, but this machine has {resources['GPU']:g} GPUs.")
        return ScalingConfig(num_workers=settings.workers, use_gpu=True), 1
    share = min(resources.get("CPU", 1) / settings.workers, max(n["Resources"].get("CPU", 1) for n in ray.nodes()))
    # Claiming half leaves room for Ray Data's tasks, which would otherwise never start.
    claim = {"CPU": int(share / 2) or round(share / 2, 2)}
    return ScalingConfig(num_workers=settings.workers, resources_per_worker=claim), max(int(share), 1)


def _fit(
    plan: Plan, labelled: Dataset, scaling: ScalingConfig, threads: int, work: Path, on_progress: OnProgress
) -> Path:
    # Ray Train's own split makes shares equal by dropping rows.
    count, workers = labelled.count(), plan.settings.train.workers
    shares = labelled.split_at_indices([count * n // workers for n in range(1, workers)]) if workers > 1 else [labelled]
    with relay(on_progress) as send:
        result = TorchTrainer(
            _work,
            train_loop_config={"plan": ray.put(plan), "threads": threads, "send": send},
            scaling_config=scaling,
            datasets={f"share{rank}": share for rank, share in enumerate(shares)},
            dataset_config=DataConfig(datasets_to_split=[]),
            run_config=RunConfig(name="train", storage_path=str(work)),
        ).fit()
    assert result.checkpoint is not None
    return Path(result.checkpoint.path)


def _work(config: dict[str, Any]) -> None:
    plan: Plan = ray.get(config["plan"])
    rank, device = ray.train.get_context().get_world_rank(), get_device()
    os.environ["DS_ACCELERATOR"] = device.type
    torch.set_num_threads(config["threads"])
    entities = list(stream(ray.train.get_dataset_shard(f"share{rank}")))
    fitter = Fitter(plan.settings.train, device, config["send"] if rank == 0 else lambda *_: None)
    with tempfile.TemporaryDirectory() as folder:
        train_networks(plan, entities, fitter, Path(folder))
        ray.train.report({}, checkpoint=Checkpoint.from_directory(folder) if rank == 0 else None)
