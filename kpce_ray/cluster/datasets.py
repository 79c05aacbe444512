"""Ray Data pipelines over the input. A row is one pickled value, often a whole shard.

Ray is free to merge and split blocks, but never a row. So a shard keeps its identity from reader to file.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa
import ray.data
from ray.data import DataContext, Dataset, ExecutionResources, TaskPoolStrategy

from kpce_ray.cluster.nodes import STEADY_NODES, every_second, on_node
from kpce_ray.cluster.patches import Execution
from kpce_ray.config import InputSettings
from kpce_ray.errors import KpceError
from kpce_ray.records import OnProgress
from kpce_ray.tables.dumps.chunks import CHUNK_CHARS, Chunk, InputFile
from kpce_ray.tables.shards import Shard, ShardSummary, Survey, read_shards
from kpce_ray.tables.sources import Source

Batch: TypeAlias = pa.Table
_ORDERED_BLOCK_BYTES = 2**19
_TASK_CPUS = 0.1
_CHUNKS_AHEAD = 16  # For each core.


class Slice(NamedTuple):
    """Some rows of a block in Ray's object store."""

    block: ray.ObjectRef
    start: int
    stop: int

    def values(self) -> list[Any]:
        return unpack(ray.get(self.block)[self.start : self.stop])


def pack(values: Iterable[Any]) -> Batch:
    return pa.table({"value": pa.array([pickle.dumps(value) for value in values], pa.large_binary())})


def unpack(batch: Batch) -> list[Any]:
    return [pickle.loads(value) for value in batch["value"].to_pylist()] if len(batch) else []


def stream(dataset: Dataset, until: Callable[[], bool] = lambda: False) -> Iterator[Any]:
    """Run a dataset, and yield its values as they come. `until` is asked every second whether to end early."""
    execution = Execution(dataset)
    try:
        with every_second(lambda: execution.stop() if until() else None, on_error=execution.stop):
            for block in execution.blocks():
                yield from unpack(block)
    finally:
        execution.stop()


def split(dataset: Dataset, parts: int) -> list[list[Slice]]:
    """Cut a materialised dataset into runs of about as many rows, and drop none.

    Ray Train's own split drops rows, and `split_at_indices` waits for whole CPUs that a busy cluster may never have.
    """
    blocks = [
        (block, metadata.num_rows or 0)
        for bundle in dataset.iter_internal_ref_bundles()
        for block, metadata in zip(bundle.block_refs, bundle.metadata, strict=True)
    ]
    *starts, count = accumulate((rows for _, rows in blocks), initial=0)
    return [
        [
            Slice(block, max(low - start, 0), high - start)
            for (block, rows), start in zip(blocks, starts, strict=True)
            if start < high and low < start + rows
        ]
        for low, high in pairwise(count * part // parts for part in range(parts + 1))
    ]


def read(
    sources: list[Source],
    settings: InputSettings,
    convert: Callable[[Shard], list[Any]],
    *,
    readers: int | None = None,
    ordered: bool = False,
    ahead_bytes: int | None = None,
) -> Dataset:
    """The values that `convert` makes of each shard: in the input's order, or each as soon as it is ready.

    `ahead_bytes` bounds how far reading may run ahead of what follows it.
    """

    def shards(batch: Batch) -> Iterator[Batch]:
        for number, source in unpack(batch):
            for shard in read_shards(number, source, settings):
                if values := convert(shard):
                    yield pack(values)

    return _read_files(_rows(enumerate(sources), ordered, ahead_bytes), shards, readers)


def map_each(values: Iterable[Any], function: Callable[[Any], Any]) -> Iterator[Any]:
    """What a function makes of each value, in no order."""
    return stream(transform(_rows(values, False, None), lambda batch: pack(map(function, unpack(batch)))))


def map_chunks(
    inputs: Iterable[InputFile],
    function: Callable[[Chunk], Any],
    cut: Callable[[InputFile], Iterable[Chunk]] = InputFile.chunks,
) -> Iterator[Any]:
    """What a function makes of each chunk of some dumps, in no order. Reading runs only a few chunks ahead."""

    def chunks(batch: Batch) -> Iterator[Batch]:
        return (pack([chunk]) for file in unpack(batch) for chunk in cut(file))

    files = _rows(inputs, False, _CHUNKS_AHEAD * CHUNK_CHARS * _cores())
    return stream(transform(_read_files(files, chunks), lambda batch: pack(map(function, unpack(batch)))))


def transform(
    dataset: Dataset, function: Callable[[Batch], Any], tasks: int | None = None, **placement: Any
) -> Dataset:
    """Run a task for each core, unless `tasks` says otherwise.

    Each claims little, or it could wait for ever on nodes where models hold part of every core.
    """
    compute = TaskPoolStrategy(size=tasks or _cores())
    placement = {"num_cpus": _TASK_CPUS} | placement
    return dataset.map_batches(function, batch_size=None, batch_format="pyarrow", compute=compute, **placement)


def survey_input(
    sources: list[Source],
    settings: InputSettings,
    on_progress: OnProgress,
    note: Callable[[Shard], Any] = lambda _: None,
    on_note: Callable[[Any], None] = lambda _: None,
) -> Survey:
    """What `note` makes of each shard, on a worker, goes to `on_note` here."""
    summaries: list[ShardSummary] = []
    records = 0
    on_progress("Checking the input", records, None)
    for summary, noted in stream(read(sources, settings, lambda shard: [(ShardSummary.of(shard), note(shard))])):
        on_note(noted)
        summaries.append(summary)
        records += len(summary.id_hashes) + summary.rejects
        on_progress("Checking the input", records, None)
    on_progress("Checking the input", records, records)
    return Survey(sources, settings, summaries)


def check_unchanged(shard: Shard, digests: dict[str, str]) -> None:
    if digests.get(shard.name) != shard.digest():
        raise KpceError("The input changed while it was being read. Run again when nothing is writing to it.")


def _read_files(files: Dataset, read_file: Callable[[Batch], Any], tasks: int | None = None) -> Dataset:
    """A reader that is lost starts its file again, so readers stay off spot nodes, even if no other node has CPUs.

    They claim less than other steps. Ray fuses steps that claim the same, which would leave each file to one core.
    """
    cpus = _TASK_CPUS / 2 if (steady := int(STEADY_NODES.total("CPU"))) else 0
    selector = STEADY_NODES.selector if STEADY_NODES.resources() else on_node()
    return transform(files, read_file, tasks or max(steady, 1), num_cpus=cpus, label_selector=selector)


def _cores() -> int:
    return max(int(ray.cluster_resources().get("CPU", 0)), 1)


def _rows(values: Iterable[Any], ordered: bool, ahead_bytes: int | None) -> Dataset:
    context = DataContext.get_current()
    # At one byte, each row is passed on at once, so one big file feeds every worker.
    context.target_max_block_size = _ORDERED_BLOCK_BYTES if ordered else 1
    context.execution_options.preserve_order = ordered
    context.execution_options.resource_limits = ExecutionResources.for_limits(object_store_memory=ahead_bytes)
    context.execution_no_progress_timeout_s = -1  # Nodes may take hours to come, and a resumed reader to catch up.
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    # Unlike `from_arrow`, this starts no task that needs a whole CPU.
    return ray.data.from_blocks([pack([value]) for value in values])
