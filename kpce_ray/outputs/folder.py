"""An output's folder: which of its files are ours, and how a new output replaces an old one."""

import re
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from functools import cached_property, partial
from pathlib import Path

from kpce_ray.errors import REBUILD, DamagedError, KpceError
from kpce_ray.outputs.manifest import OutputManifest
from kpce_ray.outputs.report.findings import Gatherer, Provenance
from kpce_ray.outputs.report.page import MARK, REPORT, report_page
from kpce_ray.outputs.report.tally import ShardTally
from kpce_ray.outputs.tables import CHANGES, SCHEMAS
from kpce_ray.stopping import postponed
from kpce_ray.storage.files import (
    WORK,
    Location,
    copy,
    fingerprint,
    in_parallel,
    is_half_written,
    list_files,
    list_versions,
    move,
    read_json,
    remove,
    remove_all,
    remove_if_empty,
    write_bytes,
    write_json,
)
from kpce_ray.storage.lifecycle import StoredResult
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.parquet import count_rows, read_parquet

MANIFEST = "manifest.json"
_OUR_FILE = re.compile(r"[\w/]+/\.?part-[0-9a-f]{12}-(\d+-\d+|empty)\.parquet(\.\w+\.tmp)?")
_OUR_WORK = re.compile(
    r"(done|drafts|carried)/[0-9a-f]{12}-\d+-\d+\.(json|parquet)|[0-9a-f]{12}-(manifest\.json|report\.html)"
    rf"|{_OUR_FILE.pattern}"
)
_STAGED_MANIFEST = re.compile(r"[0-9a-f]{12}-manifest\.json")
_WORK_FOLDERS = "done", "drafts", "carried", *SCHEMAS, *CHANGES, "changes", ""


@dataclass(frozen=True)
class OutputFolder(StoredResult[OutputManifest]):
    """An output's folder. File names depend only on the job and the shard, so repeated work is stored once."""

    provenance: Provenance = field(default_factory=Provenance)

    manifest, manifest_type, kind, command, version = MANIFEST, OutputManifest, "an output", "complete", 5

    @property
    def work(self) -> Location:
        return self.folder / WORK

    @cached_property
    def job(self) -> str:
        """A short hash of the job's fingerprints, which is part of the name of each of its files."""
        return fingerprint(self.fingerprints)[:12]

    @cached_property
    def staged(self) -> Location:
        """The folder for new files. It is the work folder while an older output is still the published one."""
        return self.work if (self.folder / MANIFEST).is_file() else self.folder

    def places(self) -> dict[str, Location]:
        """Map each table file's name to the folder that holds it now: the output's folder or the work folder."""
        return {file: place for file, (place, _) in self.listing().items()}

    def listing(self) -> dict[str, tuple[Location, str | None]]:
        """Like `places`, but each folder comes with the file's ETag if it is on S3."""
        return {file: (it, version) for it in (self.folder, self.work) for file, version in _table_files(it).items()}

    def check_folder(self, overwrite: bool) -> None:
        files = [file for file in _table_files(self.folder) if "/." not in file and not file.startswith("changes/")]
        report = (self.folder / REPORT).is_file() and MARK not in (self.folder / REPORT).read_bytes()
        if foreign := next((file for file in files if not _OUR_FILE.fullmatch(file)), REPORT if report else None):
            raise KpceError(
                f"{self.folder / foreign} is not from kpce, and would mix with its output. "
                "Move it, or choose another --out."
            )
        if (begun := self.begun_job()) is not None and "model" not in begun:
            raise KpceError(
                f"{self.work / 'job.json'} is not from kpce, which keeps its unfinished work there. Move it."
            )
        try:
            self.finished_job()
        except DamagedError:
            if not (overwrite and files):  # With no tables of ours beside it, the manifest may be the user's.
                raise

    def is_due(self, overwrite: bool) -> bool:
        finish_publishing(self.folder)
        return super().is_due(overwrite)

    def keep(self, overwrite: bool) -> bool:
        manifest = self.read(self.folder)
        if faults := _faults(self.folder, manifest.files, thorough=overwrite):
            raise next(iter(faults.values()))
        _remove_unlisted(self.folder, manifest.files)
        if self.begun_job() in (None, self.fingerprints):
            _remove_work(self.folder)
        if not (self.folder / REPORT).is_file():
            findings = Gatherer(manifest, self.places()).findings(self.provenance)
            write_bytes(self.folder / REPORT, report_page(self.folder, manifest, findings))
        return True

    def obstacle(self, finished: dict[str, str] | None) -> tuple[str, dict[str, str]] | None:
        begun = self.begun_job()
        is_occupied = finished or begun or any(map(_OUR_FILE.fullmatch, _table_files(self.folder)))
        return ("the output of a run", finished or begun or {}) if is_occupied and begun != self.fingerprints else None

    def begin(self, overwrite: bool = False) -> None:
        published: dict[str, int] = {}
        try:
            published = self.read(self.folder).files if (self.folder / MANIFEST).is_file() else {}
        except DamagedError:
            remove(self.folder / MANIFEST)
        if self.begun_job() != self.fingerprints:
            _remove_unlisted(self.folder, published)
            _remove_work(self.folder)
            write_json(self.work / "job.json", self.fingerprints)
        elif overwrite:  # Remove damaged files, so that their shards are done again.
            own = (file for file in _table_files(self.staged) if f"/part-{self.job}-" in file and "/." not in file)
            remove_all(self.staged, _faults(self.staged, dict.fromkeys(own), thorough=False))

    def stage_report(self, gatherer: Gatherer, tally: ShardTally | None) -> None:
        """Write the report to the work folder. With no `tally`, the shards' files are counted again."""
        date = f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"
        findings = gatherer.findings(self.provenance, tally, date)
        write_bytes(self.work / f"{self.job}-{REPORT}", report_page(self.folder, gatherer.manifest, findings))

    def publish(self, manifest: OutputManifest | None, confirm: Confirm) -> None:
        assert manifest
        confirm()
        write_json(self.work / f"{self.job}-{MANIFEST}", asdict(manifest))
        finish_publishing(self.folder)


