"""An output folder's life: begun, filled shard by shard, and published by its manifest.

File names follow from the job and the shard alone, so work that is done twice is stored once.
"""

import re
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, get_args

import pyarrow.parquet as pq

from kpce_ray.data.shards import Shard, Survey
from kpce_ray.data.tables import SCHEMAS, Receipt, write_shard, write_table
from kpce_ray.errors import KpceError
from kpce_ray.records import Result, Status
from kpce_ray.storage import WORK, fingerprint, read_json, write_json

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
_JOB = f"{WORK}/job.json"
_OUR_FILE = re.compile(r"\.?part-[0-9a-f]{12}-(\d+-\d+|empty)\.parquet(\.\w+\.tmp)?")


def read_manifest(out: Path) -> dict[str, Any] | None:
    manifest = read_json(out / MANIFEST)
    if manifest is None:
        return None
    if not isinstance(manifest, dict) or not {"format_version", "fingerprints", "files"} <= manifest.keys():
        raise KpceError(f"{out / MANIFEST} belongs to another program. Choose another --out.")
    if manifest["format_version"] > FORMAT_VERSION:
        raise KpceError(f"{out} has output format {manifest['format_version']}. Upgrade kpce-ray to open it.")
    return manifest


def holds_output(out: Path) -> bool:
    """Whether a job, finished or not, has written here. Files that no job wrote are an error."""
    files = [file for table in SCHEMAS for file in (out / table).glob("[!.]*")]
    if foreign := next((file for file in files if not _OUR_FILE.fullmatch(file.name)), None):
        raise KpceError(f"{foreign} is not from kpce, and would mix with its output. Move it, or choose another --out.")
    return bool(read_manifest(out) or files or (out / _JOB).exists())


@dataclass(frozen=True)
class Output:
    """One job's view of an output folder. `fingerprints` say what its result depends on."""

    folder: Path
    fingerprints: dict[str, str]

    def begin(self, overwrite: bool) -> dict[str, Any] | None:
        """Start or resume the job. Return its manifest if it has finished already."""
        occupied = holds_output(self.folder)
        manifest, begun = read_manifest(self.folder), read_json(self.folder / _JOB)
        if manifest and manifest["fingerprints"] == self.fingerprints:
            missing = next((file for file in manifest["files"] if not (self.folder / file).exists()), None)
            if missing is None:
                self._sweep(manifest, work=begun in (None, self.fingerprints))
                return manifest
            if not overwrite:
                raise KpceError(f"{self.folder / missing} is missing. Pass --overwrite to write the output again.")
        if begun != self.fingerprints:
            if occupied and not overwrite:
                other = manifest["fingerprints"] if manifest else begun or {}
                changed = " and ".join(key for key, value in self.fingerprints.items() if other.get(key) != value)
                raise KpceError(
                    f"{self.folder} holds the output of a run with different {changed}. "
                    "Choose another --out, or pass --overwrite to replace it."
                )
            self._sweep(manifest, work=True)
            write_json(self.folder / _JOB, self.fingerprints)
        return None

    def receipt(self, shard: str) -> Receipt | None:
        """A shard's receipt, if the shard is done and its files are there."""
        fields = read_json(self._receipt_file(shard))
        whole = fields and all(self._locate(file).exists() for file in fields["files"])
        return Receipt(**fields) if whole else None

    def save(self, shard: Shard, results: Sequence[Result]) -> Receipt:
        receipt = write_shard(self._stage, f"{self._job}-{shard.name}", shard, results)
        write_json(self._receipt_file(shard.name), asdict(receipt))
        return receipt

    def publish(self, survey: Survey, details: dict[str, Any]) -> dict[str, Any]:
        """Check that every record is accounted for, write the manifest, and only then remove an older output."""
        files: dict[str, int] = {}
        counts = Counter(dict.fromkeys([*SCHEMAS, "new_edges", *get_args(Status)], 0))
        for receipt in filter(None, map(self.receipt, survey.digests)):
            files |= receipt.files
            counts.update(receipt.counts)
        stored = Counter[str]()
        for file in files:
            stored[file.partition("/")[0]] += pq.read_metadata(self._locate(file)).num_rows
        for table, rows in {
            "entities": survey.entities,
            "rejects": survey.rejects,
            "edges": counts["edges"],
        }.items():
            if stored[table] != rows:
                raise KpceError(f"{self.folder} should hold {rows:,} {table}, but {stored[table]:,} were written.")
            if not rows:  # An empty table still has a schema.
                files[write_table(self._stage, table, f"{self._job}-empty", [])] = 0
        for file in files:
            (self.folder / file).parent.mkdir(exist_ok=True)
            self._locate(file).replace(self.folder / file)
        manifest = {
            "format_version": FORMAT_VERSION,
            "fingerprints": self.fingerprints,
            **details,
            "counts": {"records": survey.entities + survey.rejects, **counts},
            "files": dict(sorted(files.items())),
        }
        write_json(self.folder / MANIFEST, manifest)
        self._sweep(manifest, work=True)
        return manifest

    @property
    def _job(self) -> str:
        return fingerprint(self.fingerprints)[:12]

    @property
    def _stage(self) -> Path:
        """Where new files go: out of sight while an older output is still the published one."""
        return self.folder / WORK if (self.folder / MANIFEST).exists() else self.folder

    def _locate(self, file: str) -> Path:
        staged = self.folder / WORK / file
        return staged if staged.exists() else self.folder / file

    def _receipt_file(self, shard: str) -> Path:
        return self.folder / WORK / "done" / f"{self._job}-{shard}.json"

    def _sweep(self, manifest: dict[str, Any] | None, work: bool) -> None:
        """Remove the files that jobs wrote and the manifest does not list."""
        listed = manifest["files"] if manifest else {}
        for table in SCHEMAS:
            for file in (self.folder / table).glob("*"):
                if _OUR_FILE.fullmatch(file.name) and f"{table}/{file.name}" not in listed:
                    file.unlink()
        if work and (self.folder / WORK).exists():
            shutil.rmtree(self.folder / WORK)
