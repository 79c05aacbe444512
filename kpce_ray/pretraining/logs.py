"""Scalars for TensorBoard, on local disk or S3."""

import re
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from tensorboardX import SummaryWriter

from kpce_ray.storage.files import Location, copy, list_files, remove_all

_OURS = re.compile(r"events\.out\.tfevents\.\d{10}\.kpce")


class Log:
    """A TensorBoard log. S3 cannot append, so each flush writes a new file. Flush before every checkpoint."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._waiting: list[tuple[int, float, dict[str, float]]] = []
        self._is_new = True

    def add(self, step: int, scalars: dict[str, float]) -> None:
        if self._is_new:  # An earlier attempt may have got further than its last checkpoint.
            ours = filter(_OURS.fullmatch, list_files(self._folder))
            remove_all(self._folder, [name for name in ours if name >= _name(step)])
            self._is_new = False
        self._waiting.append((step, time.time(), scalars))

    def flush(self) -> None:
        with TemporaryDirectory() as scratch:
            with SummaryWriter(scratch) as writer:
                for step, at, scalars in self._waiting:
                    for tag, value in scalars.items():
                        writer.add_scalar(tag, value, step, at)
            copy(next(Path(scratch).iterdir()), self._folder / _name(self._waiting[0][0]))
        self._waiting = []


def _name(step: int) -> str:
    return f"events.out.tfevents.{step:010}.kpce"