def is_half_published(out: Location) -> bool:
    return any(map(_STAGED_MANIFEST.fullmatch, list_files(out / WORK)))


def finish_publishing(out: Location) -> None:
    """Put a staged output in the place of the old one. Any command that finds this half done can finish it.

    The old files go before any new one comes, so a glob never sees both. On disk, a signal waits for the swap.
    """
    staged = set(list_files(out / WORK))
    for name in filter(_STAGED_MANIFEST.fullmatch, staged):
        files, report = read_json(out / WORK / name)["files"], name.removesuffix(MANIFEST) + REPORT
        with postponed() if isinstance(out, Path) else nullcontext():
            remove(out / MANIFEST)
            _remove_unlisted(out, files)
            in_parallel(partial(_bring_in, out), staged.intersection(files))
            if report in staged:
                move(out / WORK / report, out / REPORT)
            move(out / WORK / name, out / MANIFEST)
            _remove_work(out)


def _bring_in(out: Location, file: str) -> None:
    """Move a staged file into the output. On S3 it is copied, since the work folder is faster to remove in bulk."""
    (move if isinstance(out, Path) else copy)(out / WORK / file, out / file)


def _table_files(folder: Location) -> dict[str, str | None]:
    """The files in a folder's tables, with their versions."""
    return {f"{table}/{name}": it for table in (*SCHEMAS, "changes") for name, it in list_versions(folder / table)}


def _remove_unlisted(out: Location, listed: Iterable[str]) -> None:
    remove_all(out, filter(_OUR_FILE.fullmatch, _table_files(out).keys() - listed))


def _remove_work(out: Location) -> None:
    """Remove our own files from the work folder, and leave any that the user put there."""
    ours = [name for name in list_files(out / WORK) if _OUR_WORK.fullmatch(name) or is_half_written(name)]
    remove_all(out / WORK, ours)
    remove(out / WORK / "job.json")
    remove_if_empty(out / WORK, *_WORK_FOLDERS)


def _faults(folder: Location, files: Mapping[str, int | None], thorough: bool) -> dict[str, DamagedError]:
    """The error of each damaged file. `files` has the expected row counts, if known. `thorough` reads every byte."""

    def fault(name: str) -> DamagedError | None:
        try:
            rows = len(read_parquet(folder / name)) if thorough else count_rows(folder / name)
        except DamagedError as error:
            return error
        return None if files[name] in (None, rows) else DamagedError(folder / name, "its rows have changed", REBUILD)

    return {name: error for name, error in zip(files, in_parallel(fault, files), strict=True) if error}
