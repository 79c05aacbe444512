"""Trims a multilingual vocabulary to the scripts of a table, which about halves the encoder and its tokenizer."""

import json
from collections.abc import Collection

from tokenizers import Tokenizer

from kpce_ray.languages.scripts import script_of


def trimmed(tokenizer: Tokenizer, scripts: Collection[str]) -> tuple[Tokenizer, tuple[int, ...]]:
    """Drop the longer pieces of other scripts from a SentencePiece tokenizer, and say which of its ids are kept.

    Text in these scripts is cut as before. A name in another is still spelt out, letter by letter.
    """
    stored, allowed = json.loads(tokenizer.to_str()), {*scripts, ""}
    pieces = stored["model"]["vocab"]
    kept = [n for n, (it, _) in enumerate(pieces) if len(it.lstrip("▁")) < 2 or allowed.issuperset(map(script_of, it))]
    stored["model"]["vocab"] = [pieces[number] for number in kept]
    for token in stored["added_tokens"]:
        token["id"] = kept.index(token["id"])
    return Tokenizer.from_str(json.dumps(stored)), tuple(kept)
