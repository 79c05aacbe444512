"""Counts the records of chunks: how many were read, and which were rejected."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from typing_extensions import TypedDict

from kpce_ray.errors import KpceError
from kpce_ray.storage.files import Location, write_bytes
from kpce_ray.storage.manifests import Manifest
from kpce_ray.tables.parquet import parquet_bytes

ASIDE = "aside"
_SHOWN = 3


class FileEntry(TypedDict, total=False):
    rows: int
    sha256: str


@dataclass(frozen=True, kw_only=True)
class TallyManifest(Manifest):
    """A manifest with record counts. `records` and `rejects` are counted by their file's role, such as "text"."""

    records: dict[str, int]
    rejects: dict[str, int]
    counts: dict[str, int]
    files: dict[str, FileEntry]


@dataclass
class Tally:
    """Running counts over chunks. `records`, `rejects` and `examples` are by role. `files` lists the files written."""

    records: Counter[str] = field(default_factory=Counter)
    rejects: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    counts: Counter[str] = field(default_factory=Counter)
    files: dict[str, FileEntry] = field(default_factory=dict)

    def leave_out(self, folder: Location, part: str, kind: str, records: pa.Table) -> None:
        """Count and write a part's records that are set aside, or the rejects of the role `kind`."""
        if kind == ASIDE:
            self.counts.update(f"aside: {reason}" for reason in records["reason"].to_pylist())
            file = f"aside/part-{part}.parquet"
        else:
            self.rejects[kind] += len(records)
            self.examples[kind] += [
                "{source} line {line}: {reason}".format(**it) for it in records[:_SHOWN].to_pylist()
            ]
            file = f"rejects/part-{part}{'' if part.startswith(kind) else f'-{kind}'}.parquet"
        if len(records):
            write_bytes(folder / file, parquet_bytes(records))
            self.files[file] = {"rows": len(records)}

    def add(self, other: dict[str, Any]) -> None:
        """Add another tally, given as `vars(tally)`, which is also the form in which a tally is stored."""
        for name in ("records", "rejects", "counts", "files"):
            getattr(self, name).update(other[name])
        for role, examples in other["examples"].items():
            self.examples[role] = (self.examples[role] + examples)[:_SHOWN]

    def check(self, max_reject_rate: float, folder: Location) -> None:
        for role, rejects in self.rejects.items():
            if rejects > max_reject_rate * self.records[role]:
                raise KpceError(
                    f"{rejects:,} of {self.records[role]:,} records of the {role} are unreadable, which is above the "
                    f"reject rate of {max_reject_rate:g} (input.max_reject_rate). {folder / 'rejects'} has them all:"
                    + "".join(f"\n  {example}" for example in self.examples[role])
                )

    def report(self) -> dict[str, Any]:
        """The fields of a `TallyManifest`, in a fixed order."""
        return {name: dict(sorted(getattr(self, name).items())) for name in ("records", "rejects", "counts", "files")}
