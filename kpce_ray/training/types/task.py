"""Trains the extractor and the concept head together, on one encoder."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from kpce_ray.concept_head.classes import ClassIndex
from kpce_ray.concept_head.files import SHARPNESS
from kpce_ray.extraction.networks import SpanExtractor
from kpce_ray.nn.batching import pad
from kpce_ray.nn.parameters import ParameterGroups
from kpce_ray.training.examples import SpanExample
from kpce_ray.training.extractor import ExtractionTask, drift, row_tensors

_SHARING_ANCESTORS = 8
_TYPE_WEIGHT = 0.5
_DRIFT_WEIGHT = 2
_LEARNT_SCALE = 0.5


class JointNetwork(nn.Module):
    """The extractor, and a vector for each class: its `start`, plus what it and its nearest ancestors have learnt.

    Only the classes in `taught` have training entities, so only they take part in the loss.
    """

    taught_start: Tensor
    taught_sharing: Tensor

    def __init__(self, extractor: SpanExtractor, classes: ClassIndex, start: Tensor, taught: Sequence[int]) -> None:
        super().__init__()
        self.extractor, self._start = extractor, start
        lineages = [[*islice(_upwards(classes, place), _SHARING_ANCESTORS)] for place in range(len(classes))]
        rows = {place: row for row, place in enumerate(sorted({it for n in taught for it in lineages[n]}), 1)}
        self._sharing = torch.from_numpy(pad([np.array([rows.get(it, 0) for it in own]) for own in lineages]))
        self.learnt = nn.Parameter(torch.zeros(len(rows) + 1, start.shape[1]))
        self.register_buffer("taught_start", start[taught], persistent=False)
        self.register_buffer("taught_sharing", self._sharing[taught], persistent=False)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Start logits, end logits, summaries, and logits for the taught classes."""
        start, end, summaries = self.extractor(*inputs)
        with torch.autocast(summaries.device.type, enabled=False):
            vectors = self.taught_start.float() + _summed(self.taught_sharing, self.learnt.float())
            return start, end, summaries.float(), SHARPNESS * summaries.float() @ vectors.T

    def class_vectors(self) -> Tensor:
        return self._start + _summed(self._sharing, self.learnt.detach().cpu())


def _summed(rows: Tensor, table: Tensor) -> Tensor:
    return _LEARNT_SCALE * functional.embedding_bag(rows, table, mode="sum", padding_idx=0)


def _upwards(classes: ClassIndex, place: int) -> Iterator[int]:
    """A class and then its ancestors, the nearest first."""
    found = [place]
    for it in found:
        yield it
        found += [parent for parent in classes[it].parents if parent not in found]


@dataclass(frozen=True)
class JointTask:
    """`start` has each class's first vector, and `taught` maps each class that has entities to its logit's place."""

    spans: ExtractionTask
    classes: ClassIndex
    start: Tensor
    mention_weights: dict[str, Tensor]
    taught: dict[int, int]

    def network(self) -> JointNetwork:
        extractor = self.spans.network()
        extractor.load_state_dict(self.mention_weights, strict=False)
        return JointNetwork(extractor, self.classes, self.start, [*self.taught])

    def parameter_groups(self, network: JointNetwork) -> ParameterGroups:
        encoder, heads = self.spans.parameter_groups(network.extractor)
        return [encoder, heads | {"params": [*heads["params"], network.learnt]}]

    def lengths(self, examples: list[SpanExample]) -> list[int]:
        return self.spans.lengths(examples)

    def loss(self, forward: Callable[..., Any], batch: list[SpanExample], device: torch.device) -> dict[str, Tensor]:
        """An entity's classes share its probability. So a class that the graph omits is only told to rank lower."""
        start, end, summaries, logits = forward(*row_tensors([example.row for example in batch], device, multiple=8))
        targets = torch.zeros(logits.shape)
        for row, example in zip(targets, batch, strict=True):
            own = [self.taught[place] for place in example.classes if place in self.taught]
            row[own] = 1 / max(len(own), 1)
        types = functional.cross_entropy(logits, targets.to(device))
        spans = self.spans.span_loss(start, end, batch)
        drifted = drift(summaries, [example.summary for example in batch])
        return {"spans": spans, "types": _TYPE_WEIGHT * types, "drift": _DRIFT_WEIGHT * drifted}
