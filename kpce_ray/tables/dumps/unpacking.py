"""Decompresses a file as a stream, and notes places from which it can be decompressed again."""

import io
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import IO, Any, BinaryIO, cast

from kpce_ray.tables.dumps import bzip2, gzips
from kpce_ray.tables.dumps.deflate import Place, Units
from kpce_ray.tables.sources import decompressed

UNIT_BYTES = 2**20
LARGE_BYTES = 8 * 2**20  # A smaller file is decompressed by the standard library, and from its start.
_RECENT_PLACES = 256


class Unpacked(io.RawIOBase):
    """The content of a file that is compressed with `codec`.

    Seeking jumps to the nearest of the `known` places, and decompresses the rest of the way. An ordinary gzip file gets
    a new place at most once in `seconds`. A zstd file has no place but its start.
    """

    def __init__(self, opening: Callable[[], IO[bytes]], codec: str, known: Sequence[Place], seconds: float) -> None:
        self._opening, self._codec, self._known, self._seconds = opening, codec, known, seconds
        self._recent = deque[Place](maxlen=_RECENT_PLACES)
        self.reached = 0  # How far the file itself has been read.
        self._start(Place())

    def place_before(self, offset: int) -> Place:
        """The latest place at or before a byte of the content that was read a short while ago."""
        return _nearest((*self._known, *self._recent), offset)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._offset

    def readinto(self, buffer: Any) -> int:
        taken = self._take(len(buffer))
        buffer[: len(taken)] = taken
        return len(taken)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        while whence == io.SEEK_END and self._take(UNIT_BYTES):
            pass
        offset += 0 if whence == io.SEEK_SET else self._offset
        if not (place := _nearest(self._known, offset)).unpacked <= self._offset <= offset:
            self._units.close()
            self._start(place)
        while self._offset < offset and self._take(offset - self._offset):
            pass
        return self._offset

    def close(self) -> None:
        self._units.close()
        super().close()

    def _start(self, place: Place) -> None:
        self._units, self._held, self._offset = self._units_from(place), memoryview(b""), place.unpacked

    def _take(self, most: int) -> memoryview:
        if not self._held:
            self._held = memoryview(next(filter(None, self._units), b""))
        taken, self._held = self._held[:most], self._held[most:]
        self._offset += len(taken)
        return taken

    def _units_from(self, start: Place) -> Generator[bytes, None, None]:
        with self._opening() as file:
            size = file.seek(0, io.SEEK_END)
            file.seek(0)
            if self._codec == ".zst" or size < LARGE_BYTES:
                found = self._from_start(file)
            elif self._codec == ".xz":
                found = self._xz(file, start.unpacked)
            elif self._codec == ".bz2":
                found = self._noting(bzip2.blocks(file, start.packed), start)
            elif gzips.has_many_members(file, size):
                found = self._noting(gzips.members(file, start.packed, size, UNIT_BYTES), start)
            else:
                found = gzips.units(file, size, UNIT_BYTES, start, self._seconds)
            try:
                for reached, unit, place in found:
                    self.reached = reached
                    self._recent.extend([place] if place else [])
                    yield unit
            finally:
                found.close()  # Its threads must end before the file is closed.

    def _from_start(self, file: IO[bytes]) -> Units:
        stream = decompressed(self._codec, file)
        while unit := stream.read(UNIT_BYTES):
            yield file.tell(), unit, None

    def _xz(self, file: IO[bytes], offset: int) -> Units:
        """Any byte is a place. To reach it, the block that holds it is looked up in the file's index."""
        import xz

        try:
            with xz.open(cast(BinaryIO, file)) if offset else decompressed(self._codec, file) as stream:
                stream.seek(offset)
                while unit := stream.read(UNIT_BYTES):
                    yield file.tell(), unit, Place(0, offset)
                    offset += len(unit)
        except xz.XZError as error:
            raise OSError(f"its xz data is damaged: {error}") from None

    def _noting(self, units: Iterable[tuple[int, bytes]], start: Place) -> Units:
        """Make a place of each block or member."""
        last, offset = start.packed, start.unpacked
        for packed, unit in units:
            yield packed, unit, Place(packed, offset) if packed > last else None
            last, offset = packed, offset + len(unit)


def _nearest(places: Iterable[Place], offset: int) -> Place:
    return max((it for it in places if it.unpacked <= offset), key=lambda it: it.unpacked, default=Place())
