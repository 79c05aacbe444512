"""Decompresses one member of a gzip file on several threads, and notes places in it from which to go on.

rapidgzip is fast and knows where blocks begin, but it does not tell where a member ends. So it is given the member with
a few bytes too many, and stops with an error just before the end. zlib decodes the rest, and finds any real damage.
"""

import os
import struct
import time
import zlib
from collections.abc import Generator
from contextlib import suppress
from typing import IO, Any, NamedTuple, TypeAlias

from kpce_ray.tables.splices import Spliced

HEADER = b"\x1f\x8b\x08" + bytes(7)
READ_BYTES = 2**18
_MAX_THREADS, _CHUNK_BYTES = 8, 2**19  # Larger chunks would cost each thread hundreds of megabytes.
_RUN_BYTES = 2**32  # rapidgzip keeps notes on all that it has read, so it is started anew at times.
_WINDOW_BYTES = 2**15


class Place(NamedTuple):
    """A byte of a file at which decompression can begin, and the byte of the content that then comes first.

    Within a gzip member, that also takes the `window` of content just before it, the `checksum` of the member's content
    so far, and the byte of the content with which the member `began`.
    """

    packed: int = 0
    unpacked: int = 0
    window: bytes = b""
    checksum: int = 0
    began: int = 0

    def after(self, content: bytes) -> "Place":
        window = (self.window + content[-_WINDOW_BYTES:])[-_WINDOW_BYTES:]
        checksum = zlib.crc32(content, self.checksum)
        return self._replace(unpacked=self.unpacked + len(content), window=window, checksum=checksum)


Units: TypeAlias = Generator[tuple[int, bytes, Place | None], None, Any]
"""Units of content. Each comes with how far the file has been read, and perhaps with a place that it has reached."""


def in_parallel(file: IO[bytes], size: int, unit_bytes: int, start: Place, seconds: float) -> Units:
    """Yield a member's content from a place on, with a new place every `seconds`. Return the place after it."""
    block, at, is_long = start, start, True
    while is_long:
        block, at, is_long = yield from _run(file, size, unit_bytes, block, at, seconds)
    return (yield from in_order(file, unit_bytes, block, at))


def _run(file: IO[bytes], size: int, unit_bytes: int, block: Place, at: Place, seconds: float) -> Units:
    """Decode from a `block`, and yield what follows `at`. Return both as they then are, and whether there is more."""
    import rapidgzip

    threads = min(max((os.cpu_count() or 1) // 2, 1), _MAX_THREADS)  # The other cores parse.
    stored = b"\0" + block.window
    opening = HEADER + struct.pack("<BHH", 0, len(stored), len(stored) ^ 0xFFFF) + stored
    shift, first = block.packed - len(opening), block.unpacked - len(stored)  # From its bytes to the file's.
    source, end, noted = Spliced(file, block.packed, size, opening), at.unpacked + _RUN_BYTES, time.monotonic()
    with rapidgzip.RapidgzipFile(source, parallelization=threads, chunk_size=_CHUNK_BYTES) as stream:
        with suppress(RuntimeError, ValueError):
            stream.read(at.unpacked - first)
            while at.unpacked < end and (unit := stream.read(unit_bytes)):
                bit, place = stream.tell_compressed(), None  # The first bit of the block that is being read.
                if bit % 8 == 0 and time.monotonic() - noted >= seconds and bit // 8 + shift < size:
                    length = first + stream.available_block_offsets()[bit] - at.unpacked
                    if length >= 0 and at.unpacked + length > block.unpacked:
                        place, noted = at.after(unit[:length])._replace(packed=bit // 8 + shift), time.monotonic()
                at = at.after(unit)
                yield bit // 8 + shift, unit, place
        starts = stream.available_block_offsets().items()
        if found := [it for it in starts if it[0] % 8 == 0 and block.unpacked < first + it[1] < at.unpacked]:
            bit, offset = max(found)
            stream.seek(before := max(offset - _WINDOW_BYTES, 1))
            block = Place(bit // 8 + shift, first + offset, stream.read(offset - before))
    return block, at, at.unpacked >= end


def in_order(file: IO[bytes], unit_bytes: int, block: Place, at: Place) -> Units:
    """Decode from a `block`, yield what follows `at`, and check the member's checksum. Return the place after it."""
    decoder, known = zlib.decompressobj(-zlib.MAX_WBITS, block.window), at.unpacked - block.unpacked
    file.seek(block.packed)
    while not decoder.eof:
        held = decoder.unconsumed_tail or file.read(READ_BYTES)
        try:
            unit = decoder.decompress(held, unit_bytes)
        except zlib.error:
            raise OSError(f"its compressed data is damaged after byte {block.packed:,}") from None
        if not (held or unit):
            raise OSError(f"its compressed data is cut short after byte {block.packed:,}")
        unit, known = unit[known:], max(known - len(unit), 0)
        at = at.after(unit)
        yield file.tell(), unit, None
    file.seek(end := file.tell() - len(decoder.unused_data))
    if (closing := file.read(8)) != struct.pack("<II", at.checksum, (at.unpacked - at.began) % 2**32):
        fault = "damaged before" if len(closing) == 8 else "cut short after"
        raise OSError(f"its compressed data is {fault} byte {end:,}")
    return Place(end + 8, at.unpacked)
