"""A file that is read in order goes on from a bookmark with the same parts. The samples are model-written."""

import bz2
import gzip
import io
import json
import lzma
import random
import re
import tarfile
import zipfile
import zlib
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kpce_ray import KpceError
from kpce_ray.config import InputSettings
from kpce_ray.importing.scanning import find_dumps
from kpce_ray.tables.dumps import chunks, deflate, gzips, parts, unpacking
from kpce_ray.tables.dumps.bookmarks import Bookmarks
from kpce_ray.tables.dumps.rdf import RDF, RDFS

ROWS = range(2400)
NAMES = f'xmlns:rdf="{RDF}" xmlns:rdfs="{RDFS}" xmlns:owl="http://www.w3.org/2002/07/owl#"'


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(unpacking, "UNIT_BYTES", 2999)
    monkeypatch.setattr(unpacking, "LARGE_BYTES", 0)
    monkeypatch.setattr(deflate, "_CHUNK_BYTES", 2**13)
    monkeypatch.setattr(deflate, "_RUN_BYTES", 300_000)
    monkeypatch.setattr(deflate, "READ_BYTES", 2**12)
    monkeypatch.setattr(gzips, "_SMALL_MEMBER_BYTES", 2**14)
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


def owl():
    def term(n):
        genus = f'<owl:Class rdf:about="&x;{n // 2}"/><owl:Restriction/>'
        return (
            f'<!--\n<owl:Class rdf:about="&x;old{n}"/>\n-->\n<owl:Class\n  rdf:about="&x;{n}">\n'
            f'<rdfs:label>{words(n)}</rdfs:label><rdfs:subClassOf rdf:nodeID="a{n}"/><owl:equivalentClass><owl:Class>\n'
            f'<owl:intersectionOf rdf:parseType="Collection">{genus}</owl:intersectionOf>\n'
            "</owl:Class></owl:equivalentClass></owl:Class>" + "\r\n" * (n % 7 > 0)
        )

    opening = f'<?xml version="1.0"?>\n<!DOCTYPE rdf:RDF [\n<!ENTITY x "http://example.org/">\n]>\n<rdf:RDF {NAMES}>\n'
    return opening + "".join(map(term, ROWS[:900])) + "</rdf:RDF>\n"


def as_parquet(content):
    rows = [{"id": n, "abstract": text if n % 90 else None} for n, text in enumerate(content.decode().splitlines())]
    pq.write_table(pa.Table.from_pylist(rows), written := io.BytesIO(), row_group_size=230, data_page_size=500)
    return written.getvalue()


def encoded(encoding):
    return lambda content: ("\ufeff" + content.decode("utf-8-sig").replace("é", "\u0a0d\U0001d11e")).encode(encoding)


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


def in_zip(name, content, folders="abcd", size=200_000, method=zipfile.ZIP_STORED):
    small_blocks = patch("zlib.compressobj", partial(zlib.compressobj, memLevel=1))
    with small_blocks, zipfile.ZipFile(packed := io.BytesIO(), "w", method, compresslevel=1) as archive:
        for folder in folders:
            archive.writestr(f"{folder}/{name}", content[: content.index(b"\n", size) + 1] if size else content)
    return packed.getvalue()


