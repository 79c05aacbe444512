"""A student's training task, in which it learns to reproduce its teacher's scores."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kpce_ray.config import DistillSettings
from kpce_ray.extraction.card import Card
from kpce_ray.extraction.networks import SpanExtractor, read_extractor
from kpce_ray.extraction.windows import Row
from kpce_ray.nn.parameters import ParameterGroups, freeze, parameter_groups
from kpce_ray.training.extractor import drift, row_tensors
from kpce_ray.training.narrowing import narrow

_SUMMARY_WEIGHT = 4
_MISS_WEIGHT = 1.5  # A student is less sure than its teacher of unfamiliar text, and would lose edges there.


class SoftExample(NamedTuple):
    """One row, and the teacher's `scores` of its spans. A span ends at `lasts` and starts `widths` earlier.

    An abstract's first row also has the teacher's `summary`, if the teacher has a concept head.
    """

    row: Row
    lasts: np.ndarray
    widths: np.ndarray
    scores: np.ndarray
    summary: np.ndarray | None = None


@dataclass(frozen=True)
class StudentTask:
    teacher: Path
    card: Card
    layers: int
    settings: DistillSettings
    inner_share: float = 1
    rows: Sequence[Row] = ()
    """Some rows like those that the student will read. They show which inner units to keep."""

    def network(self) -> SpanExtractor:
        dropout = self.settings.dropout, self.settings.attention_dropout
        network = read_extractor(self.teacher, self.card, *dropout, layers=self.layers)
        narrow(network, self.inner_share, self.rows)
        return freeze(network, embeddings=True)

    def parameter_groups(self, network: SpanExtractor) -> ParameterGroups:
        return parameter_groups(network, self.settings.head_learning_rate)

    def lengths(self, examples: list[SoftExample]) -> list[int]:
        return [len(example.row.ids) for example in examples]

    def loss(self, forward: Callable[..., Any], batch: list[SoftExample], device: torch.device) -> Tensor:
        ids, roles, attention = row_tensors([example.row for example in batch], device, multiple=4)
        start, end, *summaries = forward(ids, roles, attention)
        table = np.zeros(start.shape, np.float32)
        for scores, example in zip(table, batch, strict=True):
            scores[example.lasts, example.widths] = example.scores
        # A score is P(start) times P(end). One start is nearly certain, so an end's best score stands for P(end).
        spans = torch.from_numpy(table).to(device)
        ends = spans.amax(-1, keepdim=True)
        miss = torch.tensor(_MISS_WEIGHT, device=device)
        loss = partial(functional.binary_cross_entropy_with_logits, reduction="sum", pos_weight=miss)
        start_loss, end_loss = loss(start, spans / ends.clamp(min=1e-6), ends * (start > -1e3)), loss(end, ends[..., 0])
        drifted = drift(summaries[0].float(), [example.summary for example in batch]) if summaries else 0
        return (start_loss + end_loss) / (2 * len(batch)) + _SUMMARY_WEIGHT * drifted
