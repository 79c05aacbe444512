"""The seed corpus: model-written abstracts with their concepts marked, in one folder for each language."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from kpce_ray.labelling.labelled import Labelled
from kpce_ray.languages.detection import language_of
from kpce_ray.languages.text import subject
from kpce_ray.records import Span

FOLDER = Path(__file__).with_name("seed")
_MARKS = re.compile(r"([\[{\]])")
_LEAST_SHARE = 0.05
_HELD_OUT_EVERY = 25


def seed_files(language: str) -> list[Path]:
    return sorted((FOLDER / language).glob("*.tsv"))


def common_languages(texts: Sequence[str]) -> tuple[str, ...]:
    """The languages of at least a twentieth of some texts, the commonest first."""
    counts = Counter(language_of(text).code for text in texts).most_common()
    return tuple(code for code, count in counts if count >= _LEAST_SHARE * len(texts))


def seed_languages(texts: Sequence[str]) -> tuple[str, ...]:
    """Those of the common languages that have a seed."""
    return tuple(filter(seed_files, common_languages(texts)))


def seed_rows(languages: Iterable[str], held_out: bool = False) -> list[Labelled]:
    """The rows to train on or, with `held_out`, the few that are kept to set a threshold."""
    rows = (row for language in languages for row in _read(language))
    return [row for number, row in enumerate(rows, 1) if (number % _HELD_OUT_EVERY == 0) is held_out]


@cache
def _read(language: str) -> list[Labelled]:
    return [
        parse_row(f"{language}/{file.name}:{number}", line)
        for file in seed_files(language)
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1)
    ]


def parse_row(key: str, line: str) -> Labelled:
    """Read a name, a tab and a text. `[` starts a concept, `{` an optional one, and `]` ends all that are open."""
    name, marked = line.split("\t")
    text, waiting = "", list[tuple[str, int]]()
    found: dict[str, list[Span]] = {"[": [], "{": []}
    for part in _MARKS.split(marked):
        if part in found:
            waiting.append((part, len(text)))
        elif part == "]":
            while waiting:
                mark, start = waiting.pop()
                found[mark].append((start, len(text)))
        else:
            text += part
    row = Labelled(key, subject(name, text), text, [], sorted(found["["]), counts={"seed": 1})
    return replace(row, optional=found["{"], checked=len(text))