def alone_in_tar(name, content):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        (member := tarfile.TarInfo(name)).size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def few_members(content):
    named = gzip.GzipFile("a name", "wb", fileobj=(first := io.BytesIO()))
    named.write(content[:9])
    named.close()
    return first.getvalue() + one_member(content[9:99_999]) + bytes(20) + one_member(content[99_999:])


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
        ("a.json.xz", items, in_pieces(lzma.compress, 50_000)),
        ("a.owl", owl, bytes),
        ("a.csv", table, bytes),
        ("a.csv", lambda: table(lambda n: "cook, retired" if n == 7 else "cook"), bytes),
        ("a.csv", table, encoded("utf-16-be")),
        ("a.ttl", turtle, encoded("utf-32-le")),
        ("a.parquet", items, as_parquet),
        ("a.tar", items, lambda it: in_tar("a.ndjson", it)),
        ("a.tgz", items, lambda it: one_member(in_tar("a.ndjson", it))),
        ("a.zip", items, lambda it: in_zip("a.ndjson", it)),
        ("a.zip", turtle, lambda it: in_zip("a.ttl", it, "a", 0, zipfile.ZIP_DEFLATED)),
        ("a.zip", items, lambda it: in_zip("a.ndjson", it, "ab", 0, zipfile.ZIP_DEFLATED)),
        ("a.zip", turtle, lambda it: in_zip("a.ttl", it, "a", 0, zipfile.ZIP_BZIP2)),
        ("a.zip", turtle, lambda it: in_zip("a.ttl.gz", one_member(it), "a", 0)),
        ("a.tar", table, lambda it: alone_in_tar("a.csv.gz", one_member(it))),
        ("a.tar", obo, lambda it: alone_in_tar("a.obo.bz2", bz2.compress(it, 1))),
        ("a.tgz", items, lambda it: one_member(in_tar("a.ndjson", it)) + bytes(5000)),
        ("a.json.gz", items, few_members),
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


@pytest.mark.parametrize("codec", ["xz", "zst"])
@pytest.mark.parametrize(("name", "text"), [("a.json", items), ("a.ttl", turtle)])
def test_one_long_stream_goes_on_without_cutting_the_finished_records_again(tmp_path, name, text, codec):
    pack = {"xz": lzma.compress, "zst": pa.Codec("zstd").compress}[codec]
    (file := tmp_path / f"{name}.{codec}").write_bytes(pack(text().encode()))
    whole, _ = read(file)
    assert read(file, 20)[0] == whole[20:] != []


def as_workbook(sheets, change=bytes):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        for row in [["My towns"], ["id", "abstract", "concepts"], *rows]:
            (book[title] if title in book else book.create_sheet(title)).append(row)
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as given, zipfile.ZipFile(changed := io.BytesIO(), "w") as made:
        for name in given.namelist():
            made.writestr(name, change(given.read(name)) if "worksheets/" in name else given.read(name))
    return changed.getvalue()


def towns(numbers):
    return [[n, words(n) if n % 90 else "=A1", "town|port"] if n % 70 else [] for n in numbers]


def prefixed(sheet):
    return re.sub(rb"<(/?)(?=\w)", rb"<\1x:", sheet).replace(b"xmlns=", b"xmlns:x=")


def unnumbered(sheet):
    return re.sub(rb' r="\w+"', b"", sheet)


@pytest.mark.parametrize("change", [bytes, prefixed, unnumbered])
def test_a_workbook_goes_on_without_parsing_its_finished_rows(tmp_path, change):
    sheets, file = {"A": towns(range(700)), "B": towns(range(700, 1400))}, tmp_path / "a.xlsx"
    file.write_bytes(as_workbook(sheets, change))
    whole, _ = read(file)
    assert sum(len(it.chunk.records) for it in whole) == sum(bool(n % 70 and n % 90) for n in range(1400))
    for finished in (1, 11, 12, 13):
        assert read(file, finished)[0] == whole[finished:]
    # No library could read this number. It stands in a finished row of each sheet.
    file.write_bytes(as_workbook(sheets, lambda it: change(re.sub(rb"<v>(500|1200)<", b"<v>x<", it))))
    assert read(file, 21)[0] == whole[21:] != []
    with pytest.raises(KpceError, match="Cannot read the workbook"):
        read(file)


def test_going_on_in_a_workbook_checks_the_separator_in_its_later_sheets(tmp_path):
    first = [[n, words(n), "town" if n % 2 else "port"] for n in range(600)]
    (file := tmp_path / "a.xlsx").write_bytes(as_workbook({"A": first, "B": [[600, "It is.", "town;port"]]}))
    for finished in (0, 5):
        with pytest.raises(KpceError, match="line 3, concepts is 'town;port'"):
            read(file, finished)


@pytest.mark.parametrize("indent", [None, 1])
def test_a_json_array_goes_on_without_converting_its_finished_rows(tmp_path, indent):
    rows = [{"id": n, "abstract": words(n)} if n % 90 else n for n in range(1, 900)]
    (file := tmp_path / "a.json").write_text(json.dumps(rows, indent=indent))
    whole, _ = read(file)
    rows[100]["concepts"] = "town;port"  # This would end a read of all rows.
    file.write_text(json.dumps(rows, indent=indent))
    assert read(file, 9)[0] == whole[9:] != []
    with pytest.raises(KpceError, match="concept_separator"):
        read(file)


