"""Streams a file's rows, each as a converted record or as a reject."""

import json
import lzma
import reprlib
import tarfile
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from itertools import accumulate, chain, islice
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from kpce_ray.config import InputSettings
from kpce_ray.errors import KpceError
from kpce_ray.records import Entity, Reject
from kpce_ray.tables.cursors import Cursor
from kpce_ray.tables.delimited import not_text, read_delimited
from kpce_ray.tables.documents import DECODER, json_rows
from kpce_ray.tables.fields import Layout, Record, column_key, entity_layout, reject
from kpce_ray.tables.formats import check_content
from kpce_ray.tables.frames import MemoryFile
from kpce_ray.tables.lines import TOO_LONG, Line, read_lines
from kpce_ray.tables.lists import SeparatorCheck
from kpce_ray.tables.sources import Source, check_name, open_members, table_format
from kpce_ray.tables.workbooks import read_workbook

_DAMAGED = (
    OSError,
    EOFError,
    UnicodeError,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
)
_MAX_KEYS_NOTED = 1000


def read_records(source: Source, settings: InputSettings) -> Iterator[Entity | Reject]:
    layout = entity_layout(settings)
    with reading(source):
        for name, stream in open_members(source):
            form = "parquet" if isinstance(source.path, MemoryFile) else table_format(name, settings)
            yield from read_table(name, form, stream, layout, settings.encoding)


@contextmanager
def reading(source: Source) -> Iterator[None]:
    """Turn the errors of a damaged or truncated file into a `KpceError`. Such a file is not treated as a reject."""
    try:
        yield
    except _DAMAGED as error:
        raise KpceError(f"Cannot read {source.path}: {error}") from None


def read_table(
    source: str, form: str, stream: IO[bytes], layout: Layout[Record], encoding: str
) -> Iterator[Record | Reject]:
    """Yield each row of a table as a record or a reject. Blank lines, a title and a header are skipped."""
    at = Cursor()
    return _checked(source, layout, _reader(source, form, stream, read_lines(stream, encoding), encoding, at), at)


def read_numbered_table(
    source: str, form: str, stream: IO[bytes], lines: Iterator[Line], layout: Layout[Record], encoding: str, at: Cursor
) -> Iterator[tuple[int, Record | Reject]]:
    """Yield each row with its first line or, if the reader counts rows, its place among them."""

    def convert(values: Mapping[str, Any], name: str, line: int) -> Any:
        return at.place(name, line), layout.convert(values, name, line)

    numbered: Layout[Any] = replace(layout, convert=convert)
    for row in _checked(source, numbered, _reader(source, form, stream, lines, encoding, at), at):
        yield (at.place(row.source, row.line), row) if isinstance(row, Reject) else row


def _reader(
    source: str, form: str, stream: IO[bytes], lines: Iterator[Line], encoding: str, at: Cursor
) -> Callable[[Layout[Record]], Iterator[Record | Reject]]:
    """A binary table is read from `stream`, and any other from `lines`."""
    if form == "parquet":
        return partial(_read_parquet, source, stream, at)
    if form == "xlsx":
        return partial(read_workbook, source, stream, at)
    return partial(_read_text, source, form, lines, encoding, at)


def _checked(
    source: str,
    layout: Layout[Record],
    read: Callable[[Layout[Record]], Iterator[Record | Reject]],
    at: Cursor,
) -> Iterator[Record | Reject]:
    """Read a table, and then check that its columns of several values use the separator that we split at."""
    checks = at.checks
    checks |= {it: SeparatorCheck(it) for it in layout.separated if it not in checks}

    def convert(values: Mapping[str, Any], name: str, line: int) -> Record:
        record = layout.convert(values, name, line)
        for field in checks.keys() & values.keys():
            checks[field].see(values[field], line, at.place(name, line))
        return record

    yield from read(replace(layout, convert=convert) if checks else layout)
    for check in checks.values():
        check.finish(source)


