"""Trains a student: its teacher's lowest layers and head, on the teacher's scores."""

import math
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from kpce_ray.concept_head.classes import CLASS_LIST
from kpce_ray.concept_head.files import CLASS_VECTORS
from kpce_ray.config import CompleteSettings, Settings
from kpce_ray.errors import KpceError
from kpce_ray.extraction.card import COMPOUNDS, ENCODER, FORMAT_VERSION, TOKENIZER, TOPICS, Card, read_card
from kpce_ray.extraction.gate import Gate, Skimmer
from kpce_ray.extraction.loading import PinnedModel, local_model
from kpce_ray.extraction.networks import read_classifier, save_networks
from kpce_ray.nn import group
from kpce_ray.nn.checkpoints import Stage
from kpce_ray.nn.encoders import Encoder, encoder_config
from kpce_ray.nn.loop import Fitter
from kpce_ray.storage.files import Location
from kpce_ray.training.distillation.student import SoftExample, StudentTask
from kpce_ray.training.narrowing import first_rows

_LAYER_SHARE = 1 / 3
_INNER_UNITS_PER_WIDTH = 4 / 3
_LEAST_TO_NARROW = 10_000
_KEPT = COMPOUNDS, CLASS_LIST, CLASS_VECTORS


@dataclass(frozen=True)
class Distillation:
    teacher: PinnedModel
    card: Card
    teacher_layers: int
    layers: int
    settings: Settings
    skims: bool
    """Whether the student skims with its teacher's gate. If not, it reads by sentence, with a gate of its own."""

    @classmethod
    def of(cls, teacher: Location, settings: Settings) -> "Distillation":
        pinned, local = PinnedModel.pin(teacher, CompleteSettings(read_all=True)), local_model(teacher)
        card, layers = read_card(local), encoder_config(Encoder(str(local / ENCODER))).num_hidden_layers
        if card.head != "conditional":
            raise KpceError(f"{teacher} has the paper's head, whose scores are not probabilities, so it cannot teach.")
        kept = min(settings.distill.layers or math.ceil(_LAYER_SHARE * layers), layers)
        return cls(
            pinned,
            replace(card, training={}, type_threshold=None, type_curve=(), format_version=FORMAT_VERSION),
            layers,
            kept,
            settings,
            settings.distill.gate_recall is None and isinstance(Gate.read(local), Skimmer),
        )

    def inner_share(self, abstracts: int) -> float:
        """The share of its inner units that a student keeps. It needs much text to make up for losing any."""
        config = encoder_config(Encoder(str(self.teacher.local() / ENCODER)))
        units = _INNER_UNITS_PER_WIDTH * config.hidden_size
        usual = min(units / getattr(config, "intermediate_size", units), 1)
        return self.settings.distill.inner_share or (usual if self.skims and abstracts >= _LEAST_TO_NARROW else 1)

    @property
    def gate_recall(self) -> float:
        """The gate's recall. Its default is higher if concepts in later sentences can reach the threshold."""
        given = self.settings.distill.gate_recall
        return given if given is not None else 0.6 if self.card.later_weight <= self.card.threshold else 0.9

    def train(self, abstracts: int, examples: list[SoftExample], fitter: Fitter, folder: Path) -> None:
        """Train together with the other workers. The first of them writes the student to `folder`."""
        teacher, settings = self.teacher.local(), self.settings.distill
        rows = first_rows(it.row for it in examples)
        fitted = fitter.fit(
            Stage("training-the-student", "Training the student"),
            StudentTask(teacher, self.card, self.layers, settings, self.inner_share(abstracts), rows),
            examples,
            settings,
        )
        if group.rank() == 0:
            save_networks(folder, read_classifier(teacher, self.card), fitted.network)
            for file in (teacher / TOKENIZER, teacher / TOPICS, *(it for name in _KEPT for it in teacher.glob(name))):
                shutil.copy(file, folder)
            replace(self.card, training={"steps": fitted.steps, "losses": fitted.kept_losses}).save(folder)
