"""A dump gives the same records and line numbers however it is packed and divided. The samples are model-written."""

import bz2
import gzip
import io
import json
import random
from itertools import accumulate, pairwise, takewhile
from pathlib import Path

import pytest
from concept_helpers import page, write_wiki

from kpce_ray import KpceError
from kpce_ray.config import InputSettings
from kpce_ray.importing.graphs import sieve_for
from kpce_ray.importing.scanning import find_dumps, scan
from kpce_ray.tables.dumps import bzip2, chunks, gzips, parts, unpacking


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(unpacking, "UNIT_BYTES", 997)
    monkeypatch.setattr(unpacking, "LARGE_BYTES", 0)
    monkeypatch.setattr(chunks, "CHUNK_CHARS", 1500)


def words(number):
    return random.Random(number).randbytes(3000 if number == 7 else 20).hex() + " é"


def items(_):
    rows = [{"id": f"Q{n}", "claims": {}, "labels": {"en": {"value": words(n)}}} for n in range(400)]
    return "\ufeff[\r\n" + ",\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows) + "\r\n]"


def pages(folder):
    found = [page(f"P{n}", f"It is\n{words(n)}.", n) for n in range(400)]
    found[200] = found[200].replace("</page>", "")
    return write_wiki(folder / "written.xml", *found).read_text()


def in_streams(content):
    return b"".join(bz2.compress(content[start : start + 1111]) for start in range(0, len(content), 1111))


def in_members(content):
    """Some members are empty, some span several ranges, and some are padded."""
    sizes = random.Random(0).choices([0, 1, 300, 997, 1994, 5000], k=len(content))
    bounds = pairwise(accumulate(sizes, initial=0))
    within = takewhile(lambda it: it[0] < len(content), bounds)
    return b"".join(gzip.compress(content[start:end]) + bytes(start % 3) for start, end in within)


def divided(file):
    [dump] = find_dumps([file], InputSettings())
    found, passed, own = [], 0, [*parts.parts_of(dump)]
    for part in own:
        read = [*part.chunks(None)]
        found += [(chunk.head, passed + it.number, it.text) for chunk, _ in read for it in chunk.records]
        passed += sum(lines for _, lines in read)
    assert (sum(part.size for part in own), [part.is_last for part in own].index(True)) == (dump.size(), len(own) - 1)
    return found, len(own)


@pytest.mark.parametrize("text", [items, pages])
@pytest.mark.parametrize(
    ("suffix", "pack"), [("", bytes), (".BZ2", in_streams), (".gz", gzip.compress), (".gz", in_members)]
)
def test_parts_hold_each_record_once(tmp_path, text, suffix, pack):
    (file := tmp_path / f"dump{suffix}").write_bytes(pack(text(tmp_path).encode()))
    [dump] = find_dumps([file], InputSettings())
    found, count = divided(file)
    assert found == [(chunk.head, *it) for chunk in dump.chunks() for it in chunk.records]
    assert (len(found), count > 5, parts.is_joined_gzip(dump)) == (400, True, pack is in_members)


def test_a_range_of_joined_gzip_files_needs_no_earlier_byte_and_passes_over_a_false_mark():
    false = b"\x1f\x8b\x08\x08" + bytes(6) + b"a name that never ends"
    first, second = gzip.compress(b"a" + false, 0), gzip.compress(b"b" * 2500)
    content = bytes(12) + first[12:] + second + b"\n"
    found = [*gzips.members(io.BytesIO(content), 1, len(content), 1000)]
    assert found == [(len(first), b"b" * size) for size in (1000, 1000, 500)]
    assert not [*gzips.members(io.BytesIO(content), 1, len(first), 1000)]


