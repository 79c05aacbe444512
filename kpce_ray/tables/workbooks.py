"""Reads and writes Excel workbooks."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from itertools import chain, islice
from typing import IO, Any

from kpce_ray.errors import KpceError
from kpce_ray.records import Reject
from kpce_ray.tables.delimited import MAX_LINES_TO_HEADER
from kpce_ray.tables.fields import Layout, Record, column_key, reject
from kpce_ray.tables.lines import MAX_RECORD_CHARS
from kpce_ray.tables.sources import named_format
from kpce_ray.tables.spreadsheets import from_cell

MAX_WORKBOOK_BYTES = 2**30
_MAX_ROWS = 2**20
_AS_CSV = "Open it in a spreadsheet, and save it as CSV UTF-8."
# A workbook is XML, which cannot hold most control characters. Excel writes them as in `_x000D_`.
_CONTROL, _ESCAPED = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]"), re.compile(r"_x(00[01][0-9A-F]|FFF[EF])_")


def read_workbook(source: str, stream: IO[bytes], layout: Layout[Record]) -> Iterator[Record | Reject]:
    """Yield the rows of every visible sheet that has the table's header. Other sheets, such as notes, are skipped."""
    sheets, seen = _sheets(source, stream), list[str]()
    wanted = {*map(column_key, layout.columns[layout.required[0]])}
    known = {column_key(column) for names in layout.columns.values() for column in names}
    for sheet in sheets:
        name, rows = source if len(sheets) == 1 else f"{source}/{sheet.title}", _rows(source, sheet)
        opening = [*islice(rows, MAX_LINES_TO_HEADER)]
        headers = [row for row in opening if wanted.intersection(map(column_key, row[1]))]
        if not headers:
            seen += max((cells for _, cells in opening), key=lambda cells: sum(map(bool, cells)), default=[])
            continue
        first, header = max(headers, key=lambda row: len(known.intersection(map(column_key, row[1]))))
        positions = {field: header.index(column) for field, column in layout.require(name, header).items()}
        seen += header
        for number, cells in chain(opening[first:], rows):
            if "".join(cells).strip() and cells != header:
                values = {field: cells[place] if place < len(cells) else "" for field, place in positions.items()}
                try:
                    yield layout.convert(values, name, number)
                except ValueError as error:
                    yield reject(name, number, str(error), repr(values))
    if any(seen):
        layout.require(source, dict.fromkeys(column_key(column) for column in seen if column))


def _sheets(source: str, stream: IO[bytes]) -> list[Any]:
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
        if sum(member.file_size for member in zipfile.ZipFile(content).infolist()) > MAX_WORKBOOK_BYTES:
            raise KpceError(f"{source} is a workbook that unpacks to more than 1 GiB. {_AS_CSV}")
        book = load_workbook(content, read_only=True, data_only=True, keep_links=False)
    return [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]


@contextmanager
def _reading(source: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # They are about styles and extensions, which we do not read.
            yield
    except (KpceError, MemoryError):
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file.
        raise KpceError(f"Cannot read the workbook {source}: {error}. {_AS_CSV}") from None


def _rows(source: str, sheet: Any) -> Iterator[tuple[int, list[str]]]:
    sheet.reset_dimensions()  # Some programs state a wrong size, which would hide rows.
    rows = enumerate(sheet.iter_rows(values_only=True), 1)
    while True:
        with _reading(source):
            if not (batch := [(number, [*map(_text, cells)]) for number, cells in islice(rows, 256)]):
                return
            if batch[-1][0] > _MAX_ROWS:
                raise ValueError(f"a sheet has more than {_MAX_ROWS:,} rows")
        yield from batch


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
