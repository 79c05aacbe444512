"""Table 6: how alike an encoder finds the mentions of one type, before any fine-tuning."""

from collections.abc import Sequence

import torch
from torch.nn import functional

from kpce_ray.errors import KpceError
from kpce_ray.finetuning.benchmarks.mentions import TypedMention
from kpce_ray.finetuning.tasks.base import Forward, PredictionLine
from kpce_ray.finetuning.tasks.entity_typing import Typing


def similarity(
    task: Typing, run: Forward, train: Sequence[TypedMention], test: Sequence[TypedMention]
) -> tuple[dict[str, float], list[PredictionLine]]:
    """Compute the mean cosine between each test mention and the training mentions of each type.

    `within` is the mean for a mention's own types, and `between` for the others. An encoder that draws all mentions
    together raises both, so compare their difference, `gap`. A mention's prediction is its nearest type.
    """
    labels = sorted({label for row in train for label in row.labels or ()})
    has, owns = (torch.tensor([[it in (row.labels or ()) for it in labels] for row in rows]) for rows in (train, test))
    if not owns.any() or owns.all():
        raise KpceError("Similarity needs test mentions with types, and two or more types in training.")
    known, asked = (functional.normalize(run([*map(task.marked, rows)])) for rows in (train, test))
    cosines, typed = asked @ (known.T @ has.float() / has.sum(0)), owns.any(1)
    within, between = float(cosines[owns].mean()), float(cosines[~owns & typed[:, None]].mean())
    nearest = cosines.argmax(1)
    hit = float(owns[torch.arange(len(test)), nearest][typed].float().mean())
    predictions = [
        {"prediction": labels[best], "similarity": dict(zip(labels, row, strict=True))}
        for best, row in zip(nearest.tolist(), cosines.tolist(), strict=True)
    ]
    return {"gap": within - between, "within": within, "between": between, "nearest_is_right": hit}, predictions
