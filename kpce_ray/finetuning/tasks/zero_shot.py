"""Probing with no training: the option whose filled template a masked language model finds likeliest."""

from collections.abc import Iterator, Sequence

import torch
from torch.nn import functional
from transformers import AutoTokenizer

from kpce_ray.errors import KpceError
from kpce_ray.finetuning.benchmarks.copen import Choice
from kpce_ray.nn.encoders import Encoder, pretrained
from kpce_ray.nn.masked_language_model import ConceptNetwork, check_pretrainable, load_language_model
from kpce_ray.nn.tokenizer import PlainTokenizer

_BATCH_TOKENS = 4096


def templates(row: Choice) -> list[str]:
    if row.kind == "csj":
        return [f"{row.text} is conceptually similar to {option}." for option in row.options]
    if row.kind == "cpj":
        return [f"{row.text} The statement is {option}." for option in row.options]
    name = row.text[slice(*row.span)]
    return [f"{row.text} {name} is {'an' if it[:1].lower() in 'aeiou' else 'a'} {it}." for it in row.options]


class ZeroShot:
    def __init__(
        self, encoder: Encoder, name: str, tokenizer: PlainTokenizer, max_tokens: int, device: torch.device
    ) -> None:
        check_pretrainable(encoder, name, 0)
        model, has_head = load_language_model(encoder)
        if not has_head:
            raise KpceError(
                f"{name} has no masked language model's head. Use BERT, or an encoder from `kpce pretrain`."
            )
        self._network, self._tokenizer, self._device = ConceptNetwork(model, 0).to(device).eval(), tokenizer, device
        self._mask = pretrained(AutoTokenizer, encoder.name).mask_token_id
        self._room = max_tokens - len(tokenizer.prefix) - len(tokenizer.suffix)

    def choose(self, rows: Sequence[Choice]) -> Iterator[int]:
        for row in rows:
            losses = [self.mean_loss(text) for text in templates(row)]
            yield losses.index(min(losses))

    @torch.inference_mode()
    def mean_loss(self, text: str) -> float:
        """Return the mean loss with each token masked in turn. A long text keeps its end, where the option is."""
        prefix, words = self._tokenizer.prefix, self._tokenizer.ids(text)[-self._room :]
        ids = torch.tensor([*prefix, *words, *self._tokenizer.suffix], device=self._device)
        positions, total = torch.arange(len(ids), device=self._device), 0.0
        for places in positions[len(prefix) : len(prefix) + len(words)].split(max(_BATCH_TOKENS // len(ids), 1)):
            rows = torch.where(positions == places[:, None], self._mask, ids)
            masked = places + len(ids) * torch.arange(len(places), device=self._device)
            logits, _ = self._network(rows, positions.expand_as(rows), torch.ones_like(rows), masked, rows[:0, :2])
            total += float(functional.cross_entropy(logits, ids[places], reduction="sum"))
        return total / len(words)
