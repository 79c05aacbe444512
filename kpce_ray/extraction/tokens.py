"""Finds a text's tokens, where each stands, and how it lies within its word."""

from collections import defaultdict
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import BertPreTokenizer

from kpce_ray.extraction.card import BEGINS_WORD, CONTINUES_WORD
from kpce_ray.languages.text import word_pattern
from kpce_ray.nn.tokenizer import PlainTokenizer

_MAX_KEPT_CHARS = 2**20
_MAX_MEAN_WORD_CHARS = 20


class Tokens(NamedTuple):
    """Each token's offsets are in `starts` and `ends`. `opens` and `closes` say whether it starts and ends a word."""

    ids: np.ndarray
    roles: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    opens: np.ndarray
    closes: np.ndarray


_OFFSETS, _TOKEN_BYTES = slice(2, 4), 4 * len(Tokens._fields)


class TokenFinder:
    """BERT's tokenizers never look across a space, so with those each word is tokenised once and then remembered."""

    def __init__(self, tokenizer: PlainTokenizer) -> None:
        self._tokenizer, backend = tokenizer, tokenizer.backend
        self._goes_by_word = (
            isinstance(backend.normalizer, BertNormalizer)
            and isinstance(backend.pre_tokenizer, BertPreTokenizer)
            and all(it.special for it in backend.get_added_tokens_decoder().values())
        )
        self._known, self._kept_chars = defaultdict[Any, dict[str, bytes]](dict), 0

    def of(self, text: str, language: str | None) -> Tokens:
        pattern, words = word_pattern(language), text.split(" ")
        has_words = self._goes_by_word and len(text) <= _MAX_MEAN_WORD_CHARS * len(words)
        table = self._by_word(words, pattern) if has_words else self._table(text, pattern)
        ids, roles, starts, ends, opens, closes = table.T.astype(np.int64, order="C")
        return Tokens(ids, roles, starts, ends, opens > 0, closes > 0)

    def _by_word(self, words: list[str], pattern: Any) -> np.ndarray:
        if self._kept_chars > _MAX_KEPT_CHARS:  # Another thread may still be reading the old ones.
            self._known, self._kept_chars = defaultdict(dict), 0
        known = self._known[pattern]
        if new := [word for word in {*words} if word not in known]:
            table, places = self._table(" ".join(new), pattern), _places(new)
            cuts = table[:, _OFFSETS.start].searchsorted(places)
            table[:, _OFFSETS] -= places[:-1].repeat(cuts[1:] - cuts[:-1])[:, None]
            content, bounds = table.tobytes(), pairwise((cuts * _TOKEN_BYTES).tolist())
            known.update(zip(new, [content[start:end] for start, end in bounds], strict=True))
            self._kept_chars += int(places[-1])
        parts = [*map(known.__getitem__, words)]
        table = np.frombuffer(bytearray().join(parts), np.int32).reshape(-1, len(Tokens._fields))
        table[:, _OFFSETS] += _places(words)[:-1].repeat(np.fromiter(map(len, parts), int) // _TOKEN_BYTES)[:, None]
        return table

    def _table(self, text: str, pattern: Any) -> np.ndarray:
        """A row for each token, with the fields of `Tokens`."""
        encoding = self._tokenizer.encode(text)
        offsets = encoding.offsets
        # Some tokenizers count the space before a word.
        starts = np.array([start + (start < end and text[start].isspace()) for start, end in offsets], np.int64)
        ends = np.array([end for _, end in offsets], np.int64)
        bounds = np.fromiter(chain.from_iterable([word.span() for word in pattern.finditer(text)]), np.int64)
        opens, closes = np.zeros((2, len(text) + 1), dtype=bool)
        opens[bounds[::2]] = closes[bounds[1::2]] = True
        continues = (bounds.searchsorted(starts, side="right") % 2 == 1) & ~opens[starts]
        continues[1:] |= starts[1:] == starts[:-1]  # One character can take several tokens.
        roles = np.where(continues, CONTINUES_WORD, BEGINS_WORD)
        return np.array([encoding.ids, roles, starts, ends, opens[starts], closes[ends]], np.int32).T


def _places(words: list[str]) -> np.ndarray:
    """Where each word starts if spaces join them, and then where one more would."""
    return (np.fromiter(chain([-1], map(len, words)), np.int32) + 1).cumsum(dtype=np.int32)
