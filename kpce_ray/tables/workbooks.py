"""Reads and writes Excel workbooks."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from itertools import chain, islice, repeat
from typing import IO, Any

from kpce_ray.errors import KpceError
from kpce_ray.records import Reject
from kpce_ray.tables.cursors import Cursor
from kpce_ray.tables.delimited import MAX_LINES_TO_HEADER
from kpce_ray.tables.fields import Layout, Record, column_key, reject
from kpce_ray.tables.lines import MAX_RECORD_CHARS
from kpce_ray.tables.sources import named_format
from kpce_ray.tables.splices import Spliced
from kpce_ray.tables.spreadsheets import from_cell

MAX_WORKBOOK_BYTES = 2**30
_MAX_ROWS = 2**20
_AS_CSV = "Open it in a spreadsheet, and save it as CSV UTF-8."
# A workbook is XML, which cannot hold most control characters. Excel writes them as in `_x000D_`.
_CONTROL, _ESCAPED = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]"), re.compile(r"_x(00[01][0-9A-F]|FFF[EF])_")
_ROW = re.compile(rb"""(?P<tag><(?:\w+:)?row)(?=[\s/>])(?:[^<>]*?\sr=["'](?P<number>\d+))?""")
# The end of a formula that no value follows. Only then must a sheet be read twice, for its values and its formulas.
_UNSAVED = re.compile(rb"<(?:/(?:\w+:)?f|(?:\w+:)?f\b[^<>]*/)>(?!\s*<(?:\w+:)?v>[^<])")


def read_workbook(source: str, stream: IO[bytes], at: Cursor, layout: Layout[Record]) -> Iterator[Record | Reject]:
    """Yield the rows of every visible sheet that has the table's header. Other sheets, such as notes, are skipped."""
    (sheets, hidden), seen, has_table = _sheets(source, stream), list[str](), False
    wanted = {*map(column_key, layout.columns[layout.required[0]])}
    known = {column_key(column) for names in layout.columns.values() for column in names}
    at.counts_rows = True
    for index, (sheet, formulas) in enumerate(sheets):
        name, rows = source if len(sheets) == 1 else f"{source}/{sheet.title}", _rows(source, sheet, formulas)
        at.sheets[name] = index * _MAX_ROWS
        opening = [*islice(rows, MAX_LINES_TO_HEADER)]
        headers = [row for row in opening if wanted.intersection(map(column_key, row[1]))]
        if not headers or (len(sheets) > 1 and _explains_columns([cells for _, cells in opening], known)):
            seen += max((cells for _, cells in opening), key=lambda cells: sum(map(bool, cells)), default=[])
            continue
        first, header = max(headers, key=lambda row: len(known.intersection(map(column_key, row[1]))))
        positions = {field: header.index(column) for field, column in layout.require(name, header).items()}
        seen, has_table = seen + header, True
        if (start := at.row - at.sheets[name]) > _MAX_ROWS:
            continue
        rows = _rows(source, sheet, formulas, start) if start > first else chain(opening[first:], rows)
        for number, cells in rows:
            values = {field: cells[place] if place < len(cells) else "" for field, place in positions.items()}
            is_filled = any(values.values()) or any(it and not isinstance(it, _NoValue) for it in cells)
            if is_filled and "".join(cells).strip() and cells != header:
                try:
                    yield layout.convert(_checked(values), name, number)
                except ValueError as error:
                    yield reject(name, number, str(error), repr(values))
    if hidden and not has_table:
        raise KpceError(f"No visible sheet of {source} has the table. If it is in {hidden[0]!r}, unhide that sheet.")
    if any(seen):
        layout.require(source, dict.fromkeys(column_key(column) for column in seen if column))


def _explains_columns(rows: list[list[str]], known: set[str]) -> bool:
    """Whether a sheet lists and explains several columns' names, but never has two in one row as a header does."""
    named = [known.intersection(map(column_key, cells)) for cells in rows]
    return max(map(len, named)) == 1 and len(set().union(*named)) > 1 and max(sum(map(bool, it)) for it in rows) > 1


class _NoValue(str):
    """A cell that holds an error such as #REF!, or a formula whose value was never saved."""


def _checked(values: dict[str, str]) -> dict[str, str]:
    for field, value in values.items():
        if isinstance(value, _NoValue) and field != "url":  # That column may hold anything.
            raise ValueError(f"{field} is {value[:40]}, which has no value; mend or recalculate it in a spreadsheet")
    return values


def _sheets(source: str, stream: IO[bytes]) -> tuple[list[tuple[Any, Any]], list[str]]:
    """Each visible sheet with its formulas, if any lacks its value, and the titles of the hidden sheets."""
    from openpyxl import load_workbook

    content = io.BytesIO(stream.read(MAX_WORKBOOK_BYTES + 1))
    if content.seek(0, io.SEEK_END) > MAX_WORKBOOK_BYTES:
        raise KpceError(f"{source} is a workbook of more than 1 GiB. {_AS_CSV}")
    if not zipfile.is_zipfile(content):
        raise KpceError(
            f"{source} is not an .xlsx workbook. If it is text, name it .csv. If it is an older workbook or has a "
            "password, open it in a spreadsheet and save it as .xlsx without one."
        )
    with _reading(source):
        archive = zipfile.ZipFile(content)
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise KpceError(f"{source} is a workbook that unpacks to more than 1 GiB. {_AS_CSV}")
        load = partial(load_workbook, content, read_only=True, keep_links=False)
        has_formulas = any(_UNSAVED.search(archive.read(it)) for it in archive.namelist() if "worksheets/" in it)
        book, formulas = load(data_only=True), load() if has_formulas else None
    shown = [(it, formulas and formulas[it.title]) for it in book.worksheets if it.sheet_state == "visible"]
    return shown, [it.title for it in book.worksheets if it.sheet_state != "visible"]


@contextmanager
def _reading(source: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions, which we do not read.
            yield
    except (KpceError, MemoryError):
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise KpceError(f"Cannot read the workbook {source}: {error}. {_AS_CSV}") from None


def _rows(source: str, sheet: Any, formulas: Any, start: int = 1) -> Iterator[tuple[int, list[str]]]:
    for it in filter(None, (sheet, formulas)):
        it.reset_dimensions()  # Some programs state a wrong size, which would hide rows.
        if start > 1:  # openpyxl would parse all the earlier rows, only to drop them.
            it._get_source = partial(_without_earlier_rows, it._get_source, start)
    written = formulas.iter_rows(min_row=start) if formulas else repeat(repeat(None))
    rows = enumerate(zip(sheet.iter_rows(min_row=start), written, strict=False), start)
    while True:
        with _reading(source):
            if not (batch := [(number, [*map(_cell, *pair)]) for number, pair in islice(rows, 256)]):
                return
            if batch[-1][0] > _MAX_ROWS:
                raise ValueError(f"a sheet has more than {_MAX_ROWS:,} rows")
        yield from batch


def _without_earlier_rows(opening: Callable[[], IO[bytes]], start: int) -> IO[bytes]:
    """A sheet's XML from a row on. One empty row is put before it, for the sake of rows that state no number."""
    content, number, first = opening().read(), 0, None
    for row in _ROW.finditer(content):
        first = first or row
        if (number := int(row["number"] or number + 1)) >= start:
            before = b'%s%s r="%d"/>' % (content[: first.start()], row["tag"], start - 1)
            return io.BufferedReader(Spliced(io.BytesIO(content), row.start(), len(content), before))
    return io.BytesIO(content)


def _cell(cell: Any, written: Any) -> str:
    if cell.data_type == "e":
        return "" if cell.value == "#N/A" else _NoValue(cell.value)  # A lookup that finds nothing gives #N/A.
    is_unsaved = cell.value is None and cell.data_type == "n" and written and written.data_type == "f"
    return _NoValue("a formula") if is_unsaved else _text(cell.value)


def _text(value: Any) -> str:
    if isinstance(value, str):
        return _ESCAPED.sub(lambda found: chr(int(found[1], 16)), value)
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value).removesuffix(" 00:00:00")


def as_named(name: str, sheet: bytes) -> bytes:
    """Return a sheet that `to_csv` made in the format that its file's `name` promises: a workbook, or else CSV."""
    if named_format(name) != "xlsx":
        return sheet
    from openpyxl import Workbook
    from openpyxl.writer.excel import ExcelWriter

    book, written, content = Workbook(), io.BytesIO(), io.BytesIO()
    book.active.freeze_panes = "A2"
    csv.field_size_limit(MAX_RECORD_CHARS)
    rows = csv.reader(io.StringIO(sheet.decode("utf-8-sig"), newline=""), quoting=csv.QUOTE_NONNUMERIC)
    for row, values in enumerate(rows, 1):
        for column, value in enumerate(values, 1):
            if not isinstance(value, str):
                book.active.cell(row, column, value)
            elif value:  # A cell of type "s" is text, even if it looks like a formula.
                text = value if value.startswith("''") else from_cell(value)
                book.active.cell(row, column, _CONTROL.sub(lambda it: f"_x{ord(it[0]):04X}_", text)).data_type = "s"
    # With no times in it, the same sheet always has the same bytes, which shows that nobody has filled it in.
    book.properties.created = book.properties.modified = datetime(1980, 1, 1)
    ExcelWriter(book, zipfile.ZipFile(written, "w")).save()
    with zipfile.ZipFile(written) as dated, zipfile.ZipFile(content, "w") as undated:
        for member in dated.namelist():
            undated.writestr(zipfile.ZipInfo(member), dated.read(member), zipfile.ZIP_DEFLATED)
    return content.getvalue()
