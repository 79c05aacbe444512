"""Ray Data pipelines over the input. A row is one pickled value, often a whole shard.

Ray is free to merge and split blocks, but never a row. So a shard keeps its identity from reader to file.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import pyarrow as pa
import ray.data
from ray.data import DataContext, Dataset, ExecutionResources, TaskPoolStrategy

from kpce_ray.cluster.nodes import STEADY_NODES, every_second, on_node
from kpce_ray.cluster.patches import Execution
from kpce_ray.records import collect_seldom

Batch: TypeAlias = pa.Table
_TASK_CPUS = 0.1


def pack(values: Iterable[Any]) -> Batch:
    return pa.table({"value": pa.array([pickle.dumps(value) for value in values], pa.large_binary())})


def unpack(batch: Batch) -> list[Any]:
    return [pickle.loads(value) for value in batch["value"].to_pylist()] if len(batch) else []


def stream(dataset: Dataset, until: Callable[[], bool] = lambda: False) -> Iterator[Any]:
    """Run a dataset, and yield its values as they come. It ends early if `until`, called every second, is true."""
    execution = Execution(dataset)
    try:
        with every_second(lambda: execution.stop() if until() else None, on_error=execution.stop):
            for block in execution.blocks():
                yield from unpack(block)
    finally:
        execution.stop()


def from_values(values: Iterable[Any], ahead_bytes: int | None = None) -> Dataset:
    """A dataset with one row for each value. `ahead_bytes` limits how far a step may run ahead of the next."""
    context = DataContext.get_current()
    context.target_max_block_size = 1  # Each row is then passed on at once, so one big file feeds every worker.
    context.execution_options.preserve_order = False
    context.execution_options.resource_limits = ExecutionResources.for_limits(object_store_memory=ahead_bytes)
    context.execution_no_progress_timeout_s = -1  # Nodes may take hours to come, and a resumed reader to catch up.
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    # Unlike `from_arrow`, this starts no task that needs a whole CPU.
    return ray.data.from_blocks([pack([value]) for value in values])


def apply(dataset: Dataset, function: Callable[[Any], Any], spares: bool = False) -> Dataset:
    """Map a function over the values, with one task a core and, with `spares`, half as many again.

    Each task claims little CPU, so that it fits beside models.
    """

    def applied(batch: Batch) -> Batch:
        collect_seldom()
        return pack(map(function, unpack(batch)))

    tasks = (cores := count_cores()) + (cores // 2 if spares else 0)
    return _in_tasks(dataset, applied, tasks, num_cpus=_TASK_CPUS)


def cut_files(
    files: Iterable[Any], cut: Callable[[Any], Iterable[Any]], ahead_bytes: int | None, readers: int | None = None
) -> Dataset:
    """A dataset of the parts that `cut` makes of each file. Its readers avoid spot nodes, since a lost one restarts.

    Readers claim less CPU than other steps. Ray fuses steps with equal claims, which would leave each file to one core.
    """

    def parts(batch: Batch) -> Iterator[Batch]:
        return (pack([part]) for file in unpack(batch) for part in cut(file))

    cpus = _TASK_CPUS / 2 if (steady := int(STEADY_NODES.total("CPU"))) else 0
    selector = STEADY_NODES.selector if STEADY_NODES.resources() else on_node()
    dataset = from_values(files, ahead_bytes)
    return _in_tasks(dataset, parts, readers or max(steady, 1), num_cpus=cpus, label_selector=selector)


def count_cores() -> int:
    return max(int(ray.cluster_resources().get("CPU", 0)), 1)


def _in_tasks(dataset: Dataset, function: Callable[[Batch], Any], tasks: int, **placement: Any) -> Dataset:
    compute = TaskPoolStrategy(size=tasks)
    return dataset.map_batches(function, batch_size=None, batch_format="pyarrow", compute=compute, **placement)
