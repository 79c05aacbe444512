"""Trains the extractor and the concept head together, on one encoder."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from kpce_ray.concept_head.classes import ClassIndex
from kpce_ray.concept_head.files import SHARPNESS, save_class_vectors
from kpce_ray.extraction.networks import SpanExtractor
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.nn import group
from kpce_ray.nn.batching import pad
from kpce_ray.nn.checkpoints import Stage
from kpce_ray.nn.loop import Fitted, Fitter, count_steps
from kpce_ray.training.examples import SpanExample
from kpce_ray.training.extractor import ExtractionTask, row_tensors
from kpce_ray.training.plan import TrainingPlan
from kpce_ray.training.types.plan import TypePlan
from kpce_ray.training.types.start import starting_point

_SHARING_ANCESTORS = 8
_LOSS_WEIGHT = 0.5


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

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Start logits, end logits, and logits for the taught classes."""
        start, end, summaries = self.extractor(*inputs)
        with torch.autocast(summaries.device.type, enabled=False):
            vectors = self.taught_start.float() + _summed(self.taught_sharing, self.learnt.float())
            return start, end, SHARPNESS * summaries.float() @ vectors.T

    def class_vectors(self) -> Tensor:
        return self._start + _summed(self._sharing, self.learnt.detach().cpu())


def _summed(rows: Tensor, table: Tensor) -> Tensor:
    return functional.embedding_bag(rows, table, mode="sum", padding_idx=0)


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
    taught: dict[int, int]
    mention_weights: dict[str, Tensor]

    def network(self) -> JointNetwork:
        extractor = self.spans.network()
        extractor.load_state_dict(self.mention_weights, strict=False)
        return JointNetwork(extractor, self.classes, self.start, [*self.taught])

    def parameter_groups(self, network: JointNetwork) -> list[dict[str, Any]]:
        encoder, heads = self.spans.parameter_groups(network.extractor)
        return [encoder, heads | {"params": [*heads["params"], network.learnt]}]

    def lengths(self, examples: list[SpanExample]) -> list[int]:
        return self.spans.lengths(examples)

    def loss(self, forward: Callable[..., Any], batch: list[SpanExample], device: torch.device) -> dict[str, Tensor]:
        """An entity's classes share its probability. So a class that the graph omits is only told to rank lower."""
        start, end, logits = forward(*row_tensors([example.row for example in batch], device, multiple=8))
        targets = torch.zeros(logits.shape)
        for row, example in zip(targets, batch, strict=True):
            own = [self.taught[place] for place in example.classes if place in self.taught]
            row[own] = 1 / max(len(own), 1)
        types = functional.cross_entropy(logits, targets.to(device))
        return {"spans": self.spans.span_loss(start, end, batch), "types": _LOSS_WEIGHT * types}


def repeated(examples: list[SpanExample], count: int, seed: int) -> list[SpanExample]:
    """Exactly `count` examples: all of them as often as fits, and a random sample for the rest."""
    times, rest = divmod(count, len(examples) or 1)
    return examples and examples * times + random.Random(seed).sample(examples, rest)


def fit_both_heads(
    plan: TrainingPlan,
    types: TypePlan,
    spans: ExtractionTask,
    span_examples: list[SpanExample],
    entities: list[Labelled],
    fitter: Fitter,
    folder: Path,
) -> Fitted[JointNetwork]:
    """Train on a mix of both heads' rows, each for its own number of steps. The first worker saves the classes."""
    settings, schedule = plan.settings, plan.settings.extractor
    rows = [*_type_examples(plan, types, entities, silent=not any(group.gather(bool(span_examples))))]
    taught = sorted(set().union(*group.gather({place for example in rows for place in example.classes})))
    for_types = replace(schedule, **settings.types.as_dict("epochs", "min_steps", "max_steps"))
    examples = [
        example
        for own, its in ((span_examples, schedule), (rows, for_types))
        for example in repeated(own, count_steps(len(own), its) * schedule.batch_size, settings.train.seed)
    ]
    start, mention_weights = starting_point(plan, types, fitter)
    task = JointTask(spans, types.classes, start, {place: n for n, place in enumerate(taught)}, mention_weights)
    once = replace(schedule, epochs=1, min_steps=0, max_steps=None)
    fitted = fitter.fit(
        Stage("training-both-heads", "Training the extractor and the concept head"), task, examples, once
    )
    if group.rank() == 0:
        types.classes.save(folder)
        save_class_vectors(folder, fitted.network.class_vectors().numpy())
    return fitted


def _type_examples(
    plan: TrainingPlan, types: TypePlan, entities: list[Labelled], silent: bool
) -> Iterator[SpanExample]:
    """The first window of each typed entity. If `silent`, no abstract has a span label, so these teach that too.

    The prompt is random, since the classifier would give away the classes of the entities that it trained on.
    """
    generator = random.Random(plan.settings.train.seed)
    for entity in entities:
        if (classes := types.classes_of(entity)) and not types.holds_out(entity):
            passage = plan.framer.passage(entity.text, entity.subject)
            for window in passage.windows[:1]:
                row = plan.framer.row(passage, window, generator.randrange(len(plan.card.prompts)))
                taught = ((row.roles > 0) & silent).astype(np.float32)
                yield SpanExample(row, [], np.zeros_like(taught), taught, classes)
