"""How a worker loads its copy of a model."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import starmap
from typing import Any

from kpce_ray.config import Settings
from kpce_ray.execution.executor import Extract
from kpce_ray.extraction.feeders import Then, results_alone
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.nn.batching import entity_batches
from kpce_ray.records import Entity, ExtractBatches

_BATCHES_PER_SHARD = 16


def on_first_use(load: Callable[[], Extract]) -> Extract:
    """Load a model on first use, since an error in a Ray actor's constructor would reach the driver only as text."""
    loaded = cache(load)
    return lambda entities, then=results_alone: loaded()(entities, then) if entities else ()


def in_batches_of(size: int, extract: ExtractBatches) -> Extract:
    def run(entities: Sequence[Entity], then: Then = results_alone) -> Iterator[Any]:
        batches = [*entity_batches(entities, size)]
        return starmap(then, zip(batches, extract(batches), strict=True))

    return run


def on_feeders(size: int, extract: Callable[..., Iterable[Any]]) -> Extract:
    """Like `in_batches_of`, for `Feeders.extract`, which leaves `then` to its feeders."""
    return lambda entities, then=results_alone: extract(entity_batches(entities, size), then)


def load_for_shards(model: PinnedModel, settings: Settings, feeders: int) -> Extract:
    """Load a model that completes shards. On a GPU, it cuts a shard into enough batches to keep its feeders busy."""
    most = math.ceil(settings.input.shard_rows / _BATCHES_PER_SHARD) if model.on_gpu else model.batch_entities
    return (on_feeders if model.on_gpu else in_batches_of)(min(model.batch_entities, most), model.for_a_job(feeders))
