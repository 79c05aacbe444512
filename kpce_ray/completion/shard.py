"""Runs a model over one shard, and writes the shard's files."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kpce_ray.execution.executor import Extract
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.languages.detection import language_of
from kpce_ray.languages.visible import visible
from kpce_ray.outputs.tables import Tables, result_of, shard_tables
from kpce_ray.outputs.writer import OutputWriter, Receipt
from kpce_ray.records import Entity, Result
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
        rows = [self._reusable(it, earlier.get(text_digest(it))) if earlier else None for it in shard.entities]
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

    def _reusable(self, entity: Entity, row: dict[str, Any] | None) -> dict[str, Any] | None:
        """A stored row, unless its language has changed. One from before format 5 gains its language."""
        if (
            not row
            or row["status"] == "no_text"
            or (row.get("language") and entity.language in (None, row["language"]))
        ):
            return row
        text = visible(entity.abstract or "").text
        language = language_of(text, self.model.languages, entity.language)
        may_be_unreadable = row["status"] == "no_concepts" and not text.isascii() and language not in ("en", "zh")
        is_valid = row["language"] == language if row.get("language") else not may_be_unreadable
        return row | {"language": language} if is_valid else None


def tables_of(model: PinnedModel, shard: Shard, results: Sequence[Result]) -> Tables:
    return shard_tables(shard, results, model.threshold, model.type_threshold, model.classes())
