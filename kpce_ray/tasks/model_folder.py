"""A model folder's life: whether it needs training, where that keeps its work, and how the result moves in."""

from dataclasses import dataclass
from pathlib import Path

from kpce_ray.config import Settings
from kpce_ray.data.topics import read_topics
from kpce_ray.errors import KpceError
from kpce_ray.models.card import CARD, model_files, read_card
from kpce_ray.storage.files import (
    WORK,
    Location,
    copy_tree,
    fingerprint,
    fingerprint_files,
    list_files,
    move,
    read_json,
    remove,
    remove_tree,
    write_json,
)
from kpce_ray.storage.locks import Confirm
from kpce_ray.tasks.loading import local_model


def training_fingerprints(settings: Settings, init: Location | None) -> dict[str, str]:
    """What a trained model depends on, besides its input."""
    used = settings.of_training()
    if settings.topics.source != "graph":
        used["topics"]["source"] = read_topics(settings.topics.source).model_dump()
    initial = fingerprint_files(model_files(local_model(init))) if init else "none"
    return {"settings": fingerprint(used), "initial model": initial}


@dataclass(frozen=True)
class ModelFolder:
    """One training's view of a model folder."""

    folder: Location
    fingerprints: dict[str, str]

    @property
    def checkpoints(self) -> Location:
        return self._work / "checkpoints"

    @property
    def networks(self) -> Location:
        """Where the first worker leaves the trained networks."""
        return self._work / "networks"

    @property
    def is_begun(self) -> bool:
        return read_json(self._work / "job.json") == self.fingerprints

    def needs_training(self, overwrite: bool) -> bool:
        """False if the folder holds this very model. Another run's work is an error, unless it may be replaced."""
        if (self.folder / CARD).is_file():
            earlier = read_card(local_model(self.folder)).training.get("fingerprints", {})
            if earlier == self.fingerprints:
                if self.is_begun:
                    remove_tree(self.folder / WORK)
                return False
            self._refuse("a model trained", earlier, overwrite)
        elif not any(list_files(self._work)) and any(not name.startswith(".") for name in list_files(self.folder)):
            raise KpceError(f"{self.folder} is not empty, and is not a model folder. Choose another --out.")
        if not self.is_begun and any(list_files(self.checkpoints)):
            self._refuse("an unfinished training", read_json(self._work / "job.json") or {}, overwrite)
        return True

    def begin(self) -> None:
        """Start or resume the training."""
        if not self.is_begun:
            remove_tree(self._work)
            write_json(self._work / "job.json", self.fingerprints)

    def install(self, model: Path, confirm: Confirm) -> None:
        """Move a finished model in. The card goes last, so a folder that has one is whole."""
        staged = self._work / "model"
        copy_tree(model, staged)
        confirm()
        remove(self.folder / CARD)
        for name in sorted(list_files(model), key=lambda name: name == CARD):
            move(staged / name, self.folder / name)
        remove_tree(self.folder / WORK)

    @property
    def _work(self) -> Location:
        return self.folder / WORK / "train"

    def _refuse(self, what: str, other: dict[str, str], overwrite: bool) -> None:
        if not overwrite:
            changed = " and ".join(key for key, value in self.fingerprints.items() if other.get(key) != value)
            raise KpceError(
                f"{self.folder} holds {what} with different {changed}. "
                "Choose another --out, or pass --overwrite to replace it."
            )
