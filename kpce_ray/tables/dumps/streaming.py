"""Reads a file in order, from its start or from a bookmark, and says for each chunk how to get back to it."""

import codecs
import io
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import dropwhile, islice, takewhile
from typing import IO, Any, NamedTuple

from kpce_ray.tables.cursors import Cursor
from kpce_ray.tables.dumps import archives, unpacking
from kpce_ray.tables.dumps.bookmarks import Bookmark
from kpce_ray.tables.dumps.chunks import Chunk, InputFile
from kpce_ray.tables.dumps.deflate import Place
from kpce_ray.tables.dumps.forms import DumpFormat
from kpce_ray.tables.lines import Line, ordered_encoding, read_lines
from kpce_ray.tables.sources import Member, codec_of, members_from

_STEPS = 256
_DECLARING = DumpFormat.TURTLE, DumpFormat.SQL  # A chunk's head is then lines that may stand anywhere before it.


class Content(NamedTuple):
    """A file's decompressed bytes. `reached` tells how far the file itself has been read."""

    stream: IO[bytes]
    reached: Callable[[], int]
    place_before: Callable[[int], Place]
    is_plain: bool = False

    def place(self) -> Place:
        return self.place_before(self.stream.tell())


@contextmanager
def opened(file: InputFile, start: Bookmark, seconds: float) -> Iterator[Content]:
    """Open a file so that its stream can seek to the bookmark. New places are about `seconds` apart, or closer."""
    with file.source.path.open("rb") as packed:
        if not (codec := codec_of(file.source.name, packed)):
            yield Content(packed, packed.tell, lambda _: Place(), is_plain=True)
            return
    with _unpacked(lambda: file.source.path.open("rb"), codec, start, seconds) as content:
        yield content


@contextmanager
def _unpacked(opening: Callable[[], IO[bytes]], codec: str, start: Bookmark, seconds: float) -> Iterator[Content]:
    unpacked = unpacking.Unpacked(opening, codec, start.places, seconds)
    with io.BufferedReader(unpacked, unpacking.UNIT_BYTES) as stream:
        yield Content(stream, lambda: unpacked.reached, unpacked.place_before)


def chunks_from(
    file: InputFile, content: Content, start: Bookmark, seconds: float
) -> Iterator[tuple[Chunk, Bookmark | None]]:
    """Yield the chunks from the bookmark's onwards, each with its own bookmark if it can have one."""
    number = start.part
    for member in members_from(file.source.name, content.stream, start.member):
        if member.place != start.member or not start.places:
            start = Bookmark(part=number, member=member.place, places=(content.place_before(member.place),))
        # A plain archive needs no places, so those of its bookmarks are places in their members.
        packed = archives.packed(content.stream, member) if content.is_plain else None
        with _unpacked(*packed, start, seconds) if packed else nullcontext(content) as own:
            for found in _member_chunks(file, member._replace(stream=own.stream) if packed else member, own, start):
                yield found
                number += 1


def _member_chunks(
    file: InputFile, member: Member, content: Content, start: Bookmark
) -> Iterator[tuple[Chunk, Bookmark | None]]:
    trail = _Trail(member.stream, content.place, file.encoding)
    at = Cursor(start.row, {column: check.resumed() for column, check in start.checks.items()})
    form, records = file.records_in(member.name, member.stream, trail.lines(start), at)
    records = islice(records, start.opening_records, None)
    opening = start.model_copy(update={"checks": at.checks})
    for number, chunk in enumerate(file.chunks_of(member.name, form, records, start.part), start.part):
        if number == start.part:
            yield chunk, start
        elif at.counts_rows:
            yield chunk, opening.model_copy(update={"part": number, "row": chunk.line, "opening_records": 0})
        else:
            opening = opening.model_copy(update={"opening_lines": opening.opening_lines or chunk.line})
            yield chunk, trail.bookmark(opening, number, chunk)
        if not opening.opening_lines:
            opening = opening.model_copy(update={"opening_records": opening.opening_records + chunk.count})


class _Step(NamedTuple):
    offset: int
    lines: int
    place: Place


class _Trail(io.RawIOBase):
    """Passes a member's bytes on, and counts the lines that end before some of the latest of them."""

    def __init__(self, stream: IO[bytes], place: Callable[[], Place], encoding: str) -> None:
        self._stream, self._place = stream, place
        self._offset, self._lines, self._is_after_return = 0, 0, False
        self._steps = deque[_Step](maxlen=_STEPS)
        self._decode_as(encoding)

    def _decode_as(self, encoding: str) -> None:
        """Line ends are counted among the bytes, unless each takes several, as in UTF-16."""
        is_wide = codecs.lookup(encoding).name.startswith(("utf-16", "utf-32"))
        self._encoding, self._decoder = encoding, codecs.getincrementaldecoder(encoding)("replace") if is_wide else None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        is_far = not self._steps or self._offset >= self._steps[-1].offset + unpacking.UNIT_BYTES
        if is_far and not self._is_after_return and not (self._decoder and self._decoder.getstate()[0]):
            self._steps.append(_Step(self._offset, self._lines, self._place()))
        content = self._stream.read(min(len(buffer), unpacking.UNIT_BYTES))
        if not self._offset:
            self._decode_as(ordered_encoding(content, self._encoding))
        buffer[: len(content)], size = content, len(content)
        self._offset += size
        content = self._decoder.decode(content).encode() if self._decoder else content
        self._lines += content.count(b"\n") - (self._is_after_return and content.startswith(b"\n"))
        if b"\r" in content:
            self._lines += content.count(b"\r") - content.count(b"\r\n")
        self._is_after_return = content.endswith(b"\r") if content else self._is_after_return
        return size

    def lines(self, start: Bookmark) -> Iterator[Line]:
        """All the member's lines. With a bookmark within it, only its opening and the lines from the bookmark on."""
        return self._resumed(start) if start.line else read_lines(io.BufferedReader(self), self._encoding)

    def bookmark(self, opening: Bookmark, number: int, chunk: Chunk) -> Bookmark | None:
        step = next((it for it in reversed(self._steps) if it.lines + 1 < chunk.line or not it.offset), None)
        if not (step and chunk.line):
            return None
        own = {"part": number, "places": (opening.places[0], step.place), "offset": step.offset, "lines": step.lines}
        return opening.model_copy(update=own | {"line": chunk.line, "head": chunk.head * (chunk.form in _DECLARING)})

    def _resumed(self, start: Bookmark) -> Iterator[Line]:
        opening = _Trail(self._stream, self._place, self._encoding)
        yield from takewhile(lambda it: it.number < start.opening_lines, opening.lines(Bookmark()))
        yield from (Line(start.opening_lines, text) for text in start.head.splitlines(keepends=True))
        self._stream.seek(start.offset)
        self._offset, self._lines = start.offset, start.lines
        self._decode_as(opening._encoding)
        rest = read_lines(io.BufferedReader(self), self._encoding, start.lines)
        yield from dropwhile(lambda it: it.number < start.line, rest)
