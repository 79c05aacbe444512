"""Narrows an encoder's feed-forward layers, which do two thirds of its arithmetic.

On one kind of text, many inner units say what others say already. Those are dropped, and the weights of the rest are
fitted by least squares to give the layer's old output (the Optimal Brain Surgeon of Hassibi and Stork, 1992).
"""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import prune_linear_layer

from kpce_ray.extraction.networks import SpanExtractor
from kpce_ray.extraction.windows import Row
from kpce_ray.nn.batching import token_batches
from kpce_ray.training.extractor import row_tensors

TOKENS = 30_000
"""How many tokens show well enough what the units do."""
_MULTIPLE = 16
_ROUNDS = 16
_DAMPING = 1e-3
_BATCH_TOKENS = 1024


def first_rows(rows: Iterable[Row]) -> list[Row]:
    """The first rows that together hold `TOKENS` tokens, or all of them."""
    found, count = [], 0
    for row in rows:
        found.append(row)
        if (count := count + len(row.ids)) >= TOKENS:
            break
    return found


@torch.no_grad()
def narrow(network: SpanExtractor, share: float, rows: Sequence[Row]) -> bool:
    """Keep the `share` of each layer's inner units that matter most on some rows, and return whether any was dropped.

    An encoder unlike BERT stays whole.
    """
    layers: list[Any] = [it for it in network.encoder.modules() if _is_like_berts(it)]
    config = network.encoder.config
    if not layers or not rows:
        return False
    kept = max(round(share * config.intermediate_size / _MULTIPLE), 1) * _MULTIPLE
    if share == 1 or kept >= config.intermediate_size:
        return False
    for layer, moments in zip(layers, _second_moments(network, layers, rows), strict=True):
        inner, outer = layer.intermediate, layer.output
        units, weights = _fewer_units(torch.column_stack([outer.dense.weight, outer.dense.bias]), moments, kept)
        inner.dense, outer.dense = prune_linear_layer(inner.dense, units), prune_linear_layer(outer.dense, units, 1)
        outer.dense.weight.copy_(weights[:, :-1])
        outer.dense.bias.copy_(weights[:, -1])
    config.intermediate_size = kept
    return True


def _is_like_berts(layer: nn.Module) -> bool:
    parts = (getattr(layer, name, None) for name in ("intermediate", "output"))
    return all(isinstance(getattr(it, "dense", None), nn.Linear) for it in parts)


def _second_moments(network: SpanExtractor, layers: list[Any], rows: Sequence[Row]) -> list[Tensor]:
    """For each layer, the sum over the tokens of each two units' product. A last unit, always 1, feeds the bias."""
    size = network.encoder.config.intermediate_size + 1
    sums = [torch.zeros(size, size) for _ in layers]

    def add(total: Tensor, _: nn.Module, __: Any, output: Tensor) -> None:
        values = nn.functional.pad(output[attention > 0], (0, 1), value=1)
        total.addmm_(values.T, values)

    hooks = [it.intermediate.register_forward_hook(partial(add, total)) for it, total in zip(layers, sums, strict=True)]
    was_training = network.encoder.training
    network.encoder.eval()
    for numbers, _ in token_batches([len(row.ids) for row in rows], _BATCH_TOKENS, multiple=8):
        ids, roles, attention = row_tensors([rows[number] for number in numbers], torch.device("cpu"), multiple=1)
        network.encode(ids, roles, attention_mask=attention)
    network.encoder.train(was_training)
    for hook in hooks:
        hook.remove()
    return sums


def _fewer_units(weights: Tensor, moments: Tensor, kept: int) -> tuple[Any, Tensor]:
    """The units to keep, and their new `weights`. The last column of those is the bias, which always stays."""
    weights, moments, units = weights.double(), moments.double(), torch.arange(len(moments))
    inverse = torch.linalg.inv(moments + _DAMPING * moments.diag().mean() * torch.eye(len(moments)))
    step = -(-(len(units) - 1 - kept) // _ROUNDS)
    while (spare := len(units) - 1 - kept) > 0:
        costs = weights.square().sum(0) / inverse.diag()
        costs[-1] = torch.inf
        order = costs.argsort(stable=True)
        dropped, others = order[: min(step, spare)], order[min(step, spare) :].sort().values
        shares = torch.linalg.solve(inverse[dropped][:, dropped], inverse[dropped][:, others])
        weights, units = weights[:, others] - weights[:, dropped] @ shares, units[others]
        inverse = inverse[others][:, others] - inverse[others][:, dropped] @ shares
    return units[:-1], weights
