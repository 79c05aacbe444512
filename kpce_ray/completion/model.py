"""A model in the caller's own process, which completes tables that are in memory."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from kpce_ray.concept_head.files import HEAD_FILES
from kpce_ray.config import Settings, load_settings
from kpce_ray.errors import KpceError
from kpce_ray.extraction.card import (
    CARD,
    CLASSIFIER_GRAPH,
    COMPOUNDS,
    EXTRACTOR_GRAPH,
    GATE,
    TOKENIZER,
    TOPICS,
    read_card,
)
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.loading import extractor_options, local_model, open_extractor
from kpce_ray.extraction.runtimes import OnnxRuntime
from kpce_ray.records import Frame, Result
from kpce_ray.storage.files import locate


@dataclass(frozen=True)
class Completed:
    """The result of `Model.complete`: four tables of the same kind as the input, pandas, Polars or Arrow."""

    edges: Frame
    entities: Frame
    types: Frame
    rejects: Frame


class Model(Extractor):
    """A model that runs on this machine's CPUs, without Ray. Its pickle holds its files, so it runs anywhere."""

    def __init__(self, folder: Path, settings: Settings, threads: int | None = None) -> None:
        if precision := settings.types.precision:
            threshold = read_card(folder).type_threshold_for(settings.complete.type_threshold, precision)
            settings = replace(settings, complete=replace(settings.complete, type_threshold=threshold))
        super().__init__(folder, OnnxRuntime(folder, threads or 0), **extractor_options(settings.complete))
        self._folder, self._settings, self._threads = folder, settings, threads
        self._stamps = _stamps(folder)

    def extract(self, abstract: str | None, name: str | None = None, language: str | None = None) -> Result:
        """Return one entity's topic, concepts and types. Its `language` is by default `input.language`, or detected."""
        return super().extract(abstract, name, language or self._settings.input.language)

    def complete(self, table: Frame) -> Completed:
        """Find the concepts and types of every row, exactly as `kpce complete` would for the same table in a file.

        The table needs the column `abstract`, and may have `id`, `name` and `concepts`.
        """
        from kpce_ray.completion.in_memory import complete_table  # Extracting from one text needs no pyarrow.

        return Completed(**complete_table(self._for_tables, table, self._settings.input, self._threads))

    @cached_property
    def _for_tables(self) -> Extractor:
        """One text is answered soonest on all the cores together, but a table with a thread of its own on each."""
        if self._threads or _stamps(self._folder) != self._stamps:
            return self
        return open_extractor(self._folder, self._settings.complete, OnnxRuntime(self._folder, threads=1))

    def __reduce__(self) -> tuple[Any, ...]:
        files = {name: (self._folder / name).read_bytes() for name in _stamps(self._folder)}
        if _stamps(self._folder) != self._stamps:
            raise KpceError(f"The model in {self._folder} was changed or removed after it was loaded. Load it again.")
        return _unpickle, (files, self._settings, self._threads)


class Completer:
    """Turns batches of entities into their edges: `dataset.map_batches(Completer, fn_constructor_args=(MODEL,))`.

    A batch has no place for rejects, so a row that cannot be read is an error.
    """

    def __init__(
        self, model: str | os.PathLike[str], settings: Mapping[str, Any] | None = None, threads: int = 1
    ) -> None:
        given = load_settings(None, settings or {}, {"input.max_reject_rate": 0})
        self._model = Model(local_model(locate(model)), given, threads)

    def __call__(self, batch: Frame) -> Frame:
        return self._model.complete(batch).edges


def _stamps(folder: Path) -> dict[str, tuple[int, int]]:
    """The size and modification time of each model file that extraction on a CPU reads."""
    names = CARD, TOPICS, TOKENIZER, CLASSIFIER_GRAPH, EXTRACTOR_GRAPH, COMPOUNDS, GATE, *HEAD_FILES
    found = {name: (folder / name).stat() for name in names if (folder / name).is_file()}
    return {name: (status.st_size, status.st_mtime_ns) for name, status in found.items()}


def _unpickle(files: dict[str, bytes], settings: Settings, threads: int | None) -> Model:
    folder = Path(tempfile.mkdtemp(prefix="kpce-model-"))
    for name, content in files.items():
        (folder / name).write_bytes(content)
    model = Model(folder, settings, threads)
    weakref.finalize(model, shutil.rmtree, folder, ignore_errors=True)
    return model
