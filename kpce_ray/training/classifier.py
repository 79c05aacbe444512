"""Training the topic classifier."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kpce_ray.config import ClassifierSettings
from kpce_ray.extraction.card import Card
from kpce_ray.extraction.networks import TopicClassifier
from kpce_ray.nn.batching import attention_mask, pad
from kpce_ray.nn.parameters import ParameterGroups


class TopicExample(NamedTuple):
    ids: np.ndarray
    topic: int


@dataclass(frozen=True)
class ClassificationTask:
    card: Card
    settings: ClassifierSettings

    def network(self) -> TopicClassifier:
        return TopicClassifier(self.card, self.settings.dropout, self.settings.attention_dropout)

    def parameter_groups(self, network: TopicClassifier) -> ParameterGroups:
        return [{"params": list(network.parameters())}]

    def lengths(self, examples: list[TopicExample]) -> list[int]:
        return [len(example.ids) for example in examples]

    def loss(self, forward: Callable[..., Any], batch: list[TopicExample], device: torch.device) -> Tensor:
        rows = [example.ids for example in batch]
        ids, attention = torch.from_numpy(pad(rows)), torch.from_numpy(attention_mask(rows))
        # Hiding tokens keeps a network with no prior knowledge from learning names by heart.
        attention[:, 1:] *= torch.rand(attention[:, 1:].shape) >= self.settings.token_dropout
        logits = forward(ids.to(device), attention.to(device))
        return functional.cross_entropy(logits.float(), torch.tensor([e.topic for e in batch], device=device))