@pytest.mark.parametrize("seed", range(12))
def test_any_gzip_file_is_read_as_the_standard_library_reads_it(seed):
    draw, content = random.Random(seed), items().encode()
    pieces = [(content + draw.randbytes(99_999))[-draw.choice([1, 9000, 70_000, 600_000]) :] for _ in range(3)]
    pack = [one_member, gzip.compress, lambda it: gzip.compress(it, 0)]  # The last shows a member within a member.
    pieces[1] += gzip.compress(content[:99_999])
    packed = b"".join(draw.choice(pack)(it) + bytes(draw.choice([0, 0, 1, 600])) for it in pieces)
    units = [*gzips.units(io.BytesIO(packed), len(packed), 5000, deflate.Place(), 0)]
    assert b"".join(unit for _, unit, _ in units) == (whole := gzip.decompress(packed))
    for place in draw.choices([place for *_, place in units if place], k=4):
        rest = gzips.units(io.BytesIO(packed), len(packed), 5000, place, 0)
        assert b"".join(unit for _, unit, _ in rest) == whole[place.unpacked :]
    for damaged in (packed.rstrip(b"\0")[: -draw.randrange(1, 30)], packed + b"junk"):
        with pytest.raises(OSError, match=r"data is (damaged|cut short)"):
            [*gzips.units(io.BytesIO(damaged), len(damaged), 5000, deflate.Place(), 0)]


def test_a_resumed_zip_member_is_still_checked_against_its_checksum(tmp_path):
    (file := tmp_path / "a.zip").write_bytes(packed := in_zip("a.json", items().encode(), "a", 0, zipfile.ZIP_DEFLATED))
    whole, _ = read(file)
    file.write_bytes(packed.replace(zlib.crc32(items().encode()).to_bytes(4, "little"), b"four"))
    with pytest.raises(KpceError, match="Cannot read"):
        read(file, len(whole) - 8)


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
    (file := tmp_path / "a.json.gz").write_bytes(one_member(items().encode()))
    whole, _ = read(file)
    assert read(file, 20)[0] == whole[20:]
    [stored] = tmp_path.glob("bookmarks/*/20")
    stored.write_text(json.dumps(json.loads(stored.read_text()) | {"offset": 2999 * 200}))
    assert read(file, 20)[0] == whole[20:]
    stored.write_text("{")
    assert read(file, 20)[0] == whole[19:]


@pytest.mark.parametrize("row", [700, 2300])
def test_going_on_does_not_hide_a_wrong_separator(tmp_path, row):
    """One mark is too rare to count, so only rows from the middle show that it joins two concepts."""
    concepts = {row: "town;port", 800: "town", 801: "port"}
    (file := tmp_path / "a.csv").write_text(table(lambda n: concepts.get(n, "place")))
    for finished in (0, 15):
        with pytest.raises(KpceError, match="concept_separator=;"):
            read(file, finished)


def test_blank_nodes_of_xml_stay_apart_and_triples_have_their_elements_lines(tmp_path):
    comment = "<!--\n" + "A line of a long comment.\n" * 100_000 + "-->\n"
    parents = '<rdfs:subClassOf><owl:Class/></rdfs:subClassOf><rdfs:subClassOf rdf:nodeID="a3x0"/>'
    terms = [f'<rdf:Description rdf:about="x:{n}">\n{parents}</rdf:Description>\n' for n in range(3)]
    (file := tmp_path / "a.owl").write_text(f"\n<rdf:RDF {NAMES}>\n{''.join(terms)}{comment}{terms[0]}</rdf:RDF>")
    records = [it for part in read(file)[0] for it in part.chunk.records if "subClassOf" in it.text]
    assert [it.number for it in records[:6]] == [3, 3, 5, 5, 7, 7]
    assert (len(records), len({it.text.split()[2] for it in records})) == (8, 5)
