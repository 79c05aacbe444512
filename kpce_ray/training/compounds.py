"""Finds the pairs of words that a user's abstracts use as one, such as "science fiction"."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from kpce_ray.languages.text import WORD

_MAX_TEXTS = 20_000
_MAX_CHARS = 1500
_MIN_TEXTS = 3
_MIN_SHARE = 0.3


def find_compounds(texts: Sequence[str]) -> set[str]:
    """A pair is a compound if it is in a good share of the texts that have its second word."""
    words, pairs = Counter[str](), Counter[tuple[str, str]]()
    for text in (text[:_MAX_CHARS].lower() for text in texts[:: len(texts) // _MAX_TEXTS + 1]):
        found = [word for word in WORD.finditer(text) if word[0] not in ENGLISH_STOP_WORDS]
        words.update({word[0] for word in found})
        pairs.update({(a[0], b[0]) for a, b in pairwise(found) if text[a.end() : b.start()] == " "})
    return {f"{a} {b}" for (a, b), count in pairs.items() if count >= max(_MIN_TEXTS, _MIN_SHARE * words[b])}
