"""Copies of the columns that name concepts and classes. With them, the report need not fetch every file again."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import IO

import pyarrow as pa

from kpce_ray.outputs.report.findings import Gatherer
from kpce_ray.tables.scratch import in_batches

NAME_COLUMNS = {
    "edges": ["concept", "language", "known"],
    "types": ["class_id", "class_label", "known"],
    "entities": ["concepts"],
}
_FILES_AT_ONCE = 32
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
_IN_THIS_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


def copy_names(table: str, rows: pa.Table) -> bytes:
    names, content = rows.select(NAME_COLUMNS[table]), pa.BufferOutputStream()
    with pa.ipc.new_stream(content, names.schema, options=_COMPRESSED) as writer:
        writer.write(names)
    return content.getvalue().to_pybytes()


class NameStore:
    """Keeps the copies that workers send in one scratch file, each under the name of the file that it is from."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch, self._spans, self._size = scratch, dict[str, tuple[int, int]](), 0

    def __contains__(self, file: str) -> bool:
        return file in self._spans

    def add(self, copies: Mapping[str, bytes]) -> None:
        self._scratch.seek(self._size)
        for file, content in copies.items():
            self._spans[file] = self._size, len(content)
            self._size += self._scratch.write(content)

    def read(self, file: str) -> pa.Table:
        start, length = self._spans[file]
        self._scratch.seek(start)
        return pa.ipc.open_stream(self._scratch.read(length), options=_IN_THIS_THREAD).read_all()


@dataclass(frozen=True)
class NameGatherer(Gatherer):
    """Reads names from the copies. Shards that an earlier run finished have none, and are read from their files."""

    names: NameStore

    def _read(self, table: str, columns: list[str] | None, files: list[str] | None = None) -> Iterator[pa.Table]:
        for some in in_batches(self._files(table) if files is None else files, _FILES_AT_ONCE):
            if columns and {*columns} <= {*NAME_COLUMNS.get(table, ())} and all(it in self.names for it in some):
                yield pa.concat_tables(map(self.names.read, some)).select(columns).combine_chunks()
            else:
                yield from super()._read(table, columns, some)
