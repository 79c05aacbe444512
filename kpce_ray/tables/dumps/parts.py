"""Divides a file into parts, each of which any worker can turn into chunks.

A dump of pages or lines is divided without being parsed. If it is plain, bz2, or gzip with many members, a part is only
a range of its bytes, and the worker reads that range itself. Any other file is read from its start by one worker, which
passes the parts on and keeps bookmarks, from which it goes on after a kill.
"""

import codecs
import hashlib
import io
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from typing import IO

from kpce_ray.errors import KpceError
from kpce_ray.tables.dumps import bzip2, chunks, gzips, streaming, unpacking
from kpce_ray.tables.dumps.bookmarks import Bookmark, Bookmarks
from kpce_ray.tables.dumps.chunks import Chunk, InputFile
from kpce_ray.tables.dumps.forms import DumpFormat, raw_records
from kpce_ray.tables.dumps.pages import check_one_wiki
from kpce_ray.tables.dumps.sieve import TripleFilter
from kpce_ray.tables.lines import MAX_RECORD_CHARS, Line, read_lines
from kpce_ray.tables.readers import reading
from kpce_ray.tables.sources import members_of, packing_of

_LINE_FORMS = DumpFormat.WIKIDATA, DumpFormat.TRIPLES, DumpFormat.ENTERPRISE, DumpFormat.WIKIEXTRACTOR_JSON
# A file may be cut wherever these bytes stand: after a line's end, or before a page.
_CUTS = dict.fromkeys([*_LINE_FORMS, DumpFormat.CN_DBPEDIA, DumpFormat.KPCE], b"\n")
_CUTS |= {DumpFormat.MEDIAWIKI: b"<page>", DumpFormat.WIKIEXTRACTOR: b"<doc "}

_RANGES, _MAX_RANGE_UNITS, _PLAIN_FACTOR = 32, 8, 4
_PLACES_PER_BOOKMARK = 4
_MAX_RECORD_BYTES = 4 * (MAX_RECORD_CHARS + 1)


@dataclass(frozen=True)
class Part:
    """A part that is a chunk already. `size` is how many of the file's own bytes it stands for."""

    chunk: Chunk
    size: int
    is_last: bool = False

    def chunks(self, sieve: TripleFilter | None) -> Iterator[tuple[Chunk, int]]:
        """Yield each chunk, with the number of lines by which it moves the line numbers of the file's later parts."""
        yield self.chunk, 0

    def digest(self) -> str:
        return hashlib.sha256(repr(replace(self, size=0, is_last=False)).encode()).hexdigest()


@dataclass(frozen=True, kw_only=True)
class _Unparsed(Part):
    """Bytes that hold whole records. `chunk` has no records, and lines are numbered from the part's start."""

    def _runs(self) -> Iterable[tuple[bytes, int]]:
        raise NotImplementedError

    def chunks(self, sieve: TripleFilter | None) -> Iterator[tuple[Chunk, int]]:
        form, passed = self.chunk.form, 0
        for number, (content, lines) in enumerate(self._runs()):
            content, sifted = content.removeprefix(codecs.BOM_UTF8), 0
            found: Iterable[Line]
            if form == DumpFormat.TRIPLES and sieve:
                found, sifted = sieve.lines(content)
            elif _CUTS[form] == b"\n":
                found = read_lines(io.BytesIO(content), "utf-8")
            else:
                found = [Line(1, content.decode(errors="surrogateescape"))]
            records = [*raw_records(form, (Line(passed + it.number, it.text) for it in found))]
            check_one_wiki(self.chunk, {head for head, _ in records})
            name, count, passed = f"{self.chunk.name}{number:04}", len(records) + sifted, passed + lines
            yield replace(self.chunk, name=name, records=[it for _, it in records], rejects=[], count=count), lines


@dataclass(frozen=True, kw_only=True)
class _Run(_Unparsed):
    content: bytes
    lines: int

    def _runs(self) -> Iterable[tuple[bytes, int]]:
        return [(self.content, self.lines)]


@dataclass(frozen=True, kw_only=True)
class _Range(_Unparsed):
    """The records from the first cut after the byte `start` to the first cut after the range's end."""

    file: InputFile
    start: int

    def _runs(self) -> Iterator[tuple[bytes, int]]:
        source, end = self.file.source, self.start + self.size
        with reading(source), source.path.open("rb") as file:
            match packing_of(source.name):
                case ".bz2":
                    units = bzip2.blocks(file, self.start)
                case ".gz":
                    units = gzips.members(file, self.start, end, unpacking.UNIT_BYTES)
                case _:
                    units = _units(file, self.start)
            yield from _cut(((unit, place < end) for place, unit in units), _CUTS[self.chunk.form], not self.start)


