"""Reads CSV and TSV, allowing for title rows, other delimiters and stray quotes."""

import csv
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from kpce_ray.errors import KpceError
from kpce_ray.languages.text import is_unicode
from kpce_ray.records import Reject
from kpce_ray.tables.fields import Layout, Record, column_key, reject
from kpce_ray.tables.lines import MAX_RECORD_CHARS, TOO_LONG, Line

MAX_LINES_TO_HEADER = 50
_MAX_RECORD_LINES = 10_000


class _Header(NamedTuple):
    line: int
    cells: list[str]
    delimiter: str
    quoted: bool
    padded: bool


def read_delimited(
    source: str, lines: Iterator[Line], usual: str, layout: Layout[Record], encoding: str
) -> Iterator[Record | Reject]:
    """Yield each row as a record or a reject. The extension implies the delimiter `usual`, but the header decides."""
    csv.field_size_limit(MAX_RECORD_CHARS)
    waiting = deque(islice(lines, MAX_LINES_TO_HEADER))
    if not any(line.text.strip() for line in waiting):
        return
    header = _find_header(source, list(waiting), usual, layout, encoding)
    matched = layout.require(source, header.cells)
    positions = {field: header.cells.index(column) for field, column in matched.items()}
    width = len(header.cells)
    while line := waiting.popleft() if waiting else next(lines, None):
        if line.number <= header.line:
            continue
        try:
            cells = _record(line, waiting, lines, header)
            while len(cells) > width and not cells[-1].strip():
                cells.pop()
            # Skip blank rows, and the headers that are repeated where files were concatenated.
            if not "".join(cells).strip() or [*map(column_key, cells)] == [*map(column_key, header.cells)]:
                continue
            cells += [""] * (width - len(cells)) if layout.ragged else []
            if len(cells) > width or len(cells) <= max(positions.values()):
                raise ValueError(f"the row has {len(cells)} fields, and the header has {width}")
            yield layout.convert({field: cells[i] for field, i in positions.items()}, source, line.number)
        except ValueError as error:
            yield reject(source, line.number, str(error), line.text)


def not_text(source: str, encoding: str) -> KpceError:
    return KpceError(f"{source} is not {encoding} text. If it is UTF-16, set input.encoding=utf-16-le or utf-16-be.")


def _find_header(source: str, lines: list[Line], usual: str, layout: Layout[Record], encoding: str) -> _Header:
    """Find the header: the first row that names the main column and is wider than any title row above it."""
    wanted = {column_key(column) for column in layout.columns[layout.required[0]]}
    if "\0" in lines[0].text:
        raise not_text(source, encoding)
    found = []
    for delimiter in dict.fromkeys([usual, ",", "\t", ";", "|"]):
        widest = 0
        for line in lines:
            cells = next(csv.reader([line.text[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
            filled = sum(bool(cell.strip()) for cell in cells)
            if wanted.intersection(map(column_key, cells)) and filled > widest:
                padded = line.text.count(f"{delimiter} ") == len(cells) - 1 > 0
                found.append(_Header(line.number, cells, delimiter, line.text.startswith('"'), padded))
            widest = max(widest, filled)
            if found and found[-1].delimiter == delimiter and len(found[-1].cells) > 1:
                break
    if found:
        # A title row may be just the column's name, so prefer the row that names the most known columns.
        fields = {column_key(column) for names in layout.columns.values() for column in names}
        return max(found, key=lambda header: len(fields.intersection(map(column_key, header.cells))))
    first = next(line for line in lines if line.text.strip())
    if not is_unicode(first.text):
        raise KpceError(f"{source} is not {encoding} text. Set input.encoding.")
    delimiter = max([usual, ",", "\t", ";"], key=first.text.count)
    return _Header(first.number, first.text.strip().split(delimiter), delimiter, False, False)


def _record(first: Line, waiting: deque[Line], lines: Iterator[Line], header: _Header) -> list[str]:
    """Return the cells of the record that starts on the line `first`. A stray quote spoils only that line."""
    if first.too_long:
        raise ValueError(TOO_LONG)
    taken: list[Line] = []

    def feed() -> Iterator[str]:
        yield first.text
        size = len(first.text)
        while size <= MAX_RECORD_CHARS and len(taken) < _MAX_RECORD_LINES:
            if not (line := waiting.popleft() if waiting else next(lines, None)):
                return
            taken.append(line)
            size += len(line.text)
            yield line.text

    # Most programs write TSV with no quoting at all, so there a quote can be part of the text.
    plain = first.text.rstrip("\r\n").split("\t") if header.delimiter == "\t" and not header.quoted else None
    try:
        cells = next(csv.reader(feed(), delimiter=header.delimiter, skipinitialspace=header.padded, strict=True), [])
        if taken and _swallowed_rows([first, *taken], cells, header):
            raise csv.Error("a quote opens here and closes in another row")
    except csv.Error as error:
        waiting.extendleft(reversed(taken))
        if plain is None:
            raise ValueError(f"bad quoting: {error}") from None
        return plain
    if plain and not taken and len(plain) == len(cells):
        return [cell if '"' in cell or "," in cell else written for cell, written in zip(cells, plain, strict=True)]
    return cells


def _swallowed_rows(lines: list[Line], cells: list[str], header: _Header) -> bool:
    """Whether a record of several lines is better read as rows, of which the first has a stray quote."""
    width = len(header.cells)
    if header.delimiter == "\t":
        return len(cells) != width or (width > 1 and all(line.text.count("\t") == width - 1 for line in lines))
    return len(cells) < width or any(cell.strip() for cell in cells[width:])
