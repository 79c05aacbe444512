"""Chooses which parameters train, in a network made of a pre-trained `encoder` and a `head`."""

from typing import Any, TypeVar

from torch import nn

Network = TypeVar("Network", bound=nn.Module)


def freeze(network: Network, embeddings: bool) -> Network:
    """Freeze the pooler, which no head reads, and also the word embeddings if `embeddings` is true."""
    encoder: Any = network.encoder
    encoder.get_input_embeddings().requires_grad_(not embeddings)
    if pooler := getattr(encoder, "pooler", None):
        pooler.requires_grad_(False)
    return network


def parameter_groups(network: Any, head_learning_rate: float) -> list[dict[str, Any]]:
    heads = [parameter for name, parameter in network.named_parameters() if not name.startswith("encoder.")]
    return [
        {"params": [parameter for parameter in network.encoder.parameters() if parameter.requires_grad]},
        {"params": heads, "lr": head_learning_rate},
    ]
