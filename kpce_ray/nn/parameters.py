"""Chooses which parameters train, in a network made of a pre-trained `encoder` and a `head`."""

import re
from typing import Any, TypeAlias, TypeVar

from torch import nn

Network = TypeVar("Network", bound=nn.Module)

_LAYER = re.compile(r"\blayers?\.(\d+)\.")


def freeze(network: Network, embeddings: bool, layers: int = 0) -> Network:
    """Freeze the pooler, which no head reads, the word embeddings if `embeddings` is true, and the lowest `layers`."""
    encoder: Any = network.encoder
    encoder.get_input_embeddings().requires_grad_(not embeddings)
    if pooler := getattr(encoder, "pooler", None):
        pooler.requires_grad_(False)
    for name, parameter in encoder.named_parameters() if layers else ():
        number = _LAYER.search(name)
        if name.startswith("embeddings.") or (number and int(number[1]) < layers):
            parameter.requires_grad_(False)
    return network


ParameterGroups: TypeAlias = list[dict[str, Any]]
"""Parameters with their own learning rates, as torch's optimisers take them."""


def parameter_groups(network: Any, head_learning_rate: float) -> ParameterGroups:
    heads = [parameter for name, parameter in network.named_parameters() if not name.startswith("encoder.")]
    return [
        {"params": [parameter for parameter in network.encoder.parameters() if parameter.requires_grad]},
        {"params": heads, "lr": head_learning_rate},
    ]
