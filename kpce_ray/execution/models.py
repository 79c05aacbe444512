"""How a worker loads its copy of a model."""

import math
from collections.abc import Callable
from functools import cache

from kpce_ray.config import Settings
from kpce_ray.execution.executor import Extract
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.nn.batching import entity_batches
from kpce_ray.records import ExtractBatches

_BATCHES_PER_SHARD = 16


def on_first_use(load: Callable[[], Extract]) -> Extract:
    """Load a model on first use, since an error in a Ray actor's constructor would reach the driver only as text."""
    loaded = cache(load)
    return lambda entities: loaded()(entities) if entities else ()


def in_batches_of(size: int, extract: ExtractBatches) -> Extract:
    return lambda entities: extract(entity_batches(entities, size))


def load_for_shards(model: PinnedModel, settings: Settings, feeders: int) -> Extract:
    """Load a model that completes shards. On a GPU, it cuts a shard into enough batches to keep its feeders busy."""
    most = math.ceil(settings.input.shard_rows / _BATCHES_PER_SHARD) if model.on_gpu else model.batch_entities
    return in_batches_of(min(model.batch_entities, most), model.for_a_job(feeders))
