"""The base class of the downstream tasks, and its adapter for the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

import torch
from torch import Tensor

from kpce_ray.config import FinetuneSettings, Settings
from kpce_ray.finetuning.benchmarks.files import Splits, read_splits
from kpce_ray.finetuning.marking import Marked, Marker, tensors
from kpce_ray.finetuning.network import MarkedNetwork
from kpce_ray.nn import encoders
from kpce_ray.nn.parameters import ParameterGroups, freeze, parameter_groups
from kpce_ray.storage.files import Location
from kpce_ray.tables.sources import Source

Row = TypeVar("Row")
Forward: TypeAlias = Callable[[Sequence[Marked]], Tensor]
"""A function that returns the network's output for each of the given inputs."""
PredictionLine: TypeAlias = dict[str, Any]
"""A line of predictions.jsonl."""


class Example(NamedTuple):
    inputs: list[Marked]
    target: Any


class Downstream(ABC, Generic[Row]):
    """A downstream task. `facts` is what it took from its data, such as the labels, and is stored with the model."""

    places: ClassVar[int] = 1
    """How many tokens the head reads."""

    def __init__(self, facts: dict[str, Any], marker: Marker) -> None:
        self.facts, self.marker = facts, marker

    @staticmethod
    @abstractmethod
    def read(source: Source, labelled: bool, encoding: str) -> list[Row]:
        """Read one file's rows. If `labelled`, the rows must have labels."""

    @classmethod
    def splits(cls, folder: Location, settings: Settings, trains: bool) -> Splits[Row]:
        return read_splits(folder, partial(cls.read, encoding=settings.input.encoding), trains)

    @classmethod
    @abstractmethod
    def read_facts(cls, splits: Splits[Row], folder: Location, settings: Settings) -> dict[str, Any]:
        """Collect from the benchmark what the task must store with the model, such as the list of labels."""

    def know(self, splits: Splits[Row]) -> None:
        """Show the task all the splits before training. Override it if the loss or the measure needs them."""

    @property
    def outputs(self) -> int:
        return len(self.facts["labels"])

    @abstractmethod
    def examples(self, rows: Sequence[Row]) -> list[Example]: ...

    def lengths(self, examples: list[Example]) -> list[int]:
        """Return the length of each example. Examples of similar length are batched together."""
        return [len(example.inputs[0].ids) for example in examples]

    def groups(self, batch: list[Example]) -> list[list[Marked]]:
        """Return a batch's inputs in the groups that are padded and encoded together. By default there is one."""
        return [[row for example in batch for row in example.inputs]]

    @abstractmethod
    def loss(self, outputs: Sequence[Tensor], batch: list[Example]) -> Tensor:
        """Return a batch's loss, given the network's output for each of its `groups`."""

    @abstractmethod
    def predict(self, run: Forward, rows: Sequence[Row]) -> list[PredictionLine]: ...

    @abstractmethod
    def baseline(self, train: Sequence[Row], rows: Sequence[Row]) -> list[PredictionLine]:
        """Predict without an encoder, by giving the commonest answer."""

    def is_labelled(self, row: Any) -> bool:
        return row.label is not None

    @abstractmethod
    def score(self, rows: Sequence[Row], predictions: Sequence[PredictionLine]) -> dict[str, float]:
        """Return the benchmark's official measures. The first of them is used to choose the best checkpoint."""

    def extra_files(self, predictions: Sequence[PredictionLine]) -> dict[str, Any]:
        """Return further JSON files to write beside predictions.jsonl, by name."""
        return {}


@dataclass(frozen=True)
class DownstreamObjective:
    task: Downstream[Any]
    encoder: encoders.Encoder
    settings: FinetuneSettings

    def network(self) -> MarkedNetwork:
        settings = self.settings
        encoder = encoders.load_encoder(self.encoder, settings.dropout, settings.attention_dropout)
        network = MarkedNetwork(encoder, self.task.places, self.task.outputs, settings.dropout)
        return freeze(network, settings.freeze_embeddings)

    def parameter_groups(self, network: MarkedNetwork) -> ParameterGroups:
        return parameter_groups(network, self.settings.head_learning_rate)

    def lengths(self, examples: list[Example]) -> list[int]:
        return self.task.lengths(examples)

    def loss(self, forward: Callable[..., Any], batch: list[Example], device: torch.device) -> Tensor:
        inputs = (part for rows in self.task.groups(batch) for part in tensors(rows, device))
        return self.task.loss(forward(*inputs), batch)
