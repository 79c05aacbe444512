"""The lifecycle of every stored result: lock the folder, see whether work is due, begin, build and publish."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

from kpce_ray.errors import REBUILD, DamagedError, KpceError
from kpce_ray.storage.files import Location, read_json
from kpce_ray.storage.locks import Confirm, exclusive
from kpce_ray.storage.manifests import RELEASED_KEYS, read_versioned, validated, with_present_keys

Described = TypeVar("Described")

_SHOWN = RELEASED_KEYS | {
    "previous": "previous output",
    "kept": "previous output",
    "class_ids": "concept_ids in the input",
    "algorithm": "version of the algorithm",
}


@dataclass(frozen=True)
class StoredResult(ABC, Generic[Described]):
    """The folder in which one job stores its result. `fingerprints` cover all that the result depends on.

    The file `manifest` holds a `manifest_type` and goes in last, so a folder that has it is whole. `version` is the
    format's version. Increase `algorithm` when a code change makes the same input and settings give another result.
    """

    folder: Location
    fingerprints: dict[str, str]

    manifest: ClassVar[str]
    manifest_type: ClassVar[type[Any]]
    kind: ClassVar[str]
    command: ClassVar[str]
    version: ClassVar[int]
    algorithm: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if self.algorithm > 1:
            object.__setattr__(self, "fingerprints", self.fingerprints | {"algorithm": str(self.algorithm)})

    @classmethod
    def read(cls, folder: Location) -> Described:
        fields = read_versioned(folder, cls.manifest, cls.kind, cls.command, cls.version, REBUILD)
        return validated(cls.manifest_type, fields, folder / cls.manifest, REBUILD)

    def ensure(
        self, build: Callable[[Confirm], Described | None], overwrite: bool, held: Confirm | None = None
    ) -> Described:
        """Build the result unless the folder has this very one, and return its manifest.

        `build` stages the files. It returns the manifest, or None if a worker has staged that too. A caller that has
        locked the folder already passes the lock as `held`.
        """
        with nullcontext(held) if held else exclusive(self.folder) as confirm:
            confirm()
            if self.is_due(overwrite):
                self.begin(overwrite)
                self.publish(build(confirm), confirm)
            return self.read(self.folder)

    def is_due(self, overwrite: bool) -> bool:
        """Whether the result must be built. Another job's result in the folder is an error without `overwrite`."""
        self.check_folder(overwrite)
        try:
            if (finished := self.finished_job()) == self.fingerprints and self.keep(overwrite):
                return False
        except DamagedError:
            if not overwrite:
                raise
            return True
        if not overwrite and (obstacle := self.obstacle(finished)):
            what, other = obstacle
            keys = (key for key in self.fingerprints | other if other.get(key) != self.fingerprints.get(key))
            changed = " and ".join(dict.fromkeys(_SHOWN.get(key, key) for key in keys))
            raise KpceError(
                f"{self.folder} holds {what} with different {changed}. "
                "Choose another --out, or pass --overwrite to replace it."
            )
        return True

    def finished_job(self) -> dict[str, str] | None:
        """The fingerprints of the result that the folder holds, if it holds one."""
        found: Any = self.read(self.folder) if (self.folder / self.manifest).is_file() else None
        return found and found.fingerprints

    def begun_job(self) -> dict[str, str] | None:
        """The fingerprints of the unfinished job in the folder, if there is one."""
        advice = "Move it, or choose another --out."
        job = read_json(self.work / "job.json", advice)
        if job is not None and not (isinstance(job, dict) and all(isinstance(it, str) for it in job.values())):
            raise KpceError(
                f"{self.work / 'job.json'} is not from kpce, which keeps its unfinished work there. {advice}"
            )
        return job and with_present_keys(job)

    @property
    def is_here(self) -> bool:
        """Whether the folder holds this job, finished or not."""
        try:
            return self.fingerprints in (self.begun_job(), self.finished_job())
        except DamagedError:
            return False

    def check_visible(self) -> None:
        """Raise an error if this machine cannot see the job's folder. A worker calls this before it writes."""
        if self.begun_job() != self.fingerprints:
            raise KpceError(f"A worker cannot see {self.folder}. On a cluster, use s3:// or a shared file system.")

    @property
    @abstractmethod
    def work(self) -> Location:
        """Where unfinished work is kept."""

    @abstractmethod
    def check_folder(self, overwrite: bool) -> None:
        """Refuse a folder in which the result would mix with the user's own files."""

    @abstractmethod
    def keep(self, overwrite: bool) -> bool:
        """Whether this job's finished result can stay as it is. A damaged one raises a DamagedError."""

    @abstractmethod
    def obstacle(self, finished: dict[str, str] | None) -> tuple[str, dict[str, str]] | None:
        """A description and the fingerprints of another job's work that this job would replace."""

    @abstractmethod
    def begin(self, overwrite: bool) -> None:
        """Mark the folder as this job's. If the job has already begun there, keep its work so far."""

    @abstractmethod
    def publish(self, manifest: Described | None, confirm: Confirm) -> None:
        """Put the staged result in the place of any old one. At no moment does the folder hold parts of both."""
