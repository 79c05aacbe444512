"""Runs a model over one shard, and writes the shard's files."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from kpce_ray.execution.executor import Extract
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.outputs.tables import Tables, result_of, shard_tables
from kpce_ray.outputs.writer import OutputWriter, Receipt
from kpce_ray.records import Result
from kpce_ray.tables.shards import Shard, text_digest


@dataclass(frozen=True)
class ShardCompleter:
    output: OutputWriter
    model: PinnedModel
    save_seconds: float
    on_gpu: bool

    def __call__(self, shard: Shard, extract: Extract) -> tuple[str, Receipt]:
        """Complete a shard, and return its name and receipt. A slow shard saves drafts of its results on the way."""
        output, earlier = self.output, self.output.earlier_rows(shard)
        rows = [earlier.get(text_digest(entity)) if earlier else None for entity in shard.entities]
        todo = [entity for entity, row in zip(shard.entities, rows, strict=True) if row is None]
        results, saved_at = output.draft(shard.name) if todo else [], time.monotonic()
        for found in extract(todo[len(results) :]):
            results += found
            if time.monotonic() - saved_at >= self.save_seconds and len(results) < len(todo):
                output.save_draft(shard.name, results)
                saved_at = time.monotonic()
        fresh = iter(results)
        results = [result_of(row) if row else next(fresh) for row in rows]
        counts = {"reused": len(rows) - len(todo), "on_gpus": len(todo) * self.on_gpu}
        return shard.name, output.save(shard.name, tables_of(self.model, shard, results), **counts)


def tables_of(model: PinnedModel, shard: Shard, results: Sequence[Result]) -> Tables:
    return shard_tables(shard, results, model.threshold, model.type_threshold, model.classes())
