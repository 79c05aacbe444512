"""Arrow streams, for a job's own working tables. They are much quicker to write and read than Parquet."""

import pyarrow as pa

_COMPRESSED = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)


def stream_bytes(table: pa.Table) -> bytes:
    content = pa.BufferOutputStream()
    with pa.ipc.new_stream(content, table.schema, options=_COMPRESSED) as writer:
        writer.write(table)
    return content.getvalue().to_pybytes()
