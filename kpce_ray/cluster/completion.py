"""Completion as a streaming Ray Data job."""

import math
from pathlib import Path
from typing import Any

import ray
from ray.data import ActorPoolStrategy

from kpce_ray.cluster.datasets import Batch, check_unchanged, pack, read, stream, unpack
from kpce_ray.cluster.session import use_gpus
from kpce_ray.config import CompleteSettings
from kpce_ray.data.output import Output
from kpce_ray.data.shards import Shard, Survey
from kpce_ray.models.card import model_files, read_card
from kpce_ray.records import OnProgress
from kpce_ray.storage import fingerprint, fingerprint_files
from kpce_ray.tasks.completion import Completer, CompletionJob

# Workers that claimed whole CPUs would starve the readers that feed them.
_WORKER_CPUS = 0.8
_READER_CPUS = 0.1
_CPU_WORKERS_PER_READER = 32
_RETRIES = 10  # By default, a shard that kills its worker is tried for ever.


class _Worker:
    def __init__(self, job: CompletionJob) -> None:
        self._completer = Completer(job)

    def __call__(self, batch: Batch) -> Batch:
        return pack(self._completer.complete(shard) for shard in unpack(batch))


def complete(
    survey: Survey,
    model: Path,
    out: Path,
    settings: CompleteSettings,
    overwrite: bool,
    on_progress: OnProgress,
) -> dict[str, Any]:
    """Extract for every shard that is not done yet, and return the manifest."""
    on_gpu = use_gpus(settings.device, "complete.device")
    decisive = {
        "threshold": settings.threshold or read_card(model).threshold,
        "candidate_floor": settings.candidate_floor,
        "max_chars": settings.max_chars,
        "runtime": f"gpu-{settings.gpu_precision}" if on_gpu else "cpu",
    }
    fingerprints = {
        "input": survey.fingerprint,
        "model": fingerprint_files(model_files(model)),
        "settings": fingerprint(decisive),
    }
    output = Output(out, fingerprints)
    if manifest := output.begin(overwrite):
        return manifest

    receipts = {name: receipt for name in survey.digests if (receipt := output.receipt(name))}
    done = sum(receipt.counts["entities"] for receipt in receipts.values())
    if len(receipts) < len(survey.digests):
        on_progress("Extracting", done, survey.entities)
        for receipt in stream(_pipeline(survey, set(receipts), CompletionJob(model, output, settings, on_gpu))):
            done += receipt.counts["entities"]
            on_progress("Extracting", done, survey.entities)
    return output.publish(survey, {"settings": decisive})


def _pipeline(survey: Survey, finished: set[str], job: CompletionJob) -> ray.data.Dataset:
    digests = survey.digests

    def pending(shard: Shard) -> list[Shard]:
        if shard.name in finished:
            return []
        check_unchanged(shard, digests)
        return [shard]

    resources, per_gpu = ray.cluster_resources(), job.settings.workers_per_gpu
    present = max(int(resources.get("GPU", 0) * per_gpu if job.on_gpu else resources.get("CPU", 0)), 1)
    workers = min(job.settings.workers or present, len(digests) - len(finished))
    readers = workers if job.on_gpu else math.ceil(workers / _CPU_WORKERS_PER_READER)
    shards = read(survey.sources, survey.settings, pending, readers=readers, cpus=_READER_CPUS)
    return shards.map_batches(
        _Worker,
        fn_constructor_args=(job,),
        batch_size=None,
        batch_format="pyarrow",
        # Workers beyond those that fit now join when an autoscaler adds nodes.
        compute=ActorPoolStrategy(min_size=min(workers, present), max_size=workers, max_tasks_in_flight_per_actor=2),
        max_task_retries=_RETRIES,
        num_cpus=_WORKER_CPUS,
        num_gpus=math.floor(100 / per_gpu) / 100 if job.on_gpu else 0,
    )
