"""Predicts a completion from a random sample, run on the workers that would do the job."""

import heapq
import math
import time
from typing import Any

import ray

from kpce_ray.cluster.datasets import survey_input
from kpce_ray.cluster.gpus import GpuRequest
from kpce_ray.cluster.nodes import COMPLETION_NODES
from kpce_ray.cluster.pool import Pool
from kpce_ray.completion.job import connect, job_batch
from kpce_ray.config import Settings
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.nn.batching import entity_batches
from kpce_ray.outputs.tables import shard_tables, table_bytes
from kpce_ray.records import Entity, OnProgress, Result
from kpce_ray.tables.shards import Shard, id_hash
from kpce_ray.tables.sources import Source

_CPU_SAMPLE, _GPU_SAMPLE = 600, 40_000
_MAX_TIMED_WORKERS = 4
_WARMING_SHARE = 0.1


def estimate(sources: list[Source], model: PinnedModel, settings: Settings, on_progress: OnProgress) -> dict[str, Any]:
    model = model.placed(GpuRequest.to_complete(settings).wait(on_progress), settings.gpu)
    size, sample, started = _GPU_SAMPLE if model.on_gpu else _CPU_SAMPLE, list[Entity](), time.monotonic()

    def keep(entities: list[Entity]) -> None:
        sample.extend(entities)
        if len(sample) > 4 * size:
            sample[:] = heapq.nsmallest(size, sample, key=id_hash)

    survey = survey_input(sources, settings.input, on_progress, lambda shard: shard.entities, keep)
    surveying, sample = time.monotonic() - started, heapq.nsmallest(size, sample, key=id_hash)
    sample.sort(key=lambda entity: (entity.source, entity.line))

    # Several run at once, since they share caches, memory and perhaps a GPU.
    pool = Pool.plan(settings, model.on_gpu, len(survey.digests))
    workers = pool.most if settings.complete.workers else pool.first
    step = math.ceil(len(sample) / min(pool.first, _MAX_TIMED_WORKERS))
    task: Any = ray.remote(label_selector=COMPLETION_NODES.selector, **pool.claim)(_time)  # type: ignore[call-overload]
    on_progress("Running a sample", 0, 1)
    batch, starts = job_batch(model, settings), range(0, len(sample), step)
    results, loading, seconds = zip(
        *ray.get([task.remote(model, sample[n : n + step], batch) for n in starts]), strict=True
    )
    on_progress("Running a sample", 1, 1)

    found, rows, stored = [result for part in results for result in part], settings.input.shard_rows, 0
    edges = []
    for start in range(0, len(sample), rows):
        tables = shard_tables(Shard("", sample[start : start + rows]), found[start : start + rows])
        stored += sum(len(table_bytes(name, part)) for name, part in tables.items() if part)
        edges += [edge["known"] for edge in tables["edges"]]
    scale, rate = survey.entities / len(sample), workers * len(sample) / sum(seconds)
    return {
        "entities": survey.entities,
        "rejects": survey.rejects,
        "sampled": len(sample),
        "workers": workers,
        "device": "GPU" if model.on_gpu else "CPU",
        "rate": rate,
        "seconds": surveying + max(loading) + survey.entities / rate,
        "edges": round(scale * len(edges)),
        "new_edges": round(scale * edges.count(False)),
        "bytes": round(scale * stored),
    }


def _time(model: PinnedModel, entities: list[Entity], batch: int) -> tuple[list[Result], float, float]:
    """The results, the seconds to load and warm up, and the seconds of work."""
    started, extract = time.monotonic(), connect(model)
    list(extract(entity_batches(entities[: math.ceil(_WARMING_SHARE * len(entities))], batch)))
    loaded = time.monotonic()
    results = [result for found in extract(entity_batches(entities, batch)) for result in found]
    for name, rows in shard_tables(Shard("", entities), results).items():
        table_bytes(name, rows)
    return results, loaded - started, time.monotonic() - loaded
