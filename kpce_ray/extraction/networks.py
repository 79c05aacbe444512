"""The topic classifier and the pointer network (KPCE, sections 4.1 and 4.2).

Shapes: B rows, T tokens, W span widths. Entry `[b, j, w]` is the span from token `j - w` to token `j`.
"""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.nn import functional
from transformers import BertConfig, BertModel, PreTrainedModel

from kpce_ray.concept_head.files import SHARPNESS
from kpce_ray.extraction.card import (
    BEGINS_WORD,
    CLASSIFIER_WEIGHTS,
    ENCODER,
    IN_SUBJECT,
    POINTER_WEIGHTS,
    SUMMARY_WEIGHTS,
    Card,
)
from kpce_ray.nn.encoders import Encoder, load_encoder, load_weights, save_encoder

_MASKED = -1e4
_POINTER_WIDTH = 64


class TopicClassifier(nn.Module):
    """A transformer and a two-layer perceptron.

    It starts from random weights: pre-trained ones would let in the bias that the prompt is there to block.
    """

    def __init__(self, card: Card, dropout: float = 0.0, attention_dropout: float = 0.0) -> None:
        super().__init__()
        shape = card.classifier
        config = BertConfig()
        config.update(
            {
                "vocab_size": shape.vocabulary,
                "hidden_size": shape.width,
                "intermediate_size": 4 * shape.width,
                "num_hidden_layers": shape.layers,
                "num_attention_heads": shape.heads,
                "max_position_embeddings": shape.max_tokens,
                "hidden_dropout_prob": dropout,
                "attention_probs_dropout_prob": attention_dropout,
            }
        )
        self.vocabulary, self.max_tokens = shape.vocabulary, shape.max_tokens
        self.encoder = BertModel(config, add_pooling_layer=False)
        self.perceptron = nn.Sequential(
            nn.Linear(shape.width, shape.width), nn.ReLU(), nn.Linear(shape.width, len(card.prompts))
        )

    def forward(self, ids: Tensor, attention: Tensor | None = None) -> Tensor:
        """Topic logits, [B, topics]. Ids past the vocabulary share rows, which keeps the table small."""
        hidden = self.encoder(input_ids=ids % self.vocabulary, attention_mask=attention).last_hidden_state
        return self.perceptron(hidden[:, 0])


def _look_back(values: Tensor, widths: int) -> Tensor:
    """Give each token the values of the tokens that could start its span: [B, T, ...] to [B, T, W, ...]."""
    positions = torch.arange(values.shape[1], device=values.device)
    return values[:, (positions[:, None] - torch.arange(widths, device=values.device)).clamp(min=0)]


class ConditionalPointer(nn.Module):
    """Asks of each token whether a concept ends there, then of each earlier one whether it starts that concept.

    Each answer is a sigmoid of its own, so a text can have no concept or many, nested or apart. With a
    `neighbour_width`, the answers also draw on the tokens on either side, which say much of where a phrase is cut.
    """

    def __init__(self, hidden_width: int, widths: int, neighbour_width: int = 0) -> None:
        super().__init__()
        self.neighbours = nn.Linear(hidden_width, 3 * neighbour_width) if neighbour_width else None
        hidden_width += neighbour_width
        self.end = nn.Linear(hidden_width, 1)
        nn.init.constant_(self.end.bias, -4.0)
        self.from_start = nn.Linear(hidden_width, _POINTER_WIDTH)
        self.from_end = nn.Linear(hidden_width, _POINTER_WIDTH)
        self.from_length = nn.Parameter(0.5 * torch.randn(widths + 1, _POINTER_WIDTH))
        self.start = nn.Linear(_POINTER_WIDTH, 1)
        self.barrier = nn.Linear(hidden_width, 1)

    def forward(self, hidden: Tensor, roles: Tensor) -> tuple[Tensor, Tensor]:
        """Start logits [B, T, W] and end logits [B, T]."""
        if self.neighbours:
            before, own, after = self.neighbours(hidden).chunk(3, -1)
            hidden = torch.cat([hidden, (before.roll(1, 1) + own + after.roll(-1, 1)).relu()], -1)
        widths, begins = len(self.from_length) - 1, roles == BEGINS_WORD
        words = _look_back(begins.long(), widths).cumsum(-1)
        pairs = _look_back(self.from_start(hidden), widths) + self.from_end(hidden)[:, :, None]
        start = self.start((pairs + functional.embedding(words, self.from_length)).relu())[..., 0]
        # A word that belongs in no concept, such as "and", counts against every span that reaches over it.
        barriers = functional.softplus(self.barrier(hidden)[..., 0] - 2) * begins
        start = start - _look_back(barriers, widths).cumsum(-1)
        start = start.masked_fill(_look_back(roles, widths) != BEGINS_WORD, _MASKED)
        return start, self.end(hidden)[..., 0].masked_fill(roles == 0, _MASKED)

    def scores(self, start: Tensor, end: Tensor) -> Tensor:
        return start.sigmoid() * end.sigmoid()[..., None]


