"""A result whose files wait in a staging folder, and move in together once all are there."""

import re
import uuid
from collections.abc import Callable, Collection, Iterable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

from kpce_ray.errors import REBUILD, DamagedError, KpceError
from kpce_ray.stopping import postponed
from kpce_ray.storage.files import (
    WORK,
    Location,
    copy_tree,
    fingerprint,
    in_parallel,
    is_half_written,
    list_files,
    move,
    read_json,
    remove,
    remove_all,
    remove_if_empty,
    remove_tree,
    write_json,
)
from kpce_ray.storage.integrity import check_whole
from kpce_ray.storage.lifecycle import Described, StoredResult
from kpce_ray.storage.locks import Confirm
from kpce_ray.storage.manifests import RELEASED_KEYS, with_present_keys

_PLACED = "placed.json"
"""The file that lists which of the folder's files are ours while a result moves in and there is no manifest."""


class ResultFolder(StoredResult[Described]):
    """A staged result. It replaces the files that the old manifest lists or, failing a list, those that match `owned`.

    Files under the `spared` prefixes may be in the folder before any result.
    """

    owned: ClassVar[str] = ""
    spared: ClassVar[tuple[str, ...]] = ()

    @property
    def work(self) -> Location:
        return self.folder / WORK / self.command

    @property
    def checkpoints(self) -> Location:
        return self.work / "checkpoints"

    @property
    def staged(self) -> Location:
        return self.work / "staged"

    def run_name(self, *more: str) -> str:
        """The name of a training's checkpoints. It uses the released spelling of keys, so old ones still resume."""
        released = {RELEASED_KEYS.get(key, key): value for key, value in self.fingerprints.items()}
        return fingerprint([released, *more] if more else released)[:12]

    def check_folder(self, overwrite: bool) -> None:
        has_work = any(not is_half_written(name) for name in list_files(self.work))
        if has_work and self.begun_job() is None:
            raise KpceError(f"{self.work} is not from kpce, which keeps its unfinished work there. Move it.")
        others = (name for name in self.present() if not name.startswith((".", *self.spared)))
        if not has_work and not (self.folder / self.manifest).is_file() and any(others):
            raise KpceError(f"{self.folder} is not empty, and is not {self.kind} folder. Choose another --out.")

    def present(self) -> Iterable[str]:
        """The names of the folder's files, among which an old result is looked for."""
        return list_files(self.folder)

    def keep(self, overwrite: bool) -> bool:
        if overwrite and read_json(self.folder / self.manifest)["format_version"] < self.version:
            return False
        self.verify()
        if self.begun_job() == self.fingerprints:
            self._remove_work()
        return True

    def verify(self) -> None:
        """Raise a DamagedError if a file of the finished result is missing or cut short."""
        listed = self._listed() or [name for name in list_files(self.folder) if name.endswith(".safetensors")]
        in_parallel(lambda name: check_whole(self.folder / name, REBUILD), listed)

    def obstacle(self, finished: dict[str, str] | None) -> tuple[str, dict[str, str]] | None:
        if finished is not None:
            return f"{self.kind} made", finished
        is_other = (begun := self.begun_job()) != self.fingerprints and any(list_files(self.checkpoints))
        return ("an unfinished training", begun or {}) if is_other else None

    def begin(self, overwrite: bool = False) -> None:
        if self.begun_job() != self.fingerprints:
            # Keep a job.json throughout, or a folder with a half-published result would look like someone else's.
            write_json(self.work / "job.json", {})
            remove_all(self.work, [name for name in list_files(self.work) if name not in ("job.json", _PLACED)])
            write_json(self.work / "job.json", self.fingerprints)

    def stage_files(self, write: Callable[[Path], object], to: Location | None = None) -> None:
        """Stage what a function writes to a local folder, or copy it `to` another part of the work."""
        with TemporaryDirectory() as scratch:
            write(Path(scratch))
            copy_tree(Path(scratch), to or self.staged)

    def stage(self, manifest: Any) -> None:
        stamped = replace(manifest, format_version=self.version, fingerprints=self.fingerprints)
        write_json(self.staged / self.manifest, asdict(stamped))

    def publish(self, manifest: Described | None, confirm: Confirm) -> None:
        if manifest:
            self.stage(manifest)
        staged = (name for name in list_files(self.staged) if "/." not in f"/{name}")
        self._move_in(getattr(manifest, "files", None) or set(staged), confirm)

    def _move_in(self, files: Collection[str], confirm: Confirm) -> None:
        """Remove the old result, then move in the staged files. The manifest is removed first and written last."""
        confirm()
        present, placed = set(self.present()), read_json(self.work / _PLACED) or {}
        listed = self._listed() if self.manifest in present else placed.get("files")
        old = [name for name in present if re.fullmatch(self.owned, name)] if listed is None else listed
        if listed is not None and (foreign := min(present.intersection(files) - {*old, self.manifest}, default=None)):
            raise KpceError(f"{self.folder / foreign} is not from kpce, and the new result needs its name. Move it.")
        with postponed() if isinstance(self.folder, Path) else nullcontext():
            if self.manifest in present or with_present_keys(placed.get("job", {})) != self.fingerprints:
                write_json(self.work / _PLACED, {"files": listed})
                remove(self.folder / self.manifest)
                waiting = set(list_files(self.staged))
                remove_all(self.folder, [name for name in old if name in waiting or name not in files])
            write_json(self.work / _PLACED, {"job": self.fingerprints, "files": list(files)})
            moving = [name for name in list_files(self.staged) if name in files and name != self.manifest]
            in_parallel(lambda name: move(self.staged / name, self.folder / name), moving)
            move(self.staged / self.manifest, self.folder / self.manifest)
            self._remove_work()

    def _listed(self) -> list[str] | None:
        """The files that the manifest lists, or None if it is damaged, has no list or names files that are not ours."""
        try:
            files = getattr(self.read(self.folder), "files", None)
        except DamagedError:
            return None
        return list(files) if files is not None and all(re.fullmatch(self.owned, name) for name in files) else None

    def _remove_work(self) -> None:
        """Remove the work folder. Its job.json goes last, since that file marks the rest as ours."""
        remove_all(self.work, [name for name in list_files(self.work) if name != "job.json"])
        remove_tree(self.work)
        remove_if_empty(self.folder, WORK)


@dataclass(frozen=True)
class RemadeFolder(ResultFolder[Described]):
    """A result that every run makes again, in a folder that it shares with files which people edit.

    Each run is a job of its own, so the manifest has no fingerprints. It replaces the files that match `owned`.
    """

    fingerprints: dict[str, str] = field(default_factory=lambda: {"run": uuid.uuid4().hex})

    spared = ("",)

    @property
    def is_half_published(self) -> bool:
        return (self.work / _PLACED).is_file()

    def is_due(self, overwrite: bool) -> bool:
        self.check_folder(overwrite)
        return True

    def stage(self, manifest: Any) -> None:
        write_json(self.staged / self.manifest, asdict(manifest))

    def _listed(self) -> None:
        return None
