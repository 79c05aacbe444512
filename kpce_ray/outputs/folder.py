"""An output folder's life: begun, filled shard by shard, and published by its manifest.

File names follow from the job and the shard alone, so work that is done twice is stored once.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import pyarrow as pa

from kpce_ray.errors import DamagedError, KpceError, damage_in
from kpce_ray.outputs.report import MARK, REPORT, report_page
from kpce_ray.outputs.tables import (
    CHANGES,
    FORMAT_VERSION,
    REBUILD,
    SCHEMAS,
    Receipt,
    Tables,
    count_rows,
    parquet_bytes,
    read_parquet,
    read_tables,
    write_shard,
    write_table,
)
from kpce_ray.records import Concept, Result, Status
from kpce_ray.stopping import postponed
from kpce_ray.storage.files import (
    WORK,
    Location,
    fingerprint,
    in_parallel,
    is_half_written,
    list_files,
    move,
    read_json,
    remove,
    remove_all,
    remove_if_empty,
    write_bytes,
    write_json,
)
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.scratch import at_least_one
from kpce_ray.tables.shards import Shard, text_digest

DRAFT_VERSION = 1
MANIFEST = "manifest.json"
_JOB = f"{WORK}/job.json"
_OUR_FILE = re.compile(r"[\w/]+/\.?part-[0-9a-f]{12}-(\d+-\d+|empty)\.parquet(\.\w+\.tmp)?")


_OUR_WORK = re.compile(
    r"(done|drafts|carried)/[0-9a-f]{12}-\d+-\d+\.(json|parquet)|[0-9a-f]{12}-(manifest\.json|report\.html)"
    rf"|{_OUR_FILE.pattern}"
)
_STAGED_MANIFEST = re.compile(r"[0-9a-f]{12}-manifest\.json")
_WORK_FOLDERS = "done", "drafts", "carried", *SCHEMAS, *CHANGES, "changes", ""


def read_manifest(out: Location, rebuilding: bool = False) -> dict[str, Any] | None:
    """When `rebuilding`, a damaged manifest of ours counts as none."""
    try:
        return _checked_manifest(out)
    except DamagedError:
        if rebuilding and any(map(_OUR_FILE.fullmatch, _table_files(out))):
            return None
        raise


def _checked_manifest(out: Location) -> dict[str, Any] | None:
    manifest = read_json(out / MANIFEST, REBUILD)
    if manifest is None:
        return None
    if not isinstance(manifest, dict) or not {"format_version", "fingerprints", "files"} <= manifest.keys():
        raise KpceError(f"{out / MANIFEST} belongs to another program. Choose another --out.")
    with damage_in(out / MANIFEST, REBUILD):
        if manifest["format_version"] > FORMAT_VERSION:
            raise KpceError(f"{out} has output format {manifest['format_version']}. Upgrade kpce-ray to open it.")
        if not all(isinstance(manifest[part], dict) for part in ("fingerprints", "files", "counts", "settings")):
            raise ValueError("a part of it is not an object")
    return manifest


def holds_output(out: Location, overwrite: bool) -> bool:
    """Whether a job, finished or not, has written here. Files that no job wrote are an error."""
    files = [file for file in _table_files(out) if "/." not in file and not file.startswith("changes/")]
    report = REPORT if (out / REPORT).is_file() and MARK not in (out / REPORT).read_bytes() else None
    if foreign := next((file for file in files if not _OUR_FILE.fullmatch(file)), report):
        raise KpceError(
            f"{out / foreign} is not from kpce, and would mix with its output. Move it, or choose another --out."
        )
    return bool(jobs_in(out, overwrite) or files)


def jobs_in(out: Location, overwrite: bool) -> list[dict[str, str]]:
    """The fingerprints of the folder's unfinished job and of its finished one, where it has them."""
    manifest = read_manifest(out, overwrite)
    return [job for job in (_begun_job(out), manifest and manifest["fingerprints"]) if job]


def _begun_job(out: Location) -> dict[str, str] | None:
    advice = "Move it, or choose another --out."
    job = read_json(out / _JOB, advice)
    if job is not None and not (isinstance(job, dict) and {"input", "model", "settings"} <= job.keys()):
        raise KpceError(f"{out / _JOB} is not from kpce, which keeps its unfinished work there. {advice}")
    return job


def is_half_published(out: Location) -> bool:
    return any(map(_STAGED_MANIFEST.fullmatch, list_files(out / WORK)))


