"""The seed corpus: model-written abstracts with their concepts marked, in one folder for each language."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from kpce_ray.labelling.labelled import Labelled
from kpce_ray.languages.text import subject
from kpce_ray.records import Span

FOLDER = Path(__file__).with_name("seed")
_MARKS = re.compile(r"([\[{\]}])")
_HELD_OUT_EVERY = 25
_MAX_ROWS_IN_A_MIX = 800


def seeded_languages() -> list[str]:
    return sorted({file.parent.name for file in FOLDER.glob("*/*.tsv")})


def seed_files(language: str) -> list[Path]:
    return sorted((FOLDER / language).glob("*.tsv")) if language.isalpha() else []


def seed_rows(languages: Sequence[str], held_out: bool = False) -> list[Labelled]:
    """The rows to train on or, with `held_out`, the few that are kept to set a threshold.

    Among several languages, each has a limit, so that English does not crowd out the others.
    """
    found = []
    for language in languages:
        rows = [it for number, it in enumerate(_read(language), 1) if (number % _HELD_OUT_EVERY == 0) is held_out]
        most = len(rows) if len(languages) == 1 else _MAX_ROWS_IN_A_MIX // (_HELD_OUT_EVERY if held_out else 1)
        found += rows if len(rows) <= most else [rows[number * len(rows) // most] for number in range(most)]
    return found


@cache
def _read(language: str) -> list[Labelled]:
    return [
        parse_row(f"{language}/{file.name}:{number}", line, language)
        for file in seed_files(language)
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1)
    ]


def parse_row(key: str, line: str, language: str = "en") -> Labelled:
    """Read a name, a tab and a text. In each run of starts and then ends, every start pairs with every end.

    `[` is a start and `]` an end. A pair with `{` or `}` is optional.
    """
    name, marked = line.split("\t")
    text, starts, has_ended = "", list[tuple[str, int]](), False
    spans, optional = list[Span](), list[Span]()
    for part in _MARKS.split(marked):
        if part in ("[", "{"):
            starts, has_ended = [*([] if has_ended else starts), (part, len(text))], False
        elif part in ("]", "}"):
            has_ended = True
            for mark, start in reversed(starts):
                (spans if mark + part == "[]" else optional).append((start, len(text)))
        else:
            text += part
    row = Labelled(key, subject(name, text), text, [], sorted(spans), counts={"seed": 1}, language=language)
    return replace(row, optional=optional, checked=len(text))