def _read_text(
    source: str, form: str, lines: Iterator[Line], encoding: str, at: Cursor, layout: Layout[Record]
) -> Iterator[Record | Reject]:
    opening = [*islice((line for line in lines if not line.text.isspace()), 1)]
    if not opening:
        return
    opening += islice(lines, 1)
    lines, start = chain(opening, lines), "".join(line.text[:100] for line in opening).lstrip("\ufeff")
    check_content(source, start.encode(errors="surrogateescape"))
    if form == "jsonl" or (form == "text" and start.lstrip().startswith(("{", "[{", "[\n", "[\r"))):
        if start.count("\0") > len(start) / 4:
            raise not_text(source, encoding)
        yield from _read_json(source, lines, at, layout)
        return
    try:
        yield from read_delimited(source, lines, "," if form == "csv" else "\t", layout, encoding)
    except KpceError:
        check_name(source)
        raise


def _read_json(source: str, lines: Iterator[Line], at: Cursor, layout: Layout[Record]) -> Iterator[Record | Reject]:
    keys: dict[str, None] = {}

    @lru_cache(maxsize=64)
    def columns(present: tuple[str, ...]) -> dict[str, str]:
        matched = layout.match(present)
        keys.update(dict.fromkeys(present if len(keys) < _MAX_KEYS_NOTED else matched.values()))
        return matched

    for number, row in json_rows(source, lines, layout, at):
        try:
            record = _json_object(row) if isinstance(row, Line) else row
            if not isinstance(record, dict):
                raise ValueError("the record is not a JSON object")
            yield layout.convert({field: record[key] for field, key in columns(tuple(record)).items()}, source, number)
        except ValueError as error:
            yield reject(source, number, str(error), row.text if isinstance(row, Line) else reprlib.repr(row))
    if keys:  # Writers leave out null values, so only the whole file can show that a key is missing.
        layout.require(source, {column_key(key): key for key in keys}.values())


def _json_object(line: Line) -> Any:
    if line.too_long:
        raise ValueError(TOO_LONG)
    try:
        return DECODER.decode(line.text.lstrip("\ufeff").strip())
    except json.JSONDecodeError as error:
        raise ValueError(f"invalid JSON at column {error.colno}: {error.msg}") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def _read_parquet(source: str, stream: IO[bytes], at: Cursor, layout: Layout[Record]) -> Iterator[Record | Reject]:
    at.counts_rows, first = True, at.row
    file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
    matched = layout.require(source, file.schema_arrow.names)
    starts = [0, *accumulate(file.metadata.row_group(it).num_rows for it in range(file.num_row_groups))]
    groups = range(bisect_right(starts, first - 1) - 1, file.num_row_groups)
    row = starts[groups.start]
    for batch in file.iter_batches(256, [*groups], list(set(matched.values())), use_threads=False):
        if (passed := min(first - 1 - row, len(batch))) > 0:
            batch, row = batch[passed:], row + passed
        columns = [_values(batch[column], field) for field, column in matched.items()]
        for cells in zip(*columns, strict=True):
            row += 1
            values = dict(zip(matched, cells, strict=True))
            try:
                yield layout.convert(values, source, row)
            except ValueError as error:
                yield reject(source, row, str(error), repr(values))


def _values(column: pa.Array, field: str) -> list[Any]:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        return column.cast(pa.large_binary()).to_pylist()  # Decoded row by row, so bad bytes cost one row.
    values = column.to_pylist()
    if pa.types.is_floating(column.type):  # pandas and NumPy write NaN for what is missing.
        values = [None if value != value else value for value in values]
    if field in ("abstract", "concepts") or pa.types.is_nested(column.type):
        return values
    # pandas turns whole numbers into floats when one of them is missing.
    values = [int(value) if isinstance(value, float) and value.is_integer() else value for value in values]
    return [value if value is None or isinstance(value, bytes) else str(value) for value in values]
