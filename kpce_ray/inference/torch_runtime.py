"""The runtime for GPUs: half precision, and batches under a token budget."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from kpce_ray.inference.batching import attention_mask, pad, token_batches
from kpce_ray.inference.windows import Row
from kpce_ray.models.card import read_card
from kpce_ray.models.networks import TopicClassifier, read_classifier, read_extractor

_DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}


@contextmanager
def _as_memory_error() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(error):
            raise MemoryError from None
        raise


class TorchRuntime:
    def __init__(self, folder: Path, device: str, precision: str, batch_tokens: int) -> None:
        card = read_card(folder)
        # The classifier stays in fp32: it costs little, and a flipped topic would move every score.
        self._classifier = read_classifier(folder, card).to(device)
        self._extractor = read_extractor(folder, card).to(device, _DTYPES[precision])
        self._device, self._batch_tokens = device, batch_tokens

    @_as_memory_error()
    def topics(self, rows: Sequence[np.ndarray]) -> list[np.ndarray]:
        return topic_logits(self._classifier, rows, self._batch_tokens)

    @_as_memory_error()
    @torch.inference_mode()
    def scores(self, rows: Sequence[Row]) -> list[np.ndarray]:
        found = {}
        for indices, length in token_batches([len(row.ids) for row in rows], self._batch_tokens):
            ids = [rows[index].ids for index in indices]
            roles = [rows[index].roles for index in indices]
            arrays = pad(ids, length), pad(roles, length), attention_mask(ids, length)
            scores = self._extractor.scores(*(torch.from_numpy(array).to(self._device) for array in arrays))
            if not scores.isfinite().all():
                raise FloatingPointError("The encoder overflowed. Set complete.gpu_precision to bf16 or fp32.")
            for index, table in zip(indices, scores.cpu().numpy(), strict=True):
                found[index] = table[rows[index].text_start : rows[index].text_stop]
        return [found[index] for index in range(len(rows))]


def predict_topics(classifier: TopicClassifier, rows: Sequence[np.ndarray]) -> list[int]:
    return [int(logits.argmax()) for logits in topic_logits(classifier, rows, 8192)]


@torch.inference_mode()
def topic_logits(classifier: TopicClassifier, rows: Sequence[np.ndarray], batch_tokens: int) -> list[np.ndarray]:
    device = next(classifier.parameters()).device
    found: dict[int, np.ndarray] = {}
    for indices, length in token_batches([len(row) for row in rows], batch_tokens):
        batch, length = [rows[index] for index in indices], min(length, classifier.max_tokens)
        ids, attention = pad(batch, length), attention_mask(batch, length)
        logits = classifier(torch.from_numpy(ids).to(device), torch.from_numpy(attention).to(device))
        found.update(zip(indices, logits.cpu().numpy(), strict=True))
    return [found[index] for index in range(len(rows))]
