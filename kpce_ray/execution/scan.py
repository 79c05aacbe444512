"""Reads dumps on all workers. What each part of a file yields is stored, so that a job which is killed can resume."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.errors import damage_in
from kpce_ray.execution.executor import Executor
from kpce_ray.records import Bytes, Reject
from kpce_ray.storage.files import Location, in_parallel, list_files, read_json, write_bytes, write_json
from kpce_ray.storage.locks import Confirm
from kpce_ray.storage.results import ResultFolder
from kpce_ray.tables.dumps.bookmarks import Bookmarks
from kpce_ray.tables.dumps.chunks import CHUNK_CHARS, Chunk, InputFile
from kpce_ray.tables.dumps.parts import Part, parts_of
from kpce_ray.tables.dumps.sieve import TripleFilter
from kpce_ray.tables.dumps.tally import Tally
from kpce_ray.tables.parquet import rejects_table
from kpce_ray.tables.scratch import in_batches
from kpce_ray.tables.streams import stream_bytes, stream_table

_AT_ONCE, BATCH_PARTS = 8, 32
_LONG_BYTES = 2**28
_CUTTING = 2  # Raise it whenever a file's parts change, so that a resumed job does not mix old parts with new.


@dataclass
class ChunkRows:
    """What a chunk yields. `left_out` has the records that were rejected, by role, and those set aside."""

    table: pa.Table = field(default_factory=lambda: pa.table({}))
    tally: Tally = field(default_factory=Tally)
    left_out: dict[str, list[Reject]] = field(default_factory=dict)

    def counting(self, chunk: Chunk) -> "ChunkRows":
        """Add the records and rejects of a chunk that has been parsed."""
        self.tally.records[chunk.role] += chunk.count
        self.left_out[chunk.role] = chunk.rejects
        return self


class _Receipt(NamedTuple):
    """What the name of a finished part's file says."""

    name: str
    size: int
    is_last: bool

    @classmethod
    def of(cls, stored: str) -> "_Receipt":
        name, size, end = stored.split(".")
        return cls(name, int(size), end == "last")

    def __str__(self) -> str:
        return f"{self.name}.{self.size}.{'last' if self.is_last else 'more'}"

    @property
    def file(self) -> str:
        return self.name.rpartition("-")[0]


@dataclass(frozen=True)
class Scanned:
    """The stored findings of a scan, in the order of the input. Their line numbers count from each file's start."""

    tally: Tally
    _files: list[tuple[Location, int]]

    def tables(self) -> Iterator[pa.Table]:
        def read(stored: tuple[Location, int]) -> pa.Table:
            with damage_in(stored[0], _REMEDY):
                content = pa.BufferReader(stored[0].read_bytes())
                stream_table(content)
                return _moved(stream_table(content), stored[1])

        for some in in_batches(self._files, _AT_ONCE):
            yield from filter(len, in_parallel(read, some))

    def batches(self) -> list[Iterator[pa.Table]]:
        """The tables, in batches that are the same in every run. A batch is read only when it is iterated."""
        return [Scanned(self.tally, some).tables() for some in in_batches(self._files, BATCH_PARTS)]


_REMEDY = "Delete it, and run the command again."


