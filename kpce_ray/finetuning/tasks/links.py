"""Link prediction as in LMKE (Wang et al. 2022): a query must pick its answer from among the batch's answers.

That teaches how much likelier an entity is for a query than in general, so ranking adds the log of its degree.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.nn import functional

from kpce_ray.finetuning.benchmarks.files import Splits
from kpce_ray.finetuning.benchmarks.triples import SIDES, Triple
from kpce_ray.finetuning.marking import Marked, Marker
from kpce_ray.finetuning.measures import rank_scores
from kpce_ray.finetuning.tasks.base import Example, Forward, PredictionLine
from kpce_ray.finetuning.tasks.graphs import GraphTask

Query: TypeAlias = tuple[str, str, str]
"""The side asked for, the relation, and the entity on the other side."""

_TEMPERATURE = 0.05
_SCORES_AT_ONCE = 2**24


def _asked(row: Triple) -> list[tuple[Query, str]]:
    return [((SIDES[0], row.relation, row.tail), row.head), ((SIDES[1], row.relation, row.head), row.tail)]


def _answers(rows: Iterable[Triple]) -> dict[Query, set[str]]:
    answers = defaultdict(set)
    for query, answer in (pair for row in rows if row.true is not False for pair in _asked(row)):
        answers[query].add(answer)
    return answers


def filtered_rank(scores: Tensor, answer: int, right: list[int]) -> float:
    """Return the answer's rank, ignoring the other right answers. Tied entities all get their mean rank."""
    rivals = scores.clone()
    rivals[[answer, *right]] = -torch.inf
    return 1 + int((rivals > scores[answer]).sum()) + int((rivals == scores[answer]).sum()) / 2


class LinkPrediction(GraphTask):
    places, outputs = 0, 256

    def __init__(self, facts: dict[str, Any], marker: Marker) -> None:
        super().__init__(facts, marker)
        self._ids = list(facts["entities"])
        self._numbers = {entity: number for number, entity in enumerate(self._ids)}
        self._prior = torch.tensor([facts["degrees"].get(entity, 0) + 1.0 for entity in self._ids]).log()
        self._trained: dict[Query, set[str]] = {}
        self._known: dict[Query, set[str]] = {}

    def know(self, splits: Splits[Triple]) -> None:
        self._trained, self._known = _answers(splits.train), _answers(splits.every_row)

    def examples(self, rows: Sequence[Triple]) -> list[Example]:
        pairs = (pair for row in rows if row.true is not False for pair in _asked(row))
        return [Example([self._query(query), self._key(answer)], (query, answer)) for query, answer in pairs]

    def lengths(self, examples: list[Example]) -> list[int]:
        """Turn off batching by length. Such batches would hold few relations, and so give untypical negatives."""
        return [0] * len(examples)

    def groups(self, batch: list[Example]) -> list[list[Marked]]:
        return [[example.inputs[side] for example in batch] for side in (0, 1)]

    def loss(self, outputs: Sequence[Tensor], batch: list[Example]) -> Tensor:
        (queries, keys), device = map(functional.normalize, outputs), outputs[0].device
        right = [[other.target[1] in self._trained[example.target[0]] for other in batch] for example in batch]
        own = torch.eye(len(batch), dtype=torch.bool, device=device)
        logits = (queries @ keys.T / _TEMPERATURE).masked_fill(torch.tensor(right, device=device) & ~own, -torch.inf)
        return functional.cross_entropy(logits, torch.arange(len(batch), device=device))

    def predict(self, run: Forward, rows: Sequence[Triple]) -> list[PredictionLine]:
        """Rank all entities for each query. Each entity and each query is encoded only once."""
        keys = functional.normalize(run([self._key(entity) for entity in self._ids]))

        def scores(queries: list[Query]) -> Iterator[Tensor]:
            vectors = functional.normalize(run([*map(self._query, queries)]))
            for some in vectors.split(max(_SCORES_AT_ONCE // len(keys), 1)):
                yield from some @ keys.T / _TEMPERATURE + self._prior

        return self._ranked(rows, scores)

    def baseline(self, train: Sequence[Triple], rows: Sequence[Triple]) -> list[PredictionLine]:
        return self._ranked(rows, lambda queries: [self._prior] * len(queries))

    def is_labelled(self, row: Triple) -> bool:
        return row.true is not False

    def score(self, rows: Sequence[Triple], predictions: Sequence[PredictionLine]) -> dict[str, float]:
        return rank_scores([rank for found in predictions for rank in found["ranks"].values()])

    def _ranked(
        self, rows: Sequence[Triple], scores: Callable[[list[Query]], Iterable[Tensor]]
    ) -> list[PredictionLine]:
        """For each row and side, give the best entity that training did not show, and the true entity's rank."""
        predictions: list[PredictionLine] = [{"prediction": dict.fromkeys(SIDES), "ranks": {}} for _ in rows]
        waiting = defaultdict(list)
        for row, found in zip(rows, predictions, strict=True):
            for query, answer in _asked(row):
                if query[2] != "?":
                    waiting[query].append((answer, found))
        for query, scored in zip(waiting, scores(list(waiting)) if waiting else (), strict=True):
            right, seen = ([self._numbers[it] for it in each.get(query, ())] for each in (self._known, self._trained))
            best = self._ids[int(scored.index_fill(0, torch.tensor(seen, dtype=torch.int64), -torch.inf).argmax())]
            for answer, found in waiting[query]:
                found["prediction"][query[0]] = best
                if answer in self._numbers:
                    found["ranks"][query[0]] = filtered_rank(scored, self._numbers[answer], right)
        return predictions

    def _query(self, query: Query) -> Marked:
        side, relation, entity = query
        names = self.entity(entity), self.relation(relation)
        return self.marker.names(*(("?", *names[::-1]) if side == SIDES[0] else (*names, "?")))

    def _key(self, entity: str) -> Marked:
        return self.marker.names(self.entity(entity))