class SoftmaxPointer(nn.Module):
    """The paper's head (equations 6 and 7): one softmax over the tokens for starts and one for ends."""

    def __init__(self, hidden_width: int, widths: int) -> None:
        super().__init__()
        self.widths = widths
        self.linear = nn.Linear(hidden_width, 2)

    def forward(self, hidden: Tensor, roles: Tensor) -> tuple[Tensor, Tensor]:
        """Start logits [B, T] and end logits [B, T]."""
        logits = self.linear(hidden).masked_fill(roles[..., None] == 0, _MASKED)
        return logits[..., 0], logits[..., 1]

    def scores(self, start: Tensor, end: Tensor) -> Tensor:
        return _look_back(start.softmax(-1), self.widths) + end.softmax(-1)[..., None]


class Summariser(nn.Module):
    """Sums up a row in one vector for the concept head, as a weighted mean of the subject's and the text's tokens.

    With `mention`, the hidden layer of ConcEPT's pre-trained head is appended, for the subject as its mention.
    """

    def __init__(self, width: int, mention: bool) -> None:
        super().__init__()
        self.salience = nn.Parameter(torch.zeros(width))
        self.subject_salience = nn.Parameter(torch.zeros(1))
        self.hidden = nn.Linear(2 * width, width) if mention else None

    def forward(self, hidden: Tensor, roles: Tensor) -> Tensor:
        in_subject = roles == IN_SUBJECT
        salience = (hidden * self.salience).sum(-1) + self.subject_salience * in_subject
        weights = salience.float().masked_fill(roles == 0, _MASKED).softmax(-1)
        pooled = functional.normalize((weights[..., None] * hidden).sum(1), dim=-1)
        if self.hidden is None:
            return pooled
        places = in_subject.long().cumsum(-1) * in_subject
        bounds = places == 1, in_subject & (places == in_subject.sum(-1, keepdim=True))
        mention = torch.cat([(hidden * bound[..., None]).sum(1) for bound in bounds], -1)
        return torch.cat([pooled, functional.gelu(self.hidden(mention)).float() / SHARPNESS], -1)


class SpanExtractor(nn.Module):
    """Any Hugging Face encoder under a pointer head and, if the model has a concept head, a summariser."""

    def __init__(self, encoder: PreTrainedModel, card: Card) -> None:
        super().__init__()
        self.encoder, width = encoder, encoder.config.hidden_size
        self.head: ConditionalPointer | SoftmaxPointer
        if card.head == "conditional":
            self.head = ConditionalPointer(width, card.max_span_tokens, card.neighbour_width)
        else:
            self.head = SoftmaxPointer(width, card.max_span_tokens)
        self.summariser = None if card.summary == "none" else Summariser(width, card.summary == "mention")
        self._has_segments = getattr(encoder.config, "type_vocab_size", 0) > 1

    def forward(self, ids: Tensor, roles: Tensor, attention: Tensor | None = None) -> tuple[Tensor, ...]:
        """Start logits, end logits and, with a summariser, summaries [B, width]."""
        hidden = self.encode(ids, roles, attention_mask=attention).last_hidden_state
        start, end = self.head(hidden, roles.clamp(min=0))
        return start.float(), end.float(), *([self.summariser(hidden, roles)] if self.summariser else [])

    def encode(self, ids: Tensor, roles: Tensor, **options: Any) -> Any:
        segments = {"token_type_ids": roles.clamp(0, 1)} if self._has_segments else {}
        return self.encoder(input_ids=ids, **segments, **options)

    def scores(self, ids: Tensor, roles: Tensor, attention: Tensor | None = None) -> tuple[Tensor, ...]:
        """Span scores [B, T, W] and, with a summariser, summaries."""
        start, end, *summaries = self(ids, roles, attention)
        return self.head.scores(start, end), *summaries


def save_networks(folder: Path, classifier: TopicClassifier, extractor: SpanExtractor) -> None:
    save_file(classifier.state_dict(), folder / CLASSIFIER_WEIGHTS)
    save_file(extractor.head.state_dict(), folder / POINTER_WEIGHTS)
    if extractor.summariser:
        save_file(extractor.summariser.state_dict(), folder / SUMMARY_WEIGHTS)
    save_encoder(extractor.encoder, folder / ENCODER)


def read_classifier(folder: Path, card: Card) -> TopicClassifier:
    classifier = TopicClassifier(card)
    load_weights(classifier, folder / CLASSIFIER_WEIGHTS)
    return classifier.eval()


def read_extractor(folder: Path, card: Card, *dropout: float, layers: int | None = None) -> SpanExtractor:
    extractor = SpanExtractor(load_encoder(Encoder(str(folder / ENCODER), layers), *dropout), card)
    load_weights(extractor.head, folder / POINTER_WEIGHTS)
    if extractor.summariser and (folder / SUMMARY_WEIGHTS).is_file():  # A model to adapt may have had no types.
        load_weights(extractor.summariser, folder / SUMMARY_WEIGHTS)
    return extractor.eval()
