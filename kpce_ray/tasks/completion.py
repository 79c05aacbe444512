"""Completes one shard after another."""

import time

from kpce_ray.data.output import Output
from kpce_ray.data.shards import Shard
from kpce_ray.data.tables import Receipt, shard_tables
from kpce_ray.inference.batching import entity_batches
from kpce_ray.records import ExtractBatches


def complete_shard(
    shard: Shard, extract: ExtractBatches, batch_entities: int, output: Output, save_seconds: float
) -> Receipt:
    """Write a shard's files. With a slow model or long abstracts, drafts keep the work on the way there."""
    results, saved_at = output.draft(shard.name), time.monotonic()
    for found in extract(entity_batches(shard.entities[len(results) :], batch_entities)):
        results += found
        if time.monotonic() - saved_at >= save_seconds and len(results) < len(shard.entities):
            output.save_draft(shard.name, results)
            saved_at = time.monotonic()
    return output.save(shard.name, shard_tables(shard, results))
