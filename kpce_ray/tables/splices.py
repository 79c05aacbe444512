"""Presents a stretch of a file as a file of its own."""

import io
from typing import IO, Any


class Spliced(io.RawIOBase):
    """The bytes of `file` from `start` to `end`, between an opening and a closing. Closing it leaves `file` open."""

    def __init__(self, file: IO[bytes], start: int, end: int, opening: bytes = b"", closing: bytes = b"") -> None:
        self._file, self._opening, self._closing = file, opening, closing
        self._offset, self._shift, self._end = 0, start - len(opening), len(opening) + end - start

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._end + len(self._closing))[whence]
        return self._offset

    def readinto(self, buffer: Any) -> int:
        content = self._opening[self._offset : self._offset + len(buffer)]
        if (wanted := min(len(buffer), self._end - self._offset) - len(content)) > 0:
            if self._file.tell() != (place := self._offset + len(content) + self._shift):
                self._file.seek(place)
            content += self._file.read(wanted)
        if (beyond := self._offset + len(content) - self._end) >= 0:
            content += self._closing[beyond:][: len(buffer) - len(content)]
        buffer[: len(content)] = content
        self._offset += len(content)
        return len(content)
