"""Narrows an encoder's feed-forward layers, which do two thirds of its arithmetic."""

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import prune_linear_layer

_MULTIPLE = 16


def narrow(encoder: PreTrainedModel, share: float) -> None:
    """Keep the `share` of each layer's inner units whose weights are largest. An encoder unlike BERT stays whole."""
    layers = [it for it in encoder.modules() if _linear(it, "intermediate") and _linear(it, "output")]
    if not layers or share == 1:
        return
    whole = encoder.config.intermediate_size
    encoder.config.intermediate_size = kept = min(max(round(share * whole / _MULTIPLE), 1) * _MULTIPLE, whole)
    for layer in layers:
        inner, outer = layer.get_submodule("intermediate"), layer.get_submodule("output")
        units: Tensor = _strength(inner.dense, outer.dense).topk(kept).indices.sort().values
        inner.dense, outer.dense = prune_linear_layer(inner.dense, units), prune_linear_layer(outer.dense, units, 1)


def _linear(layer: nn.Module, name: str) -> bool:
    return isinstance(getattr(getattr(layer, name, None), "dense", None), nn.Linear)


@torch.no_grad()
def _strength(inner: nn.Linear, outer: nn.Linear) -> Tensor:
    return inner.weight.norm(dim=1) * outer.weight.norm(dim=0)
