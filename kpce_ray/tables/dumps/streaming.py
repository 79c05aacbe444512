"""Reads a file in order, from its start or from a bookmark, and says for each chunk how to get back to it."""

import io
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, dropwhile, islice, takewhile
from typing import IO, Any, NamedTuple

from kpce_ray.tables.dumps import unpacking
from kpce_ray.tables.dumps.bookmarks import Bookmark
from kpce_ray.tables.dumps.chunks import Chunk, InputFile
from kpce_ray.tables.dumps.forms import DumpFormat
from kpce_ray.tables.dumps.gzips import Place
from kpce_ray.tables.lines import Line, read_lines
from kpce_ray.tables.sources import codec_of, members_from

_STEPS = 256
_DECLARING = DumpFormat.TURTLE, DumpFormat.SQL  # A chunk's head is then lines that may stand anywhere before it.


class Content(NamedTuple):
    """A file's decompressed bytes. `reached` tells how far the file itself has been read."""

    stream: IO[bytes]
    reached: Callable[[], int]
    place_before: Callable[[int], Place]

    def place(self) -> Place:
        return self.place_before(self.stream.tell())


@contextmanager
def opened(file: InputFile, start: Bookmark, seconds: float) -> Iterator[Content]:
    """Open a file so that its stream can seek to the bookmark. New places are about `seconds` apart, or closer."""
    with file.source.path.open("rb") as packed:
        if not (codec := codec_of(file.source.name, packed)):
            yield Content(packed, packed.tell, lambda _: Place())
            return
    unpacked = unpacking.Unpacked(file, codec, start.places, seconds)
    with io.BufferedReader(unpacked, unpacking.UNIT_BYTES) as stream:
        yield Content(stream, lambda: unpacked.reached, unpacked.place_before)


def chunks_from(file: InputFile, content: Content, start: Bookmark) -> Iterator[tuple[Chunk, Bookmark | None]]:
    """Yield the chunks from the bookmark's onwards, each with its own bookmark if it can have one."""
    number = start.part
    for member, name, stream in members_from(file.source.name, content.stream, start.member):
        if member != start.member or not start.places:
            start = Bookmark(part=number, member=member, places=(content.place_before(member),))
        trail = _Trail(stream, content.place)
        form, records = file.records_in(name, stream, trail.lines(start, file.encoding))
        records = islice(records, start.opening_records, None)
        opening = start
        for chunk in file.chunks_of(name, form, records, number):
            if number > start.part and not opening.opening_lines:
                opening = opening.model_copy(update={"opening_lines": chunk.line})
            yield chunk, trail.bookmark(opening, number, chunk) if number > start.part else start
            if not opening.opening_lines:
                opening = opening.model_copy(update={"opening_records": opening.opening_records + chunk.count})
            number += 1


class _Step(NamedTuple):
    offset: int
    lines: int
    place: Place


class _Trail(io.RawIOBase):
    """Passes a member's bytes on, and counts the lines that end before some of the latest of them."""

    def __init__(self, stream: IO[bytes], place: Callable[[], Place]) -> None:
        self._stream, self._place = stream, place
        self._offset, self._lines, self._is_after_return = 0, 0, False
        self._steps = deque[_Step](maxlen=_STEPS)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        is_far = not self._steps or self._offset >= self._steps[-1].offset + unpacking.UNIT_BYTES
        if is_far and not self._is_after_return:
            self._steps.append(_Step(self._offset, self._lines, self._place()))
        content = self._stream.read(min(len(buffer), unpacking.UNIT_BYTES))
        buffer[: len(content)] = content
        self._offset += len(content)
        self._lines += content.count(b"\n") - (self._is_after_return and content.startswith(b"\n"))
        if b"\r" in content:
            self._lines += content.count(b"\r") - content.count(b"\r\n")
        self._is_after_return = content.endswith(b"\r")
        return len(content)

    def lines(self, start: Bookmark, encoding: str) -> Iterator[Line]:
        """All the member's lines. With a bookmark within it, only its opening and the lines from the bookmark on."""
        if not start.line:
            return read_lines(io.BufferedReader(self), encoding)
        opening = read_lines(io.BufferedReader(_Trail(self._stream, self._place)), encoding)
        declared = (Line(start.opening_lines, text) for text in start.head.splitlines(keepends=True))
        return chain(
            takewhile(lambda it: it.number < start.opening_lines, opening), declared, self._on(start, encoding)
        )

    def bookmark(self, opening: Bookmark, number: int, chunk: Chunk) -> Bookmark | None:
        step = next((it for it in reversed(self._steps) if it.lines + 1 < chunk.line or not it.offset), None)
        if not (step and chunk.line):
            return None
        own = {"part": number, "places": (opening.places[0], step.place), "offset": step.offset, "lines": step.lines}
        return opening.model_copy(update=own | {"line": chunk.line, "head": chunk.head * (chunk.form in _DECLARING)})

    def _on(self, start: Bookmark, encoding: str) -> Iterator[Line]:
        self._stream.seek(start.offset)
        self._offset, self._lines = start.offset, start.lines
        yield from dropwhile(
            lambda it: it.number < start.line, read_lines(io.BufferedReader(self), encoding, start.lines)
        )
