"""A model's folder as a stored result, and the steps that end every training."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self, get_args

from kpce_ray.concept_head.files import HEAD_FILES
from kpce_ray.config import Device, Settings
from kpce_ray.errors import RETRAIN
from kpce_ray.extraction.card import (
    CARD,
    COMPOUNDS,
    FORMAT_VERSION,
    GATE,
    SUMMARY_WEIGHTS,
    Card,
    model_files,
    read_card,
)
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.loading import local_model
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import Location, copy_tree
from kpce_ray.storage.integrity import check_whole
from kpce_ray.storage.manifests import with_present_keys
from kpce_ray.storage.results import ResultFolder


class ModelFolder(ResultFolder[Card]):
    manifest, kind, command, version = CARD, "a model", "train", FORMAT_VERSION
    owned = "|".join(map(re.escape, [COMPOUNDS, GATE, SUMMARY_WEIGHTS, *HEAD_FILES]))

    @classmethod
    def of(cls, folder: Location, settings: Settings, fingerprints: Callable[[Settings], dict[str, str]]) -> Self:
        """The folder for a training. Its fingerprints ignore the device, unless a release up to 0.4.0 began it."""
        devices = (replace(settings, train=replace(settings.train, device=device)) for device in get_args(Device))
        usual, *released = (cls(folder, fingerprints(each)) for each in devices)
        return next((target for target in released if target.is_here), usual)

    @classmethod
    def read(cls, folder: Location) -> Card:
        return read_card(local_model(folder))

    def finished_job(self) -> dict[str, str] | None:
        if not (self.folder / CARD).is_file():
            return None
        return with_present_keys(self.read(self.folder).training.get("fingerprints", {}))

    @property
    def records_languages(self) -> bool:
        return (self.folder / CARD).is_file() and bool(self.read(self.folder).languages)

    def verify(self) -> None:
        folder = local_model(self.folder)
        for file in model_files(folder):
            check_whole(file, RETRAIN)
        Extractor(folder)

    def save_networks(self, train: Callable[[Path], None]) -> None:
        """On a worker, have `train` write the networks to a local folder, then copy them where the driver sees them."""
        self.stage_files(train, self.work / "networks")

    @contextmanager
    def finishing(self, on_progress: OnProgress) -> Iterator[Path]:
        """On the driver, yield a local copy of the workers' networks, and stage it after the block."""
        on_progress("Exporting and tuning", 0, 1)
        with TemporaryDirectory() as scratch:
            copy_tree(self.work / "networks", Path(scratch))
            yield Path(scratch)
            copy_tree(Path(scratch), self.staged)
        on_progress("Exporting and tuning", 1, 1)
