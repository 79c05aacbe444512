"""Runs a model on a pool of Ray Data actors. Each actor holds the model, or sends its entities to Ray Serve."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import ray
from ray.data import ActorPoolStrategy, Dataset

from kpce_ray.cluster.datasets import Batch, cut_files, pack, stream, unpack
from kpce_ray.cluster.gpus import GpuRequest
from kpce_ray.cluster.nodes import COMPLETION_NODES, WaitLine
from kpce_ray.cluster.pool import Pool, PoolWatch, count_feeders
from kpce_ray.config import Settings
from kpce_ray.execution.executor import ClusterChanged, Extract, File, ModelWorkers, Outcome, Part
from kpce_ray.execution.models import in_batches_of, load_for_shards, on_first_use
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.records import OnProgress, collect_seldom

_SENDER_CPUS = 0.05
_REQUESTS_PER_SHARD = 4
_CPU_WORKERS_PER_READER = 32
_PARTS_AHEAD = 32  # For each worker. Ray lets readers use about half of this limit. Without one, they fill the memory.


class _Worker:
    def __init__(self, load: Callable[[], Extract], function: Callable[[Any, Extract], Any]) -> None:
        collect_seldom()
        self._extract, self._function = on_first_use(load), function

    def __call__(self, batch: Batch) -> Batch:
        return pack(self._function(part, self._extract) for part in unpack(batch))


class RayModelWorkers(ModelWorkers):
    def __init__(self, model: PinnedModel, parts: int, job: str, settings: Settings, on_progress: OnProgress) -> None:
        if settings.complete.via == "serve":
            from kpce_ray.cluster.serving import remove_leftovers

            remove_leftovers(job)
        self.on_gpu = GpuRequest.to_complete(settings).wait(on_progress, Pool.plan(settings, True, parts).most)
        self._pool = pool = Pool.plan(settings, self.on_gpu, parts)
        self.present, self.planned = pool.first, pool.most if settings.complete.workers else pool.first
        self._model, self._parts, self._job = model.placed(self.on_gpu, settings.gpu), parts, job
        self._load, self._on_progress = partial(_load, self._model, settings), on_progress

    def map_parts(
        self,
        files: Iterable[File],
        cut: Callable[[File], Iterable[Part]],
        function: Callable[[Part, Extract], Outcome],
        part_bytes: int,
    ) -> Generator[Outcome, None, None]:
        pool = self._pool
        readers = pool.most if pool.on_gpu else math.ceil(pool.most / _CPU_WORKERS_PER_READER)
        with WaitLine(self._on_progress) as line, self._actors() as (load, options, check_replicas):
            watch = PoolWatch(pool, line, self._parts)

            def must_end() -> bool:
                check_replicas()
                return watch()

            dataset: Dataset = cut_files(files, cut, _PARTS_AHEAD * pool.most * part_bytes, readers).map_batches(
                _Worker,
                fn_constructor_args=(load, function),
                batch_size=1,  # A row is a whole part.
                batch_format="pyarrow",
                max_task_retries=pool.settings.recovery.retries,  # Else a part that kills workers is retried forever.
                label_selector=COMPLETION_NODES.selector,
                **options,
            )
            for outcome in stream(dataset, must_end):
                watch.shards_left -= 1
                yield outcome
        if watch.is_outdated:
            raise ClusterChanged

    def run_at_once(self, parts: Sequence[Part], function: Callable[[Part, Extract], Outcome]) -> list[Outcome]:
        load, placement = self._load, {"label_selector": COMPLETION_NODES.selector, **self._pool.claim}
        task: Any = ray.remote(**placement)(lambda part: function(part, on_first_use(load)))  # type: ignore[call-overload]
        return ray.get([task.remote(part) for part in parts])

    @contextmanager
    def _actors(self) -> Iterator[tuple[Callable[[], Extract], dict[str, Any], Callable[[], object]]]:
        """Yield an actor's model loader, its Ray options, and a check that raises if a Serve replica cannot start."""
        pool, settings = self._pool, self._pool.settings
        strategy = partial(ActorPoolStrategy, max_size=pool.most, max_tasks_in_flight_per_actor=2)
        if settings.complete.via == "actors":
            # On GPUs all actors start at once, so that an autoscaler goes on seeing the demand for every node.
            first = pool.most if pool.on_gpu else pool.first
            yield self._load, {"compute": strategy(min_size=first), **pool.claim}, lambda: None
            return
        from kpce_ray.cluster.serving import serving_a_job

        with serving_a_job(self._model, pool, self._job) as (handles, check_replicas):
            # Serve adds replicas only if requests queue, so each sender needs several of them under way.
            most = math.ceil(settings.input.shard_rows / _REQUESTS_PER_SHARD)
            size = settings.serve.extractor.batch_entities or min(self._model.batch_entities, most)
            # All the senders start at once, since their requests are what makes Serve ask for more nodes.
            options = {"compute": strategy(min_size=pool.most), "num_cpus": _SENDER_CPUS}
            yield partial(in_batches_of, size, handles.extract_batches), options, check_replicas


def _load(model: PinnedModel, settings: Settings) -> Extract:
    return load_for_shards(model, settings, count_feeders(model.settings) if model.on_gpu else 0)
