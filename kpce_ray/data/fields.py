"""From a table's columns and values to an entity."""

import ast
import json
from collections.abc import Iterable, Mapping
from typing import Any

from kpce_ray.config import Columns, InputSettings
from kpce_ray.errors import KpceError
from kpce_ray.records import Entity, Reject
from kpce_ray.text import is_unicode

_MAX_REJECT_CHARS = 10_000


class Number(str):
    """A JSON number, as it was written."""


def column_key(column: str) -> str:
    return column.strip(" \t\xa0\ufeff").casefold()


def match_columns(present: Iterable[str], columns: Columns) -> dict[str, str]:
    """Map each field to the column that holds it. An exact name wins over one in another letter case."""
    present = list(present)
    matched = {}
    for field, wanted in columns:
        close = [column for column in present if column_key(column) == column_key(wanted)]
        close = [column for column in close if column == wanted] or close
        if len(close) > 1:
            raise ValueError(f"the column {wanted!r} appears {len(close)} times")
        if close:
            matched[field] = close[0]
    return matched


def require_columns(source: str, present: Iterable[str], columns: Columns) -> dict[str, str]:
    """Like `match_columns`, but the abstract must be there, and so must every column that a setting names."""
    present = list(present)
    try:
        matched = match_columns(present, columns)
    except ValueError as error:
        raise KpceError(f"In {source}, {error}.") from None
    for field, wanted in columns:
        if field not in matched and (field == "abstract" or wanted != field):
            raise KpceError(
                f"{source} has no column {wanted!r}. It has: {', '.join(map(repr, present))[:500]}. "
                f"Name the right one with --set input.columns.{field}=COLUMN."
            )
    return matched


def reject(source: str, line: int, reason: str, record: str) -> Reject:
    return Reject(
        source,
        line,
        reason,
        record[:_MAX_REJECT_CHARS].rstrip("\r\n").encode(errors="backslashreplace").decode(),
    )


def to_entity(values: Mapping[str, Any], source: str, line: int, settings: InputSettings) -> Entity:
    """Build an entity from the values of its fields. A ValueError says what is wrong with them."""
    if isinstance(values.get("abstract"), Number):
        raise ValueError("abstract is a number, not text")
    identifier, name, abstract = (_text(field, values.get(field)) for field in ("id", "name", "abstract"))
    concepts = _concepts(values.get("concepts"), settings.concept_separator)
    if identifier is None or not identifier.strip():
        identifier = f"{source}:{line}"
    return Entity(identifier, name or None, abstract or None, concepts, source, line)


def _text(field: str, value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if not isinstance(value, str):
        raise ValueError(f"{field} is a {type(value).__name__}, not text")
    if not is_unicode(value):
        raise ValueError(f"{field} is not valid Unicode; if the file is not UTF-8, set input.encoding")
    return str(value)


def _concepts(value: Any, separator: str) -> tuple[str, ...]:
    if not isinstance(value, list):
        cell = (_text("concepts", value) or "").strip()
        is_list = cell == "[]" or (cell.startswith(('["', "['")) and cell.endswith("]"))
        value = _written_list(cell) if is_list else cell.split(separator)
    concepts = ((_text("a concept", item) or "").strip() for item in value)
    return tuple(dict.fromkeys(concept for concept in concepts if concept))


def _written_list(cell: str) -> list[Any]:
    """A list that JSON or pandas wrote into one cell."""
    try:
        if "' '" in cell or "'\n" in cell:  # NumPy's form has no commas, and Python would join its items.
            raise ValueError
        return list(json.loads(cell) if "'" not in cell else ast.literal_eval(cell))
    except (ValueError, SyntaxError, RecursionError, MemoryError):
        raise ValueError("concepts looks like a list, but is not one; join them with |") from None
