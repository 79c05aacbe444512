"""Predicts the concepts of a mention with a pre-trained encoder's concept head."""

from pathlib import Path

import regex
import torch

from kpce_ray.errors import KpceError
from kpce_ray.languages.text import is_unicode
from kpce_ray.nn.encoders import Encoder, load_encoder, load_tokenizer, load_weights
from kpce_ray.nn.masked_language_model import CONCEPT_WEIGHTS, ConceptHead
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.pretraining.folder import EncoderManifest
from kpce_ray.records import DEFAULT_MAX_CHARS, Prediction, Span


class ConceptPredictor:
    def __init__(self, folder: Path, manifest: EncoderManifest) -> None:
        if not manifest.concepts:
            raise KpceError("This encoder has no concept head: it was pre-trained with pretrain.concept_weight=0.")
        self._concepts: list[dict[str, str]] = manifest.concepts
        self._tokenizer = PlainTokenizer(load_tokenizer(str(folder)))
        self._room = manifest.max_tokens - len(self._tokenizer.prefix) - len(self._tokenizer.suffix)
        self._encoder = load_encoder(Encoder(str(folder))).eval()
        self._head = ConceptHead(self._encoder.config.hidden_size, len(self._concepts))
        load_weights(self._head, folder / CONCEPT_WEIGHTS)

    @torch.inference_mode()
    def predict(self, text: str, mention: str | Span, top: int | None = 5) -> list[Prediction]:
        """Return the likeliest concepts, best first. `mention` is offsets, or words whose first match is used."""
        if len(text) > DEFAULT_MAX_CHARS or not is_unicode(text):
            raise KpceError(f"The text must be valid Unicode of at most {DEFAULT_MAX_CHARS:,} characters.")
        start, end = _find(text, mention) if isinstance(mention, str) else mention
        encoding, prefix = self._tokenizer.encode(text), self._tokenizer.prefix
        tokens = [n for n, (first, last) in enumerate(encoding.offsets) if first < end and last > start]
        if not 0 <= start < end <= len(text) or not 0 < len(tokens) <= self._room:
            raise KpceError(f"The mention must lie within the text, and have from 1 to {self._room} tokens.")
        # A text that is too long is read around the mention.
        left = max(min(tokens[0] - (self._room - len(tokens)) // 2, len(encoding) - self._room), 0)
        ids = [*prefix, *encoding.ids[left : left + self._room], *self._tokenizer.suffix]
        hidden = self._encoder(torch.tensor([ids])).last_hidden_state[0, len(prefix) :]
        scores = self._head(hidden[tokens[0] - left], hidden[tokens[-1] - left]).sigmoid()
        best = scores.argsort(descending=True, stable=True)[:top].tolist()
        return [Prediction(score=float(scores[number]), **self._concepts[number]) for number in best]


def _find(text: str, words: str) -> Span:
    """Find the first whole-word match or, failing that, any match, as scripts without spaces need."""
    exact = regex.escape(words)
    if not (found := regex.search(rf"(?<!\w){exact}(?!\w)", text) or regex.search(exact, text)):
        raise KpceError(f"The text does not hold {words[:100]!r}.")
    return found.span()
