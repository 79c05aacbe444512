"""Runs a model over one shard, and writes the shard's files."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from kpce_ray.completion.reuse import own_language, reused_rows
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
        some_declare = "languages" in self.output.target.fingerprints
        reused, parts = reused_rows(shard.entities, stored, self.model, some_declare) if stored else ([], [])
        todo = sorted({*range(len(shard.entities))}.difference(reused))
        if entities := [shard.entities[place] for place in todo]:
            parts += self._extracted(shard.name, entities, self._draft(shard.name, entities, not stored), extract)
        rows = joined_rows(parts).take(np.argsort(reused + todo)) if reused else joined_rows(parts)
        counts = {"reused": len(reused), "on_gpus": len(todo) * self.on_gpu}
        return shard.name, self.output.save(shard.name, tables_of(self.model, rows, shard.rejects), **counts)

    def _draft(self, shard: str, entities: Sequence[Entity], is_whole: bool) -> pa.Table:
        """The drafted rows, if they are surely those of the first entities. Results without ids need a whole shard."""
        if not len(rows := self.output.draft(shard)) and is_whole and (results := self.output.drafted_results(shard)):
            found = (
                replace(it, language=own_language(e, self.model)) for e, it in zip(entities, results, strict=False)
            )
            rows = rows_of(self.model, entities[: len(results)], [*found])
        return rows if rows["entity_id"].to_pylist() == [it.id for it in entities[: len(rows)]] else rows[:0]

    def _extracted(self, shard: str, entities: Sequence[Entity], draft: pa.Table, extract: Extract) -> list[pa.Table]:
        """The entities' rows, in parts. A slow shard saves drafts of them on the way."""
        parts, done, saved_at = [draft], len(draft), time.monotonic()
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
