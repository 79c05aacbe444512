"""Decompresses a gzip file: on several threads from a place that was noted, or from any of its members onwards.

A large dump is often many gzip files joined end to end, as Wikidata's are. Each of those members decodes alone.
"""

import io
import os
import struct
import time
import zlib
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import IO, Any, NamedTuple, TypeAlias

_MARK, _PADDING, _GZIP = b"\x1f\x8b\x08", b"\0\r\n", 31
_READ_BYTES, _TRIED_BYTES = 2**18, 2**16
_PROBES, _MAX_MEMBER_BYTES = 4, 2**29
_MAX_THREADS, _CHUNK_BYTES = 8, 2**19  # Larger chunks would cost each thread hundreds of megabytes.
_WINDOW_BYTES, _POLYNOMIAL, _ONES = 2**15, 0xEDB88320, 0xFFFFFFFF


class Place(NamedTuple):
    """A byte of a file at which decompression can begin, and the byte of the content that then comes first.

    Within a gzip member, that also takes the `window` of content just before it, and the `checksum` of all before it.
    """

    packed: int = 0
    unpacked: int = 0
    window: bytes = b""
    checksum: int = 0


Units: TypeAlias = Generator[tuple[int, bytes, Place | None], None, None]


def units(file: IO[bytes], size: int, unit_bytes: int, start: Place, seconds: float) -> Units:
    """Yield the content from a place on. Each unit has how far the file is read and, every `seconds`, a place in it."""
    import rapidgzip

    threads = min(max((os.cpu_count() or 1) // 2, 1), _MAX_THREADS)  # The other cores parse.
    source = _Spliced(file, size, start) if start.packed else file
    shift, (_, offset, window, checksum), noted = source.seek(0, io.SEEK_END) - size, start, time.monotonic()
    source.seek(0)
    try:
        with rapidgzip.RapidgzipFile(source, parallelization=threads, chunk_size=_CHUNK_BYTES) as stream:
            stream.read(len(window) + 4 if start.packed else 0)
            while unit := stream.read(unit_bytes):
                bit, place = stream.tell_compressed(), None  # The first bit of the block that is being read.
                if bit % 8 == 0 and time.monotonic() - noted >= seconds and bit // 8 - shift < size:
                    before = stream.available_block_offsets()[bit] - stream.tell() + len(unit)
                    if before >= 0 and offset + before > start.unpacked:
                        own = (window + unit[:before])[-_WINDOW_BYTES:], zlib.crc32(unit[:before], checksum)
                        place, noted = Place(bit // 8 - shift, offset + before, *own), time.monotonic()
                window = (window + unit[-_WINDOW_BYTES:])[-_WINDOW_BYTES:]
                offset, checksum = offset + len(unit), zlib.crc32(unit, checksum)
                yield bit // 8 - shift, unit, place
            if stream.tell_compressed() != 8 * (size + shift):  # rapidgzip takes a file that is cut short as whole.
                raise EOFError("its gzip data is cut short")
    except (RuntimeError, ValueError) as error:
        raise OSError(f"its gzip data is damaged: {error}") from None


def _opening(place: Place) -> bytes:
    """A gzip header and a stored block, which together stand in for all that precedes a place.

    The block holds the window, after four bytes that are chosen to give it the checksum of the content that it
    replaces. So the file's own checksum still proves the rest. Those bytes are found by running CRC-32 backwards.
    """
    state = place.checksum ^ _ONES
    for byte in reversed(bytes(4) + place.window):
        for _ in range(8):
            state = (state ^ _POLYNOMIAL) << 1 | 1 if state >> 31 else state << 1
        state ^= byte
    length = 4 + len(place.window)
    return _MARK + bytes(7) + struct.pack("<BHHI", 0, length, length ^ 0xFFFF, state ^ _ONES) + place.window


class _Spliced(io.RawIOBase):
    """A gzip file that holds another's content from a place onwards. Its last four bytes give its own length."""

    def __init__(self, file: IO[bytes], size: int, start: Place) -> None:
        file.seek(size - 4)
        length = int.from_bytes(file.read(4), "little") - start.unpacked + 4 + len(start.window)
        self._opening, self._closing = _opening(start), struct.pack("<I", length & _ONES)
        self._file, self._shift = file, start.packed - len(self._opening)
        self._offset, self._size = 0, size - self._shift

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._size)[whence]
        return self._offset

    def readinto(self, buffer: Any) -> int:
        content = self._opening[self._offset : self._offset + len(buffer)]
        if (wanted := min(len(buffer), self._size - 4 - self._offset) - len(content)) > 0:
            if self._file.tell() != (place := self._offset + len(content) + self._shift):
                self._file.seek(place)
            content += self._file.read(wanted)
        content += self._closing[max(self._offset + 4 - self._size, 0) :][: len(buffer) - len(content)]
        buffer[: len(content)] = content
        self._offset += len(content)
        return len(content)


def has_many_members(file: IO[bytes], size: int) -> bool:
    """Whether a member begins soon after each of a few places in the file."""
    step = size // _PROBES
    places = (number * step + 1 for number in range(_PROBES))
    return all(_first_member(file, it, it + min(step, _MAX_MEMBER_BYTES)) is not None for it in places)


def may_be_padded(file: IO[bytes], size: int) -> bool:
    """Whether padding may follow the last member, as some tar programs write it. `units` takes that for damage."""
    file.seek(max(size - 4, 0))
    return not file.read(4).strip(_PADDING)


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
