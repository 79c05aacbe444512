"""Trains a student: its teacher's lowest layers and head, on the teacher's scores."""

import math
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from kpce_ray.config import CompleteSettings, DistillSettings, Settings
from kpce_ray.errors import KpceError
from kpce_ray.models.card import COMPOUNDS, ENCODER, TOKENIZER, TOPICS, Card, read_card
from kpce_ray.models.encoders import Encoder, encoder_config
from kpce_ray.models.networks import SpanExtractor, read_classifier, read_extractor, save_networks
from kpce_ray.storage.files import Location, fingerprint
from kpce_ray.tasks.extraction import row_tensors
from kpce_ray.tasks.lessons import SoftExample
from kpce_ray.tasks.loading import PinnedModel, local_model
from kpce_ray.training import group
from kpce_ray.training.loop import Fitter
from kpce_ray.training.parameters import freeze, parameter_groups

_LAYER_SHARE = 1 / 3
_MISS_WEIGHT = 1.5  # A student is less sure than its teacher of unfamiliar text, and would lose edges there.


@dataclass(frozen=True)
class Distillation:
    teacher: PinnedModel
    card: Card
    teacher_layers: int
    layers: int
    settings: Settings

    @classmethod
    def of(cls, teacher: Location, settings: Settings) -> "Distillation":
        pinned, local = PinnedModel.pin(teacher, CompleteSettings()), local_model(teacher)
        card, layers = read_card(local), encoder_config(Encoder(str(local / ENCODER))).num_hidden_layers
        if card.head != "conditional":
            raise KpceError(f"{teacher} has the paper's head, whose scores are not probabilities, so it cannot teach.")
        kept = min(settings.distill.layers or math.ceil(_LAYER_SHARE * layers), layers)
        return cls(pinned, replace(card, training={}), layers, kept, settings)

    @property
    def gate_recall(self) -> float:
        """More, where what follows a definition can be an edge and not just a candidate."""
        given = self.settings.distill.gate_recall
        return given if given is not None else 0.6 if self.card.later_weight <= self.card.threshold else 0.99

    def fingerprints(self) -> dict[str, str]:
        return {"teacher": self.teacher.fingerprint, "settings": fingerprint(self.used_settings())}

    def used_settings(self) -> dict[str, Any]:
        return self.settings.model_dump(include={"distill": True, "train": True})

    def train(self, examples: list[SoftExample], fitter: Fitter, folder: Path) -> None:
        """Train together with the other workers. The first of them writes the student to `folder`."""
        teacher, settings = self.teacher.local(), self.settings.distill
        fitted = fitter.fit(
            "Training the student", _Task(teacher, self.card, self.layers, settings), examples, settings
        )
        if group.rank() == 0:
            save_networks(folder, read_classifier(teacher, self.card), fitted.network)
            for file in (teacher / TOKENIZER, teacher / TOPICS, *teacher.glob(COMPOUNDS)):
                shutil.copy(file, folder)
            replace(self.card, training={"steps": fitted.steps, "losses": fitted.kept_losses}).save(folder)


@dataclass(frozen=True)
class _Task:
    teacher: Path
    card: Card
    layers: int
    settings: DistillSettings

    def network(self) -> SpanExtractor:
        dropout = self.settings.dropout, self.settings.attention_dropout
        return freeze(read_extractor(self.teacher, self.card, *dropout, layers=self.layers), embeddings=True)

    def parameter_groups(self, network: SpanExtractor) -> list[dict[str, Any]]:
        return parameter_groups(network, self.settings.head_learning_rate)

    def lengths(self, examples: list[SoftExample]) -> list[int]:
        return [len(example.row.ids) for example in examples]

    def loss(self, forward: Callable[..., Any], batch: list[SoftExample], device: torch.device) -> Tensor:
        ids, roles, attention = row_tensors([example.row for example in batch], device, multiple=4)
        start, end = forward(ids, roles, attention)
        table = np.zeros(start.shape, np.float32)
        for scores, example in zip(table, batch, strict=True):
            scores[example.lasts, example.widths] = example.scores
        # A score is a start's probability times an end's, and some start is all but sure.
        spans = torch.from_numpy(table).to(device)
        ends = spans.amax(-1, keepdim=True)
        miss = torch.tensor(_MISS_WEIGHT, device=device)
        loss = partial(functional.binary_cross_entropy_with_logits, reduction="sum", pos_weight=miss)
        start_loss, end_loss = loss(start, spans / ends.clamp(min=1e-6), ends * (start > -1e3)), loss(end, ends[..., 0])
        return (start_loss + end_loss) / (2 * len(batch))
