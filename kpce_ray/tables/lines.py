"""Numbered lines of text, in bounded memory."""

import io
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

MAX_RECORD_CHARS = 16 * 2**20
MAX_DOCUMENT_CHARS = 256 * 2**20
TOO_LONG = f"the record is longer than {MAX_RECORD_CHARS:,} characters"
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_ORDERED = "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be"


class Line(NamedTuple):
    number: int
    text: str

    @property
    def too_long(self) -> bool:
        return len(self.text) > MAX_RECORD_CHARS


def read_lines(stream: IO[bytes], encoding: str, passed: int = 0) -> Iterator[Line]:
    """Yield lines with their endings. Bytes that do not decode become surrogates, which spoil only their record.

    A byte order mark overrides `encoding`. A first line that opens JSON may be as long as a whole document. `passed`
    is the number of lines before the stream's first.
    """
    buffered: Any = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
    if marked := ordered_encoding(buffered.peek(4), ""):
        encoding = marked[:-3]  # Without its order, a codec drops the mark.
    text = io.TextIOWrapper(buffered, encoding, errors="surrogateescape", newline="")
    number = passed
    while line := text.readline(MAX_RECORD_CHARS + 1):
        number += 1
        if number == 1 and line.startswith(("[", "{")) and len(line) > MAX_RECORD_CHARS and line[-1] not in "\r\n":
            line += text.readline(MAX_DOCUMENT_CHARS - MAX_RECORD_CHARS)
        yield Line(number, line)
        while len(line) > MAX_RECORD_CHARS and not line.endswith(("\n", "\r")):
            line = text.readline(MAX_RECORD_CHARS + 1)


def ordered_encoding(start: bytes, encoding: str) -> str:
    """The encoding that a byte order mark at a file's `start` gives, with its order, or else `encoding`."""
    return next((name for name in _ORDERED if start.startswith("\ufeff".encode(name))), encoding)
