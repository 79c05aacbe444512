"""Triple classification (section 4.3): whether `head [SEP] relation [SEP] tail` is true."""

import random
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from kpce_ray.config import Settings
from kpce_ray.finetuning.benchmarks.files import Splits
from kpce_ray.finetuning.benchmarks.triples import SIDES, Triple
from kpce_ray.finetuning.marking import Marked
from kpce_ray.finetuning.measures import accuracy
from kpce_ray.finetuning.tasks.base import Example, Forward, PredictionLine
from kpce_ray.finetuning.tasks.graphs import GraphTask, entity_names
from kpce_ray.storage.files import Location

_TRIES = 100


def corrupt(rows: list[Triple], known: Sequence[Triple], entities: list[str], seed: str) -> list[Triple]:
    """Give each row a negative that is not `known`, unless the file has negatives of its own."""
    if any(row.true is False for row in rows):
        return rows
    generator, facts = random.Random(seed), {row.fact for row in known if row.true is not False}

    def negative(row: Triple) -> tuple[str, str, str] | None:
        for _ in range(_TRIES):
            other, side = generator.choice(entities), row.side or generator.choice(SIDES)
            fact = (other, row.relation, row.tail) if side == SIDES[0] else (row.head, row.relation, other)
            if fact not in facts:
                return fact
        return None

    return [row._replace(corrupted=negative(row)) for row in rows]


class Triples(GraphTask):
    outputs = 1

    @classmethod
    def splits(cls, folder: Location, settings: Settings, trains: bool) -> Splits[Triple]:
        """Read the splits, and add fixed negatives. Training negatives are drawn without looking at dev or test."""
        read = super().splits(folder, settings, trains)
        entities, everything = list(entity_names(read, folder, settings.input.encoding)), read.every_row
        dev, test = corrupt(read.dev, everything, entities, "dev"), corrupt(read.test, everything, entities, "test")
        return replace(read, train=corrupt(read.train, read.train, entities, "train"), dev=dev, test=test)

    def examples(self, rows: Sequence[Triple]) -> list[Example]:
        return [Example(self._inputs(row), self._truths(row)) for row in rows]

    def loss(self, outputs: Sequence[Tensor], batch: list[Example]) -> Tensor:
        [logits] = outputs
        truths = torch.tensor([truth for example in batch for truth in example.target], device=logits.device)
        return functional.binary_cross_entropy_with_logits(logits[:, 0], truths.float())

    def predict(self, run: Forward, rows: Sequence[Triple]) -> list[PredictionLine]:
        answers = iter((run([marked for row in rows for marked in self._inputs(row)])[:, 0] > 0).tolist())
        return [self._prediction(row, answers.__next__) for row in rows]

    def baseline(self, train: Sequence[Triple], rows: Sequence[Triple]) -> list[PredictionLine]:
        return [self._prediction(row, lambda: True) for row in rows]

    def score(self, rows: Sequence[Triple], predictions: Sequence[PredictionLine]) -> dict[str, float]:
        found = [it["prediction"] for each in predictions for it in (each, each.get("corrupted")) if it]
        return accuracy([truth for row in rows for truth in self._truths(row)], found)

    def _prediction(self, row: Triple, answer: Callable[[], bool]) -> PredictionLine:
        own = {"prediction": answer()}
        return own | {"corrupted": {"triple": row.corrupted, "prediction": answer()}} if row.corrupted else own

    def _inputs(self, row: Triple) -> list[Marked]:
        facts = filter(None, [row.fact, row.corrupted])
        return [self.marker.names(self.entity(h), self.relation(r), self.entity(t)) for h, r, t in facts]

    def _truths(self, row: Triple) -> list[bool]:
        return [row.true is not False, *([False] if row.corrupted else [])]
