"""Checkpoints of one training run, on local disk or S3. All workers must make the same calls."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from kpce_ray.errors import KpceError
from kpce_ray.nn import group
from kpce_ray.storage.files import Location, copy_tree, list_files, read_json, remove_all, remove_tree, write_json

FORMAT_VERSION = 1
_LATEST = "latest.json"
_WORK_PER_SAVE = 9  # However large the network, saving takes at most a tenth of the time.


class Stage(NamedTuple):
    """One network's training. `key` names its checkpoints and must never change. `label` is what a user sees."""

    key: str
    label: str


@dataclass(frozen=True)
class StageProgress:
    """A stage's progress: the workers' mean loss at each step so far, and the score at each step that was scored."""

    losses: list[float]
    finished: bool = False
    scores: list[tuple[int, float]] = field(default_factory=list)
    bf16: bool | None = None
    format_version: int = FORMAT_VERSION

    @property
    def name(self) -> str:
        return "finished" if self.finished else f"step-{len(self.losses)}"


class Checkpoints:
    """Stores checkpoints in `folder`, whose name must reflect all of the run's inputs so that no other run uses it."""

    def __init__(self, folder: Location, save_seconds: float) -> None:
        self._folder, self._save_seconds = folder, save_seconds
        self._next = time.monotonic() + save_seconds

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._next

    def latest(self, stage: Stage) -> StageProgress:
        fields = group.gather(read_json(self._stage(stage) / _LATEST) if group.rank() == 0 else None)[0]
        if fields and fields["format_version"] > FORMAT_VERSION:
            raise KpceError(f"{self._folder} has checkpoint format {fields['format_version']}. Upgrade kpce-ray.")
        return StageProgress(**fields) if fields else StageProgress([])

    def save(self, stage: Stage, progress: StageProgress, write: Callable[[Path], None]) -> None:
        """Store what each worker writes with `write`. The checkpoint is valid only once all files have arrived."""
        folder, started = self._stage(stage), time.monotonic()
        with TemporaryDirectory() as scratch:
            write(Path(scratch))
            copy_tree(Path(scratch), folder / progress.name)
        group.gather(None)
        if group.rank() == 0:
            write_json(folder / _LATEST, asdict(progress))
            remove_all(
                folder, [file for file in list_files(folder) if file.split("/")[0] not in (_LATEST, progress.name)]
            )
        now = time.monotonic()
        self._next = now + (self._save_seconds and max(self._save_seconds, _WORK_PER_SAVE * (now - started)))

    @contextmanager
    def fetch(self, stage: Stage, progress: StageProgress) -> Iterator[Path]:
        """Yield a temporary local folder with the files that all the workers saved."""
        with TemporaryDirectory() as scratch:
            copy_tree(self._stage(stage) / progress.name, Path(scratch))
            yield Path(scratch)

    def discard(self) -> None:
        if group.rank() == 0:
            remove_tree(self._folder)
        group.gather(None)

    def _stage(self, stage: Stage) -> Location:
        return self._folder / stage.key
