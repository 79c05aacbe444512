"""Last month's output: the results that still hold, and the edges that come and go."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pyarrow as pa

from kpce_ray.data.finished import Finished
from kpce_ray.data.output import Output
from kpce_ray.data.scratch import Scratch, keyed, scratch, with_keys
from kpce_ray.data.tables import ADDED, KEPT, REMOVED, RESULT_COLUMNS, SCHEMAS, Receipt, select
from kpce_ray.errors import KpceError
from kpce_ray.storage.files import in_parallel

_ALWAYS_ALLOWED = 10
_CHANGES = {
    ADDED: "fresh ANTI JOIN stale USING (entity_id, key)",
    REMOVED: "stale SEMI JOIN read USING (entity_id) ANTI JOIN fresh USING (entity_id, key)",
    KEPT: "stale ANTI JOIN read USING (entity_id)",
}


@dataclass(frozen=True)
class Refresh:
    """`texts` will hold the digests of each shard's entities. `max_removed` is a share of the previous edges."""

    previous: Finished
    max_removed: float
    texts: dict[str, np.ndarray]

    def is_of(self, model: str) -> bool:
        return self.previous.manifest["fingerprints"]["model"] == model

    def can_reuse(self, model: str, settings: Mapping[str, Any]) -> bool:
        """Candidates hold at any threshold above their floor, and CPUs and GPUs differ only by rounding."""

        def decisive(values: Mapping[str, Any]) -> list[Any]:
            return [min(values["candidate_floor"], values["threshold"]), values["max_chars"], values.get("max_topics")]

        manifest = self.previous.manifest
        return (
            self.is_of(model)
            and manifest["format_version"] > 1
            and decisive(manifest["settings"]) == decisive(settings)
        )

    def carry(self, shards: Iterable[str], output: Output) -> None:
        """Leave each shard the previous results of its entities, wherever in the input those were."""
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

    def changes(self, output: Output, receipts: Iterable[Receipt]) -> Receipt:
        """Write the edges that are added, removed and kept. An entity that has no readable text loses none."""
        files, edges = [file for receipt in receipts for file in receipt.files], keyed(SCHEMAS["edges"])
        with scratch() as db:
            db.load("stale", edges, map(with_keys, self.previous.standing_edges()))
            db.load("fresh", edges, map(with_keys, output.written(files, "edges")))
            columns = ["entity_id", "status"]
            db.load("entities", select("entities", columns), output.written(files, "entities", columns))
            db.run("CREATE VIEW read AS FROM entities WHERE status NOT IN ('no_text', 'unreadable_text')")
            self._check(db)
            query = "SELECT * EXCLUDE (key) FROM {} ORDER BY entity_id, key"
            return output.save_changes({name: db.tables(query.format(rows)) for name, rows in _CHANGES.items()})

    def _check(self, db: Scratch) -> None:
        removed, before = db.count(_CHANGES[REMOVED]), db.count("stale")
        if removed > max(self.max_removed * before, _ALWAYS_ALLOWED):
            some = db.run(f"SELECT entity_id, concept FROM {_CHANGES[REMOVED]} ORDER BY hash(entity_id, key) LIMIT 5")
            raise KpceError(
                f"This run would remove {removed:,} of the {before:,} edges of {self.previous.folder}, among them:"
                + "".join(f"\n  {entity[:80]} is a {concept}" for entity, concept in some)
                + "\nIf that is right, run again with --confirm-removals. The work so far is kept."
            )


def _runs(table: pa.Table) -> Iterable[tuple[int, pa.Table]]:
    shards, starts, counts = np.unique(table["shard"].to_numpy(), return_index=True, return_counts=True)
    return zip(shards.tolist(), map(table.slice, starts, counts), strict=True)
