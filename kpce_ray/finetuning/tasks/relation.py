"""Relation classification (section 4.3): a softmax over the first token and the markers that open the two mentions."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from kpce_ray.config import Settings
from kpce_ray.finetuning import measures
from kpce_ray.finetuning.benchmarks.files import Splits
from kpce_ray.finetuning.benchmarks.relations import Pair, read_pairs
from kpce_ray.finetuning.marking import Marked
from kpce_ray.finetuning.tasks.base import Downstream, Example, Forward, PredictionLine
from kpce_ray.storage.files import Location


class Relation(Downstream[Pair]):
    places = 3
    read = staticmethod(read_pairs)

    @classmethod
    def read_facts(cls, splits: Splits[Pair], folder: Location, settings: Settings) -> dict[str, Any]:
        labels = sorted({row.label or "" for row in splits.train})
        return {"labels": labels, "mentions_only": settings.finetune.mentions_only}

    def examples(self, rows: Sequence[Pair]) -> list[Example]:
        numbers = {label: number for number, label in enumerate(self.facts["labels"])}
        return [Example([self._marked(row)], numbers[row.label]) for row in rows]

    def loss(self, outputs: Sequence[Tensor], batch: list[Example]) -> Tensor:
        [logits], targets = outputs, torch.tensor([example.target for example in batch])
        return functional.cross_entropy(logits, targets.to(logits.device))

    def predict(self, run: Forward, rows: Sequence[Pair]) -> list[PredictionLine]:
        return [{"prediction": self.facts["labels"][n]} for n in run([*map(self._marked, rows)]).argmax(1).tolist()]

    def baseline(self, train: Sequence[Pair], rows: Sequence[Pair]) -> list[PredictionLine]:
        """The commonest relation that counts in the measure."""
        counts = Counter(row.label for row in train if row.label not in ("Other", *measures.NO_RELATION))
        return [{"prediction": max(counts, key=counts.__getitem__, default=train[0].label)}] * len(rows)

    def score(self, rows: Sequence[Pair], predictions: Sequence[PredictionLine]) -> dict[str, float]:
        """Score with SemEval's measure, TACRED's or plain accuracy, depending on the names of the relations."""
        gold, found = [row.label or "" for row in rows], [it["prediction"] for it in predictions]
        labels = self.facts["labels"]
        if any(label.endswith(("(e1,e2)", "(e2,e1)")) for label in labels):
            return measures.semeval_scores(gold, found) | measures.accuracy(gold, found)
        if any(label in measures.NO_RELATION for label in labels):
            return measures.tacred_scores(gold, found)
        return measures.accuracy(gold, found)

    def _marked(self, row: Pair) -> Marked:
        text, head, tail = row.text, row.head, row.tail
        if self.facts["mentions_only"]:
            first, second = text[slice(*head)], text[slice(*tail)]
            text, head, tail = f"{first} {second}", (0, len(first)), (len(first) + 1, len(first) + 1 + len(second))
        ids, places = self.marker.mentions(text, [head, tail])
        return Marked(ids, (places[0], places[1], places[3]))
