"""Entity typing (section 4.1): a sigmoid for each type, over the mention's first and last token."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from kpce_ray.config import Settings
from kpce_ray.errors import KpceError
from kpce_ray.finetuning.benchmarks.files import Splits
from kpce_ray.finetuning.benchmarks.mentions import TypedMention, read_mentions
from kpce_ray.finetuning.marking import Marked
from kpce_ray.finetuning.measures import typing_scores
from kpce_ray.finetuning.tasks.base import Downstream, Example, Forward, PredictionLine
from kpce_ray.storage.files import Location


class Typing(Downstream[TypedMention]):
    places = 2
    read = staticmethod(read_mentions)

    @classmethod
    def read_facts(cls, splits: Splits[TypedMention], folder: Location, settings: Settings) -> dict[str, Any]:
        if not (labels := sorted({label for row in splits.train for label in row.labels or ()})):
            raise KpceError(f"No training mention in {folder} has a type.")
        # Where every mention has a type, as in FIGER, the likeliest is always predicted.
        return {"labels": labels, "always_one": all(row.labels for row in splits.train)}

    def marked(self, row: TypedMention) -> Marked:
        ids, (_, left, right) = self.marker.mentions(row.text, [row.span])
        return Marked(ids, (left + 1, right - 1))

    def examples(self, rows: Sequence[TypedMention]) -> list[Example]:
        numbers = {label: number for number, label in enumerate(self.facts["labels"])}
        return [Example([self.marked(row)], [numbers[label] for label in row.labels or ()]) for row in rows]

    def loss(self, outputs: Sequence[Tensor], batch: list[Example]) -> Tensor:
        [logits] = outputs
        targets = torch.zeros(logits.shape)
        for target, example in zip(targets, batch, strict=True):
            target[example.target] = 1
        return functional.binary_cross_entropy_with_logits(logits, targets.to(logits), reduction="sum") / len(batch)

    def predict(self, run: Forward, rows: Sequence[TypedMention]) -> list[PredictionLine]:
        logits = run([*map(self.marked, rows)])
        chosen = logits > 0
        chosen[torch.arange(len(rows)), logits.argmax(1)] |= self.facts["always_one"]
        return [{"prediction": [self.facts["labels"][n] for n in row.nonzero()[:, 0].tolist()]} for row in chosen]

    def baseline(self, train: Sequence[TypedMention], rows: Sequence[TypedMention]) -> list[PredictionLine]:
        [(commonest, _)] = Counter(label for row in train for label in row.labels or ()).most_common(1)
        return [{"prediction": [commonest]}] * len(rows)

    def is_labelled(self, row: TypedMention) -> bool:
        return row.labels is not None

    def score(self, rows: Sequence[TypedMention], predictions: Sequence[PredictionLine]) -> dict[str, float]:
        return typing_scores([row.labels or () for row in rows], [found["prediction"] for found in predictions])