def finish_publishing(out: Location) -> None:
    """Put a staged output in the place of the old one. Whoever finds this half done can take it up.

    The old files go before any new one comes, so a glob never sees both. On disk, a signal waits for the swap.
    """
    staged = set(list_files(out / WORK))
    for name in filter(_STAGED_MANIFEST.fullmatch, staged):
        manifest, report = read_json(out / WORK / name), name.removesuffix(MANIFEST) + REPORT
        with postponed() if isinstance(out, Path) else nullcontext():
            remove(out / MANIFEST)
            _remove_unlisted(out, manifest)
            in_parallel(lambda file: move(out / WORK / file, out / file), staged & manifest["files"].keys())
            if report in staged:
                move(out / WORK / report, out / REPORT)
            move(out / WORK / name, out / MANIFEST)
            _remove_work(out)


def _remove_unlisted(out: Location, manifest: dict[str, Any] | None) -> None:
    remove_all(out, filter(_OUR_FILE.fullmatch, _table_files(out).difference(manifest["files"] if manifest else ())))


def _remove_work(out: Location) -> None:
    """Only what jobs wrote. Users may have files of their own there."""
    remove_all(
        out / WORK, [name for name in list_files(out / WORK) if _OUR_WORK.fullmatch(name) or is_half_written(name)]
    )
    remove(out / _JOB)
    remove_if_empty(out / WORK, *_WORK_FOLDERS)


def shard_of(file: str) -> str:
    return file.split("-", 2)[2].removesuffix(".parquet")


def _table_files(folder: Location) -> set[str]:
    return {f"{table}/{name}" for table in (*SCHEMAS, "changes") for name in list_files(folder / table)}


