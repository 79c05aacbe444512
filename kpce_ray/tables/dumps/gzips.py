"""Decompresses a gzip file: on several threads from a place that was noted, or from any of its members onwards.

A large dump is often many gzip files joined end to end, as Wikidata's are. Each of those members decodes alone.
"""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import IO

from kpce_ray.tables.dumps import deflate
from kpce_ray.tables.dumps.deflate import READ_BYTES, Place, Units

_MARK, _PADDING, _GZIP = deflate.HEADER[:3], b"\0\r\n", 31
_HAS_CHECKSUM, _HAS_EXTRA, _HAS_NAME, _HAS_COMMENT = 2, 4, 8, 16
_TRIED_BYTES, _SMALL_MEMBER_BYTES = 2**16, 2**22
_PROBES, _MAX_MEMBER_BYTES = 4, 2**29


def units(file: IO[bytes], size: int, unit_bytes: int, start: Place, seconds: float) -> Units:
    """Yield the content from a place on. Each member is a place, and a large one has another every `seconds`."""
    if start.window:
        start = yield from deflate.in_parallel(file, size, unit_bytes, start, seconds)
    while (packed := _after_header(file, start.packed)) is not None:
        yield start.packed, b"", start
        start, near = Place(packed, start.unpacked, began=start.unpacked), packed + _SMALL_MEMBER_BYTES
        if near >= size or _first_member(file, packed, near) is not None:
            start = yield from deflate.in_order(file, unit_bytes, start, start)
        else:
            start = yield from deflate.in_parallel(file, size, unit_bytes, start, seconds)


def _after_header(file: IO[bytes], place: int) -> int | None:
    """Where the next member's data begins, or None if only padding is left, as some tar programs write it."""
    file.seek(place)
    while (content := file.read(READ_BYTES)) and not content.lstrip(_PADDING):
        place += len(content)
    if not content:
        return None
    file.seek(place := place + len(content) - len(content.lstrip(_PADDING)))
    header, length = file.read(READ_BYTES), len(deflate.HEADER)
    if not header.startswith(_MARK) or len(header) < length:
        raise OSError(f"its gzip data is damaged or cut short after byte {place:,}" if place else "it is not gzip")
    if header[3] & _HAS_EXTRA:
        length += 2 + int.from_bytes(header[length : length + 2], "little")
    for flag in (_HAS_NAME, _HAS_COMMENT):
        if header[3] & flag:
            length += len(header[length:].partition(b"\0")[0]) + 1
    return place + length + 2 * bool(header[3] & _HAS_CHECKSUM)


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
    while held := held or file.read(READ_BYTES):
        if held[0] in _PADDING:
            held = held.lstrip(_PADDING)
            continue
        place, decoder, unit = file.tell() - len(held), zlib.decompressobj(_GZIP), b""
        if place >= end:  # The next range will start here, unless it cannot recognise the member.
            if _first_member(file, place, place + 1) is None:
                raise OSError(f"its gzip data is damaged or cut short after byte {place:,}")
            file.seek(place + len(held))
        while not decoder.eof:
            held = held or file.read(READ_BYTES)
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
    for place in range(start, end, READ_BYTES):
        file.seek(place)
        content, found = file.read(READ_BYTES + 2 * _TRIED_BYTES), -1
        while (found := content.find(_MARK, found + 1, min(end - place, READ_BYTES) + len(_MARK) - 1)) >= 0:
            with suppress(zlib.error):
                decoder = zlib.decompressobj(_GZIP)
                tried = decoder.decompress(content[found : found + 2 * _TRIED_BYTES], _TRIED_BYTES)
                if len(tried) == _TRIED_BYTES or decoder.eof:
                    return place + found
    return None
