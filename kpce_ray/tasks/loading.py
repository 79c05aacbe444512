"""A model as a job names it, and as each worker then loads it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kpce_ray.config import CompleteSettings
from kpce_ray.errors import KpceError
from kpce_ray.inference.extractor import Extractor
from kpce_ray.inference.reader import Reader
from kpce_ray.inference.runtimes import OnnxRuntime, OnnxTopics, Runtime
from kpce_ray.models.card import model_files, read_card, read_topic_names
from kpce_ray.storage.files import Location, fingerprint_files, locate
from kpce_ray.storage.mirror import local_copy

_GPU_ENTITIES = 2048
_CPU_ENTITIES = 64


@dataclass(frozen=True)
class PinnedModel:
    """A model folder with its content fixed, so that a worker that starts late cannot load a newer model."""

    folder: Location
    fingerprint: str
    threshold: float
    settings: CompleteSettings
    on_gpu: bool = False

    @classmethod
    def pin(cls, folder: Location, settings: CompleteSettings) -> "PinnedModel":
        with _mirrored(folder) as local:
            card = read_card(local)
            read_topic_names(local, card)
            return cls(folder, fingerprint_files(model_files(local)), settings.threshold or card.threshold, settings)

    @property
    def batch_entities(self) -> int:
        return _GPU_ENTITIES if self.on_gpu else _CPU_ENTITIES

    def reader(self) -> Reader:
        folder = self._checked()
        return Reader(folder, OnnxTopics(folder).topics, self.settings.max_chars, self.settings.max_topics)

    def extractor(self) -> Extractor:
        folder, settings = self._checked(), self.settings
        runtime: Runtime
        if self.on_gpu:
            from kpce_ray.inference.torch_runtime import TorchRuntime  # CPU workers are spared torch's memory.

            runtime = TorchRuntime(folder, "cuda", settings.gpu_precision, settings.batch_tokens)
        else:
            runtime = OnnxRuntime(folder, threads=1)
        return open_extractor(folder, settings, runtime)

    def _checked(self) -> Path:
        if isinstance(self.folder, Path) and not self.folder.exists():
            raise KpceError(f"A worker cannot see {self.folder}. On a cluster, use s3:// or a shared file system.")
        folder = local_model(self.folder)
        if fingerprint_files(model_files(folder)) != self.fingerprint:
            raise KpceError(f"The model in {self.folder} was replaced while it was in use.")
        return folder


def open_extractor(folder: Path, settings: CompleteSettings, runtime: Runtime | None = None) -> Extractor:
    return Extractor(
        folder,
        runtime,
        threshold=settings.threshold,
        floor=settings.candidate_floor,
        max_chars=settings.max_chars,
        max_topics=settings.max_topics,
    )


def encoder_folder(name: str) -> Location | None:
    """The folder that an encoder's name points to, unless it is a name on the hub."""
    return locate(name) if "://" in name or Path(name).is_dir() else None


def local_model(folder: Location) -> Path:
    """A model folder on this machine."""
    with _mirrored(folder) as local:
        read_card(local)
        return local


@contextmanager
def _mirrored(folder: Location) -> Iterator[Path]:
    """Errors name the folder that the user gave, not its copy."""
    local = local_copy(folder)
    try:
        yield local
    except KpceError as error:
        raise KpceError(str(error).replace(str(local), str(folder))) from None
