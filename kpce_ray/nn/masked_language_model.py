"""A masked language model with ConcEPT's head (section 3.1). Shapes: B rows, T tokens, M masked, N mentions."""

from collections.abc import Callable
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from transformers import AutoModelForMaskedLM, AutoTokenizer, PreTrainedConfig, PreTrainedModel

from kpce_ray.errors import KpceError
from kpce_ray.nn.encoders import Encoder, encoder_config, load_encoder, pretrained

CONCEPT_WEIGHTS = "concept_head.safetensors"

# The modules that turn a hidden state into logits over the vocabulary, for the families that can read packed rows.
_WORD_HEADS = {
    "bert": ["cls"],
    "roberta": ["lm_head"],
    "xlm-roberta": ["lm_head"],
    "distilbert": ["vocab_transform", "activation", "vocab_layer_norm", "vocab_projector"],
}


class ConceptHead(nn.Module):
    """Computes concept logits from a mention's first and last token: ConcEPT's equation 1, without the sigmoid."""

    def __init__(self, width: int, concepts: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(2 * width, width)
        self.output = nn.Linear(width, concepts)

    def forward(self, first: Tensor, last: Tensor) -> Tensor:
        return self.output(nn.functional.gelu(self.hidden(torch.cat([first, last], -1))))


class ConceptNetwork(nn.Module):
    def __init__(self, language_model: PreTrainedModel, concepts: int) -> None:
        super().__init__()
        self.language_model = language_model
        self.concept_head = ConceptHead(language_model.config.hidden_size, concepts) if concepts else None

    def forward(
        self, ids: Tensor, positions: Tensor, segments: Tensor, masked: Tensor, bounds: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return word logits [M, vocabulary] and concept logits [N, concepts].

        A token sees only its own segment, so packing changes no result. `masked` [M] and `bounds` [N, 2] (a mention's
        first and last token) index the flattened rows. Both heads always run, as workers exchange their gradients.
        """
        model, config = self.language_model, self.language_model.config
        attention = (segments[:, :, None] == segments[:, None, :])[:, None]
        encoded = model.base_model(ids, attention_mask=attention, position_ids=positions + _first_position(config))
        hidden = encoded.last_hidden_state.flatten(0, 1)
        words = hidden[masked]
        for name in _WORD_HEADS[config.model_type]:
            head: Callable[[Tensor], Tensor] = getattr(model, name)
            words = head(words)
        if self.concept_head is None:
            return words, words.new_zeros(len(bounds), 0)
        return words, self.concept_head(hidden[bounds[:, 0]], hidden[bounds[:, 1]])


def check_pretrainable(encoder: Encoder, name: str, max_tokens: int) -> None:
    config = encoder_config(encoder)
    if config.model_type not in _WORD_HEADS:
        raise KpceError(
            f"{name} is of the {config.model_type} family. Set pretrain.encoder to one of: {', '.join(_WORD_HEADS)}."
        )
    if max_tokens > (room := config.max_position_embeddings - _first_position(config)):
        raise KpceError(f"{name} reads at most {room} tokens, and corpus.max_tokens is {max_tokens}.")
    if pretrained(AutoTokenizer, encoder.name).mask_token_id is None:
        raise KpceError(f"{name} has no mask token. Set pretrain.encoder to another encoder.")


def load_language_model(encoder: Encoder, *dropout: float) -> tuple[PreTrainedModel, bool]:
    """The model, and whether its MLM head has been trained on the top layer that it keeps."""
    config = encoder_config(encoder, *dropout)
    options = {"config": config, "dtype": torch.float32, "attn_implementation": "sdpa", "output_loading_info": True}
    model, report = pretrained(AutoModelForMaskedLM, encoder.name, **options)
    model.tie_weights()  # If the checkpoint has no head, loading leaves the head's two biases untied.
    is_whole = config.num_hidden_layers == encoder_config(Encoder(encoder.name)).num_hidden_layers
    return model, is_whole and not report["missing_keys"]


def save_network(folder: Path, network: ConceptNetwork, start: Encoder) -> None:
    """Save the network. The untrained pooler is copied from `start`, so that `AutoModel` finds every weight."""
    if pooler := getattr(load_encoder(start), "pooler", None):
        network.language_model.base_model.pooler = pooler
    network.language_model.save_pretrained(folder)
    pretrained(AutoTokenizer, start.name).save_pretrained(folder)
    if network.concept_head:
        save_file(network.concept_head.state_dict(), folder / CONCEPT_WEIGHTS)


def _first_position(config: PreTrainedConfig) -> int:
    return config.pad_token_id + 1 if "roberta" in config.model_type else 0