def test_damage_to_any_byte_of_a_gzip_member_is_an_error_or_harmless(tmp_path):
    (file := tmp_path / "dump.gz").write_bytes(packed := in_members(items(tmp_path).encode()))
    whole, start, errors = divided(file)[0], packed.index(b"\x1f\x8b\x08", len(packed) // 2), 0
    for place in range(start - 12, start + 16):
        file.write_bytes(packed[:place] + bytes([packed[place] ^ 4]) + packed[place + 1 :])
        try:
            assert divided(file)[0] == whole
        except KpceError:
            errors += 1
    assert errors > 15
    file.write_bytes(packed[:-30])
    with pytest.raises(KpceError, match="cut short"):
        divided(file)


def test_blocks_are_found_at_any_bit_and_a_false_mark_is_passed_over(monkeypatch):
    content = random.Random(0).randbytes(450_000).hex().encode()
    file, marks = io.BytesIO(bz2.compress(content, 1)), bzip2._marks
    whole = [*bzip2.blocks(file, 0)]
    assert (b"".join(block for _, block in whole), len(whole) > 8) == (content, True)
    assert [*bzip2.blocks(file, whole[3][0])] == whole[3:]
    assert [*bzip2.blocks(file, whole[3][0] + 1)] == whole[4:]
    # One is planted, as only about one block in a hundred million has one.
    monkeypatch.setattr(bzip2, "_marks", lambda held: sorted({*marks(held), 80_003}))
    assert [*bzip2.blocks(file, 0)] == whole
    assert [*bzip2.blocks(file, whole[7][0] + 1)] == whole[8:]


@pytest.mark.parametrize(("suffix", "pack"), [(".bz2", in_streams), (".gz", gzip.compress)])
def test_damage_anywhere_is_an_error(tmp_path, suffix, pack):
    packed = pack(items(tmp_path).encode())
    header = packed.index(b"BZh9", len(packed) // 2) + 5 if suffix == ".bz2" else len(packed) - 6
    flipped = (packed[:it] + bytes([packed[it] ^ 4]) + packed[it + 1 :] for it in (header, len(packed) - 100))
    for content in (packed[:-30], packed[:-900], *flipped):
        (file := tmp_path / f"dump{suffix}").write_bytes(content)
        with pytest.raises(KpceError, match="Cannot read"):
            divided(file)


def test_a_record_past_the_limit_is_not_held_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "_MAX_RECORD_BYTES", 2000)
    (tmp_path / "dump").write_text(items(tmp_path))
    found, _ = divided(tmp_path / "dump")
    assert ([number for _, number, _ in found], len(found[7][2]) < 5000) == ([*range(2, 402)], True)


def test_dumps_of_two_wikis_in_one_file_are_refused(tmp_path):
    both = (write_wiki(tmp_path / it, page("A", "It is."), wiki=it).read_text() for it in ("enwiki", "dewiki"))
    (tmp_path / "both.xml").write_text("".join(both))
    with pytest.raises(KpceError, match="another wiki, dewiki"):
        divided(tmp_path / "both.xml")


def test_the_sieve_changes_no_statement_count_or_reject(tmp_path: Path):
    item, label = "<http://www.wikidata.org/entity/Q1>", "<http://www.w3.org/2000/01/rdf-schema#label>"
    values = [
        '"a"@en',
        '"b"@EN-gb',
        '"c"@mul',
        '"d"@de',
        '"e"',
        '"f\\"@en"@fr',
        '"\\u30B "@ja',
        '"g"^^<x:y>',
        '"h"@eng',
    ]
    lines = [
        f"{it} {predicate} {value} ." for it in (item, "<x:a>") for predicate in (label, "<x:p>") for value in values
    ]
    lines += [f'{item}\t{label}\t"i"@en\t.', f'{item} {label} "j"@en <x:graph> .', "", f"{item} <x:p", "# note"]
    (tmp_path / "a.nt").write_bytes("\n".join(lines).encode() + b'\n<x:a> <x:p> "\xff" .\n<x:a> <x:p> <x:b> .')
    [dump] = find_dumps([tmp_path / "a.nt"], InputSettings())
    [part] = parts.parts_of(dump)
    plain, sifted = ([chunk for chunk, _ in part.chunks(sieve)] for sieve in (None, sieve_for("en")))
    assert [scan(it, "en") for it in sifted] == [scan(it, "en") for it in plain]
    assert [sum(len(it.records) for it in own) for own in (plain, sifted)] == [42, 25]
    assert sum(len(it.rejects) for it in sifted) == 6
