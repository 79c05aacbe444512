"""Finds the rows of a JSON file: its lines, the objects of an array, or those of the forms that pandas writes."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat
from typing import Any

from kpce_ray.errors import KpceError
from kpce_ray.tables.cursors import Cursor
from kpce_ray.tables.fields import Layout, Number, column_key
from kpce_ray.tables.lines import MAX_DOCUMENT_CHARS, Line

DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda _: None)
_AS_LINES = "Save it as JSON Lines, as `to_json(orient='records', lines=True)` in pandas and `jq -c '.[]'` do."
_SPACE = re.compile(r"[\s\ufeff]*")


def json_rows(source: str, lines: Iterator[Line], layout: Layout[Any], at: Cursor) -> Iterator[tuple[int, Any]]:
    """Yield a JSON file's rows with their numbers. Those of JSON Lines are `Line`s, which are not yet parsed."""
    filled = (line for line in lines if line.text.lstrip("\ufeff").strip())
    opening = [*islice(filled, 2)]
    if opening and _is_document(opening, layout):
        at.counts_rows = True
        return islice(enumerate(_document_rows(source, chain(opening, filled), layout), 1), at.row - 1, None)
    return ((line.number, line) for line in chain(opening, filled))


def _is_document(opening: list[Line], layout: Layout[Any]) -> bool:
    """Whether a file that has these first two filled lines is a JSON document, and not one record on each line."""
    first, *more = (line.text.lstrip("\ufeff").strip() for line in opening)
    if re.match(r"\[\s*(\{|$)|\{$", first) or (first.startswith("{") and first.endswith("[")):
        return True
    if more or not first.startswith(("{", "[")):
        return first.startswith("{") and first.endswith((",", "{")) and more[0].startswith('"')
    try:
        value = DECODER.decode(first)
        return not isinstance(value, dict) or _table(value, layout) is not None
    except (ValueError, RecursionError):
        return opening[0].too_long


def _document_rows(source: str, lines: Iterable[Line], layout: Layout[Any]) -> Iterator[Any]:
    """Yield the rows of each JSON value in a file. A row that is readable is a dict."""
    parts, size, number = [], 0, 0
    for line in lines:
        parts.append("\n" * (line.number - number - 1) + line.text)  # Blank lines count in messages.
        number = line.number
        if (size := size + len(line.text)) > MAX_DOCUMENT_CHARS or (line.too_long and line.number > 1):
            raise KpceError(f"{source} is too large to read as one JSON document. {_AS_LINES}")
    text, place = "".join(parts), 0
    parts.clear()
    while (place := _SPACE.match(text, place).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, place = DECODER.raw_decode(text, place)
            rows = _table(value, layout) if isinstance(value, dict) else value if isinstance(value, list) else None
        except json.JSONDecodeError as error:
            raise KpceError(f"{source} is not valid JSON at line {error.lineno}, column {error.colno}.") from None
        except (ValueError, RecursionError) as error:
            raise KpceError(f"{source} is JSON, but not a table: {error}. {_AS_LINES}") from None
        if isinstance(value, list) and value and isinstance(value[0], list):
            raise KpceError(f"{source} is a JSON array of arrays, which names no columns. {_AS_LINES}")
        yield from [value] if rows is None else rows


def _table(value: dict[str, Any], layout: Layout[Any]) -> Iterable[Any] | None:
    """The rows that an object holds, or None if it is itself a row."""
    main = {*map(column_key, layout.columns[layout.required[0]])}

    def is_row(found: Any) -> bool:
        return isinstance(found, dict) and not main.isdisjoint(map(column_key, found))

    def with_id(key: Any, row: dict[str, Any]) -> dict[str, Any]:
        """The index of a pandas table holds its ids, unless it only numbers the rows."""
        is_id = isinstance(key, str) and not key.isdecimal() and "id" in layout.columns
        return {layout.columns["id"][0]: key, **row} if is_id and "id" not in layout.match(row) else row

    parts = [*value.values()]
    are_objects, are_arrays = (bool(parts) and all(isinstance(it, kind) for it in parts) for kind in (dict, list))
    if is_row(value):
        if are_objects:
            keys = dict.fromkeys(key for column in parts for key in column)
            return (with_id(key, {name: column.get(key) for name, column in value.items()}) for key in keys)
        is_table = are_arrays and len({*map(len, parts)}) == 1
        return (dict(zip(value, cells, strict=True)) for cells in zip(*parts, strict=True)) if is_table else None
    if are_arrays and {"columns", "data"} <= value.keys():
        names, data = [*map(str, value["columns"])], value["data"]
        return (
            with_id(key, dict(zip(names, row, strict=True)))
            if isinstance(row, list) and len(row) == len(names)
            else row
            for key, row in zip(chain(value.get("index", ()), repeat(None)), data, strict=False)
        )
    if are_objects and any(map(is_row, parts)):
        return (with_id(*pair) for pair in value.items())
    if are_objects and "head" in value and isinstance(found := value.get("results", {}).get("bindings"), list):
        return map(_from_sparql, found)
    arrays = [part for part in parts if isinstance(part, list) and any(map(is_row, part))]
    return chain.from_iterable(arrays) if arrays else None


def _from_sparql(row: Any) -> Any:
    if not isinstance(row, dict):
        return row
    return {name: term.get("value") if isinstance(term, dict) else term for name, term in row.items()}
