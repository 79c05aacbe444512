"""A DuckDB database in a scratch folder, for joins and sorts that need not fit in memory."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.errors import KpceError, full_disk
from kpce_ray.languages.text import concept_key

BATCH_ROWS = 20_000
_THREAD_BYTES, _ROW_BYTES, _LEAST_THREADS, _MOST_THREADS = 384 * 10**6, 7, 2, 7
_CONFIG: dict[str, Any] = {
    "memory_limit": f"{_LEAST_THREADS * _THREAD_BYTES}B",
    "threads": _LEAST_THREADS,  # Each needs its share of the memory.
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,
}


class Scratch:
    """A connection to the scratch database. Pass users' text only as a parameter or in a table, never as SQL."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection

    def run(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        """Run a query and return all its rows. Use it for statements, and for results that are small."""
        return self._connection.execute(query, parameters).fetchall()

    def count(self, source: str) -> int:
        return self.run(f"SELECT count(*) FROM {source}")[0][0]

    def make_room(self, rows: int, cores: int) -> None:
        """Allow more memory and threads for hundreds of millions of rows, whose joins would else fill the disk."""
        shares = min(max(rows * _ROW_BYTES // _THREAD_BYTES, _LEAST_THREADS), _MOST_THREADS)
        threads = min(shares, max(cores, _LEAST_THREADS))
        self._connection.execute(f"SET memory_limit = '{shares * _THREAD_BYTES:d}B'; SET threads = {threads:d}")

    def load(self, name: str, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
        self._connection.from_arrow(schema.empty_table()).create(name)
        self.insert(name, tables)

    def insert(self, name: str, tables: Iterable[pa.Table], sorted_by: str | None = None) -> None:
        for rows in map(self._connection.from_arrow, tables):
            (rows.order(sorted_by) if sorted_by else rows).insert_into(name)

    def load_rows(self, name: str, schema: pa.Schema, rows: Iterable[Sequence[Any]]) -> None:
        self.load(name, schema, (table_of(some, schema) for some in in_batches(rows)))

    def tables(self, query: str, *parameters: Any, rows: int = BATCH_ROWS) -> Iterator[pa.Table]:
        with self._connection.cursor() as cursor:
            for batch in cursor.sql(query, params=parameters).to_arrow_reader(rows):
                yield pa.Table.from_batches([batch])

    def rows(self, query: str, *parameters: Any) -> Iterator[dict[str, Any]]:
        for table in self.tables(query, *parameters):
            yield from rows_of(table)


@contextmanager
def scratch() -> Iterator[Scratch]:
    with TemporaryDirectory() as folder, connected(Path(folder) / "scratch.db") as connection:
        yield Scratch(connection)


@contextmanager
def connected(file: Path) -> Iterator[Any]:
    import duckdb

    try:
        with duckdb.connect(file, config=_CONFIG) as connection:
            connection.execute("SET enable_progress_bar = false; PRAGMA disable_checkpoint_on_shutdown")
            yield connection
    except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
        advice = "If that disk is full, free some space or set TMPDIR to a larger one."
        failed = KpceError(f"A join in {file.parent} failed: {str(error).splitlines()[0].rstrip('.')}. {advice}")
        raise full_disk(error) or failed from None


def in_batches(rows: Iterable[Any], size: int = BATCH_ROWS) -> Iterator[list[Any]]:
    remaining = iter(rows)
    while some := list(islice(remaining, size)):
        yield some


def up_to(size: int, tables: Iterable[pa.Table]) -> Iterator[list[pa.Table]]:
    """Group tables, in order. A group ends with the table that brings it to `size` bytes."""
    some, held = [], 0
    for table in tables:
        some.append(table)
        if (held := held + table.nbytes) >= size:
            yield some
            some, held = [], 0
    if some:
        yield some


def rows_of(table: pa.Table) -> Iterator[dict[str, Any]]:
    columns = (column.to_pylist() for column in table.columns)
    return map(dict, map(partial(zip, table.column_names), zip(*columns, strict=True)))


def table_of(rows: Sequence[Sequence[Any]], schema: pa.Schema) -> pa.Table:
    return pa.table([*zip(*rows, strict=True)], schema=schema) if rows else schema.empty_table()


def at_least_one(tables: Iterable[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
    """Yield the tables, or one empty table if there are none, so that a file with the schema is always written."""
    remaining = iter(tables)
    yield next(remaining, schema.empty_table())
    yield from remaining


def keyed(schema: pa.Schema) -> pa.Schema:
    return schema.append(pa.field("key", pa.string()))


def with_keys(table: pa.Table) -> pa.Table:
    """Add the `key` of each row's `concept`."""
    concepts = table["concept"].unique()
    keys = pa.array([*map(concept_key, concepts.to_pylist())], pa.string())
    return table.append_column("key", keys.take(pc.index_in(table["concept"], concepts)))
