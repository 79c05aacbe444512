"""Pins the model that a job uses, and loads it on each worker."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from kpce_ray.concept_head.classes import ClassIndex
from kpce_ray.concept_head.expectation import Expectation
from kpce_ray.config import CompleteSettings, GpuSettings
from kpce_ray.errors import RETRAIN, KpceError
from kpce_ray.extraction.batched import BatchedRuntime, NetworkDevice
from kpce_ray.extraction.card import model_files, read_card, read_topic_names
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.feeders import Feeders
from kpce_ray.extraction.reader import AbstractReader
from kpce_ray.extraction.runtimes import OnnxRuntime, OnnxTopics, Runtime
from kpce_ray.records import ExtractBatches
from kpce_ray.storage.files import Location, fingerprint, fingerprint_files
from kpce_ray.storage.integrity import check_whole
from kpce_ray.storage.mirror import local_copy

_GPU_ENTITIES = 2048
_CPU_ENTITIES = 64
_READING = "max_chars", "max_topics", "read_all"


@dataclass(frozen=True)
class PinnedModel:
    """A model folder and the fingerprint of its `files`, so that a worker that starts late cannot load a newer one."""

    folder: Location
    files: str
    threshold: float
    settings: CompleteSettings
    on_gpu: bool = False
    rehearse: bool = False
    type_curve: tuple[Expectation, ...] = ()
    type_threshold: float | None = None
    languages: tuple[str, ...] = ()
    goes_by_language: bool = False

    @classmethod
    def pin(cls, folder: Location, settings: CompleteSettings, precision: float | None = None) -> "PinnedModel":
        """Check a model, and settle its thresholds. `precision` is the setting `types.precision`."""
        with _mirrored(folder) as local:
            card = read_card(local)
            read_topic_names(local, card)
            for file in model_files(local):
                check_whole(file, RETRAIN)
            for_types = card.type_threshold_for(settings.type_threshold, precision)
            return cls(
                folder,
                fingerprint_files(model_files(local)),
                settings.threshold or card.threshold,
                replace(settings, type_threshold=for_types) if precision else settings,
                type_curve=card.type_curve,
                type_threshold=for_types,
                languages=tuple(card.likely_languages),
                goes_by_language=bool(card.languages),
            )

    @property
    def fingerprint(self) -> str:
        """Names the model in stored results. It finds other candidates if it reads everything, so counts as another."""
        return fingerprint([self.files, "read_all"]) if self.settings.read_all else self.files

    def classes(self) -> ClassIndex:
        """The classes that the model can predict. Each process reads them once."""
        return ClassIndex() if self.type_threshold is None else _classes(self)

    def placed(self, on_gpu: bool, settings: GpuSettings) -> "PinnedModel":
        return replace(self, on_gpu=on_gpu, rehearse=settings.rehearse)

    @property
    def batch_entities(self) -> int:
        return _GPU_ENTITIES if self.on_gpu else _CPU_ENTITIES

    def reader(self) -> AbstractReader:
        folder, options = self.local(), self.settings.as_dict(*_READING)
        return AbstractReader(folder, OnnxTopics(folder).topics, **options)

    def extractor(self) -> Extractor:
        folder, settings = self.local(), self.settings
        if self.on_gpu:
            return open_extractor(folder, settings, BatchedRuntime(self._gpu(folder), settings.batch_tokens))
        return open_extractor(folder, settings, OnnxRuntime(folder, threads=1))

    def for_a_job(self, feeders: int) -> ExtractBatches:
        """Return a function that extracts batches. On a GPU, `feeders` other processes tokenise and decode."""
        if not self.on_gpu:
            return partial(map, self.extractor().extract_many)
        folder, settings = self.local(), self.settings
        device = self._gpu(folder)
        return Feeders(
            device, partial(Extractor, folder, **extractor_options(settings)), settings.batch_tokens, feeders
        ).extract

    def _gpu(self, folder: Path) -> NetworkDevice:
        from kpce_ray.extraction.torch_runtime import TorchDevice
        from kpce_ray.nn.devices import gpu_device

        compiler = "inductor" if self.settings.compile else None
        return TorchDevice(folder, gpu_device(self.rehearse), self.settings.gpu_precision, compiler)

    def local(self) -> Path:
        """Return the model's folder on this machine, after checking that the model has not been replaced."""
        if isinstance(self.folder, Path) and not self.folder.exists():
            raise KpceError(f"A worker cannot see {self.folder}. On a cluster, use s3:// or a shared file system.")
        folder = local_model(self.folder)
        if fingerprint_files(model_files(folder)) != self.files:
            raise KpceError(f"The model in {self.folder} was replaced while it was in use.")
        return folder


@lru_cache(maxsize=1)
def _classes(model: PinnedModel) -> ClassIndex:
    return ClassIndex.read(model.local())


def open_extractor(folder: Path, settings: CompleteSettings, runtime: Runtime | None = None) -> Extractor:
    return Extractor(folder, runtime, **extractor_options(settings))


def extractor_options(settings: CompleteSettings) -> dict[str, Any]:
    return {
        "floor": settings.candidate_floor,
        **settings.as_dict("threshold", "type_threshold", *_READING),
    }


def local_model(folder: Location) -> Path:
    """Return a local path to a model folder, which is downloaded if it is remote."""
    with _mirrored(folder) as local:
        read_card(local)
        return local


@contextmanager
def _mirrored(folder: Location) -> Iterator[Path]:
    """Yield a local copy of a folder, and make errors name the folder that the user gave instead of the copy."""
    local = local_copy(folder)
    try:
        yield local
    except KpceError as error:
        raise type(error)(str(error).replace(str(local), str(folder))) from None