@dataclass(frozen=True)
class Output:
    """One job's view of an output folder. `fingerprints` say what its result depends on."""

    folder: Location
    fingerprints: dict[str, str]

    def begin(self, overwrite: bool) -> dict[str, Any] | None:
        """Start or resume the job. Return its manifest if it has finished already."""
        finish_publishing(self.folder)
        occupied = holds_output(self.folder, overwrite)
        manifest, begun = read_manifest(self.folder, overwrite), _begun_job(self.folder)
        if manifest and manifest["fingerprints"] == self.fingerprints:
            if not (faults := self._faults(manifest["files"], thorough=overwrite)):
                _remove_unlisted(self.folder, manifest)
                if begun in (None, self.fingerprints):
                    _remove_work(self.folder)
                if not (self.folder / REPORT).is_file():
                    write_bytes(self.folder / REPORT, report_page(manifest, self._places()))
                return manifest
            if not overwrite:
                raise next(iter(faults.values()))
        if manifest is None:
            remove(self.folder / MANIFEST)
        if begun != self.fingerprints:
            if occupied and not overwrite:
                other = manifest["fingerprints"] if manifest else begun or {}
                changed = [key for key in self.fingerprints | other if other.get(key) != self.fingerprints.get(key)]
                raise KpceError(
                    f"{self.folder} holds the output of a run with different {' and '.join(changed)}. "
                    "Choose another --out, or pass --overwrite to replace it."
                )
            _remove_unlisted(self.folder, manifest)
            _remove_work(self.folder)
            write_json(self.folder / _JOB, self.fingerprints)
        elif overwrite:  # A shard whose file has gone is done again.
            own = [file for file in _table_files(self._stage) if f"/part-{self._job}-" in file and "/." not in file]
            remove_all(self._stage, self._faults(dict.fromkeys(own), thorough=False, folder=self._stage))
        return None

    def receipts(self, shards: Iterable[str]) -> dict[str, Receipt]:
        """The receipts of those shards that are done, and whose files are there."""
        written = set(list_files(self.folder / WORK / "done"))
        done = [shard for shard in shards if self._note("done", shard).name in written]
        present = _table_files(self.folder) | _table_files(self.folder / WORK)
        receipts = zip(done, in_parallel(self._receipt, done), strict=True)
        return {
            shard: it for shard, it in receipts if it.files.keys() <= present and it.format_version == FORMAT_VERSION
        }

    def earlier_rows(self, shard: Shard) -> dict[int, dict[str, Any]]:
        """Rows of `entities` that spare the model, by digest: a previous output's, or its own in an older format."""
        if (carried := self._carried(shard.name)).is_file():
            return {row["digest"]: row for row in read_parquet(carried).to_pylist()}
        file = self._stage / f"entities/part-{self._job}-{shard.name}.parquet"
        if self._note("done", shard.name).is_file() and file.is_file():
            return dict(zip(map(text_digest, shard.entities), read_parquet(file).to_pylist(), strict=True))
        return {}

    def save_carried(self, shard: str, rows: pa.Table) -> None:
        write_bytes(self._carried(shard), parquet_bytes(rows))

    def written(self, files: Iterable[str], table: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Those of some files that are of one table, before they are published."""
        places = self._places()
        return read_tables([places[file] / file for file in files if file.startswith(f"{table}/")], table, columns)

    def save_changes(self, changes: dict[str, Iterable[pa.Table]]) -> Receipt:
        receipt = Receipt({}, {})
        for name, tables in changes.items():
            own, schema = {}, CHANGES[name]
            for number, table in enumerate(at_least_one(tables, schema)):
                own[file := f"{name}/part-{self._job}-0-{number:06}.parquet"] = len(table)
                write_bytes(self._stage / file, parquet_bytes(table.cast(schema)))
            receipt.files.update(own)
            receipt.counts[name.removeprefix("changes/")] = sum(own.values())
        return receipt

    def save(self, shard: str, tables: Tables, **counts: int) -> Receipt:
        receipt = write_shard(self._stage, f"{self._job}-{shard}", tables)
        receipt.counts.update(+Counter(counts))
        write_json(self._note("done", shard), asdict(receipt))
        return receipt

    def save_draft(self, shard: str, results: Sequence[Result]) -> None:
        """Keep the first results of a shard that is taking long."""
        write_json(self._note("drafts", shard), {"format_version": DRAFT_VERSION, "results": [*map(asdict, results)]})

    def draft(self, shard: str) -> list[Result]:
        draft = read_json(self._note("drafts", shard))
        return [
            Result(**fields | {key: tuple(Concept(**c) for c in fields[key]) for key in ("concepts", "candidates")})
            for fields in (draft["results"] if draft and draft["format_version"] == DRAFT_VERSION else ())
        ]

    def publish(
        self, entities: int, rejects: int, receipts: Iterable[Receipt], fields: dict[str, Any], confirm: Confirm
    ) -> dict[str, Any]:
        """Check that every record is accounted for, and then replace any older output. `fields` join the manifest."""
        files: dict[str, int] = {}
        counts = Counter(dict.fromkeys([*SCHEMAS, "new_edges", *get_args(Status)], 0))
        for receipt in receipts:
            files |= receipt.files
            counts.update(receipt.counts)
        stored = self._stored_rows(files.keys())
        for table, rows in {"entities": entities, "rejects": rejects, "edges": counts["edges"]}.items():
            if stored[table] != rows:
                raise KpceError(f"{self.folder} should hold {rows:,} {table}, but {stored[table]:,} were written.")
            if not rows:  # An empty table still has a schema.
                files[write_table(self._stage, table, f"{self._job}-empty", [])] = 0
        manifest = {
            "format_version": FORMAT_VERSION,
            "fingerprints": self.fingerprints,
            **fields,
            "counts": {"records": entities + rejects, **counts},
            "files": dict(sorted(files.items())),
        }
        write_bytes(self.folder / WORK / f"{self._job}-{REPORT}", report_page(manifest, self._places()))
        confirm()
        write_json(self.folder / WORK / f"{self._job}-{MANIFEST}", manifest)
        finish_publishing(self.folder)
        return manifest

    @cached_property
    def _job(self) -> str:
        return fingerprint(self.fingerprints)[:12]

    @cached_property
    def _stage(self) -> Location:
        """Where new files go: out of sight while an older output is still the published one."""
        return self.folder / WORK if (self.folder / MANIFEST).is_file() else self.folder

    def _note(self, kind: str, shard: str) -> Location:
        return self.folder / WORK / kind / f"{self._job}-{shard}.json"

    def _receipt(self, shard: str) -> Receipt:
        return Receipt(**{"format_version": 1} | read_json(self._note("done", shard)))

    def _carried(self, shard: str) -> Location:
        return self.folder / WORK / "carried" / f"{self._job}-{shard}.parquet"

    def _places(self) -> dict[str, Location]:
        """The folder that each file is in."""
        places = dict.fromkeys(_table_files(self.folder), self.folder)
        return places | dict.fromkeys(_table_files(self.folder / WORK), self.folder / WORK)

    def _stored_rows(self, files: Iterable[str]) -> Counter[str]:
        """Each table's rows, as the files themselves give them."""
        places = self._places()
        found = [file for file in files if file in places]
        stored = Counter[str]()
        for file, rows in zip(found, in_parallel(lambda file: count_rows(places[file] / file), found), strict=True):
            stored[file.partition("/")[0]] += rows
        return stored

    def _faults(
        self, files: Mapping[str, int | None], thorough: bool, folder: Location | None = None
    ) -> dict[str, DamagedError]:
        """What is wrong with some files, given their rows where those are known. `thorough` reads every byte."""

        def fault(name: str) -> DamagedError | None:
            file = (folder or self.folder) / name
            try:
                rows = len(read_parquet(file)) if thorough else count_rows(file)
            except DamagedError as error:
                return error
            return None if files[name] in (None, rows) else DamagedError(file, "its rows have changed", REBUILD)

        return {name: error for name, error in zip(files, in_parallel(fault, files), strict=True) if error}
