"""Fills an output shard by shard. A shard counts as done once its receipt is stored."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, get_args

import pyarrow as pa

from kpce_ray.concept_head.expectation import Expectation
from kpce_ray.errors import KpceError
from kpce_ray.outputs.folder import OutputFolder
from kpce_ray.outputs.heads import TYPE_COLUMNS
from kpce_ray.outputs.manifest import OutputManifest, RunSettings
from kpce_ray.outputs.names import NAME_COLUMNS, NameGatherer, copy_names
from kpce_ray.outputs.report.findings import Gatherer
from kpce_ray.outputs.report.tally import ShardTally
from kpce_ray.outputs.tables import CHANGES, SCHEMAS, Tables, read_tables
from kpce_ray.records import Concept, Result, Status, Type
from kpce_ray.storage.files import Location, in_parallel, list_files, read_json, write_bytes, write_json
from kpce_ray.tables.parquet import conformed, count_rows, parquet_bytes, read_parquet
from kpce_ray.tables.scratch import at_least_one
from kpce_ray.tables.shards import Shard, text_digest
from kpce_ray.tables.streams import StreamStore, stream_bytes, stream_table

_LISTS: dict[str, Any] = {"concepts": Concept, "candidates": Concept} | dict.fromkeys(["types", *TYPE_COLUMNS], Type)


@dataclass(frozen=True)
class Receipt:
    """What was written for a shard: the rows in each file, counts for the manifest, and a tally for the report.

    A receipt that an earlier release wrote has no tally. `versions` has the ETags of files on S3. `names` has the
    copies for a `StreamStore`, which only travel with a new receipt and are not stored.
    """

    files: dict[str, int]
    counts: dict[str, int]
    tally: ShardTally | None = None
    format_version: int = OutputFolder.version
    versions: dict[str, str] = field(default_factory=dict)
    names: dict[str, bytes] = field(default_factory=dict)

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

    def earlier_rows(self, shard: Shard) -> pa.Table | None:
        """Stored rows that a shard can reuse, with digests: a previous output's, or its own in an older format."""
        if (carried := self._note("carried", shard.name, "arrow")).is_file():
            return stream_table(carried.read_bytes())
        file = self.target.staged / self._name("entities", shard.name)
        if not (self._note("done", shard.name).is_file() and file.is_file()):
            return None
        rows, digests = read_parquet(file), pa.array(map(text_digest, shard.entities), pa.int64())
        return rows if "digest" in rows.column_names else rows.append_column("digest", digests)

    def save_carried(self, shard: str, rows: pa.Table) -> None:
        write_bytes(self._note("carried", shard, "arrow"), stream_bytes(rows))

    def save(self, shard: str, tables: Tables, **more: int) -> Receipt:
        """Write a shard's tables and its receipt. `more` are extra counts for the manifest, left out if 0."""
        counts = Counter(tables["entities"]["status"].to_pylist()) + Counter(more)
        counts.update({name: len(table) for name, table in tables.items()})
        counts["new_edges"] = tables["edges"]["known"].combine_chunks().false_count
        if len(types := tables["types"]):
            counts["new_types"] = types["known"].combine_chunks().false_count
            counts["typed"] = len(types["entity_id"].unique())
        filled = {self._name(name, shard): name for name, table in tables.items() if len(table)}
        written = zip(filled, in_parallel(lambda file: self._write(file, tables[filled[file]]), filled), strict=True)
        files, versions = {file: len(tables[name]) for file, name in filled.items()}, {k: v for k, v in written if v}
        receipt = Receipt(files, dict(counts), ShardTally.of(tables), versions=versions)
        write_json(self._note("done", shard), asdict(receipt))
        names = {file: copy_names(name, tables[name]) for file, name in filled.items() if name in NAME_COLUMNS}
        return replace(receipt, names=names)

    def save_changes(self, changes: Mapping[str, Iterable[pa.Table]]) -> Receipt:
        receipt = Receipt({}, {}, ShardTally())
        for name, tables in changes.items():
            receipt.counts[key := name.removeprefix("changes/")] = 0
            for number, table in enumerate(at_least_one(tables, CHANGES[name])):
                self._write(file := self._name(name, f"0-{number:06}"), table.cast(CHANGES[name]))
                receipt.files[file] = len(table)
                receipt.counts[key] += len(table)
        return receipt

    def save_draft(self, shard: str, rows: pa.Table) -> None:
        """Keep the first rows of a shard that is taking long."""
        write_bytes(self._note("drafts", shard, "parquet"), parquet_bytes(rows))

    def draft(self, shard: str) -> pa.Table:
        """A shard's draft, which may be empty."""
        file = self._note("drafts", shard, "parquet")
        return (
            conformed(read_parquet(file), SCHEMAS["entities"]) if file.is_file() else SCHEMAS["entities"].empty_table()
        )

    def drafted_results(self, shard: str) -> list[Result]:
        """A draft as releases up to 0.7.0 stored it: the first results, without their entities' ids."""
        return [
            Result(**stored | {key: tuple(kind(**it) for it in stored.get(key, ())) for key, kind in _LISTS.items()})
            for stored in (read_json(self._note("drafts", shard)) or {}).get("results", ())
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
        names: StreamStore | None = None,
    ) -> OutputManifest:
        """Check against the files themselves that every record is there, describe the output, and stage its report."""
        files, versions, tallies = dict[str, int](), dict[str, str](), []
        counts, stored = (
            Counter(dict.fromkeys([*SCHEMAS, "new_edges", "new_types", "typed", *get_args(Status)], 0)),
            Counter[str](),
        )
        for receipt in receipts:
            files |= receipt.files
            versions |= receipt.versions
            counts.update(receipt.counts)
            tallies.append(receipt.tally)
        listed = self.target.listing()
        places = {file: place for file, (place, _) in listed.items()}
        # A file whose ETag is still the one that it was written with has the same content, and need not be opened.
        found = {file: files[file] for file, version in versions.items() if listed.get(file, (0, 0))[1] == version}
        doubtful = [file for file in files if file in listed and file not in found]
        found.update(zip(doubtful, in_parallel(lambda file: count_rows(places[file] / file), doubtful), strict=True))
        for file, rows in found.items():
            stored[file.partition("/")[0]] += rows
        for table, rows in (
            {name: counts[name] for name in SCHEMAS} | {"entities": entities, "rejects": rejects}
        ).items():
            if stored[table] != rows:
                raise KpceError(
                    f"{self.target.folder} should hold {rows:,} {table}, but {stored[table]:,} were written."
                )
            if not rows:  # An empty table still has a schema.
                self._write(file := self._name(table, "empty"), SCHEMAS[table].empty_table())
                files[file] = 0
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
        gatherer = NameGatherer(manifest, places, names) if names else Gatherer(manifest, places)
        self.target.stage_report(gatherer, ShardTally.sum(filter(None, tallies)) if all(tallies) else None)
        return manifest

    def _write(self, file: str, rows: pa.Table) -> str | None:
        return write_bytes(self.target.staged / file, parquet_bytes(rows))

    def _name(self, table: str, part: str) -> str:
        return f"{table}/part-{self.target.job}-{part}.parquet"

    def _note(self, kind: str, shard: str, extension: str = "json") -> Location:
        return self.target.work / kind / f"{self.target.job}-{shard}.{extension}"
