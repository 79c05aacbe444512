"""Entity typing: Open Entity and FIGER in ERNIE's form, AFET's form, and FIGER's own test file."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

import regex

from kpce_ray.finetuning.benchmarks import files
from kpce_ray.records import Span
from kpce_ray.tables.sources import Source

_EXPECTED = "the fields sent, start, end and labels, or tokens and mentions (each with start, end and labels)"
_TAGGED = regex.compile(r"(\S+)\t(O|[BI]-\S+)\s*")


class TypedMention(NamedTuple):
    text: str
    span: Span
    labels: list[str] | None


class _Typed(files.Fields):
    start: int
    end: int
    labels: list[str] | None = None


class _Sentence(_Typed):
    sent: str


class _Tokens(files.Fields):
    tokens: list[str]
    mentions: list[_Typed]


def read_mentions(source: Source, labelled: bool, encoding: str) -> list[TypedMention]:
    def convert(row: Any) -> list[TypedMention]:
        if files.has(row, "tokens"):
            found = _Tokens.of(row)
            text = " ".join(found.tokens)
            mentions = [
                TypedMention(text, files.char_span(found.tokens, m.start, m.end), m.labels) for m in found.mentions
            ]
        else:
            one = _Sentence.of(row)
            mentions = [TypedMention(one.sent, files.checked_span(one.start, one.end, len(one.sent)), one.labels)]
        if labelled and any(mention.labels is None for mention in mentions):
            raise ValueError("labels is missing")
        return mentions

    text = files.read_text(source, encoding)
    is_tagged = _TAGGED.fullmatch(text.lstrip().partition("\n")[0])
    rows = _tagged(source, text) if is_tagged else files.json_rows(source, text, _EXPECTED)
    return files.convert_rows(source, rows, convert, _EXPECTED)


def _tagged(source: Source, text: str) -> Iterator[tuple[int, dict[str, Any]]]:
    """Parse FIGER's test file, which has a token and its tag on each line and blank lines between sentences."""
    for _, group in groupby(enumerate(files.numbered_lines(text)), lambda line: line[1][0] - line[0]):
        tokens, mentions = [], list[dict[str, Any]]()
        for _, (number, line) in group:
            if not (found := _TAGGED.fullmatch(line)):
                raise files.wrong_row(source, number, "it has no tag", "a token, a tab, and O, B-types or I-types")
            tokens.append(found[1])
            if found[2].startswith("I") and mentions and mentions[-1]["end"] == len(tokens) - 1:
                mentions[-1]["end"] += 1
            elif found[2] != "O":
                mentions.append({"start": len(tokens) - 1, "end": len(tokens), "labels": found[2][2:].split(",")})
        yield number, {"tokens": tokens, "mentions": mentions}
