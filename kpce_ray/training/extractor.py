"""Training the extractor."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kpce_ray.config import ExtractorSettings
from kpce_ray.extraction.card import Card
from kpce_ray.extraction.networks import SpanExtractor, read_extractor
from kpce_ray.extraction.windows import Row
from kpce_ray.nn.batching import BUCKET, attention_mask, pad, padded_length
from kpce_ray.nn.encoders import MULTILINGUAL, Encoder, load_encoder
from kpce_ray.nn.parameters import ParameterGroups, freeze, parameter_groups
from kpce_ray.training.examples import SpanExample

_FROZEN_IF_MULTILINGUAL = 0.34


def row_tensors(rows: Sequence[Row], device: torch.device, multiple: int = BUCKET) -> list[Tensor]:
    """The padded tensors of some rows: token ids, roles and the attention mask."""
    ids = [row.ids for row in rows]
    length = padded_length(max(map(len, ids)), multiple)
    arrays = pad(ids, length), pad([row.roles for row in rows], length), attention_mask(ids, length)
    return [torch.from_numpy(array).to(device) for array in arrays]


@dataclass(frozen=True)
class ExtractionTask:
    """The extractor's training task. `start` is a pre-trained encoder, or a model folder to adapt."""

    card: Card
    start: Encoder | Path
    settings: ExtractorSettings

    def network(self) -> SpanExtractor:
        dropout = self.settings.dropout, self.settings.attention_dropout
        if isinstance(self.start, Path):
            network = read_extractor(self.start, self.card, *dropout)
        else:
            network = SpanExtractor(load_encoder(self.start, *dropout), self.card)
        share = self.settings.frozen_share
        if share is None:  # Freezing the lowest layers saves time, and helps to keep languages comparable.
            share = _FROZEN_IF_MULTILINGUAL if self.card.encoder == MULTILINGUAL.name else 0
        frozen = int(share * network.encoder.config.num_hidden_layers)
        return freeze(network, self.settings.freeze_embeddings, frozen)

    def parameter_groups(self, network: SpanExtractor) -> ParameterGroups:
        return parameter_groups(network, self.settings.head_learning_rate)

    def lengths(self, examples: list[SpanExample]) -> list[int]:
        return [len(example.row.ids) for example in examples]

    def loss(self, forward: Callable[..., Any], batch: list[SpanExample], device: torch.device) -> Tensor:
        start, end, *_ = forward(*row_tensors([example.row for example in batch], device, multiple=8))
        return self.span_loss(start, end, batch)

    def span_loss(self, start: Tensor, end: Tensor, batch: list[SpanExample]) -> Tensor:
        device, length = end.device, end.shape[1]
        targets = pad([e.ends for e in batch], length), pad([e.taught for e in batch], length)
        ends, taught = (torch.from_numpy(array).to(device) for array in targets)
        row, last, (wanted, weights) = (
            torch.from_numpy(np.concatenate(arrays, axis)).to(device)
            for arrays, axis in (
                ([np.full(len(e.lasts), number) for number, e in enumerate(batch)], 0),
                ([e.lasts for e in batch], 0),
                ([e.starts for e in batch], 1),
            )
        )
        if self.card.head == "softmax":
            span, width = ((wanted == 1) & (ends[row, last, None] > 0.5)).nonzero().T
            start_loss = functional.cross_entropy(start[row[span]], last[span] - width, reduction="sum")
            end_loss = functional.cross_entropy(end[row[span]], last[span], reduction="sum")
        else:
            start_loss = functional.binary_cross_entropy_with_logits(start[row, last], wanted, weights, reduction="sum")
            end_loss = functional.binary_cross_entropy_with_logits(end, ends, taught, reduction="sum")
        weight = self.settings.start_weight
        return (weight * start_loss + (1 - weight) * end_loss) / len(batch)


def drift(summaries: Tensor, targets: Sequence[np.ndarray | None]) -> Tensor:
    """How far the summaries are from their targets. A target may be absent, or cover only their first columns."""
    wanted, weights = summaries.detach().cpu().clone(), torch.zeros(len(targets))
    for number, target in enumerate(targets):
        if target is not None:
            wanted[number, : len(target)], weights[number] = torch.from_numpy(target), 1
    return ((summaries - wanted.to(summaries.device)).square().sum(1) * weights.to(summaries.device)).mean() / 2
