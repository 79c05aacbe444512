"""Tells the scripts, such as CYRILLIC, in which text is written."""

import unicodedata
from collections import Counter
from collections.abc import Collection
from functools import cache

_LEAST_SHARE = 0.02
_ALIASES = {"IDEOGRAPHIC": "CJK", "FULLWIDTH": "LATIN", "MODIFIER": "", "FEMININE": "", "MASCULINE": ""}


@cache
def script_of(letter: str) -> str:
    """The first word of a letter's Unicode name. Other characters have none."""
    word = unicodedata.name(letter, "").replace("-", " ").partition(" ")[0] if letter.isalpha() else ""
    return _ALIASES.get(word, word)


def common_scripts(text: str) -> set[str]:
    counts = _counts(text)
    return {script for script, count in counts.items() if count >= _LEAST_SHARE * counts.total()}


def is_mostly_in(scripts: Collection[str], text: str) -> bool:
    counts = _counts(text)
    return 2 * sum(counts[script] for script in scripts) >= counts.total()


def _counts(text: str) -> Counter[str]:
    counts = Counter[str]()
    for letter, count in Counter(text).items():
        counts[script_of(letter)] += count
    del counts[""]
    return counts
