"""ConcEPT's objective, masked words plus the concepts of mentions, and the batches that it streams."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count, islice
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from kpce_ray.config import PretrainSettings
from kpce_ray.nn import group
from kpce_ray.nn.encoders import Encoder
from kpce_ray.nn.loop import Feed
from kpce_ray.nn.masked_language_model import ConceptNetwork, load_language_model
from kpce_ray.nn.parameters import ParameterGroups
from kpce_ray.pretraining.corpus.folder import Corpus, to_segment
from kpce_ray.pretraining.masking import Masker, PackedBatch, collate, without
from kpce_ray.pretraining.taxonomy.folder import EntityConcepts
from kpce_ray.tables.lookup import Lookup

T = TypeVar("T")
_STEPS_AHEAD = 4


class MicroBatch(NamedTuple):
    """One pass's batch, with its step's mean counts per pass, so that splitting a step changes no gradient."""

    batch: PackedBatch
    words: float
    mentions: float


@dataclass(frozen=True)
class ConceptObjective:
    """ConcEPT's training objective. `prior` is each concept's frequency. `heads` are head weights to start from.

    If `word_counts` is given, only the heads train, and the MLM head starts from those word frequencies.
    """

    start: Encoder
    members: EntityConcepts
    prior: np.ndarray
    settings: PretrainSettings
    word_counts: np.ndarray | None = None
    heads: dict[str, Tensor] | None = None

    def network(self) -> ConceptNetwork:
        model, _ = load_language_model(self.start, self.settings.dropout, self.settings.attention_dropout)
        network = ConceptNetwork(model, len(self.prior) if self.settings.concept_weight else 0)
        if network.concept_head:
            network.concept_head.output.bias.data.copy_(torch.from_numpy(self.prior).logit())
        if self.word_counts is not None:
            model.base_model.requires_grad_(False)
            bias = model.get_output_embeddings().bias
            counts = np.pad(self.word_counts, (0, len(bias) - len(self.word_counts))) + 1
            bias.data.copy_(torch.from_numpy(np.log(counts / counts.sum())))
        network.load_state_dict(self.heads or {}, strict=False)
        return network

    def parameter_groups(self, network: ConceptNetwork) -> ParameterGroups:
        """Group the parameters for the optimiser. As in BERT, biases and layer norms have no weight decay."""
        head_rate = self.settings.head_learning_rate
        rates: dict[nn.Module | None, float] = {
            network.language_model: self.settings.learning_rate if self.word_counts is None else head_rate,
            network.concept_head: head_rate,
        }
        return [
            {"params": chosen, "lr": rate, "weight_decay": self.settings.weight_decay if decays else 0.0}
            for module, rate in rates.items()
            for decays in (True, False)
            if module and (chosen := [p for p in module.parameters() if p.requires_grad and (p.dim() > 1) == decays])
        ]

    def loss(self, forward: Callable[..., Any], given: MicroBatch, device: torch.device) -> dict[str, Tensor]:
        """Return the word and concept losses. The latter sums over concepts, as a mean is too small to train on."""
        batch, weight = given.batch, self.settings.concept_weight
        words, concepts = forward(*batch.inputs(device))
        right = torch.from_numpy(batch.words).to(device)
        losses = {"mlm": functional.cross_entropy(words.float(), right, reduction="sum") / given.words}
        if weight:
            truth = torch.from_numpy(self.members.table(batch.entities, len(self.prior))).to(device)
            total = functional.binary_cross_entropy_with_logits(concepts.float(), truth.float(), reduction="sum")
            losses["concept"] = weight * total / given.mentions
        return losses


def stream_feed(
    corpus: Corpus,
    masker: Masker,
    lookup: Lookup,
    held_out: frozenset[str],
    settings: PretrainSettings,
    steps: int,
    seed: int,
) -> Feed[MicroBatch]:
    """Return this worker's share of a row order that all workers use. A row's masks depend on its position in it."""
    size, workers, rank = settings.batch_size, group.size(), group.rank()
    share = size // workers
    passes = -(-share // settings.micro_batch_size)

    def batches(done: int) -> Iterator[list[MicroBatch]]:
        rows = zip(count(done * size), corpus.stream(seed, done * size))
        while True:
            masked = []
            for place, row in list(islice(rows, size))[rank::workers]:
                generator = np.random.default_rng([seed, place])
                segments = without([*map(to_segment, row.values)], held_out)
                masked.append([masker.at_random(segment, generator) for segment in segments])
            parts = [collate(masked[first::passes], lookup.find) for first in range(passes)]
            words, mentions = sum(len(part.words) for part in parts), sum(len(part.entities) for part in parts)
            yield [MicroBatch(part, max(words, 1) / passes, max(mentions, 1) / passes) for part in parts]

    return Feed(steps, -(-share // passes), passes, lambda done: _ahead(batches(done)))


def _ahead(endless: Iterator[T]) -> Iterator[T]:
    """Read in a thread, so that a GPU does not wait for storage."""
    with ThreadPoolExecutor(1) as pool:
        waiting = deque(pool.submit(endless.__next__) for _ in range(_STEPS_AHEAD))
        while True:
            yield waiting.popleft().result()
            waiting.append(pool.submit(endless.__next__))
