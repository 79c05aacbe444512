"""A file that is read in order goes on from a bookmark with the same parts. The samples are model-written."""

import bz2
import gzip
import io
import json
import lzma
import random
import tarfile
import zipfile
import zlib
from dataclasses import replace

import pytest

from kpce_ray import KpceError
from kpce_ray.config import InputSettings
from kpce_ray.importing.scanning import find_dumps
from kpce_ray.tables.dumps import chunks, gzips, parts, unpacking
from kpce_ray.tables.dumps.bookmarks import Bookmarks

ROWS = range(2400)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(unpacking, "UNIT_BYTES", 2999)
    monkeypatch.setattr(unpacking, "LARGE_BYTES", 0)
    monkeypatch.setattr(gzips, "_CHUNK_BYTES", 2**13)
    monkeypatch.setattr(chunks, "CHUNK_CHARS", 20_000)
    monkeypatch.setattr(chunks.InputFile.chunks_of, "__defaults__", (60,))


def words(number):
    return random.Random(number).randbytes(150).hex() + " é"


def items():
    return "".join(json.dumps({"id": f"Q{n}", "claims": {}, "x": words(n)}) + ",\n" for n in ROWS)


def turtle():
    def statement(n):
        declared = f"@prefix p{n // 500}: <http://example.org/{n}/> .\n" * (n % 500 == 0)
        return f'{declared}p{n // 500}:a{n} a p0:Thing ;\r\n  p0:note """{words(n)}\rmore.\n""" .\r\n# A note.\n'

    return "".join(map(statement, ROWS))


def obo():
    return "format-version: 1.2\nontology: x\n\n" + "".join(f"[Term]\nid: X:{n}\nname: {words(n)}\n\n" for n in ROWS)


def sql():
    def row(n):
        table = f"CREATE TABLE `t{n}` (\n  `a` int,\n  `b` blob\n);\n" * (n % 1000 == 0)
        return f"{table}INSERT INTO `t` VALUES ({n},'{words(n)}');\n"

    return "-- MySQL dump\n-- Host: x    Database: enwiki\n" + "".join(map(row, ROWS))


def table(concepts=lambda _: "town|port"):
    rows = (f'{n},"{words(n)}\nIt is.",{concepts(n)}\r\n' if n % 90 else "too short\n" for n in ROWS)
    return "\ufeffMy towns\nid,abstract,concepts\n" + "".join(rows)


def one_member(content):
    packer = zlib.compressobj(wbits=31, memLevel=1)  # Its blocks are small.
    return packer.compress(content) + packer.flush()


def in_pieces(pack, size):
    return lambda content: b"".join(pack(content[it : it + size]) for it in range(0, len(content), size))


def in_tar(name, content):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for folder, own in ("a" * 120, content[: content.index(b"\n", 9000) + 1]), ("b", content), ("c", b""):
            (member := tarfile.TarInfo(f"{folder}/{name}")).size = len(own)
            archive.addfile(member, io.BytesIO(own))
    return packed.getvalue()


def in_zip(name, content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for folder in "abcd":
            archive.writestr(f"{folder}/{name}", content[: content.index(b"\n", 200_000) + 1])
    return packed.getvalue()


def read(file, finished=0):
    """The parts that a job gets if this many are finished, and the bytes that they stand for."""
    [dump] = find_dumps([file], InputSettings())
    bookmarks = Bookmarks(file.parent / "bookmarks", dump, {*map(dump.chunk_name, range(finished))}, 0)
    found = [*parts.parts_of(dump, bookmarks)]
    return [replace(part, size=0) for part in found], sum(part.size for part in found)


def spoil(file, start, size=2000):
    content = bytearray(file.read_bytes())
    content[(place := int(start * len(content))) : place + size] = b"\n\xff" * (size // 2)
    file.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "text", "pack"),
    [
        ("a.json.gz", items, one_member),
        ("a.ttl", turtle, bytes),
        ("a.ttl.gz", turtle, one_member),
        ("a.ttl.gz", turtle, in_pieces(gzip.compress, 7001)),
        ("a.ttl.bz2", turtle, lambda it: bz2.compress(it, 1)),
        ("a.obo", obo, bytes),
        ("a.sql.gz", sql, one_member),
        ("a.csv", table, bytes),
        ("a.tar", items, lambda it: in_tar("a.ndjson", it)),
        ("a.tgz", items, lambda it: one_member(in_tar("a.ndjson", it))),
        ("a.zip", items, lambda it: in_zip("a.ndjson", it)),
    ],
)
def test_a_file_goes_on_without_the_bytes_that_were_finished(tmp_path, name, text, pack):
    (file := tmp_path / name).write_bytes(pack(text().encode()))
    whole, size = read(file)
    assert (len(whole) > 20, size) == (True, file.stat().st_size)
    for finished in (1, 2, len(whole) // 3):
        assert read(file, finished)[0] == whole[finished:]
    spoil(file, 0.35)
    for finished in (len(whole) * 4 // 5, len(whole) - 1):  # The second has a bookmark that a resumed read wrote.
        found, size = read(file, finished)
        assert (found, size < file.stat().st_size / 3) == (whole[finished:], True)


@pytest.mark.parametrize(("name", "text"), [("a.json.xz", items), ("a.ttl.xz", turtle)])
def test_xz_goes_on_without_cutting_the_finished_records_again(tmp_path, name, text):
    (file := tmp_path / name).write_bytes(lzma.compress(text().encode(), preset=0))
    whole, _ = read(file)
    assert read(file, 20)[0] == whole[20:] != []


def test_a_resumed_gzip_file_is_still_checked_against_its_checksum(tmp_path):
    (file := tmp_path / "a.json.gz").write_bytes(packed := one_member(items().encode()))
    whole, _ = read(file)
    for content in (packed[:-6] + bytes([packed[-6] ^ 1]) + packed[-5:], packed[:-500]):
        file.write_bytes(content)
        with pytest.raises(KpceError, match="Cannot read"):
            read(file, len(whole) - 8)


@pytest.mark.parametrize("padding", [bytes(1), bytes(3), bytes(4), bytes(10240), b"\r\n"], ids=len)
@pytest.mark.parametrize(("name", "text"), [("a.json.gz", items), ("a.ttl.gz", turtle)])
def test_padding_after_a_gzip_file_changes_nothing(tmp_path, name, text, padding):
    (file := tmp_path / name).write_bytes(packed := one_member(text().encode()))
    whole, _ = read(file)
    file.write_bytes(packed + padding)
    assert (read(file)[0], read(file, 20)[0]) == (whole, whole[20:])


def test_a_bookmark_that_fails_costs_no_part_and_repeats_none(tmp_path):
    content = items().encode()  # The checksum of a second member cannot be made to fit.
    (file := tmp_path / "a.json.gz").write_bytes(one_member(content[:9]) + one_member(content[9:]))
    whole, _ = read(file)
    assert read(file, 20)[0] == whole[20:]
    [stored] = tmp_path.glob("bookmarks/*/20")
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"offset": 2999 * 200}))
    assert read(file, 20)[0] == whole[20:]
    stored.write_text("{")
    assert read(file, 20)[0] == whole[19:]


def test_going_on_does_not_hide_a_wrong_separator(tmp_path):
    (file := tmp_path / "a.csv").write_text(table(lambda n: "town;port" if n == 700 else ("town", "port")[n % 2]))
    for finished in (0, 35):
        with pytest.raises(KpceError, match="concept_separator=;"):
            read(file, finished)
