"""Conceptual knowledge probing (section 4.2), fine-tuned: each option gets a score, under a softmax."""

import random
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kpce_ray.config import Settings
from kpce_ray.errors import KpceError
from kpce_ray.finetuning.benchmarks.copen import Choice, read_choices
from kpce_ray.finetuning.benchmarks.files import Splits
from kpce_ray.finetuning.marking import Marked
from kpce_ray.finetuning.measures import accuracy
from kpce_ray.finetuning.tasks.base import Downstream, Example, Forward, PredictionLine
from kpce_ray.storage.files import Location

SUBMISSION = "submission.json"
_TRAINING_OPTIONS = 8


class Probing(Downstream[Choice]):
    places, outputs = 0, 1
    read = staticmethod(read_choices)

    @classmethod
    def read_facts(cls, splits: Splits[Choice], folder: Location, settings: Settings) -> dict[str, Any]:
        """Record which COPEN task this is and how its labels name an option, so that predictions do the same."""
        rows = splits.every_row
        if len({row.kind for row in rows}) > 1:
            raise KpceError(f"The files in {folder} are of different tasks of COPEN's.")
        usual = "index" if rows[0].kind == "cpj" else "id"
        return {"kind": rows[0].kind, "form": next((row.form for row in rows if row.form), usual)}

    def examples(self, rows: Sequence[Choice]) -> list[Example]:
        """Build the examples. A row with many options keeps only the right one and a few random others."""
        generator, examples = random.Random(0), []
        for row in rows:
            inputs, label = self._inputs(row), row.label or 0
            if len(inputs) > _TRAINING_OPTIONS:
                inputs, label = [inputs.pop(label), *generator.sample(inputs, _TRAINING_OPTIONS - 1)], 0
            examples.append(Example(inputs, label))
        return examples

    def loss(self, outputs: Sequence[Tensor], batch: list[Example]) -> Tensor:
        [logits] = outputs
        each = self._options(logits, [example.inputs for example in batch])
        return -torch.stack([it.log_softmax(0)[example.target] for it, example in zip(each, batch, strict=True)]).mean()

    def predict(self, run: Forward, rows: Sequence[Choice]) -> list[PredictionLine]:
        inputs = [*map(self._inputs, rows)]
        each = self._options(run([row for options in inputs for row in options]), inputs)
        return [self.answer(row, int(scores.argmax())) for row, scores in zip(rows, each, strict=True)]

    def answer(self, row: Choice, option: int) -> PredictionLine:
        return {"id": row.id, "prediction": row.values[self.facts["form"]][option], "option": option}

    def baseline(self, train: Sequence[Choice], rows: Sequence[Choice]) -> list[PredictionLine]:
        """Choose the option that was most often right in training, breaking ties at random."""
        counts, generator = Counter(row.options[row.label or 0] for row in train), random.Random(0)
        keys = ([(counts[option], generator.random()) for option in row.options] for row in rows)
        return [self.answer(row, key.index(max(key))) for row, key in zip(rows, keys, strict=True)]

    def score(self, rows: Sequence[Choice], predictions: Sequence[PredictionLine]) -> dict[str, float]:
        return accuracy([row.label for row in rows], [found["option"] for found in predictions])

    def extra_files(self, predictions: Sequence[PredictionLine]) -> dict[str, Any]:
        return {SUBMISSION: [{"id": found["id"], "prediction": found["prediction"]} for found in predictions]}

    def _inputs(self, row: Choice) -> list[Marked]:
        if row.kind != self.facts["kind"]:
            raise KpceError(f"The model is for COPEN's {self.facts['kind']}, and the rows are of its {row.kind}.")
        if row.kind == "csj":
            return [self.marker.names(row.text, option) for option in row.options]
        options: list[Any] = row.options if row.kind == "cic" else [None]
        return [self.marker.mentions(row.text, [row.span], option) for option in options]

    def _options(self, logits: Tensor, inputs: Sequence[Sequence[Marked]]) -> Sequence[Tensor]:
        """Each row's scores. A statement has one input, which scores "true" against a fixed 0 for "false"."""
        if self.facts["kind"] == "cpj":
            return torch.cat([torch.zeros_like(logits), logits], 1).unbind()
        return logits[:, 0].split([*map(len, inputs)])
