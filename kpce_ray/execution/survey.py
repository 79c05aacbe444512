"""Reads the whole input once, and checks it, before any long work starts."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from kpce_ray.config import InputSettings
from kpce_ray.execution.executor import Executor
from kpce_ray.storage.files import Location, check_outside
from kpce_ray.storage.locks import Confirm, exclusive
from kpce_ray.tables.frames import MemoryFile
from kpce_ray.tables.readers import read_records
from kpce_ray.tables.shards import Shard, ShardSummary, Survey, read_shards
from kpce_ray.tables.sources import Readable, Source, find_sources

_CHECKING = "Checking the input"


def checked_sources(entities: Readable, settings: InputSettings) -> list[Source]:
    """Find the input's files, and check the first one's header before any worker starts."""
    sources = find_sources(entities, settings)
    next(read_records(sources[0], settings), None)
    return sources


def survey_input(
    sources: list[Source],
    executor: Executor,
    note: Callable[[Shard], Any] = lambda _: None,
    on_note: Callable[[Any], None] = lambda _: None,
) -> Survey:
    """Read and check the input. `note` is called with each shard on a worker, and `on_note` with its result here."""
    settings, summaries, records = executor.settings.input, list[ShardSummary](), 0

    def summarise(file: tuple[int, Source]) -> Iterator[tuple[ShardSummary, Any]]:
        return ((ShardSummary.of(shard), note(shard)) for shard in read_shards(*file, settings))

    executor.on_progress(_CHECKING, records, None)
    for summary, noted in executor.map_parts(enumerate(sources), summarise):
        on_note(noted)
        summaries.append(summary)
        records += len(summary.id_hashes) + summary.rejects
        executor.on_progress(_CHECKING, records, None)
    executor.on_progress(_CHECKING, records, records)
    return Survey(sources, settings, summaries)


@contextmanager
def holding(entities: Readable, executor: Executor, *folders: Location) -> Iterator[tuple[list[Source], list[Confirm]]]:
    """Yield the input's files and a lock for each folder, with the executor's session open during the block."""
    if not isinstance(entities, MemoryFile):
        check_outside(folders[0], entities)
    sources = checked_sources(entities, executor.settings.input)
    with ExitStack() as stack:
        locks = [stack.enter_context(exclusive(folder)) for folder in folders]
        stack.enter_context(executor.session())
        yield sources, locks
