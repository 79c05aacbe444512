"""Arrow streams, for a job's own working tables. They are much quicker to write and read than Parquet."""

from collections.abc import Mapping
from typing import IO, Any

import pyarrow as pa

_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
_IN_THIS_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


def stream_bytes(table: pa.Table) -> bytes:
    content = pa.BufferOutputStream()
    with pa.ipc.new_stream(content, table.schema, options=_COMPRESSED) as writer:
        writer.write(table)
    return content.getvalue().to_pybytes()


def stream_table(content: Any) -> pa.Table:
    """Read one stream from bytes, or the next one from an open file."""
    return pa.ipc.open_stream(content, options=_IN_THIS_THREAD).read_all()


class StreamStore:
    """Keeps streams in one scratch file, each under a name."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch, self._spans, self._size = scratch, dict[str, tuple[int, int]](), 0

    def __contains__(self, name: str) -> bool:
        return name in self._spans

    def add(self, streams: Mapping[str, bytes]) -> None:
        self._scratch.seek(self._size)
        for name, content in streams.items():
            self._spans[name] = self._size, len(content)
            self._size += self._scratch.write(content)

    def read(self, name: str) -> pa.Table:
        start, length = self._spans[name]
        self._scratch.seek(start)
        return stream_table(self._scratch.read(length))
