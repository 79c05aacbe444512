"""Relation classification: TACRED's JSON, Wiki80's JSON Lines, and SemEval-2010 task 8's text."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import regex

from kpce_ray.finetuning.benchmarks import files
from kpce_ray.records import Span
from kpce_ray.tables.sources import Source

_EXPECTED = "the fields token and relation, with subj_start, subj_end, obj_start and obj_end or with h.pos and t.pos"
_EXPECTED_TEXT = "a number, a tab and a sentence with <e1> and <e2>, and its relation on the next line"
_NUMBERED = regex.compile(r'\s*\d+\t"?(.*?)"?\s*')
_TAG = regex.compile(r"</?e[12]>")
_BRACKETS = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}


class Pair(NamedTuple):
    text: str
    head: Span
    tail: Span
    label: str | None


class _TokenRow(files.Fields):
    token: list[str]
    relation: str | None = None


class _Tacred(_TokenRow):
    subj_start: int
    subj_end: int
    obj_start: int
    obj_end: int


class _EntitySpan(files.Fields):
    pos: tuple[int, int]


class _Wiki80(_TokenRow):
    h: _EntitySpan
    t: _EntitySpan


def read_pairs(source: Source, labelled: bool, encoding: str) -> list[Pair]:
    text = files.read_text(source, encoding)
    is_text = _NUMBERED.fullmatch(text.lstrip().partition("\n")[0])

    def convert(row: Any) -> list[Pair]:
        pair = _from_text(*row) if is_text else _from_json(row)
        if labelled and not pair.label:
            raise ValueError("the relation is missing")
        return [pair]

    if is_text:
        return files.convert_rows(source, _records(text), convert, _EXPECTED_TEXT)
    return files.convert_rows(source, files.json_rows(source, text, _EXPECTED), convert, _EXPECTED)


def _from_json(row: Any) -> Pair:
    found: _TokenRow
    if files.has(row, "h"):
        found = _Wiki80.of(row)
        head, tail = found.h.pos, found.t.pos
    else:
        found = _Tacred.of(row)
        head, tail = (found.subj_start, found.subj_end + 1), (found.obj_start, found.obj_end + 1)
    tokens = [_BRACKETS.get(token, token) for token in found.token]
    return Pair(" ".join(tokens), files.char_span(tokens, *head), files.char_span(tokens, *tail), found.relation)


def _records(text: str) -> Iterator[tuple[int, tuple[str, list[str]]]]:
    """Each sentence, with the lines after it that are not comments."""
    records: list[tuple[int, tuple[str, list[str]]]] = []
    for number, line in files.numbered_lines(text):
        if found := _NUMBERED.fullmatch(line):
            records.append((number, (found[1], [])))
        elif not line.lstrip().lower().startswith("comment"):
            records[-1][1][1].append(line.strip())
    return iter(records)


def _from_text(tagged: str, labels: list[str]) -> Pair:
    found = list(_TAG.finditer(tagged))
    places = {tag[0]: len(_TAG.sub("", tagged[: tag.start()])) for tag in found}
    if len(places) != 4 or len(found) != 4:
        raise ValueError("it does not mark two entities")
    if len(labels) > 1:
        raise ValueError(f"{labels[1][:60]!r} follows its relation")
    text = _TAG.sub("", tagged)
    head, tail = (files.checked_span(places[f"<e{n}>"], places[f"</e{n}>"], len(text)) for n in (1, 2))
    return Pair(text, head, tail, labels[0] if labels else None)
