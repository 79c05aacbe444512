"""An encoder's tokenizer, reduced to what extraction needs."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import regex
from tokenizers import Encoding, Tokenizer

from kpce_ray.errors import RETRAIN, damage_in

_MAX_UNKNOWN_SHARE = 0.25
_MAX_PIECES_PER_LETTER = 0.75
_NEARLY_ALL = 0.95
_MIN_LETTERS = 12
_OPENING_TOKENS = 48
_SPELT_WORD = regex.compile(r"[[\p{L}\p{M}]--[\p{Han}\p{Hiragana}\p{Katakana}]]+", regex.V1)


class PlainTokenizer:
    """Encodes text without special tokens, and knows where those go around a pair of texts."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.backend = tokenizer
        tokenizer.no_padding()
        tokenizer.no_truncation()
        tokenizer.encode_special_tokens = True  # "[SEP]" in an abstract is text.
        pair = tokenizer.encode("a", "b")
        first = [i for i, sequence in enumerate(pair.sequence_ids) if sequence == 0]
        second = [i for i, sequence in enumerate(pair.sequence_ids) if sequence == 1]
        self.prefix: list[int] = pair.ids[: first[0]]
        self.middle: list[int] = pair.ids[first[-1] + 1 : second[0]]
        self.suffix: list[int] = pair.ids[second[-1] + 1 :]
        self.comma = self.ids(",")
        self._unknown = [i for token in ("[UNK]", "<unk>") if (i := tokenizer.token_to_id(token)) is not None]

    @classmethod
    def read(cls, file: Path) -> "PlainTokenizer":
        with damage_in(file, RETRAIN):
            return cls(Tokenizer.from_file(str(file)))

    def encode(self, text: str) -> Encoding:
        return self.backend.encode(text, add_special_tokens=False)

    def ids(self, text: str) -> list[int]:
        return self.encode(text).ids

    def can_read(self, text: str, ids: Sequence[int] | np.ndarray) -> bool:
        """Whether the vocabulary knows the text's words, and does not just spell them out."""
        tokens = np.asarray(ids)
        for part in tokens[:_OPENING_TOKENS], tokens:  # An abstract about a script opens readably, and then quotes it.
            if sum(np.count_nonzero(part == it) for it in self._unknown) <= _MAX_UNKNOWN_SHARE * len(part):
                break
        else:
            return False
        if len(text[:500].encode("ascii", "ignore")) >= _NEARLY_ALL * len(text[:500]):
            return True
        found = _SPELT_WORD.findall(text[:500])
        sizes = {word: _count_letters(word) for word in {*found}}
        words = [word for word in found if sizes[word] > 3 or not word.isalpha()]
        letters = sum(sizes[word] for word in words)
        if letters < _MIN_LETTERS or sum(map(len, words)) < len(text[:500]) / 2:
            return True
        return len(self.ids(" ".join(words))) <= _MAX_PIECES_PER_LETTER * letters


def _count_letters(word: str) -> int:
    """The signs that spell a word: those of Korean syllables one by one, and no accents."""
    if word.isascii():
        return len(word)
    return sum(unicodedata.category(it) != "Mn" for it in unicodedata.normalize("NFD", word))
