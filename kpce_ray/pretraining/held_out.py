"""Entities that pre-training never sees, and how well their concepts are predicted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from kpce_ray.config import PretrainSettings
from kpce_ray.nn import group
from kpce_ray.pretraining.corpus.packing import Segment, pack
from kpce_ray.pretraining.folder import HeldOutScores, RankingScores
from kpce_ray.pretraining.masking import Masker, collate
from kpce_ray.pretraining.taxonomy.folder import EntityConcepts
from kpce_ray.tables.lookup import Lookup, column_hashes

_MAX_MENTIONS = 20  # The most that a held-out entity may have, so that no one entity dominates the scores.


def choose(members: EntityConcepts, segments: int, settings: PretrainSettings, seed: int) -> np.ndarray:
    """Pick random entities to hold out, by number. Each of their mentions removes at most one training segment."""
    budget = min(settings.validation_mentions, int(settings.validation_share * segments))
    order = column_hashes(members.entities, f"{seed}:").argsort()
    order = order[members.mentions[order] <= min(_MAX_MENTIONS, budget)]
    return order[members.mentions[order].cumsum() <= budget][: len(members.entities) // 2]


def frequencies(members: EntityConcepts, concepts: int, held_out: np.ndarray, by_mention: bool) -> np.ndarray:
    """Return the share of training entities, or of their mentions, with each concept, smoothed to avoid 0 and 1."""
    weights = members.mentions.astype(float) if by_mention else np.ones(len(members.mentions))
    weights[held_out] = 0
    counts = np.bincount(members.concepts, weights.repeat(np.diff(members.starts)), concepts)
    return (counts + 0.5) / (weights.sum() + 1)


def ranking_scores(scores: np.ndarray, truth: np.ndarray) -> RankingScores:
    """Return mean average precision and top-1 accuracy. Arrays are [mentions, concepts]; each row needs a true one."""
    hits = np.take_along_axis(truth, np.argsort(-scores, axis=1, kind="stable"), axis=1)
    precisions = hits.cumsum(1) / np.arange(1, hits.shape[1] + 1)
    return {"map": float(((precisions * hits).sum(1) / hits.sum(1)).mean()), "accuracy": float(hits[:, 0].mean())}


@dataclass(frozen=True)
class HeldOutScorer:
    """Scores a network on the held-out segments. All workers must call it together."""

    segments: list[Segment]
    held_out: np.ndarray
    members: EntityConcepts
    lookup: Lookup
    labels: list[str]
    masker: Masker
    max_tokens: int
    batch_size: int

    def __call__(self, forward: Callable[..., Any], device: torch.device) -> HeldOutScores:
        (entities, visible), (_, masked) = (self._predict(forward, device, hide) for hide in (False, True))
        truth = self.members.table(entities, len(self.labels))
        priors = [
            frequencies(self.members, len(self.labels), self.held_out, by_mention) for by_mention in (False, True)
        ]
        commonest = int(priors[1].argmax())
        report: HeldOutScores = {"entities": len(set(entities.tolist())), "commonest": self.labels[commonest]}
        every = np.arange(len(self.labels))
        name: Literal["all", "without_commonest"]
        for name in ("all", "without_commonest"):
            columns = every if name == "all" else np.delete(every, commonest)
            cells: Any = np.ix_(truth[:, columns].any(1), columns)
            if len(right := truth[cells]):
                guesses = [ranking_scores(np.broadcast_to(prior[columns], right.shape), right) for prior in priors]
                report[name] = {
                    "mentions": len(right),
                    "prior": max(guesses, key=lambda scores: scores["map"]),
                    "visible": ranking_scores(visible[cells], right),
                    "masked": ranking_scores(masked[cells], right),
                }
        return report

    @torch.no_grad()
    def _predict(self, forward: Callable[..., Any], device: torch.device, hide: bool) -> tuple[np.ndarray, np.ndarray]:
        rows, stride = pack(self.segments, self.max_tokens), self.batch_size * group.size()
        found = []
        for start in range(0, len(rows), stride):
            own = rows[start + group.rank() : start + stride : group.size()] or [[]]  # ZeRO 3 needs every worker.
            batch = collate([[self.masker.for_testing(it, hide) for it in row] for row in own], self.lookup.find)
            found.append((batch.entities, forward(*batch.inputs(device))[1].float().cpu().numpy()))
        entities, logits = zip(*(pair for share in group.gather(found) for pair in share), strict=True)
        return np.concatenate(entities), np.concatenate(logits)
