"""Tables in memory: pandas, Polars and Arrow. They are read as Parquet files are, so the same rules hold."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from kpce_ray.errors import KpceError
from kpce_ray.records import Frame
from kpce_ray.tables.fields import Layout
from kpce_ray.tables.parquet import parquet_bytes


@dataclass(frozen=True)
class MemoryFile:
    """A table in memory, with the part of `pathlib.Path` that reading a file needs."""

    content: bytes
    name: str = "table.parquet"

    @classmethod
    def of(cls, frame: Frame, layout: Layout[Any]) -> "MemoryFile":
        """Only the columns that the layout reads are copied."""
        return cls(parquet_bytes(to_arrow(frame, layout)))

    def __str__(self) -> str:
        return "the table"

    def is_file(self) -> bool:
        return True

    def open(self, mode: str) -> io.BytesIO:
        return io.BytesIO(self.content)


def to_arrow(frame: Frame, layout: Layout[Any]) -> pa.Table:
    library = _library(frame)
    if library == "pandas" and frame.index.name is not None and frame.index.name not in frame.columns:
        frame = frame.reset_index()
    if library not in ("pandas", "polars", "pyarrow") and not isinstance(frame, Mapping):
        raise KpceError(f"Give a path, or a pandas, Polars or Arrow table, and not a {type(frame).__name__}.")
    names = (
        frame.column_names if library == "pyarrow" else frame.keys() if isinstance(frame, Mapping) else frame.columns
    )
    matched = layout.require("The table", (name for name in names if isinstance(name, str)))
    try:
        return pa.table({name: _column(name, frame[name]) for name in matched.values()})
    except pa.ArrowInvalid as error:
        raise KpceError(f"The table's columns differ in length: {error}") from None


def like(table: pa.Table, frame: Frame) -> Frame:
    """Convert an Arrow table to the same kind of table as `frame`. If `frame` is a mapping, it stays Arrow."""
    if _library(frame) == "polars":
        import polars

        return polars.from_arrow(table)
    return table.to_pandas() if _library(frame) == "pandas" else table


def _library(frame: Frame) -> str:
    kinds = (kind for kind in type(frame).__mro__ if kind.__name__ in ("DataFrame", "Table", "RecordBatch"))
    return next(
        (name for kind in kinds if (name := kind.__module__.partition(".")[0]) in ("pandas", "polars", "pyarrow")), ""
    )


def _column(name: str, values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    try:
        return values.to_arrow() if hasattr(values, "to_arrow") else pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError) as error:
        raise KpceError(f"The column {name!r} must hold values of one type, such as text: {error}") from None
