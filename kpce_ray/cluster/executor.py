"""The executor that runs on Ray. Ray reads its environment when it is imported, so imports wait for a session."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Any

from kpce_ray.cluster.session import can_grow, ray_session
from kpce_ray.execution.executor import Executor, File, ModelWorkers, Outcome, Part
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.storage.results import ResultFolder

if TYPE_CHECKING:
    from kpce_ray.nn.loop import Fitter

_PARTS_AHEAD = 16  # For each core.


class RayExecutor(Executor):
    @property
    def is_on_this_machine(self) -> bool:
        return not can_grow()

    def session(self) -> AbstractContextManager[object]:
        return ray_session(self.settings, self.on_progress)

    def check_devices(self, *, train: bool = False, complete: bool = False) -> None:
        from kpce_ray.cluster.gpus import GpuRequest

        if train:
            GpuRequest.to_train(self.settings).check()
        if complete:
            GpuRequest.to_complete(self.settings).check()

    def map(self, values: Iterable[Part], function: Callable[[Part], Outcome]) -> Iterator[Outcome]:
        from kpce_ray.cluster import datasets

        return datasets.stream(datasets.apply(datasets.from_values(values), function))

    def map_parts(
        self,
        files: Iterable[File],
        cut: Callable[[File], Iterable[Part]],
        function: Callable[[Part], Outcome] | None = None,
        part_bytes: int | None = None,
        spares: bool = False,
    ) -> Iterator[Any]:
        from kpce_ray.cluster import datasets

        parts = datasets.cut_files(files, cut, part_bytes and _PARTS_AHEAD * part_bytes * datasets.count_cores())
        return datasets.stream(datasets.apply(parts, function, spares) if function else parts)

    def share(self, value: Part) -> Callable[[], Part]:
        import ray

        return partial(_fetch, ray.put(value))

    def fit(self, work: Callable[["Fitter"], None], target: ResultFolder[Any], run: str) -> None:
        from kpce_ray.cluster.workers import run_workers

        run_workers(work, target, run, self.settings, self.on_progress)

    def model_workers(self, model: PinnedModel, parts: int, job: str) -> ModelWorkers:
        from kpce_ray.cluster.model_workers import RayModelWorkers

        return RayModelWorkers(model, parts, job, self.settings, self.on_progress)


def _fetch(reference: Any) -> Any:
    import ray

    return ray.get(reference)