@dataclass(frozen=True)
class Scan:
    """One pass over some files. `read` is run on the workers, and a file is read only while its chunks are `wanted`."""

    name: str
    stage: str
    files: Sequence[InputFile]
    read: Callable[[Chunk], ChunkRows]
    sieve: TripleFilter | None = None
    wanted: Callable[[Chunk], bool] = field(default=lambda _: True)

    def run(self, target: ResultFolder[Any], notes: Location, executor: Executor, confirm: Confirm) -> Scanned:
        """Read the parts that `target` does not have yet. Write what is rejected or set aside to `notes`."""
        own = f"{self.name}-{_CUTTING}"
        folder, total = target.work / f"parts-{own}", Bytes(sum(in_parallel(InputFile.size, self.files)))
        stored = (_Receipt.of(name) for name in list_files(folder) if not name.startswith("."))
        receipts = {receipt.name: receipt for receipt in stored}
        finished, done = frozenset(receipts), sum(receipt.size for receipt in receipts.values())
        seconds = executor.settings.recovery.save_seconds / 2

        def pending(file: InputFile) -> Iterable[Part]:
            target.check_visible()
            bookmarks = Bookmarks(target.work / f"bookmarks-{own}", file, finished, seconds)
            parts = takewhile(lambda part: self.wanted(part.chunk), parts_of(file, bookmarks))
            return (part for part in parts if part.chunk.name not in finished)

        def work(part: Part) -> _Receipt:
            target.check_visible()
            write_bytes(folder / str(receipt := _Receipt(part.chunk.name, part.size, part.is_last)), self._found(part))
            return receipt

        executor.on_progress(self.stage, min(done, total - 1), total)
        if files := _unfinished(self.files, receipts.values()):
            is_on_disk = all(isinstance(it, Path) for it in [folder, *(file.source.path for file in files)])
            spares = total - done >= _LONG_BYTES and not is_on_disk
            for receipt in executor.map_parts(files, pending, work, CHUNK_CHARS, spares):
                confirm()
                receipts[receipt.name], done = receipt, done + receipt.size
                executor.on_progress(self.stage, min(done, total - 1), total)
        executor.on_progress(self.stage, total, total)
        ordered = sorted(receipts.values(), key=lambda it: (it.file, len(it.name), it.name))
        if not (sums := read_json(file := target.work / f"sums-{own}.json", _REMEDY)):
            sums = _gathered(ordered, folder, notes)
            confirm()
            write_json(file, sums)
        (tally := Tally()).add(sums["tally"])
        return Scanned(tally, [(folder / str(it), line) for it, line in zip(ordered, sums["starts"], strict=True)])

    def _found(self, part: Part) -> bytes:
        """A part's findings as two Arrow streams: what is left out, with the counts, and then the table."""
        tables, tally, lines, left_out = [], Tally(), 0, defaultdict[str, list[Reject]](list)
        for chunk, more in part.chunks(self.sieve):
            found, lines = self.read(chunk), lines + more
            tables.append(found.table)
            tally.add(vars(found.tally))
            for kind, records in found.left_out.items():
                left_out[kind] += records
        kinds = {kind: len(records) for kind, records in left_out.items()}
        card = json.dumps({"lines": lines, "tally": vars(tally), "kinds": kinds})
        notes = rejects_table([it for records in left_out.values() for it in records])
        notes = notes.replace_schema_metadata({"card": card})
        return stream_bytes(notes) + stream_bytes(pa.concat_tables(tables or [pa.table({})]))


def _unfinished(files: Sequence[InputFile], receipts: Iterable[_Receipt]) -> list[InputFile]:
    counts, lasts = Counter[str](), set[str]()
    for receipt in receipts:
        counts[receipt.file] += 1
        lasts.update([receipt.name] if receipt.is_last else [])
    return [file for file in files if file.chunk_name(counts[file.key] - 1) not in lasts]


def _gathered(receipts: list[_Receipt], folder: Location, notes: Location) -> dict[str, Any]:
    """Add up the parts. Only now is it known at which line each begins, so their rejects are written here."""

    def read(receipt: _Receipt) -> tuple[pa.Table, dict[str, Any]]:
        with damage_in(file := folder / str(receipt), _REMEDY), file.open("rb") as stream:
            table = stream_table(stream)
            return table.replace_schema_metadata(), json.loads(table.schema.metadata[b"card"])

    def write(note: tuple[str, str, pa.Table]) -> Tally:
        (own := Tally()).leave_out(notes, *note)
        return own

    tally, starts, lines = Tally(), [], Counter[str]()
    for some in in_batches(receipts, _AT_ONCE):
        waiting = []
        for receipt, (table, card) in zip(some, in_parallel(read, some), strict=True):
            starts.append(lines[receipt.file])
            table = _moved(table, lines[receipt.file])
            lines[receipt.file] += card["lines"]
            tally.add(card["tally"])
            for kind, count in card["kinds"].items():
                waiting.append((receipt.name, kind, table[:count]))
                table = table[count:]
        for own in in_parallel(write, waiting):
            tally.add(vars(own))
    return {"tally": vars(tally), "starts": starts}


def _moved(table: pa.Table, lines: int) -> pa.Table:
    """Add to a table's line numbers, if it has any. The number 0 stands for no line."""
    if not lines or "line" not in table.column_names:
        return table
    moved = pc.if_else(pc.equal(table["line"], 0), 0, pc.add(table["line"], lines))
    return table.set_column(table.column_names.index("line"), "line", moved)
