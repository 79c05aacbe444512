"""Runs all work in the calling process, without Ray."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from threadpoolctl import ThreadpoolController

from kpce_ray.config import Device, Settings
from kpce_ray.execution.executor import Executor, Extract, File, ModelWorkers, Outcome, Part
from kpce_ray.execution.machine import count_cores, let_threads_sleep, may_have_gpu
from kpce_ray.execution.models import load_for_shards, on_first_use
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.feeders import Then, results_alone
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.nn.batching import entity_batches
from kpce_ray.records import Entity
from kpce_ray.storage.results import ResultFolder

if TYPE_CHECKING:
    from kpce_ray.nn.loop import Fitter

_BATCH_ENTITIES, _BATCHES_PER_THREAD = 64, 4
_MAX_THREADS = 8  # Tokenising and decoding hold the interpreter's lock, so more threads would only wait for it.


def needs_ray(settings: Settings) -> str | None:
    """The name of the first setting whose value cannot be honoured in one process, or None."""
    wanted = {
        "train.workers": settings.train.workers > 1,
        "train.engine": settings.train.engine == "deepspeed",
        "complete.workers": (settings.complete.workers or 1) > 1,
        "complete.via": settings.complete.via == "serve",
    }
    return next((name for name, is_wanted in wanted.items() if is_wanted), None)


def count_threads() -> int:
    return min(count_cores(), _MAX_THREADS)


def extract_in_threads(
    extractor: Extractor, threads: int, entities: Sequence[Entity], then: Then = results_alone
) -> Generator[Any, None, None]:
    """An `Extract` on several threads. ONNX Runtime releases the interpreter's lock."""
    size = min(_BATCH_ENTITIES, math.ceil(len(entities) / (threads * _BATCHES_PER_THREAD)))
    # NumPy's own threads would spin between its matrix products, on the cores that these need.
    with _thread_pools().limit(limits=1, user_api="blas"), ThreadPoolExecutor(threads) as pool:
        yield from pool.map(lambda batch: then(batch, extractor.extract_many(batch)), entity_batches(entities, size))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


class LocalExecutor(Executor):
    def session(self) -> AbstractContextManager[object]:
        let_threads_sleep()
        return nullcontext()

    def check_devices(self, *, train: bool = False, complete: bool = False) -> None:
        for device, is_used in ((self.settings.train.device, train), (self.settings.complete.device, complete)):
            if is_used and device == "gpu":
                self._uses_gpu(device)

    def map(self, values: Iterable[Part], function: Callable[[Part], Outcome]) -> Iterator[Outcome]:
        return map(function, values)

    def map_parts(
        self,
        files: Iterable[File],
        cut: Callable[[File], Iterable[Part]],
        function: Callable[[Part], Outcome] | None = None,
        part_bytes: int | None = None,
        spares: bool = False,
    ) -> Iterator[Any]:
        return (function(part) if function else part for file in files for part in cut(file))

    def share(self, value: Part) -> Callable[[], Part]:
        return lambda: value

    def fit(self, work: Callable[["Fitter"], None], target: ResultFolder[Any], run: str) -> None:
        import torch

        from kpce_ray.nn.checkpoints import Checkpoints
        from kpce_ray.nn.devices import gpu_device
        from kpce_ray.nn.loop import Fitter

        settings, on_gpu = self.settings, self._uses_gpu(self.settings.train.device)
        device = gpu_device(settings.gpu.rehearse) if on_gpu else torch.device("cpu")
        checkpoints = Checkpoints(target.checkpoints / run, settings.recovery.save_seconds)
        torch.set_num_threads(min(threads := torch.get_num_threads(), count_cores()))  # torch overlooks a quota.
        try:
            with torch.random.fork_rng([device] if device.type == "cuda" else []):  # Restores the caller's seed.
                work(Fitter(settings.train, device, self.on_progress, checkpoints, on_gpu))
        finally:
            torch.set_num_threads(threads)

    def model_workers(self, model: PinnedModel, parts: int, job: str) -> ModelWorkers:
        return _OwnModel(model.placed(self._uses_gpu(self.settings.complete.device), self.settings.gpu), self.settings)

    def _uses_gpu(self, device: Device) -> bool:
        rehearse = self.settings.gpu.rehearse
        if device == "cpu" or (device == "auto" and not rehearse and not may_have_gpu()):
            return False  # Importing torch only to ask it would take seconds.
        from kpce_ray.nn.devices import own_device

        return own_device(device, rehearse).type == "cuda" or rehearse


class _OwnModel(ModelWorkers):
    present = planned = 1

    def __init__(self, model: PinnedModel, settings: Settings) -> None:
        self.on_gpu, self._model, self._settings = model.on_gpu, model, settings

    def map_parts(
        self,
        files: Iterable[File],
        cut: Callable[[File], Iterable[Part]],
        function: Callable[[Part, Extract], Outcome],
        part_bytes: int,
    ) -> Generator[Outcome, None, None]:
        extract = on_first_use(self._load)
        return (function(part, extract) for file in files for part in cut(file))

    def run_at_once(self, parts: Sequence[Part], function: Callable[[Part, Extract], Outcome]) -> list[Outcome]:
        return [function(part, on_first_use(self._load)) for part in parts]

    def _load(self) -> Extract:
        if not self.on_gpu:
            return partial(extract_in_threads, self._model.extractor(), count_threads())
        feeders = self._settings.complete.feeders
        return load_for_shards(self._model, self._settings, count_threads() - 1 if feeders is None else feeders)
