"""Training the extractor."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from kpce_ray.config import ExtractorSettings
from kpce_ray.inference.batching import attention_mask, pad, padded_length
from kpce_ray.models.card import Card
from kpce_ray.models.encoders import Encoder, load_encoder
from kpce_ray.models.networks import SpanExtractor, read_extractor
from kpce_ray.tasks.examples import SpanExample


@dataclass(frozen=True)
class ExtractionTask:
    """`start` is a pre-trained encoder, or a model folder to adapt."""

    card: Card
    start: Encoder | Path
    settings: ExtractorSettings

    def network(self) -> SpanExtractor:
        dropout = self.settings.dropout, self.settings.attention_dropout
        if isinstance(self.start, Path):
            network = read_extractor(self.start, self.card, *dropout)
        else:
            network = SpanExtractor(load_encoder(self.start, *dropout), self.card)
        network.encoder.get_input_embeddings().requires_grad_(not self.settings.freeze_embeddings)
        if pooler := getattr(network.encoder, "pooler", None):
            pooler.requires_grad_(False)
        return network

    def parameter_groups(self, network: SpanExtractor) -> list[dict[str, Any]]:
        return [
            {"params": [parameter for parameter in network.encoder.parameters() if parameter.requires_grad]},
            {"params": list(network.head.parameters()), "lr": self.settings.head_learning_rate},
        ]

    def lengths(self, examples: list[SpanExample]) -> list[int]:
        return [len(example.row.ids) for example in examples]

    def loss(self, forward: Callable[..., Any], batch: list[SpanExample], device: torch.device) -> Tensor:
        rows = [example.row.ids for example in batch]
        length = padded_length(max(map(len, rows)))
        arrays = [
            pad(rows, length),
            pad([e.row.roles for e in batch], length),
            attention_mask(rows, length),
        ]
        arrays += [pad([e.ends for e in batch], length), pad([e.taught for e in batch], length)]
        ids, roles, attention, ends, taught = (torch.from_numpy(array).to(device) for array in arrays)
        start, end = forward(ids, roles, attention)
        spans = [(number, *span) for number, example in enumerate(batch) for span in example.spans]
        row, first, last = torch.tensor(spans, dtype=torch.int64, device=device).reshape(-1, 3).T
        if self.card.head == "softmax":
            start_loss = functional.cross_entropy(start[row], first, reduction="sum")
            end_loss = functional.cross_entropy(end[row], last, reduction="sum")
        else:
            is_end, is_start = torch.zeros_like(end), torch.zeros_like(start)
            is_end[row, last] = is_start[row, last, last - first] = 1
            # Starts are taught only where a concept is known to end.
            start_loss = functional.binary_cross_entropy_with_logits(
                start, is_start, is_end[..., None], reduction="sum"
            )
            end_loss = functional.binary_cross_entropy_with_logits(end, ends, taught, reduction="sum")
        weight = self.settings.start_weight
        return (weight * start_loss + (1 - weight) * end_loss) / len(batch)
