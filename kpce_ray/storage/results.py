"""The life of a folder that holds one job's result: whether work is due, where it is kept, and how it moves in."""

import re
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from kpce_ray.errors import DamagedError, KpceError, damage_in
from kpce_ray.stopping import postponed
from kpce_ray.storage.files import (
    WORK,
    Location,
    copy_tree,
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
from kpce_ray.storage.locks import Confirm

_PLACED = "placed.json"
"""Which of the folder's files are ours, while it has no card to say so."""
_REBUILD = "Pass --overwrite to write the folder again."


def read_versioned(
    folder: Location, card: str, kind: str, command: str, version: int, remedy: str = ""
) -> dict[str, Any]:
    """The JSON file that describes a folder, if this release can open its format."""
    remedy = remedy or f"Restore it, or run `kpce {command}` again with --overwrite."
    fields = read_json(folder / card, remedy) if (folder / card).is_file() else None
    if fields is None:
        raise KpceError(f"{folder} is not {kind} folder: it has no {card}. `kpce {command}` makes one.")
    if not isinstance(fields, dict) or not isinstance(fields.get("format_version"), int):
        raise KpceError(f"{folder / card} has no format_version, so {folder} is not {kind} folder.")
    if fields["format_version"] > version:
        raise KpceError(f"{folder} holds {kind} of format {fields['format_version']}. Upgrade kpce-ray to open it.")
    return fields


@dataclass(frozen=True)
class ResultFolder:
    """One job's view of its folder. `fingerprints` cover all that the result depends on.

    A subclass names its `card`, the file that goes in last. A new result replaces the files that the old card lists
    or, if it lists none, those whose whole name matches `owned`. Files under `spared` prefixes may be there before
    any result.
    """

    folder: Location
    fingerprints: dict[str, str]

    card: ClassVar[str]
    kind: ClassVar[str]
    command: ClassVar[str]
    version: ClassVar[int]
    owned: ClassVar[str] = ""
    spared: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def read(cls, folder: Location) -> dict[str, Any]:
        return read_versioned(folder, cls.card, cls.kind, cls.command, cls.version)

    @property
    def work(self) -> Location:
        return self.folder / WORK / self.command

    @property
    def checkpoints(self) -> Location:
        return self.work / "checkpoints"

    @property
    def staged(self) -> Location:
        """Where the result's files wait until all are there."""
        return self.work / "staged"

    @property
    def is_begun(self) -> bool:
        return read_json(self.work / "job.json") == self.fingerprints

    def is_due(self, overwrite: bool) -> bool:
        """False if the folder holds this very result. Another job's is an error, unless it may be replaced."""
        has_work = any(name for name in list_files(self.work) if not is_half_written(name))
        if has_work and not (self.work / "job.json").is_file():
            raise KpceError(f"{self.work} is not from kpce, which keeps its unfinished work there. Move it.")
        if (self.folder / self.card).is_file():
            try:
                earlier = self.earlier_fingerprints()
                if earlier == self.fingerprints and not (overwrite and self._is_of_an_older_format()):
                    self.verify()
                    if self.is_begun:
                        self._remove_work()
                    return False
                self._refuse(f"{self.kind} made", earlier, overwrite)
            except DamagedError:
                if not overwrite:
                    raise
        elif not has_work and any(not name.startswith((".", *self.spared)) for name in list_files(self.folder)):
            raise KpceError(f"{self.folder} is not empty, and is not {self.kind} folder. Choose another --out.")
        if not self.is_begun and any(list_files(self.checkpoints)):
            self._refuse("an unfinished training", read_json(self.work / "job.json") or {}, overwrite)
        return True

    def earlier_fingerprints(self) -> dict[str, str]:
        card = self.read(self.folder)
        with damage_in(self.folder / self.card, _REBUILD):
            return dict(card["fingerprints"])

    def verify(self) -> None:
        """Raise a DamagedError if a file of the finished result is missing or cut short."""
        listed = self._listed() or [name for name in list_files(self.folder) if name.endswith(".safetensors")]
        in_parallel(lambda name: check_whole(self.folder / name, _REBUILD), listed)

    def begin(self) -> None:
        """Start or resume the job."""
        if not self.is_begun:
            # With no work in it, a folder whose last result was half moved in would look like someone else's.
            write_json(self.work / "job.json", {})
            remove_all(self.work, [name for name in list_files(self.work) if name not in ("job.json", _PLACED)])
            write_json(self.work / "job.json", self.fingerprints)

    def check_visible(self) -> None:
        """For a worker, before it writes."""
        if not self.is_begun:
            raise KpceError(f"A worker cannot see {self.folder}. On a cluster, use s3:// or a shared file system.")

    def install(self, result: Path, confirm: Confirm) -> None:
        """Move in a finished result, card and all, from a local folder."""
        copy_tree(result, self.staged)
        self.move_in(set(list_files(result)), confirm)

    def publish(self, fields: dict[str, Any], confirm: Confirm) -> dict[str, Any]:
        """Move in the staged files that `fields` lists under "files", and return the card."""
        card = {"format_version": self.version, "fingerprints": self.fingerprints, **fields}
        write_json(self.staged / self.card, card)
        self.move_in(card["files"], confirm)
        return card

    def move_in(self, files: Collection[str], confirm: Confirm) -> None:
        """Remove the old result, then move in the staged files. The card goes first and comes last."""
        confirm()
        present, placed = set(list_files(self.folder)), read_json(self.work / _PLACED) or {}
        listed = self._listed() if self.card in present else placed.get("files")
        old = [name for name in present if re.fullmatch(self.owned, name)] if listed is None else listed
        if listed is not None and (foreign := min(present.intersection(files) - {*old, self.card}, default=None)):
            raise KpceError(f"{self.folder / foreign} is not from kpce, and the new result needs its name. Move it.")
        with postponed() if isinstance(self.folder, Path) else nullcontext():
            if self.card in present or placed.get("job") != self.fingerprints:
                write_json(self.work / _PLACED, {"files": listed})
                remove(self.folder / self.card)
                waiting = set(list_files(self.staged))
                remove_all(self.folder, [name for name in old if name in waiting or name not in files])
            write_json(self.work / _PLACED, {"job": self.fingerprints, "files": list(files)})
            moving = [name for name in list_files(self.staged) if name in files and name != self.card]
            in_parallel(lambda name: move(self.staged / name, self.folder / name), moving)
            move(self.staged / self.card, self.folder / self.card)
            self._remove_work()

    def _is_of_an_older_format(self) -> bool:
        return self.read(self.folder)["format_version"] < self.version

    def _listed(self) -> list[str] | None:
        """The files that the card lists, if it is readable and lists any."""
        try:
            files = self.read(self.folder).get("files")
        except DamagedError:
            return None
        if not isinstance(files, dict) or not all(re.fullmatch(self.owned, name) for name in files):
            return None
        return list(files)

    def _remove_work(self) -> None:
        """The job's file goes last, since it is what marks the rest as ours."""
        remove_all(self.work, [name for name in list_files(self.work) if name != "job.json"])
        remove_tree(self.work)
        remove_if_empty(self.folder, WORK)

    def _refuse(self, what: str, other: dict[str, str], overwrite: bool) -> None:
        if not overwrite:
            changed = " and ".join(
                key for key in self.fingerprints | other if other.get(key) != self.fingerprints.get(key)
            )
            raise KpceError(
                f"{self.folder} holds {what} with different {changed}. "
                "Choose another --out, or pass --overwrite to replace it."
            )
