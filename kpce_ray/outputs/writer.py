"""Fills an output shard by shard. A shard counts as done once its receipt is stored."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, get_args

import pyarrow as pa

from kpce_ray.concept_head.expectation import Expectation
from kpce_ray.errors import KpceError
from kpce_ray.outputs.folder import OutputFolder
from kpce_ray.outputs.heads import TYPE_COLUMNS
from kpce_ray.outputs.manifest import OutputManifest, RunSettings
from kpce_ray.outputs.report.tally import ShardTally
from kpce_ray.outputs.tables import CHANGES, SCHEMAS, Tables, read_tables
from kpce_ray.records import Concept, Result, Status, Type
from kpce_ray.storage.files import Location, in_parallel, list_files, read_json, write_bytes, write_json
from kpce_ray.tables.parquet import count_rows, parquet_bytes, read_parquet
from kpce_ray.tables.scratch import at_least_one
from kpce_ray.tables.shards import Shard, text_digest

DRAFT_VERSION = 1
_LISTS: dict[str, Any] = {"concepts": Concept, "candidates": Concept} | dict.fromkeys(["types", *TYPE_COLUMNS], Type)


@dataclass(frozen=True)
class Receipt:
    """What was written for a shard: the rows in each file, counts for the manifest, and a tally for the report.

    A receipt that an earlier release wrote has no tally.
    """

    files: dict[str, int]
    counts: dict[str, int]
    tally: ShardTally | None = None
    format_version: int = OutputFolder.version

    @classmethod
    def read(cls, file: Location) -> "Receipt":
        stored = {"format_version": 1} | read_json(file)
        return cls(**stored | {"tally": ShardTally(**stored["tally"]) if "tally" in stored else None})


@dataclass(frozen=True)
class OutputWriter:
    target: OutputFolder

    def receipts(self, shards: Iterable[str]) -> dict[str, Receipt]:
        """The receipts of those shards that are done in the present format, and whose files are there."""
        written, present = set(list_files(self.target.work / "done")), self.target.places().keys()
        done = [shard for shard in shards if self._note("done", shard).name in written]
        found = in_parallel(lambda it: Receipt.read(self._note("done", it)), done)
        return {
            shard: receipt
            for shard, receipt in zip(done, found, strict=True)
            if receipt.files.keys() <= present and receipt.format_version == self.target.version
        }

    def earlier_rows(self, shard: Shard) -> dict[int, dict[str, Any]]:
        """Stored rows that a shard can reuse, by text digest: a previous output's, or its own in an older format."""
        if (carried := self._note("carried", shard.name, "parquet")).is_file():
            return {row["digest"]: row for row in read_parquet(carried).to_pylist()}
        file = self.target.staged / self._name("entities", shard.name)
        if self._note("done", shard.name).is_file() and file.is_file():
            return dict(zip(map(text_digest, shard.entities), read_parquet(file).to_pylist(), strict=True))
        return {}

    def save_carried(self, shard: str, rows: pa.Table) -> None:
        write_bytes(self._note("carried", shard, "parquet"), parquet_bytes(rows))

    def save(self, shard: str, tables: Tables, **more: int) -> Receipt:
        """Write a shard's tables and its receipt. `more` are extra counts for the manifest, left out if 0."""
        counts = Counter(tables["entities"]["status"].to_pylist()) + Counter(more)
        counts.update({name: len(table) for name, table in tables.items()})
        counts["new_edges"] = tables["edges"]["known"].to_pylist().count(False)
        if len(types := tables["types"]):
            counts["new_types"] = types["known"].to_pylist().count(False)
            counts["typed"] = len(types["entity_id"].unique())
        files = {self._write(name, shard, table): len(table) for name, table in tables.items() if len(table)}
        receipt = Receipt(files, dict(counts), ShardTally.of(tables))
        write_json(self._note("done", shard), asdict(receipt))
        return receipt

    def save_changes(self, changes: Mapping[str, Iterable[pa.Table]]) -> Receipt:
        receipt = Receipt({}, {}, ShardTally())
        for name, tables in changes.items():
            parts = enumerate(at_least_one(tables, CHANGES[name]))
            own = {self._write(name, f"0-{n:06}", table.cast(CHANGES[name])): len(table) for n, table in parts}
            receipt.files.update(own)
            receipt.counts[name.removeprefix("changes/")] = sum(own.values())
        return receipt

    def save_draft(self, shard: str, results: Sequence[Result]) -> None:
        """Keep the first results of a shard that is taking long."""
        write_json(self._note("drafts", shard), {"format_version": DRAFT_VERSION, "results": [*map(asdict, results)]})

    def draft(self, shard: str) -> list[Result]:
        draft = read_json(self._note("drafts", shard))
        return [
            Result(**stored | {key: tuple(kind(**it) for it in stored.get(key, ())) for key, kind in _LISTS.items()})
            for stored in (draft["results"] if draft and draft["format_version"] == DRAFT_VERSION else ())
        ]

    def written(self, files: Iterable[str], table: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Read one table from this job's files, before they are published."""
        places = self.target.places()
        return read_tables([places[file] / file for file in files if file.startswith(f"{table}/")], table, columns)

    def manifest(
        self,
        entities: int,
        rejects: int,
        receipts: Iterable[Receipt],
        settings: RunSettings,
        origin: dict[str, list[str]],
        types: Expectation | None = None,
    ) -> OutputManifest:
        """Check against the files themselves that every record is there, describe the output, and stage its report."""
        files, tallies = dict[str, int](), []
        counts, stored = (
            Counter(dict.fromkeys([*SCHEMAS, "new_edges", "new_types", "typed", *get_args(Status)], 0)),
            Counter[str](),
        )
        for receipt in receipts:
            files |= receipt.files
            counts.update(receipt.counts)
            tallies.append(receipt.tally)
        places = self.target.places()
        found = [file for file in files if file in places]
        for file, rows in zip(found, in_parallel(lambda file: count_rows(places[file] / file), found), strict=True):
            stored[file.partition("/")[0]] += rows
        for table, rows in (
            {name: counts[name] for name in SCHEMAS} | {"entities": entities, "rejects": rejects}
        ).items():
            if stored[table] != rows:
                raise KpceError(
                    f"{self.target.folder} should hold {rows:,} {table}, but {stored[table]:,} were written."
                )
            if not rows:  # An empty table still has a schema.
                files[self._write(table, "empty", SCHEMAS[table].empty_table())] = 0
        totals = {"records": entities + rejects, **counts}
        manifest = OutputManifest(
            format_version=self.target.version,
            fingerprints=self.target.fingerprints,
            settings=settings,
            counts=totals,
            files=dict(sorted(files.items())),
            origin=origin,
            types=types,
        )
        self.target.stage_report(manifest, ShardTally.sum(filter(None, tallies)) if all(tallies) else None)
        return manifest

    def _write(self, table: str, part: str, rows: pa.Table) -> str:
        write_bytes(self.target.staged / self._name(table, part), parquet_bytes(rows))
        return self._name(table, part)

    def _name(self, table: str, part: str) -> str:
        return f"{table}/part-{self.target.job}-{part}.parquet"

    def _note(self, kind: str, shard: str, extension: str = "json") -> Location:
        return self.target.work / kind / f"{self.target.job}-{shard}.{extension}"
