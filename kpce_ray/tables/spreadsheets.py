"""Writes CSV for spreadsheets, escaping any text that a spreadsheet would run as a formula."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

_RISKY = ("=", "+", "-", "@", "\t", "\r", "\n", "'")


def to_csv(rows: Iterable[Sequence[str | int]]) -> bytes:
    content = io.StringIO()
    csv.writer(content, quoting=csv.QUOTE_NONNUMERIC).writerows(map(to_cell, row) for row in rows)
    return content.getvalue().encode("utf-8-sig")  # Excel needs the BOM.


def to_cell(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_RISKY) else value


def from_cell(cell: str) -> str:
    """Undo `to_cell`: remove the apostrophe that escapes a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_RISKY) else cell
