"""Predicts the time and yield of a completion, by running a random sample on the workers that would do the job."""

import heapq
import math
import time
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from kpce_ray.completion.shard import rows_of, tables_of
from kpce_ray.execution.executor import Executor, Extract
from kpce_ray.execution.survey import survey_input
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.outputs.tables import Tables, joined_rows
from kpce_ray.records import Entity
from kpce_ray.tables.parquet import parquet_bytes
from kpce_ray.tables.scratch import in_batches
from kpce_ray.tables.shards import id_hash
from kpce_ray.tables.sources import Source

_CPU_SAMPLE, _GPU_SAMPLE = 600, 40_000
_MAX_TIMED_WORKERS = 4
_WARMING_SHARE = 0.1


@dataclass(frozen=True)
class Estimate:
    """The predicted time and yield of a full run. `rate` is in entities a second, and `bytes` is the output's size."""

    entities: int
    rejects: int
    sampled: int
    workers: int
    on_gpu: bool
    rate: float
    seconds: float
    edges: int
    new_edges: int
    types: int
    bytes: int


def estimate_completion(sources: list[Source], model: PinnedModel, executor: Executor) -> Estimate:
    size = _GPU_SAMPLE if executor.model_workers(model, 1, "estimate").on_gpu else _CPU_SAMPLE
    sample, started = list[Entity](), time.monotonic()

    def keep(entities: list[Entity]) -> None:
        sample.extend(entities)
        if len(sample) > 4 * size:
            sample[:] = heapq.nsmallest(size, sample, key=id_hash)

    survey = survey_input(sources, executor, lambda shard: shard.entities, keep)
    surveying, sample = time.monotonic() - started, heapq.nsmallest(size, sample, key=id_hash)
    sample.sort(key=lambda entity: (entity.source, entity.line))

    # Several workers are timed at once, since in a real job they share caches, memory and perhaps a GPU.
    workers = executor.model_workers(model, len(survey.digests), "estimate")
    parts = list(in_batches(sample, math.ceil(len(sample) / min(workers.present, _MAX_TIMED_WORKERS))))
    executor.on_progress("Running a sample", 0, 1)
    results, loading, seconds = zip(*workers.run_at_once(parts, partial(_time, model)), strict=True)
    executor.on_progress("Running a sample", 1, 1)

    found, rows = joined_rows(results), survey.settings.shard_rows
    shards = [tables_of(model, found[start : start + rows]) for start in range(0, len(found), rows)]
    known = [value for tables in shards for value in tables["edges"]["known"].to_pylist()]
    scale, rate = survey.entities / len(sample), workers.planned * len(sample) / sum(seconds)
    return Estimate(
        entities=survey.entities,
        rejects=survey.rejects,
        sampled=len(sample),
        workers=workers.planned,
        on_gpu=workers.on_gpu,
        rate=rate,
        seconds=surveying + max(loading) + survey.entities / rate,
        edges=round(scale * len(known)),
        new_edges=round(scale * known.count(False)),
        types=round(scale * sum(len(tables["types"]) for tables in shards)),
        bytes=round(scale * sum(map(_stored_bytes, shards))),
    )


def _time(model: PinnedModel, entities: list[Entity], extract: Extract) -> tuple[pa.Table, float, float]:
    """Run a sample. Return its rows, the seconds spent loading and warming up, and the seconds of work."""
    started, as_rows = time.monotonic(), partial(rows_of, model)
    list(extract(entities[: math.ceil(_WARMING_SHARE * len(entities))], as_rows))
    loaded = time.monotonic()
    rows = joined_rows([*extract(entities, as_rows)])
    _stored_bytes(tables_of(model, rows))
    return rows, loaded - started, time.monotonic() - loaded


def _stored_bytes(tables: Tables) -> int:
    return sum(len(parquet_bytes(table)) for table in tables.values() if len(table))
