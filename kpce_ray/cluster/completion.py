"""Completion as a streaming Ray Data job."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import ray
from ray.data import ActorPoolStrategy

from kpce_ray.cluster.datasets import Batch, check_unchanged, pack, read, stream, unpack
from kpce_ray.cluster.session import COMPLETION_NODES, count_feeders, gpu_share, model_workers, use_gpus
from kpce_ray.config import Settings
from kpce_ray.data.output import Output
from kpce_ray.data.refresh import Refresh
from kpce_ray.data.shards import Shard, Survey
from kpce_ray.records import ExtractBatches, OnProgress
from kpce_ray.storage.files import Location, fingerprint
from kpce_ray.storage.locks import Confirm
from kpce_ray.tasks.completion import complete_shard
from kpce_ray.tasks.loading import PinnedModel

# Workers that claimed whole CPUs would starve the readers that feed them.
_WORKER_CPUS = 0.8
_SENDER_CPUS = 0.05
_CPU_WORKERS_PER_READER = 32
_BATCHES_PER_SHARD = 16
_SHARDS_AHEAD = 32  # For each worker. Ray gives the readers about half of this, and by default all the memory there is.


class _Worker:
    def __init__(self, connect: Callable[[], ExtractBatches], options: dict[str, Any]) -> None:
        self._connect, self._options = connect, options

    @cached_property
    def _extract(self) -> ExtractBatches:
        """Made on first use, because an error in a constructor would reach the driver only as text."""
        return self._connect()

    def __call__(self, batch: Batch) -> Batch:
        return pack((shard.name, complete_shard(shard, self._extract, **self._options)) for shard in unpack(batch))


def worker_claim(model: PinnedModel) -> dict[str, float]:
    return {"num_cpus": _WORKER_CPUS, "num_gpus": gpu_share(model.settings, model.on_gpu)}


def connect(model: PinnedModel) -> ExtractBatches:
    """Load the model, on a worker."""
    return model.for_a_job(count_feeders(model.settings) if model.on_gpu else 0)


def job_batch(model: PinnedModel, settings: Settings) -> int:
    """On a GPU, a shard is cut into enough batches to keep several feeders busy."""
    if not model.on_gpu:
        return model.batch_entities
    return min(model.batch_entities, math.ceil(settings.input.shard_rows / _BATCHES_PER_SHARD))


def complete(
    survey: Survey,
    model: PinnedModel,
    out: Location,
    settings: Settings,
    overwrite: bool,
    on_progress: OnProgress,
    confirm: Confirm,
    refresh: Refresh | None = None,
) -> dict[str, Any]:
    """Extract for every shard that is not done yet, and return the manifest."""
    model = replace(model, on_gpu=use_gpus(settings.complete.device, "complete.device"))
    decisive = {
        "threshold": model.threshold,
        "candidate_floor": settings.complete.candidate_floor,
        "max_chars": settings.complete.max_chars,
        "runtime": f"gpu-{settings.complete.gpu_precision}" if model.on_gpu else "cpu",
    }
    if settings.complete.max_topics > 1:  # Stored fingerprints have no such key for one topic.
        decisive["max_topics"] = settings.complete.max_topics
    fingerprints = {"input": survey.fingerprint, "model": model.fingerprint, "settings": fingerprint(decisive)}
    output = Output(out, fingerprints | ({"previous": refresh.previous.fingerprint} if refresh else {}))
    if manifest := output.begin(overwrite):
        return manifest

    receipts = output.receipts(survey.digests)
    done = sum(receipt.counts["entities"] for receipt in receipts.values())
    if len(receipts) < len(survey.digests):
        if refresh and refresh.can_reuse(model.fingerprint, decisive):
            on_progress("Finding what has not changed", 0, 1)
            refresh.carry(survey.digests.keys() - receipts.keys(), output)
            on_progress("Finding what has not changed", 1, 1)
        on_progress("Extracting", done, survey.entities)
        with _pipeline(survey, set(receipts), model, output, settings) as dataset:
            for shard, receipt in stream(dataset):
                confirm()
                receipts[shard] = receipt
                done += receipt.counts["entities"]
                on_progress("Extracting", done, survey.entities)
    on_progress("Publishing", 0, 1)
    changes = [refresh.changes(output, receipts.values())] if refresh else []
    manifest = output.publish(survey.entities, survey.rejects, [*receipts.values(), *changes], decisive, confirm)
    on_progress("Publishing", 1, 1)
    return manifest


@contextmanager
def _pipeline(
    survey: Survey, finished: set[str], model: PinnedModel, output: Output, settings: Settings
) -> Iterator[ray.data.Dataset]:
    digests = survey.digests

    def pending(shard: Shard) -> list[Shard]:
        if shard.name in finished:
            return []
        check_unchanged(shard, digests)
        return [shard]

    present, workers = (min(n, len(digests) - len(finished)) for n in model_workers(model.settings, model.on_gpu))
    readers = workers if model.on_gpu else math.ceil(workers / _CPU_WORKERS_PER_READER)
    ahead = _SHARDS_AHEAD * workers * survey.shard_bytes
    shards = read(survey.sources, survey.settings, pending, readers=readers, ahead_bytes=ahead)

    def through(connect: Callable[[], ExtractBatches], entities: int, first: int, **claim: Any) -> ray.data.Dataset:
        options = {"batch_entities": entities, "output": output, "threshold": model.threshold}
        return shards.map_batches(
            _Worker,
            fn_constructor_args=(connect, options | {"save_seconds": settings.recovery.save_seconds}),
            batch_size=None,
            batch_format="pyarrow",
            # Workers beyond those that fit now join when an autoscaler adds nodes.
            compute=ActorPoolStrategy(min_size=first, max_size=workers, max_tasks_in_flight_per_actor=2),
            max_task_retries=settings.recovery.retries,  # By default, a shard that kills its worker is tried for ever.
            label_selector=COMPLETION_NODES,
            **claim,
        )

    if settings.complete.via == "actors":
        entities = job_batch(model, settings)
        yield through(partial(connect, model), entities, present, **worker_claim(model))
    else:
        from kpce_ray.cluster.serving import serving_a_job

        with serving_a_job(model, settings, str(output.folder), present, workers) as handles:
            entities = settings.serve.extractor.batch_entities or model.batch_entities
            # All the senders start at once, since their requests are what makes Serve ask for more nodes.
            yield through(lambda: handles.extract_batches, entities, workers, num_cpus=_SENDER_CPUS)
