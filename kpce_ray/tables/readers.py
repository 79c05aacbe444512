"""Streams a file's rows, each as a converted record or as a reject."""

import json
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from kpce_ray.config import InputSettings
from kpce_ray.errors import KpceError
from kpce_ray.records import Entity, Reject
from kpce_ray.tables.delimited import read_delimited
from kpce_ray.tables.fields import Layout, Number, Record, column_key, entity_layout, reject
from kpce_ray.tables.frames import MemoryFile
from kpce_ray.tables.lines import TOO_LONG, Line, read_lines
from kpce_ray.tables.sources import Source, open_members, table_format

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
_DECODER = json.JSONDecoder(parse_int=Number, parse_float=Number, parse_constant=lambda _: None)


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
    if form == "parquet":
        return _read_parquet(source, stream, layout)
    return read_text_table(source, form, read_lines(stream, encoding), layout, encoding)


def read_text_table(
    source: str, form: str, lines: Iterator[Line], layout: Layout[Record], encoding: str
) -> Iterator[Record | Reject]:
    if form == "jsonl":
        return _read_json_lines(source, lines, layout, encoding)
    return read_delimited(source, lines, "," if form == "csv" else "\t", layout, encoding)


def _read_json_lines(
    source: str, lines: Iterator[Line], layout: Layout[Record], encoding: str
) -> Iterator[Record | Reject]:
    keys: dict[str, None] = {}

    @lru_cache(maxsize=64)
    def columns(present: tuple[str, ...]) -> dict[str, str]:
        matched = layout.match(present)
        keys.update(dict.fromkeys(present if len(keys) < _MAX_KEYS_NOTED else matched.values()))
        return matched

    for line in lines:
        text = line.text.lstrip("\ufeff").strip()
        if not text:
            continue
        if line.number == 1 and (text in ("[", "{") or text.startswith("[{")):
            raise KpceError(f"{source} is one JSON document. JSON Lines has one object on each line.")
        if line.number == 1 and text.count("\0") > len(text) / 4:
            raise KpceError(f"{source} is not {encoding} text. If it is UTF-16, set input.encoding=utf-16.")
        try:
            record = _json_object(line, text)
            values = {field: record[key] for field, key in columns(tuple(record)).items()}
            yield layout.convert(values, source, line.number)
        except ValueError as error:
            yield reject(source, line.number, str(error), line.text)
    if keys:  # Writers leave out null values, so only the whole file can show that a key is missing.
        layout.require(source, {column_key(key): key for key in keys}.values())


def _json_object(line: Line, text: str) -> dict[str, Any]:
    if line.too_long:
        raise ValueError(TOO_LONG)
    try:
        record = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"invalid JSON at column {error.colno}: {error.msg}") from None
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    if not isinstance(record, dict):
        raise ValueError("the line is not a JSON object")
    return record


def _read_parquet(source: str, stream: IO[bytes], layout: Layout[Record]) -> Iterator[Record | Reject]:
    file = pq.ParquetFile(stream, buffer_size=2**20, pre_buffer=False)
    matched = layout.require(source, file.schema_arrow.names)
    row = 0
    for batch in file.iter_batches(256, columns=list(set(matched.values())), use_threads=False):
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
