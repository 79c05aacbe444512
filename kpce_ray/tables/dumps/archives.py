"""Finds the compressed bytes of an archive's member, so that it can be decompressed as a file of its own would be."""

import io
import struct
from collections.abc import Callable
from tarfile import TarInfo
from typing import IO
from zipfile import ZIP_BZIP2, ZIP_DEFLATED, ZIP_STORED, ZipInfo

from kpce_ray.tables.dumps import deflate, unpacking
from kpce_ray.tables.sources import Member, packing_of
from kpce_ray.tables.splices import Spliced

_ZIP_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of two fields that stand before the data.
_ZIP_CODECS = {ZIP_DEFLATED: ".gz", ZIP_BZIP2: ".bz2"}


def packed(archive: IO[bytes], member: Member) -> tuple[Callable[[], IO[bytes]], str] | None:
    """How to open a member as a compressed file, and its codec, if it is large and is compressed exactly once."""
    entry, codec, around = member.entry, packing_of(member.name), (b"", b"")
    if isinstance(entry, TarInfo) and not entry.issparse():
        start, size = entry.offset_data, entry.size
    elif isinstance(entry, ZipInfo) and (size := entry.compress_size) >= unpacking.LARGE_BYTES:
        archive.seek(entry.header_offset)
        start = entry.header_offset + _ZIP_HEADER.size + sum(_ZIP_HEADER.unpack(archive.read(_ZIP_HEADER.size)))
        if entry.compress_type != ZIP_STORED:
            codec = _ZIP_CODECS.get(entry.compress_type) if codec == "" else None
        if entry.compress_type == ZIP_DEFLATED:
            around = deflate.HEADER, struct.pack("<II", entry.CRC, entry.file_size % 2**32)
    else:
        return None
    if not codec or size < unpacking.LARGE_BYTES:
        return None
    return lambda: io.BufferedReader(Spliced(archive, start, start + size, *around)), codec
