"""Reads and writes the Parquet files that this package produces, on disk or S3."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kpce_ray.errors import REBUILD, damage_in
from kpce_ray.records import Reject
from kpce_ray.storage.files import Location, in_parallel

REJECTS = pa.schema({"source": pa.string(), "line": pa.int64(), "reason": pa.string(), "record": pa.string()})


def parquet_bytes(table: pa.Table) -> bytes:
    content = io.BytesIO()
    pq.write_table(table, content, compression="zstd")
    return content.getvalue()


def read_parquet(file: Location, columns: Sequence[str] | None = None) -> pa.Table:
    with _reading(file):
        return pq.ParquetFile(pa.BufferReader(file.read_bytes())).read(columns, use_threads=False)


def read_parquets(files: Sequence[Location], columns: Sequence[str] | None = None) -> list[pa.Table]:
    """Read several files. Threads overlap the waits for S3, but on a disk they only get in each other's way."""
    read = partial(read_parquet, columns=columns)
    return [*map(read, files)] if all(isinstance(it, Path) for it in files) else in_parallel(read, files)


@contextmanager
def _reading(file: Location) -> Iterator[None]:
    with damage_in(file, REBUILD):
        try:
            yield
        except OSError:
            if not file.is_file():
                raise ValueError("it is missing") from None
            raise


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Cast a table to `schema`. Columns that it lacks, as files of an older format do, are filled with nulls."""
    names = table.column_names
    return pa.table(
        [table[it.name].cast(it.type) if it.name in names else pa.nulls(len(table), it.type) for it in schema],
        schema=schema,
    )


def count_rows(file: Location) -> int:
    with _reading(file), file.open("rb") as stream:
        return pq.read_metadata(stream).num_rows


def rejects_table(rejects: Sequence[Reject]) -> pa.Table:
    return pa.Table.from_pylist([*map(asdict, rejects)], REJECTS)
