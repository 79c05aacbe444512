"""Decompresses a gzip file: from its start on several threads, or from any of its members onwards.

A large dump is often many gzip files joined end to end, as Wikidata's are. Each of those members decodes alone.
"""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

_MARK, _PADDING, _GZIP = b"\x1f\x8b\x08", b"\0\r\n", 31
_READ_BYTES, _TRIED_BYTES = 2**18, 2**16
_PROBES, _MAX_MEMBER_BYTES = 4, 2**29
_MAX_THREADS, _CHUNK_BYTES = 8, 2**19  # Larger chunks would cost each thread hundreds of megabytes.


def units(file: IO[bytes], size: int, unit_bytes: int) -> Iterator[tuple[int, bytes]]:
    """Yield all the decompressed bytes, each unit with how far the file has been read."""
    import rapidgzip

    threads = min(max((os.cpu_count() or 1) // 2, 1), _MAX_THREADS)  # The other cores parse.
    try:
        with rapidgzip.RapidgzipFile(file, parallelization=threads, chunk_size=_CHUNK_BYTES) as stream:
            while unit := stream.read(unit_bytes):
                yield stream.tell_compressed() // 8, unit
            if stream.tell_compressed() != 8 * size:  # rapidgzip takes a file that is cut short for a whole one.
                raise EOFError("its gzip data is cut short")
    except (RuntimeError, ValueError) as error:
        raise OSError(f"its gzip data is damaged: {error}") from None


def has_many_members(file: IO[bytes], size: int) -> bool:
    """Whether a member begins soon after each of a few places in the file."""
    step = size // _PROBES
    places = (number * step + 1 for number in range(_PROBES))
    return all(_first_member(file, it, it + min(step, _MAX_MEMBER_BYTES)) is not None for it in places)


def members(file: IO[bytes], start: int, end: int, unit_bytes: int) -> Iterator[tuple[int, bytes]]:
    """Yield the decompressed bytes from the first member in a range to the file's end, each with its member's place."""
    if (place := _first_member(file, start, end) if start else 0) is None:
        return
    file.seek(place)
    held = b""
    while held := held or file.read(_READ_BYTES):
        if held[0] in _PADDING:
            held = held.lstrip(_PADDING)
            continue
        place, decoder, unit = file.tell() - len(held), zlib.decompressobj(_GZIP), b""
        if place >= end:  # The next range will start here, unless it cannot recognise the member.
            if _first_member(file, place, place + 1) is None:
                raise OSError(f"its gzip data is damaged or cut short after byte {place:,}")
            file.seek(place + len(held))
        while not decoder.eof:
            held = held or file.read(_READ_BYTES)
            try:
                more = decoder.decompress(held, unit_bytes - len(unit))
            except zlib.error:
                raise OSError(f"its gzip data is damaged after byte {place:,}") from None
            if not (held or more):
                raise OSError(f"its gzip data is cut short after byte {place:,}")
            held, unit = decoder.unused_data if decoder.eof else decoder.unconsumed_tail, unit + more
            if len(unit) == unit_bytes or (decoder.eof and unit):  # Every reader of a member gets the same units.
                yield place, unit
                unit = b""


def _first_member(file: IO[bytes], start: int, end: int) -> int | None:
    """Compressed data holds a member's mark by chance every 16 MB, so what follows the mark must decode too."""
    for place in range(start, end, _READ_BYTES):
        file.seek(place)
        content, found = file.read(_READ_BYTES + 2 * _TRIED_BYTES), -1
        while (found := content.find(_MARK, found + 1, min(end - place, _READ_BYTES) + len(_MARK) - 1)) >= 0:
            with suppress(zlib.error):
                decoder = zlib.decompressobj(_GZIP)
                tried = decoder.decompress(content[found : found + 2 * _TRIED_BYTES], _TRIED_BYTES)
                if len(tried) == _TRIED_BYTES or decoder.eof:
                    return place + found
    return None
