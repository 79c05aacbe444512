"""Completes a table that is in memory, through the same shards and checks as a job."""

from contextlib import closing
from functools import partial

import pyarrow as pa

from kpce_ray.config import InputSettings
from kpce_ray.execution.local import count_threads, extract_in_threads
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.outputs.tables import SCHEMAS, entity_rows, joined_rows, tables_of_rows
from kpce_ray.records import Frame
from kpce_ray.tables.fields import entity_layout
from kpce_ray.tables.frames import MemoryFile, like
from kpce_ray.tables.shards import ShardSummary, Survey, read_shards
from kpce_ray.tables.sources import list_sources


def complete_table(
    extractor: Extractor, table: Frame, settings: InputSettings, threads: int | None
) -> dict[str, Frame]:
    """Return the tables of an output by name, each as the same kind of table as the input."""
    sources = list_sources(MemoryFile.of(table, entity_layout(settings)))
    shards = list(read_shards(0, sources[0], settings))
    copies = Survey(sources, settings, [*map(ShardSummary.of, shards)]).copies() if shards else {}
    for shard in shards:
        shard.number(copies.get(shard.name, {}))
    entities, as_rows = (
        [it for shard in shards for it in shard.entities],
        partial(entity_rows, classes=extractor.classes),
    )
    parts, rows = [{name: schema.empty_table() for name, schema in SCHEMAS.items()}], joined_rows([])
    # The threads run on through all the entities, while this one cuts their rows into shards again.
    with closing(extract_in_threads(extractor, threads or count_threads(), entities, as_rows)) as batches:
        for shard in shards:
            while len(rows) < len(shard.entities):
                rows = joined_rows([rows, next(batches)])
            own, rows = rows[: len(shard.entities)], rows[len(shard.entities) :]
            parts.append(tables_of_rows(own, shard.rejects, extractor.threshold, extractor.type_threshold))
    return {name: like(pa.concat_tables(part[name] for part in parts), table) for name in SCHEMAS}
