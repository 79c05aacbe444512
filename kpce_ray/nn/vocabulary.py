"""Trims a multilingual vocabulary to the scripts of a table, which about halves the encoder and its tokenizer."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache

from tokenizers import Tokenizer

_LEAST_SHARE = 0.02


def scripts_of(texts: Iterable[str]) -> set[str]:
    """The scripts in which a fair share of some texts is written."""
    counts = Counter[str]()
    for letter, count in Counter("".join(texts)).items():
        counts[_script(letter)] += count
    del counts[""]
    return {script for script, count in counts.items() if count >= _LEAST_SHARE * counts.total()}


def trimmed(tokenizer: Tokenizer, scripts: set[str]) -> tuple[Tokenizer, tuple[int, ...]]:
    """Drop the longer pieces of other scripts from a SentencePiece tokenizer, and say which of its ids are kept.

    Text in these scripts is cut as before. A name in another is still spelt out, letter by letter.
    """
    stored, allowed = json.loads(tokenizer.to_str()), {*scripts, "LATIN", ""}
    pieces = stored["model"]["vocab"]
    kept = [n for n, (it, _) in enumerate(pieces) if len(it.lstrip("▁")) < 2 or allowed.issuperset(map(_script, it))]
    stored["model"]["vocab"] = [pieces[number] for number in kept]
    for token in stored["added_tokens"]:
        token["id"] = kept.index(token["id"])
    return Tokenizer.from_str(json.dumps(stored)), tuple(kept)


@cache
def _script(letter: str) -> str:
    """The first word of a letter's Unicode name, such as CYRILLIC. Other characters have none."""
    return unicodedata.name(letter, "").replace("-", " ").partition(" ")[0] if letter.isalpha() else ""
