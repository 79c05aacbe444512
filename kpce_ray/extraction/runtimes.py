"""The interface for running the networks, and its ONNX implementation for CPUs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from kpce_ray.errors import RETRAIN, DamagedError, damage_in
from kpce_ray.extraction.card import CARD, CLASSIFIER_GRAPH, EXTRACTOR_GRAPH
from kpce_ray.extraction.windows import Row, Scored


class Runtime(Protocol):
    """Runs the two networks. A row's result must not depend on other rows. Too many rows raise `MemoryError`."""

    def topics(self, rows: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For each row, the topics' logits."""
        ...

    def scores(self, rows: Sequence[Row], floor: float = 0) -> list[Scored]:
        """For each row, the extractor's answer. Span scores under `floor` may be given as 0."""
        ...


class OnnxTopics:
    def __init__(self, folder: Path) -> None:
        self._classifier = _session(folder / CLASSIFIER_GRAPH, 1)
        self._card = folder / CARD  # A graph that loads fails only if the card no longer describes it.

    def topics(self, rows: Sequence[np.ndarray]) -> list[np.ndarray]:
        with damage_in(self._card, RETRAIN):
            return [self._classifier.run(None, {"ids": ids[None]})[0][0] for ids in rows]


class OnnxRuntime(OnnxTopics):
    """Runs both networks on the CPU, one row at a time.

    int8 scales activations over the whole input, so rows in one batch would change each other's results. On a CPU,
    batches are no faster anyway.
    """

    def __init__(self, folder: Path, threads: int = 0) -> None:
        super().__init__(folder)
        self._extractor = _session(folder / EXTRACTOR_GRAPH, threads)

    def scores(self, rows: Sequence[Row], floor: float = 0) -> list[Scored]:
        with damage_in(self._card, RETRAIN):
            return [self._score(row) for row in rows]

    def _score(self, row: Row) -> Scored:
        scores, *summaries = self._extractor.run(None, {"ids": row.ids[None], "roles": row.roles[None]})
        return Scored(scores[0, row.text_start : row.text_stop], summaries[0][0] if summaries else None)


def _session(file: Path, threads: int) -> Any:
    import onnxruntime  # A machine with a GPU need not have it.

    if not file.is_file():
        raise DamagedError(file, "it is missing", RETRAIN)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # On a CPU, this fused kernel takes four times as long as the two that it replaces.
    slow = ["SkipLayerNormFusion"]
    with damage_in(file, RETRAIN):
        return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"], disabled_optimizers=slow)
