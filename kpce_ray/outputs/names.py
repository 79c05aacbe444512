"""Copies of the columns that name concepts and classes. With them, the report need not fetch every file again."""

from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from kpce_ray.outputs.report.findings import Gatherer
from kpce_ray.tables.scratch import in_batches
from kpce_ray.tables.streams import StreamStore, stream_bytes

NAME_COLUMNS = {
    "edges": ["concept", "language", "known"],
    "types": ["class_id", "class_label", "known"],
    "entities": ["concepts"],
}
_FILES_AT_ONCE = 32


def copy_names(table: str, rows: pa.Table) -> bytes:
    return stream_bytes(rows.select(NAME_COLUMNS[table]))


@dataclass(frozen=True)
class NameGatherer(Gatherer):
    """Reads names from the copies. Shards that an earlier run finished have none, and are read from their files."""

    names: StreamStore  # Each copy has the name of the file that it is from.

    def _read(self, table: str, columns: list[str] | None, files: list[str] | None = None) -> Iterator[pa.Table]:
        for some in in_batches(self._files(table) if files is None else files, _FILES_AT_ONCE):
            if columns and {*columns} <= {*NAME_COLUMNS.get(table, ())} and all(it in self.names for it in some):
                yield pa.concat_tables(map(self.names.read, some)).select(columns).combine_chunks()
            else:
                yield from super()._read(table, columns, some)
