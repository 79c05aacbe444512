"""Counts the records of chunks: how many were read, and which were rejected."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from typing_extensions import TypedDict

from kpce_ray.errors import KpceError
from kpce_ray.records import Reject
from kpce_ray.storage.files import Location
from kpce_ray.storage.manifests import Manifest
from kpce_ray.tables.dumps.chunks import Chunk
from kpce_ray.tables.parquet import write_rejects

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

    @classmethod
    def of(cls, chunk: Chunk, folder: Location) -> "Tally":
        """Count the records of a parsed chunk, and write its rejects to `folder`."""
        tally = cls()
        tally.set_aside(folder, chunk.name, chunk.role, chunk.count, chunk.rejects)
        return tally

    def set_aside(self, folder: Location, part: str, role: str, records: int, rejects: Sequence[Reject]) -> None:
        self.records[role] += records
        self.rejects[role] += len(rejects)
        if rejects:
            self.files[write_rejects(folder, "rejects", part, rejects)] = {"rows": len(rejects)}
            self.examples[role] += [f"{it.source} line {it.line}: {it.reason}" for it in rejects[:_SHOWN]]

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
