"""A refresh: it reuses a previous output's results for unchanged entities, and lists the edges added and removed."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.decisions.discovery import GraphDecisions
from kpce_ray.errors import KpceError
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.outputs.changes import Changes
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.tables import RESULT_COLUMNS, select
from kpce_ray.outputs.writer import OutputWriter, Receipt
from kpce_ray.storage.files import Location, in_parallel
from kpce_ray.tables.scratch import scratch
from kpce_ray.tables.shards import Shard, text_digest

_ALWAYS_ALLOWED = 10


@dataclass(frozen=True)
class Refresh:
    """A refresh of `previous`, which may remove the share `max_removed` of its edges. The survey fills in `texts`.

    `least_before` is the previous output's calibrated threshold, or 0. Its edges below that score are ignored.
    """

    previous: FinishedOutput
    max_removed: float
    origin: dict[str, list[str]]
    least_before: float
    texts: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(
        cls, previous: FinishedOutput, out: Location, max_removed: float, given: Location | None = None
    ) -> "Refresh":
        decisions = GraphDecisions(previous, given)
        decisions.secure()
        return cls(previous, max_removed, decisions.origin(out), previous.calibrated_threshold or 0)

    def with_threshold(self, model: PinnedModel) -> PinnedModel:
        """Give the model the previous output's threshold, if it made that output and no threshold is set."""
        if self.previous.manifest.fingerprints["model"] != model.fingerprint or model.settings.threshold:
            return model
        threshold = self.least_before or self.previous.threshold
        return replace(model, threshold=threshold, settings=replace(model.settings, threshold=threshold))

    def can_reuse(self, job: dict[str, str], settings: Mapping[str, Any]) -> bool:
        """Whether the previous candidates are valid for this job. Its threshold and its device may differ."""

        def decisive(values: Mapping[str, Any]) -> list[Any]:
            return [min(values["candidate_floor"], values["threshold"]), values["max_chars"], values.get("max_topics")]

        manifest = self.previous.manifest
        return (
            all(manifest.fingerprints.get(key) == job.get(key) for key in ("model", "algorithm"))
            and manifest.format_version > 1
            and decisive(manifest.settings) == decisive(settings)
        )

    def carry(self, shards: Iterable[str], output: OutputWriter) -> None:
        """Store with each shard the previous results of its unchanged entities, even if they have moved shard."""
        names, schema = sorted(shards), select("entities", RESULT_COLUMNS)
        asked = pa.schema({"shard": pa.int64(), "digest": pa.int64()})
        with scratch() as db:
            db.load("old", schema, self.previous.table("entities", RESULT_COLUMNS))
            parts = [pa.table([np.full(len(self.texts[it]), n), self.texts[it]], asked) for n, it in enumerate(names)]
            db.load("asked", asked, [pa.concat_tables(parts)])
            query = """
                SELECT shard, old.* FROM (SELECT DISTINCT * FROM asked)
                JOIN (SELECT digest, min(rowid) AS place FROM old GROUP BY digest) USING (digest)
                JOIN old ON old.rowid = place ORDER BY shard
            """
            runs = (run for table in db.tables(query) for run in _runs(table))
            found = ((n, pa.concat_tables(part for _, part in group)) for n, group in groupby(runs, lambda it: it[0]))
            in_parallel(
                lambda it: output.save_carried(names[it[0]], it[1].drop_columns("shard").cast(schema)), found, 64
            )

    def changes(self, output: OutputWriter, receipts: Iterable[Receipt]) -> Receipt:
        """Write the edges that are added, removed and kept. Too many removals are an error."""
        before = (table.filter(pc.field("score") >= self.least_before) for table in self.previous.standing_edges())
        with scratch() as db:
            changes = Changes(db, output, receipts, before)
            changes.follow_ids(self.previous)
            removed, total, some = changes.removals()
            if removed > max(self.max_removed * total, _ALWAYS_ALLOWED):
                raise KpceError(
                    f"This run would remove {removed:,} of the {total:,} edges of {self.previous.folder}, among them:"
                    + "".join(f"\n  {entity[:80]} is a {concept}" for entity, concept in some)
                    + "\nIf that is right, run again with --confirm-removals. The work so far is kept."
                )
            return changes.save()


def text_digests(shard: Shard) -> dict[str, np.ndarray]:
    """The digest of each entity's text in a shard, under the shard's name. The survey adds it to `Refresh.texts`."""
    return {shard.name: np.array([*map(text_digest, shard.entities)], np.int64)}


def _runs(table: pa.Table) -> Iterable[tuple[int, pa.Table]]:
    shards, starts, counts = np.unique(table["shard"].to_numpy(), return_index=True, return_counts=True)
    return zip(shards.tolist(), map(table.slice, starts, counts), strict=True)
