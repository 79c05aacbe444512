"""Cuts dumps and tables into chunks that any worker can parse, so that one compressed file keeps many workers busy."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, Any, TypeAlias, TypeVar

from kpce_ray.errors import KpceError
from kpce_ray.records import Reject
from kpce_ray.tables.cursors import Cursor
from kpce_ray.tables.dumps.forms import DumpFormat, is_comment, raw_records, recognise
from kpce_ray.tables.dumps.rdfxml import xml_triples
from kpce_ray.tables.fields import Layout, reject
from kpce_ray.tables.frames import MemoryFile
from kpce_ray.tables.lines import TOO_LONG, Line, read_lines
from kpce_ray.tables.readers import read_numbered_table, reading
from kpce_ray.tables.sources import BINARY_FORMATS, Readable, Source, list_sources, named_format, open_members

Parsed = TypeVar("Parsed")
Records: TypeAlias = Iterator[tuple[str, int, Any]]  # Each record follows its head and its first line.

CHUNK_CHARS = 4 * 2**20
_CHUNK_RECORDS = 50_000
_OPENING_LINES, _MAX_COMMENT_LINES = 20, 1000
_MAX_HASHED_BYTES = 64 * 2**20


@dataclass
class Chunk:
    """Consecutive records of one file. A dump's records are lines of text, and a table's are already converted.

    `head` is the part of the file's header that they need, such as a wiki's name. One input always gives one chunking.
    `line` is where the first record begins, or 0 if reading cannot begin there.
    """

    name: str
    role: str
    source: str
    form: DumpFormat
    head: str
    records: list[Any] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    count: int = 0
    line: int = 0

    @property
    def file(self) -> str:
        """A name that the chunks of one file share, and those of no other file."""
        return f"{self.name.rpartition('-')[0]} {self.source}"

    def check(self) -> "Chunk":
        """Return the chunk, or raise an error that shows its rejects."""
        if self.rejects:
            raise KpceError("\n".join(f"{it.source} line {it.line}: {it.reason}." for it in self.rejects[:10]))
        return self

    def parse(self, parser: Callable[[Line], Iterable[Parsed]]) -> Iterator[Parsed]:
        """Yield what `parser` makes of each record. A record that raises a ValueError becomes a reject instead."""
        if self.form == DumpFormat.TABLE:
            yield from self.records
            return
        for line in self.records:
            try:
                if line.too_long:
                    raise ValueError(TOO_LONG)
                yield from list(parser(line))
            except (ValueError, RecursionError) as error:
                reason = "the record is not valid Unicode" if isinstance(error, UnicodeError) else str(error)
                self.rejects.append(reject(self.source, line.number, reason, line.text))


@dataclass(frozen=True)
class InputFile:
    """A file that a command reads in some role, such as "text". If the file is a table, `layout` describes it."""

    role: str
    number: int
    source: Source
    forms: tuple[DumpFormat, ...]
    layout: Layout[Any]
    encoding: str

    @property
    def key(self) -> str:
        return f"{self.role}-{self.number:05}"

    def chunk_name(self, number: int) -> str:
        return f"{self.key}-{number:06}"

    def chunks(self, records: int = _CHUNK_RECORDS) -> Iterator[Chunk]:
        """Read the file from its start, in chunks of at most this many records."""
        number = 0
        with reading(self.source):
            for name, stream in open_members(self.source):
                form, found = self.records_in(name, stream, read_lines(stream, self.encoding), Cursor())
                for chunk in self.chunks_of(name, form, found, number, records):
                    yield chunk
                    number += 1

    def chunks_of(
        self, name: str, form: DumpFormat, records: Records, number: int, limit: int = _CHUNK_RECORDS
    ) -> Iterator[Chunk]:
        """Group one member's records into chunks, of which the first has this number."""
        chunk, chars = None, 0
        for head, line, record in records:
            room = 2 if form == DumpFormat.RDF_XML and not line else 1  # An element's triples stay together.
            if chunk is None or chunk.head != head or chars >= room * CHUNK_CHARS or chunk.count >= room * limit:
                if chunk:
                    yield chunk
                chunk = Chunk(self.chunk_name(number), self.role, name, form, head, line=line)
                chars, number = 0, number + 1
            (chunk.rejects if isinstance(record, Reject) else chunk.records).append(record)
            chunk.count += 1
            chars += len(getattr(record, "text", ""))
        if chunk:
            yield chunk

    def size(self) -> int:
        path = self.source.path
        if isinstance(path, MemoryFile):
            raise TypeError("A table in memory has no size.")
        return (
            path.stat().st_size if isinstance(path, Path) else path.client.head_object(**path.address)["ContentLength"]
        )

    def stamp(self) -> list[Any]:
        """Return values that identify the file's content: its S3 ETag, its hash or, if large, its size and time."""
        path = self.source.path
        if isinstance(path, MemoryFile):
            raise TypeError("A table in memory has no stamp.")
        if not isinstance(path, Path):
            return [self.role, self.source.name, path.client.head_object(**path.address)["ETag"]]
        if (status := path.stat()).st_size > _MAX_HASHED_BYTES:
            return [self.role, self.source.name, status.st_size, status.st_mtime_ns]
        return [self.role, self.source.name, hashlib.sha256(path.read_bytes()).hexdigest()]

    def records_in(self, name: str, stream: IO[bytes], lines: Iterator[Line], at: Cursor) -> tuple[DumpFormat, Records]:
        """A member's format and records. A binary table is read from `stream`, and any text from `lines`."""
        form, table = DumpFormat.TABLE, named_format(name)
        if table not in BINARY_FORMATS:
            opening = _opening(lines)
            form, lines = recognise(name, opening, self.forms), chain(opening, lines)
            table = table or ("jsonl" if any(line.text.lstrip().startswith("{") for line in opening) else "tsv")
        if form == DumpFormat.TABLE:
            rows = read_numbered_table(name, str(table), stream, lines, self.layout, self.encoding, at)
            return form, (("", *row) for row in rows)
        if form not in self.forms:
            wanted = " or ".join([*self.forms, DumpFormat.TABLE])
            raise KpceError(f"{name} is {form}. For the {self.role}, give {wanted}.")
        if form == DumpFormat.RDF_XML:
            return form, (("", *triple) for triple in xml_triples(name, lines, self.encoding))
        return form, ((head, record.number, record) for head, record in raw_records(form, lines))


def _opening(lines: Iterator[Line]) -> list[Line]:
    """Take a file's first lines. Short comments, such as a licence, do not count."""
    opening, counted = [], 0
    for line in lines:
        opening.append(line)
        counted += not is_comment(line) or len(line.text) > 1000 or len(opening) > _MAX_COMMENT_LINES
        if counted == _OPENING_LINES:
            break
    return opening


def find_inputs(
    role: str, paths: Iterable[Readable], forms: tuple[DumpFormat, ...], layout: Layout[Any], encoding: str
) -> list[InputFile]:
    sources = dict.fromkeys(source for path in paths for source in list_sources(path))
    return [InputFile(role, number, source, forms, layout, encoding) for number, source in enumerate(sources)]


def read_whole(role: str, paths: Iterable[Readable], layout: Layout[Parsed], encoding: str) -> Iterator[Parsed]:
    """Read tables strictly: an unreadable row is an error, since skipping it would lose a person's work."""
    for chunk in (chunk for source in find_inputs(role, paths, (), layout, encoding) for chunk in source.chunks()):
        yield from chunk.check().records
