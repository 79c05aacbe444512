"""Chooses and loads a pre-trained encoder that can read the user's text."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_model
from tokenizers import Tokenizer, normalizers
from transformers import AutoConfig, AutoModel, AutoTokenizer, PreTrainedConfig, PreTrainedModel
from transformers.utils import logging

from kpce_ray.errors import RETRAIN, DamagedError, KpceError, damage_in
from kpce_ray.languages.detection import common_languages
from kpce_ray.nn.encoder_names import StoredEncoder
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.records import Entity

logging.set_verbosity_error()
logging.disable_progress_bar()


@dataclass(frozen=True)
class Encoder:
    """A hub name or folder, and how many of its lowest layers to keep. `tokens` are the ids to keep, if not all."""

    name: str
    layers: int | None = None
    tokens: tuple[int, ...] = field(default=(), repr=False)

    def as_stored(self) -> StoredEncoder:
        return {"name": self.name, "layers": self.layers}


ENGLISH = Encoder("sentence-transformers/all-MiniLM-L6-v2")
CHINESE = Encoder("google-bert/bert-base-chinese", layers=3)
MULTILINGUAL = Encoder("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", layers=6)

_MIN_READABLE = 0.8


def encoder_for(languages: Sequence[str]) -> Encoder:
    return {"en": ENGLISH, "zh": CHINESE}.get(",".join(languages), MULTILINGUAL)


def default_encoder(texts: Sequence[str]) -> Encoder:
    """The encoder that suits the languages of a sample of texts."""
    return encoder_for([*common_languages(Entity("", None, text) for text in texts)])


def check_readable(
    name: str, tokenizer: PlainTokenizer, texts: Sequence[str], setting: str = "extractor.encoder"
) -> None:
    """Refuse an encoder whose vocabulary cannot read a sample of abstracts."""
    unreadable = [text for text in texts if not tokenizer.can_read(text, tokenizer.ids(text))]
    if len(unreadable) > (1 - _MIN_READABLE) * len(texts):
        raise KpceError(
            f"The vocabulary of {name} cannot read {len(unreadable)} of {len(texts)} sampled abstracts, such as "
            f"{unreadable[0][:60]!r}. Set {setting} to an encoder for their language."
        )


def load_tokenizer(name: str) -> Tokenizer:
    tokenizer = pretrained(AutoTokenizer, name).backend_tokenizer
    # bert-base-chinese has no capital letters, yet does not lower-case its input.
    if isinstance(tokenizer.normalizer, normalizers.BertNormalizer) and tokenizer.token_to_id("A") is None:
        tokenizer.normalizer.lowercase = True
    return tokenizer


def max_positions(name: str) -> int:
    """Return the most tokens that the encoder can safely read. Two are taken off, as RoBERTa's positions start at 2."""
    return int(getattr(pretrained(AutoConfig, name), "max_position_embeddings", 512)) - 2


def load_encoder(encoder: Encoder, dropout: float = 0.1, attention_dropout: float = 0.1) -> PreTrainedModel:
    config = encoder_config(encoder, dropout, attention_dropout)
    network = pretrained(AutoModel, encoder.name, config=config, dtype=torch.float32)
    if encoder.tokens:
        whole, network.config.vocab_size = network.get_input_embeddings(), len(encoder.tokens)
        rows = whole.weight.detach()[list(encoder.tokens)]
        network.set_input_embeddings(torch.nn.Embedding.from_pretrained(rows, False, whole.padding_idx))
    return network


def save_encoder(encoder: PreTrainedModel, folder: Path) -> None:
    """Write an encoder as `save_pretrained` does. With accelerate installed, that imports DeepSpeed, which prints."""
    encoder.config.save_pretrained(folder)
    save_model(encoder, str(folder / "model.safetensors"), {"format": "pt"})


def encoder_config(encoder: Encoder, dropout: float = 0.1, attention_dropout: float = 0.1) -> PreTrainedConfig:
    config = pretrained(AutoConfig, encoder.name)
    if encoder.layers:
        config.num_hidden_layers = min(encoder.layers, config.num_hidden_layers)
        if kinds := getattr(config, "layer_types", None):
            config.update({"layer_types": kinds[: encoder.layers]})
    rates = dict.fromkeys(["hidden_dropout_prob", "dropout"], dropout)
    rates |= dict.fromkeys(["attention_probs_dropout_prob", "attention_dropout"], attention_dropout)
    config.update({key: rate for key, rate in rates.items() if hasattr(config, key)})
    return config


def pretrained(loader: Any, name: str, **options: Any) -> Any:
    try:
        return loader.from_pretrained(name, **options)
    except SafetensorError as error:
        raise DamagedError(f"{name}/model.safetensors", error, RETRAIN) from None
    except (OSError, ValueError) as error:
        raise KpceError(f"Cannot load the encoder {name}: {' '.join(str(error).split())}") from None


def load_weights(network: torch.nn.Module, file: Path) -> None:
    with damage_in(file, RETRAIN):
        network.load_state_dict(load_file(file))
