"""Finds a text's tokens, where each stands, and how it lies within its word."""

from collections import defaultdict
from collections.abc import Sequence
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

    def of(self, texts: Sequence[str], languages: Sequence[str | None]) -> list[Tokens]:
        """Each text's tokens. Those that go by word are looked up together, which is faster."""
        found: dict[int, Tokens] = {}
        alike = defaultdict[Any, list[int]](list)
        for number, (text, language) in enumerate(zip(texts, languages, strict=True)):
            if self._goes_by_word and len(text) <= _MAX_MEAN_WORD_CHARS * (text.count(" ") + 1):
                alike[word_pattern(language)].append(number)
            else:
                found[number] = _tokens(self._table(text, word_pattern(language)))
        for pattern, numbers in alike.items():
            own = [texts[number] for number in numbers]
            table = self._by_word(" ".join(own).split(" "), pattern)
            cuts, (ids, roles, starts, ends, opens, closes) = _cut_apart(table, own).tolist(), _tokens(table)
            for number, part in zip(numbers, map(slice, cuts, cuts[1:]), strict=True):
                found[number] = Tokens(ids[part], roles[part], starts[part], ends[part], opens[part], closes[part])
        return [found[number] for number in range(len(texts))]

    def _by_word(self, words: list[str], pattern: Any) -> np.ndarray:
        if self._kept_chars > _MAX_KEPT_CHARS:  # Another thread may still be reading the old ones.
            self._known, self._kept_chars = defaultdict(dict), 0
        known = self._known[pattern]
        if new := [*{*words}.difference(known)]:
            table = self._table(joined := " ".join(new), pattern)
            bounds, content = pairwise((_cut_apart(table, new) * _TOKEN_BYTES).tolist()), table.tobytes()
            known.update(zip(new, [content[start:end] for start, end in bounds], strict=True))
            self._kept_chars += len(joined) + 1
        parts = [*map(known.__getitem__, words)]
        table = np.frombuffer(bytearray().join(parts), np.int32).reshape(-1, len(Tokens._fields))
        table[:, _OFFSETS] += _places(words)[:-1].repeat(np.fromiter(map(len, parts), int) // _TOKEN_BYTES)[:, None]
        return table

    def _table(self, text: str, pattern: Any) -> np.ndarray:
        """A row for each token, with the fields of `Tokens`."""
        encoding = self._tokenizer.encode(text)
        offsets = encoding.offsets
        # Some tokenizers count the space before a word.
        starts, ends = np.fromiter(chain.from_iterable(offsets), np.int64, 2 * len(offsets)).reshape(-1, 2).T
        starts += (starts < ends) & np.strings.isspace(np.frombuffer(f"{text} ".encode("utf-32-le"), "<U1")[starts])
        bounds = np.fromiter(chain.from_iterable([word.span() for word in pattern.finditer(text)]), np.int64)
        opens, closes = np.zeros((2, len(text) + 1), dtype=bool)
        opens[bounds[::2]] = closes[bounds[1::2]] = True
        continues = (bounds.searchsorted(starts, side="right") % 2 == 1) & ~opens[starts]
        continues[1:] |= starts[1:] == starts[:-1]  # One character can take several tokens.
        roles = np.where(continues, CONTINUES_WORD, BEGINS_WORD)
        return np.array([encoding.ids, roles, starts, ends, opens[starts], closes[ends]], np.int32).T


def _tokens(table: np.ndarray) -> Tokens:
    ids, roles, starts, ends, opens, closes = table.T.astype(np.int64, order="C")
    return Tokens(ids, roles, starts, ends, opens > 0, closes > 0)


def _cut_apart(table: np.ndarray, texts: list[str]) -> np.ndarray:
    """In the table of some texts joined by spaces, count offsets from each text's start. Return the texts' bounds."""
    places = _places(texts)
    cuts = table[:, _OFFSETS.start].searchsorted(places)
    table[:, _OFFSETS] -= places[:-1].repeat(cuts[1:] - cuts[:-1])[:, None]
    return cuts


def _places(words: list[str]) -> np.ndarray:
    """Where each word starts if spaces join them, and then where one more would."""
    return (np.fromiter(chain([-1], map(len, words)), np.int32) + 1).cumsum(dtype=np.int32)
