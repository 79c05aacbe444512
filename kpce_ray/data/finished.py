"""Reads an output that has its manifest, and writes it again at another threshold."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.data.output import Output, read_manifest, shard_of
from kpce_ray.data.scratch import in_batches
from kpce_ray.data.tables import KEPT, Tables, edges_of, files_of, read_parquet, read_tables, status_of
from kpce_ray.errors import KpceError
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import Location, fingerprint, in_parallel
from kpce_ray.storage.locks import exclusive

_SHARDS_AT_ONCE = 32


@dataclass(frozen=True)
class Finished:
    folder: Location
    manifest: dict[str, Any]

    @classmethod
    def open(cls, folder: Location) -> "Finished":
        manifest = read_manifest(folder)
        if manifest is None or "threshold" not in manifest.get("settings", {}):
            raise KpceError(f"{folder} is not a finished output. `kpce complete` writes one.")
        return cls(folder, manifest)

    @property
    def threshold(self) -> float:
        return self.manifest["settings"]["threshold"]

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.manifest["fingerprints"])

    def table(self, name: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
        return read_tables(files_of(self.folder, self.manifest["files"], name), name, columns)

    def standing_edges(self) -> Iterator[pa.Table]:
        """Its own edges, and those that it keeps for entities whose text has gone."""
        return chain(self.table("edges"), self.table(KEPT))

    def rethreshold(self, threshold: float, out: Location, overwrite: bool, on_progress: OnProgress) -> dict[str, Any]:
        """Write what `kpce complete` would at a threshold, from the stored candidates. Return its manifest."""
        settings = self.manifest["settings"]
        floor = min(settings["candidate_floor"], self.threshold)
        if not floor <= threshold <= 2:
            raise KpceError(f"{self.folder} keeps the scores from {floor:g} up, so it has no threshold {threshold:g}.")
        settings = settings | {"threshold": threshold}
        # What a refresh added and removed holds at its own threshold only, so the result is no refresh.
        renamed = {"kept" if key == "previous" else key: value for key, value in self.manifest["fingerprints"].items()}
        output = Output(out, renamed | {"settings": fingerprint(settings)})
        shards = defaultdict(list)
        for file, rows in self.manifest["files"].items():
            if rows and file.startswith(("entities/", "rejects/")):
                shards[shard_of(file)].append(file)
        with exclusive(out) as confirm:
            if manifest := output.begin(overwrite):
                return manifest
            receipts = output.receipts(shards)
            for names in in_batches([name for name in shards if name not in receipts], _SHARDS_AT_ONCE):
                confirm()
                saved = in_parallel(lambda name: output.save(name, self._tables(shards[name], threshold)), names)
                receipts.update(zip(names, saved, strict=True))
                on_progress("Applying the threshold", len(receipts), len(shards))
            counts = self.manifest["counts"]
            if "kept" in counts:
                kept = (table.filter(pc.field("score") >= threshold) for table in self.table(KEPT))
                receipts[KEPT] = output.save_changes({KEPT: kept})
            return output.publish(counts["entities"], counts["rejects"], receipts.values(), settings, confirm)

    def _tables(self, files: list[str], threshold: float) -> Tables:
        tables: Tables = {"edges": [], "entities": [], "rejects": []}
        tables |= {file.partition("/")[0]: read_parquet(self.folder / file).to_pylist() for file in files}
        for entity in tables["entities"]:
            edges = edges_of(entity, [found for found in entity["candidates"] if found["score"] >= threshold])
            tables["edges"] += edges
            entity["status"] = status_of(entity, bool(edges))
        return tables


def rows_of(entities: pa.Table, ids: Collection[str]) -> list[dict[str, Any]]:
    return entities.filter(pc.is_in(entities["entity_id"], pa.array(list(ids), pa.string()))).to_pylist()
