"""Numbered lines of text, in bounded memory."""

import io
from collections.abc import Iterator
from typing import IO, NamedTuple

MAX_RECORD_CHARS = 16 * 2**20
TOO_LONG = f"the record is longer than {MAX_RECORD_CHARS:,} characters"


class Line(NamedTuple):
    number: int
    text: str

    @property
    def too_long(self) -> bool:
        return len(self.text) > MAX_RECORD_CHARS


def read_lines(stream: IO[bytes], encoding: str) -> Iterator[Line]:
    """Yield lines with their endings. Bytes that do not decode become surrogates, which spoil only their record."""
    text = io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")
    number = 0
    while line := text.readline(MAX_RECORD_CHARS + 1):
        number += 1
        yield Line(number, line)
        while len(line) > MAX_RECORD_CHARS and not line.endswith(("\n", "\r")):
            line = text.readline(MAX_RECORD_CHARS + 1)
