"""Completes one shard after another."""

import time
from dataclasses import dataclass

from kpce_ray.nn.batching import entity_batches
from kpce_ray.outputs.folder import Output
from kpce_ray.outputs.tables import Receipt, result_of, shard_tables
from kpce_ray.records import ExtractBatches
from kpce_ray.tables.shards import Shard, text_digest


@dataclass(frozen=True)
class ShardCompleter:
    output: Output
    batch_entities: int
    threshold: float
    save_seconds: float
    on_gpu: bool = False

    def complete(self, shard: Shard, extract: ExtractBatches) -> Receipt:
        """Write a shard's files. With a slow model or long abstracts, drafts keep the work on the way there."""
        output, earlier = self.output, self.output.earlier_rows(shard)
        rows = [earlier.get(text_digest(entity)) if earlier else None for entity in shard.entities]
        todo = [entity for entity, row in zip(shard.entities, rows, strict=True) if row is None]
        results, saved_at = output.draft(shard.name) if todo else [], time.monotonic()
        for found in extract(entity_batches(todo[len(results) :], self.batch_entities)):
            results += found
            if time.monotonic() - saved_at >= self.save_seconds and len(results) < len(todo):
                output.save_draft(shard.name, results)
                saved_at = time.monotonic()
        fresh = iter(results)
        results = [result_of(row, self.threshold) if row else next(fresh) for row in rows]
        counts = {"reused": len(rows) - len(todo), "on_gpus": len(todo) * self.on_gpu}
        return output.save(shard.name, shard_tables(shard, results), **counts)
