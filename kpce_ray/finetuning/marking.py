"""The inputs of a `MarkedNetwork`: texts with markers around their mentions, or names between separators."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from kpce_ray.nn.batching import attention_mask, pad
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.records import Span

_BATCH_TOKENS = 2048
_MAX_NAME_TOKENS = 32


class Marked(NamedTuple):
    """One tokenised input. `places` are the positions of the tokens that the head reads."""

    ids: np.ndarray
    places: tuple[int, ...]


class Marker:
    """Builds `Marked` inputs. `cropped` counts the texts that were too long and had to be shortened."""

    def __init__(self, tokenizer: PlainTokenizer, max_tokens: int) -> None:
        self.tokenizer, self._max_tokens, self.cropped = tokenizer, max_tokens, 0
        self._name = lru_cache(maxsize=2**16)(tokenizer.ids)
        # Brackets are the markers: an encoder knows them already, while new tokens would need more training.
        self._marks = [(tokenizer.ids(f" {left}")[-1], tokenizer.ids(f" {right}")[-1]) for left, right in ("[]", "{}")]

    def mentions(self, text: str, spans: Sequence[Span], then: str | None = None) -> Marked:
        """Put markers around `spans`, and crop a long text around them. `places` is token 0, then each marker."""
        encoding, tokenizer = self.tokenizer.encode(text), self.tokenizer
        tokens = [(start + 0.5, token, -1) for token, (start, _) in zip(encoding.ids, encoding.offsets, strict=True)]
        for number, (start, end) in enumerate(spans):
            # A token may start with the space before its word.
            opening = min([start, *(a for a, b in encoding.offsets if a < start < b)])
            tokens += [
                (opening + 0.1, self._marks[number][0], 2 * number),
                (end, self._marks[number][1], 2 * number + 1),
            ]
        tokens.sort(key=lambda token: token[0])
        tail = [*([*tokenizer.middle, *self._name(f" {then}")[:_MAX_NAME_TOKENS]] if then else []), *tokenizer.suffix]
        if len(tokens) > (room := self._max_tokens - len(tokenizer.prefix) - len(tail)):
            marks = [place for place, token in enumerate(tokens) if token[2] >= 0]
            distances = np.abs(np.arange(len(tokens))[:, None] - marks).min(1)
            tokens = [tokens[place] for place in sorted(distances.argsort(kind="stable")[:room])]
            self.cropped += 1
        places = {mark: place + len(tokenizer.prefix) for place, (*_, mark) in enumerate(tokens)}
        ids = np.array([*tokenizer.prefix, *(token for _, token, _ in tokens), *tail], dtype=np.int64)
        return Marked(ids, (0, *(places[mark] for mark in range(2 * len(spans)))))

    def names(self, *names: str) -> Marked:
        """Join names with separator tokens. The head reads the first token."""
        ids, room = list(self.tokenizer.prefix), min(_MAX_NAME_TOKENS, self._max_tokens // len(names) - 3)
        for number, name in enumerate(names):
            ids += [*(self.tokenizer.middle if number else ()), *self._name(name)[:room]]
        self.cropped += any(len(self._name(name)) > room for name in names)
        return Marked(np.array([*ids, *self.tokenizer.suffix], dtype=np.int64), (0,))


def tensors(rows: Sequence[Marked], device: torch.device) -> list[Tensor]:
    ids = [row.ids for row in rows]
    arrays = pad(ids), attention_mask(ids), np.array([row.places for row in rows], dtype=np.int64)
    return [torch.from_numpy(array).to(device) for array in arrays]


@torch.no_grad()
def run(forward: Callable[..., Any], device: torch.device, rows: Sequence[Marked]) -> Tensor:
    """Run the network, and return its output for each row, in order. Rows of similar length are batched together."""
    order, outputs, start = sorted(range(len(rows)), key=lambda row: -len(rows[row].ids)), [], 0
    while start < len(rows):
        size = max(_BATCH_TOKENS // len(rows[order[start]].ids), 1)
        outputs.append(forward(*tensors([rows[row] for row in order[start : start + size]], device))[0].cpu())
        start += size
    return torch.cat(outputs)[torch.tensor(order).argsort()]
