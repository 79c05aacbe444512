"""Runs a model over one shard, and writes the shard's files."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from kpce_ray.completion.reuse import reused_rows
from kpce_ray.execution.executor import Extract
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.outputs.tables import Tables, entity_rows, joined_rows, tables_of_rows
from kpce_ray.outputs.writer import OutputWriter, Receipt
from kpce_ray.records import Entity, Reject, Result
from kpce_ray.tables.shards import Shard


@dataclass(frozen=True)
class ShardCompleter:
    output: OutputWriter
    model: PinnedModel
    save_seconds: float
    on_gpu: bool

    def __call__(self, shard: Shard, extract: Extract) -> tuple[str, Receipt]:
        """Complete a shard, and return its name and receipt."""
        stored = self.output.earlier_rows(shard)
        reused, parts = reused_rows(shard.entities, stored, self.model) if stored else ([], [])
        todo = sorted({*range(len(shard.entities))}.difference(reused))
        parts += self._extracted(shard.name, [shard.entities[place] for place in todo], extract) if todo else []
        rows = joined_rows(parts).take(np.argsort(reused + todo)) if reused else joined_rows(parts)
        counts = {"reused": len(reused), "on_gpus": len(todo) * self.on_gpu}
        return shard.name, self.output.save(shard.name, tables_of(self.model, rows, shard.rejects), **counts)

    def _extracted(self, shard: str, entities: Sequence[Entity], extract: Extract) -> list[pa.Table]:
        """The entities' rows, in parts. A slow shard saves drafts of them on the way."""
        parts = [self.output.draft(shard, lambda found: rows_of(self.model, entities[: len(found)], found))]
        done, saved_at = len(parts[0]), time.monotonic()
        for rows in extract(entities[done:], partial(rows_of, self.model)):
            parts.append(rows)
            done += len(rows)
            if time.monotonic() - saved_at >= self.save_seconds and done < len(entities):
                self.output.save_draft(shard, joined_rows(parts))
                saved_at = time.monotonic()
        return parts


def rows_of(model: PinnedModel, entities: Sequence[Entity], results: Sequence[Result]) -> pa.Table:
    return entity_rows(entities, results, model.classes())


def tables_of(model: PinnedModel, rows: pa.Table, rejects: Iterable[Reject] = ()) -> Tables:
    return tables_of_rows(rows, [*rejects], model.threshold, model.type_threshold)
