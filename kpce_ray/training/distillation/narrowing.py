"""Narrows an encoder's feed-forward layers, which do two thirds of its arithmetic."""

from typing import Any

from torch import nn
from transformers import PreTrainedModel
from transformers.pytorch_utils import prune_linear_layer

_MULTIPLE = 16


def narrow(encoder: PreTrainedModel, share: float) -> None:
    """Keep the `share` of each layer's inner units whose weights are largest. An encoder unlike BERT stays whole."""
    layers: list[Any] = [it for it in encoder.modules() if _is_like_berts(it)]
    if not layers or share == 1:
        return
    whole = encoder.config.intermediate_size
    encoder.config.intermediate_size = kept = min(max(round(share * whole / _MULTIPLE), 1) * _MULTIPLE, whole)
    for layer in layers:
        inner, outer = layer.intermediate, layer.output
        strengths = inner.dense.weight.norm(dim=1) * outer.dense.weight.norm(dim=0)
        units = strengths.topk(kept).indices.sort().values
        inner.dense, outer.dense = prune_linear_layer(inner.dense, units), prune_linear_layer(outer.dense, units, 1)


def _is_like_berts(layer: nn.Module) -> bool:
    parts = (getattr(layer, name, None) for name in ("intermediate", "output"))
    return all(isinstance(getattr(it, "dense", None), nn.Linear) for it in parts)