def parts_of(file: InputFile, bookmarks: Bookmarks | None = None) -> Iterator[Part]:
    """Yield a file's parts in order, except those before its bookmark. Their sizes add up to the file's size."""
    packing, size, empty = packing_of(file.source.name), file.size(), _empty_chunk(file)
    if empty and (packing in ("", ".bz2") or is_joined_gzip(file)):
        unit = unpacking.UNIT_BYTES * (1 if packing else _PLAIN_FACTOR)
        step = unit * min(max(size // (_RANGES * unit), 1), _MAX_RANGE_UNITS)
        for number, start in enumerate(range(0, size, step)):
            chunk = replace(empty, name=file.chunk_name(number))
            yield _Range(chunk, min(step, size - start), start + step >= size, file=file, start=start)
    else:
        yield from _resumed(file, empty, bookmarks)


def is_joined_gzip(file: InputFile) -> bool:
    if packing_of(file.source.name) != ".gz" or (size := file.size()) < unpacking.LARGE_BYTES:
        return False
    with reading(file.source), file.source.path.open("rb") as stream:
        return gzips.has_many_members(stream, size)


def _empty_chunk(file: InputFile) -> Chunk | None:
    """A chunk with the file's format and header but no records, if the file can be cut without being parsed."""
    if packing_of(file.source.name) is None or codecs.lookup(file.encoding).name not in ("utf-8", "utf-8-sig"):
        return None
    first = next(file.chunks(1), None)
    if not first or first.form not in _CUTS or first.records[0].text.endswith("\r"):
        return None
    with reading(file.source), file.source.path.open("rb") as stream:
        is_utf16 = any(b"\0" in member.read(4) for _, member in members_of(file.source.name, stream))
    return None if is_utf16 else replace(first, records=[], count=0, line=0)


def _resumed(file: InputFile, empty: Chunk | None, bookmarks: Bookmarks | None) -> Iterator[Part]:
    passed = 0
    if bookmarks and (start := bookmarks.latest()):
        passed = start.part
        # Whatever goes wrong, the file is read from its start, which tells whether the file itself is at fault.
        with suppress(KpceError):
            for part in _streamed(file, empty, start, bookmarks):
                yield part
                passed += 1
                if part.is_last:
                    return
    yield from islice(_streamed(file, empty, Bookmark(), bookmarks), passed, None)


def _streamed(file: InputFile, empty: Chunk | None, start: Bookmark, bookmarks: Bookmarks | None) -> Iterator[Part]:
    """Yield the parts from a bookmark on, or none if the first is not the part that was marked."""
    seconds = bookmarks.seconds / _PLACES_PER_BOOKMARK if bookmarks else math.inf
    with reading(file.source), streaming.opened(file, start, seconds) as content:
        if empty:
            found = _runs(file, content, start, empty)
        else:
            marked_chunks = streaming.chunks_from(file, content, start, seconds)
            found = ((Part(it, content.reached()), own) for it, own in marked_chunks)
        passed, digest = start.passed, start.digest
        # Until here, a part's size is how far the file had been read when the part was whole.
        for marked, following in pairwise(chain(found, [None])):
            if not marked or (digest and digest != marked[0].digest()):
                return
            (part, own), digest = marked, ""
            if own and own.part and bookmarks and bookmarks.is_due():
                bookmarks.save(own.model_copy(update={"digest": part.digest(), "passed": passed}))
            reached = max(part.size, passed) if following else file.size()
            yield replace(part, size=reached - passed, is_last=not following)
            passed = reached


def _runs(
    file: InputFile, content: streaming.Content, start: Bookmark, empty: Chunk
) -> Iterator[tuple[Part, Bookmark | None]]:
    """Each run's bookmark is the unit in which the run begins."""
    content.stream.seek(start.offset)
    latest = start.offset

    def units() -> Iterator[tuple[bytes, bool]]:
        nonlocal latest
        while unit := content.stream.read(unpacking.UNIT_BYTES):
            latest = content.stream.tell() - len(unit)
            yield unit, True

    for number, (run, lines) in enumerate(_cut(units(), _CUTS[empty.form], not start.part), start.part):
        yield _Run(replace(empty, name=file.chunk_name(number)), content.reached(), content=run, lines=lines), start
        start = Bookmark(part=number + 1, offset=latest, places=(content.place_before(latest),))


def _units(file: IO[bytes], start: int) -> Iterator[tuple[int, bytes]]:
    file.seek(start)
    while unit := file.read(unpacking.UNIT_BYTES):
        yield start, unit
        start += len(unit)


def _cut(units: Iterable[tuple[bytes, bool]], cut: bytes, has_begun: bool) -> Iterator[tuple[bytes, int]]:
    """Regroup units of bytes into runs of whole records, and count each run's lines.

    Each unit comes with whether it is within the range. Only a unit's first `cut` counts, so that neighbouring ranges
    agree on where they meet. A record that is too long to be read is shortened.
    """
    held, size, lines, uncut = list[bytes](), 0, 0, 0
    for unit, is_within in units:
        place = unit.find(cut)
        if not has_begun and not is_within:
            return
        if place >= 0 and (not has_begun or not is_within or size >= chunks.CHUNK_CHARS):
            place += cut == b"\n"
            if has_begun:
                yield b"".join([*held, unit[:place]]), lines + unit.count(b"\n", 0, place)
            if not is_within:
                return
            has_begun, unit, held, size, lines = True, unit[place:], [], 0, 0
        uncut = uncut + len(unit) if place < 0 else 0
        if has_begun:
            lines += unit.count(b"\n")
            if uncut - len(unit) <= _MAX_RECORD_BYTES:
                held.append(unit)
                size += len(unit)
    if has_begun:
        yield b"".join(held), lines
