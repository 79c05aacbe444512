"""The life of a folder that holds one job's result: whether work is due, where it is kept, and how it moves in."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from kpce_ray.errors import KpceError
from kpce_ray.storage.files import (
    WORK,
    Location,
    copy_tree,
    in_parallel,
    list_files,
    move,
    read_json,
    remove,
    remove_all,
    remove_tree,
    write_json,
)
from kpce_ray.storage.locks import Confirm


def read_versioned(folder: Location, card: str, kind: str, command: str, version: int) -> dict[str, Any]:
    """The JSON file that describes a folder, if this release can open its format."""
    fields = read_json(folder / card) if (folder / card).is_file() else None
    if not isinstance(fields, dict) or not isinstance(fields.get("format_version"), int):
        raise KpceError(f"{folder} is not {kind} folder: it has no {card}. `kpce {command}` makes one.")
    if fields["format_version"] > version:
        raise KpceError(f"{folder} holds {kind} of format {fields['format_version']}. Upgrade kpce-ray to open it.")
    return fields


@dataclass(frozen=True)
class ResultFolder:
    """One job's view of its folder. `fingerprints` cover all that the result depends on.

    A subclass names its `card`, the file that goes in last. Files under `owned` prefixes go when a new result lacks
    them, and those under `spared` ones may be there before any result.
    """

    folder: Location
    fingerprints: dict[str, str]

    card: ClassVar[str]
    kind: ClassVar[str]
    command: ClassVar[str]
    version: ClassVar[int]
    owned: ClassVar[tuple[str, ...]] = ()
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
        spared = ".", *self.spared
        if (self.folder / self.card).is_file():
            earlier = self.earlier_fingerprints()
            if earlier == self.fingerprints:
                if self.is_begun:
                    remove_tree(self.folder / WORK)
                return False
            self._refuse(f"{self.kind} made", earlier, overwrite)
        elif not any(list_files(self.work)) and any(not name.startswith(spared) for name in list_files(self.folder)):
            raise KpceError(f"{self.folder} is not empty, and is not {self.kind} folder. Choose another --out.")
        if not self.is_begun and any(list_files(self.checkpoints)):
            self._refuse("an unfinished training", read_json(self.work / "job.json") or {}, overwrite)
        return True

    def earlier_fingerprints(self) -> dict[str, str]:
        return self.read(self.folder)["fingerprints"]

    def begin(self) -> None:
        """Start or resume the job."""
        if not self.is_begun:
            # With no work in it, a folder whose last result was half moved in would look like someone else's.
            write_json(self.work / "job.json", {})
            remove_all(self.work, [name for name in list_files(self.work) if name != "job.json"])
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
        """Move in staged files, the card last, so that a folder that has one is whole."""
        confirm()
        remove(self.folder / self.card)
        stale = [name for name in list_files(self.folder) if name.startswith(self.owned) and name not in files]
        remove_all(self.folder, stale)
        waiting = [name for name in list_files(self.staged) if name in files and name != self.card]
        in_parallel(lambda name: move(self.staged / name, self.folder / name), waiting)
        move(self.staged / self.card, self.folder / self.card)
        remove_tree(self.folder / WORK)

    def _refuse(self, what: str, other: dict[str, str], overwrite: bool) -> None:
        if not overwrite:
            changed = " and ".join(
                key for key in self.fingerprints | other if other.get(key) != self.fingerprints.get(key)
            )
            raise KpceError(
                f"{self.folder} holds {what} with different {changed}. "
                "Choose another --out, or pass --overwrite to replace it."
            )
