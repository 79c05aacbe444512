"""The device side of the GPU runtime. It uses half precision and fused attention, and returns only the high scores."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from kpce_ray.errors import KpceError
from kpce_ray.extraction.batched import Padded, Spans, classify
from kpce_ray.extraction.card import read_card
from kpce_ray.extraction.networks import TopicClassifier, read_classifier, read_extractor

_DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}


@contextmanager
def _as_memory_error() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(error):
            raise MemoryError from None
        raise


class TorchDevice:
    """Runs the two networks on a torch device. `compiler` names a backend of `torch.compile`."""

    def __init__(self, folder: Path, device: torch.device | str, precision: str, compiler: str | None = None) -> None:
        card = read_card(folder)
        # The classifier stays in fp32: it costs little, and a flipped topic would move every score.
        self._classifier = read_classifier(folder, card).to(device)
        scores = read_extractor(folder, card).to(device, _DTYPES[precision]).scores
        self._scores = torch.compile(scores, dynamic=True, backend=compiler) if compiler else scores
        self._device = torch.device(device)

    @_as_memory_error()
    def topics(self, batches: list[Padded]) -> list[np.ndarray]:
        return _topic_logits(self._classifier, batches)

    @_as_memory_error()
    @torch.inference_mode()
    def spans(self, batches: list[Padded], floor: float) -> list[Spans]:
        # A copy waits for the device, so upload all inputs and queue all batches before downloading any result.
        inputs = [(*_inputs(batch, self._device), _tensor(batch.roles, self._device)) for batch in batches]
        tables = [self._scores(ids, roles, attention) for ids, attention, roles in inputs]
        return [_spans(floor, *outputs) for outputs in tables]


def predict_topics(classifier: TopicClassifier, rows: Sequence[np.ndarray]) -> list[int]:
    return [int(logits.argmax()) for logits in classify(partial(_topic_logits, classifier), rows, 8192)]


@torch.inference_mode()
def _topic_logits(classifier: TopicClassifier, batches: list[Padded]) -> list[np.ndarray]:
    device, limit = next(classifier.parameters()).device, classifier.max_tokens
    inputs = [_inputs(batch, device) for batch in batches]
    logits = [classifier(ids[:, :limit], attention[:, :limit]) for ids, attention in inputs]
    return [each.cpu().numpy() for each in logits]


def _spans(floor: float, table: Tensor, summaries: Tensor | None = None) -> Spans:
    flat = table.flatten()
    places = (~(flat < floor)).nonzero()[:, 0]  # Unlike `>=`, this keeps NaN.
    scores = flat[places].cpu().numpy()
    if not np.isfinite(scores).all():
        raise KpceError("The encoder overflowed. Set complete.gpu_precision to bf16 or fp32.")
    return Spans(
        tuple(table.shape), places.cpu().numpy(), scores, None if summaries is None else summaries.cpu().numpy()
    )


def _inputs(batch: Padded, device: torch.device) -> tuple[Tensor, Tensor]:
    ids = _tensor(batch.ids, device)
    return ids, torch.arange(ids.shape[1], device=device) < _tensor(batch.lengths, device)[:, None]


def _tensor(array: np.ndarray | None, device: torch.device) -> Tensor:
    return torch.as_tensor(array).to(device).long()
