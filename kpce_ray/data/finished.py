"""Reads an output that has its manifest, and writes it again at another threshold."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.data.output import Output, read_manifest, shard_of
from kpce_ray.data.tables import Tables, edges_of, read_parquet
from kpce_ray.errors import KpceError
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import Location, fingerprint, in_parallel
from kpce_ray.storage.locks import exclusive

_FILES_AT_ONCE = 32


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

    def entities(self) -> Iterator[pa.Table]:
        """The table of entities, a few files at a time."""
        for files in _batches([file for file in self.manifest["files"] if file.startswith("entities/")]):
            yield pa.concat_tables(in_parallel(lambda file: read_parquet(self.folder / file), files))

    def rethreshold(self, threshold: float, out: Location, overwrite: bool, on_progress: OnProgress) -> dict[str, Any]:
        """Write what `kpce complete` would at a threshold, from the stored candidates. Return its manifest."""
        settings = self.manifest["settings"]
        floor = min(settings["candidate_floor"], self.threshold)
        if not floor <= threshold <= 2:
            raise KpceError(f"{self.folder} keeps the scores from {floor:g} up, so it has no threshold {threshold:g}.")
        settings = settings | {"threshold": threshold}
        output = Output(out, self.manifest["fingerprints"] | {"settings": fingerprint(settings)})
        shards = defaultdict(list)
        for file, rows in self.manifest["files"].items():
            if rows and not file.startswith("edges/"):
                shards[shard_of(file)].append(file)
        with exclusive(out) as confirm:
            if manifest := output.begin(overwrite):
                return manifest
            receipts = output.receipts(shards)
            for names in _batches([name for name in shards if name not in receipts]):
                confirm()
                saved = in_parallel(lambda name: output.save(name, self._tables(shards[name], threshold)), names)
                receipts.update(zip(names, saved, strict=True))
                on_progress("Applying the threshold", len(receipts), len(shards))
            counts = self.manifest["counts"]
            return output.publish(counts["entities"], counts["rejects"], receipts.values(), settings, confirm)

    def _tables(self, files: list[str], threshold: float) -> Tables:
        tables: Tables = {"edges": [], "entities": [], "rejects": []}
        tables |= {file.partition("/")[0]: read_parquet(self.folder / file).to_pylist() for file in files}
        for entity in tables["entities"]:
            edges = edges_of(entity, [found for found in entity["candidates"] if found["score"] >= threshold])
            tables["edges"] += edges
            if entity["status"] in ("ok", "no_concepts"):
                entity["status"] = "ok" if edges else "no_concepts"
        return tables


def rows_of(entities: pa.Table, ids: Collection[str]) -> list[dict[str, Any]]:
    return entities.filter(pc.is_in(entities["entity_id"], pa.array(list(ids), pa.string()))).to_pylist()


def _batches(names: Sequence[str]) -> Iterator[Sequence[str]]:
    return (names[start : start + _FILES_AT_ONCE] for start in range(0, len(names), _FILES_AT_ONCE))
