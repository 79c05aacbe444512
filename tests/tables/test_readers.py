import bz2
import csv
import gzip
import io
import json
import lzma
import tarfile
import zipfile
from datetime import date

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import IN_PROCESS, records, shared, write_jsonl
from hypothesis import given
from hypothesis import strategies as st

import kpce_ray
from kpce_ray import KpceError
from kpce_ray.records import Entity, Reject
from kpce_ray.tables import documents
from kpce_ray.tables.lines import MAX_RECORD_CHARS
from kpce_ray.tables.spreadsheets import from_cell, to_csv
from kpce_ray.tables.workbooks import as_named

ROWS = [("007", "NA", "Bond is a spy, and a cook.", ("spy", "cook")), ("1.50", "null", "It is a price.", ())]
CSV = 'id,name,abstract,concepts\n007,NA,"Bond is a spy, and a cook.",spy|cook\n1.50,null,It is a price.,\n'
JSONL = (
    '{"id": "007", "name": "NA", "abstract": "Bond is a spy, and a cook.", "concepts": ["spy", "cook"]}\n'
    '{"id": 1.50, "name": "null", "abstract": "It is a price."}\n'
)


def read(tmp_path, name, content, **settings):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return records(tmp_path / name, **settings)


def rows(found):
    return [(e.id, e.name, e.abstract, e.concepts) for e in found if isinstance(e, Entity)]


def rejects(found):
    return {r.line: r.reason for r in found if isinstance(r, Reject)}


def delimited(delimiter, table=None, **options):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, **options).writerows(table or csv.reader(io.StringIO(CSV)))
    return text.getvalue()


def archive(kind):
    stream = io.BytesIO()
    if kind == "zip":
        with zipfile.ZipFile(stream, "w") as file:
            file.writestr("__MACOSX/._a.csv", "\0")
            file.writestr("a.csv", CSV)
    else:
        with tarfile.open(fileobj=stream, mode="w:gz") as file:
            member = tarfile.TarInfo("./a.jsonl")
            member.size = len(JSONL)
            file.addfile(member, io.BytesIO(JSONL.encode()))
    return stream.getvalue()


def workbook(sheets):
    book, content = openpyxl.Workbook(write_only=True), io.BytesIO()
    for title, table in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in table:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


FRAME = pd.DataFrame(ROWS, columns=["id", "name", "abstract", "concepts"])
BINDINGS = [{key: {"value": it} for key, it in row.items()} for row in csv.DictReader(io.StringIO(CSV))]
FORMS = {
    **{f"{form}.json": FRAME.to_json(orient=form) for form in ("records", "columns", "index", "split", "table")},
    **{f"indented-{form}.json": FRAME.to_json(orient=form, indent=1) for form in ("records", "columns")},
    "lists.json": json.dumps(FRAME.to_dict("list")),
    "wrapped.json": '{"entities": [\n' + JSONL.replace("}\n{", "},\n{") + "]}",
    "jq.json": "".join(json.dumps(row, indent=2) + "\n" for row in FRAME.to_dict("records")),
    "sparql.json": json.dumps({"head": {"vars": [*FRAME]}, "results": {"bindings": BINDINGS}}),
    "a.xlsx": workbook({"A": csv.reader(io.StringIO(CSV))}),
    "excel.txt": delimited("\t").encode("utf-16"),
    "big-endian.csv.gz": gzip.compress(("\ufeff" + CSV).encode("utf-16-be")),
    "utf-32.jsonl.zst": pa.compress(JSONL.encode("utf-32"), "zstd", asbytes=True),
    "lines.txt": JSONL,
    "clean.csv": CSV,
    "clean.jsonl": JSONL,
    "clean.tsv": CSV.replace('"', "").replace(",", "\t").replace("\t and", ", and"),
    "quoted.tsv": delimited("\t", quoting=csv.QUOTE_ALL),
    "bom.csv": "\ufeff" + CSV,
    "bom.jsonl": "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
    "mac.csv": CSV.replace("\n", "\r"),
    "semicolons.csv": "sep=;\n" + delimited(";"),
    "tabs.csv": delimited("\t"),
    "title.csv": "Entities for March,,,\n\n" + CSV + ",,,\n\n",
    "titled_abstract.csv": "Abstract\n" + CSV,
    "UPPER.CSV": CSV.replace("id,name,abstract", "ID, Name ,Abstract"),
    "upper.jsonl": JSONL.replace('"abstract"', '"Abstract"'),
    "joined.csv": CSV.replace("1.50", "id,name,abstract,concepts\n1.50"),
    "pandas.csv": CSV.replace("spy|cook", "\"['spy', 'cook']\""),
    "spaced.csv": CSV.replace("spy|cook", " spy | cook |"),
    "a.jsonl.gz": gzip.compress(JSONL.encode()),
    "a.jsonl.bz2": bz2.compress(JSONL.encode()),
    "a.csv.xz": lzma.compress(CSV.encode()),
    "a.csv.zst": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "a.tar.gz": archive("tar"),
    "a.zip": archive("zip"),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, name):
    found = read(tmp_path, name, FORMS[name])
    assert (rows(found), rejects(found)) == (ROWS, {})


@pytest.mark.parametrize("form", ["columns", "index", "split"])
def test_an_index_of_ids_in_json_is_kept(tmp_path, form):
    content = FRAME.assign(id=["Q1", "Q2"]).set_index("id").to_json(orient=form)
    assert [row[0] for row in rows(read(tmp_path, "a.json", content))] == ["Q1", "Q2"]


def test_parquet_ids_become_strings(tmp_path):
    columns = {
        "id": [2**62 + 1, None],
        "abstract": pa.array(["A.", None]).dictionary_encode(),
        "concepts": [["a"], None],
    }
    pq.write_table(pa.table(columns), tmp_path / "a.parquet")
    assert rows(records(tmp_path)) == [(str(2**62 + 1), None, "A.", ("a",)), ("text-402db780d8e197f7", None, None, ())]


def test_columns_can_be_mapped(tmp_path):
    columns = {"id": "qid", "abstract": "text", "concepts": "types"}
    found = read(tmp_path, "a.csv", "text,qid,types\nA cat.,Q1,x;y\n", columns=columns, concept_separator=";")
    assert rows(found) == [("Q1", None, "A cat.", ("x", "y"))]


def test_a_folder_is_read_in_order_without_its_notes(tmp_path):
    for name in ("b/a.jsonl", "a.jsonl", "_SUCCESS", ".hidden.jsonl", "README.md"):
        write_jsonl(tmp_path / name, [{"abstract": "A."}])
    assert [entity.source for entity in records(tmp_path)] == ["a.jsonl", "b/a.jsonl"]


def test_a_cut_escape_costs_one_line(tmp_path):
    lines = r'{"abstract": "A."}', r'{"abstract": "Kana Reef (\u30B ) is an atoll."}', r'{"abstract": "Caf\u00E9"}'
    first, bad, last = read(tmp_path, "a.jsonl.bz2", bz2.compress("\n".join(lines).encode()))
    assert (first.abstract, last.abstract) == ("A.", "Café")
    assert (bad.source, bad.line, bad.record) == ("a.jsonl.bz2", 2, lines[1])
    assert "escape" in bad.reason


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (b"[1]", "not a JSON object"),
        (b'{"abstract": 123}', "abstract is a number"),
        (b'{"abstract": ["a"]}', "abstract is a list"),
        (b'{"abstract": "a", "id": {}}', "id is a dict"),
        (b'{"abstract": "a", "concepts": [["a"]]}', "a concept is a list"),
        (b'{"abstract": "\\ud800"}', "not valid Unicode"),
        (b'{"abstract": "caf\xe9"}', "input.encoding"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"abstract": "' + b"a" * 2 * MAX_RECORD_CHARS + b'"}', "longer than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_json_line_is_a_reject(tmp_path, line, reason):
    found = read(tmp_path, "a.jsonl", b'{"abstract": "A."}\n' + line + b'\n{"abstract": "B."}\n')
    assert [(entity.line, entity.abstract) for entity in found[::2]] == [(1, "A."), (3, "B.")]
    assert reason in rejects(found)[2]


def test_a_stray_quote_or_comma_costs_one_row(tmp_path):
    text = 'id,abstract\n1,"never closed\n2,fine\n3,"two\nlines"\n4,one, too many\n5\n6,last\n'
    found = read(tmp_path, "a.csv", text)
    assert [(row[0], row[2]) for row in rows(found)] == [("2", "fine"), ("3", "two\nlines"), ("6", "last")]
    assert list(rejects(found)) == [2, 6, 7]


def test_quotes_in_plain_tsv_are_text(tmp_path):
    table = [('"Heroes"', '"Heroes" is a song.'), ("a", '"It opens a quote.'), ("b", 'It is 12"')]
    found = read(tmp_path, "a.tsv", "name\tabstract\n" + "".join(f"{a}\t{b}\n" for a, b in table))
    assert [row[1:3] for row in rows(found)] == table


@pytest.mark.parametrize(
    ("name", "content", "settings", "message"),
    [
        ("a.csv", "id,text\n1,a\n", {}, "no column 'abstract'. It has: 'id', 'text'"),
        ("a.csv", "id,text,kind\n1,a,abstract\n", {}, "no column 'abstract'"),
        ("a.csv", CSV, {"columns": {"id": "qid"}}, "no column 'qid'"),
        ("a.csv", "abstract,abstract\na,b\n", {}, "appears 2 times"),
        ("a.csv", CSV.encode("utf-16-le"), {}, "input.encoding=utf-16"),
        ("a.jsonl", '{"text": "a"}\n', {}, "no column 'abstract'"),
        ("a.json", '[\n\n{"abstract": "a"},\n]', {}, "not valid JSON at line 4"),
        ("a.json", '[["1", "a"]]', {}, "array of arrays"),
        ("a.json", '{"text": {"0": "a"}}', {}, "no column 'abstract'. It has: 'text'"),
        ("a.json", "[\n" + "[" * 100_000, {}, "JSON, but not a table"),
        ("a.jsonl.gz", gzip.compress(JSONL.encode())[:-20], {}, "Cannot read"),
        ("a.parquet", "not parquet", {}, "Cannot read"),
        ("a.xlsx", CSV, {}, "not an .xlsx workbook. If it is text, name it .csv"),
        ("a.xlsx", archive("zip"), {}, "Cannot read the workbook a.xlsx"),
        ("a.xlsx", workbook({"A": [["id", "text"]]}), {}, "no column 'abstract'. It has: 'id', 'text'"),
        ("a.ods", "", {}, "OpenDocument spreadsheet.*save it as .xlsx"),
        ("a.feather", "", {}, "Arrow.*to_parquet"),
        ("a.nt.gz", "", {}, "RDF.*kpce import"),
        ("a.csv", workbook({"A": [["abstract"]]}), {}, "a workbook.*Name it .xlsx"),
        ("a.jsonl", gzip.compress(JSONL.encode()), {}, "gzip. Add .gz"),
        ("a.dat", CSV, {}, "format of a.dat.*input.format"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_bad_file_gets_a_message_that_names_the_cause(tmp_path, name, content, settings, message):
    with pytest.raises(KpceError, match=message):
        read(tmp_path, name, content, **settings)


def test_another_encoding_is_a_setting(tmp_path):
    assert rows(read(tmp_path, "a.csv", CSV.encode("utf-16-be"), encoding="utf-16-be")) == ROWS


def test_a_workbook_is_read_from_each_sheet_that_has_the_header(tmp_path):
    first = [["March"], [], ["id", "abstract", "is_class"], [12.0, "One\nline_x000D_", True], [], [3, "B.", "maybe"]]
    sheets = {"Notes": [["Made in March"]], "A": first, "B": [["Abstract", "id"], ["C.", date(2020, 1, 2)]]}
    one, bad, two = read(tmp_path, "a.xlsx", workbook(sheets | {"hidden": [["abstract"], ["D."]]}))
    assert (one.id, one.abstract, one.is_class, one.source, one.line) == ("12", "One\nline\r", True, "a.xlsx/A", 4)
    assert (type(bad), bad.line, two.id) == (Reject, 6, "2020-01-02")


def test_a_workbooks_legend_errors_and_unsaved_formulas_give_no_entity(tmp_path):
    legend = [["id", "The id"], ["abstract", "The text"], ["concepts", "What it is"]]
    table = [["id", "abstract", "concepts", "size"], [1, "A.", "#N/A", "=LEN(B2)"], [2, "#REF!"], [3, "C.", "=B2"]]
    good, *bad = read(tmp_path, "a.xlsx", workbook({"Notes": legend, "A": [*table, [None, None, None, "=LEN(B5)"]]}))
    assert (good.id, good.concepts) == ("1", ())
    assert [it.reason.partition(",")[0] for it in bad] == ["abstract is #REF!", "concepts is a formula"]
    with pytest.raises(KpceError, match="'hidden', unhide"):
        read(tmp_path, "b.xlsx", workbook({"Notes": [], "hidden": table}))


def test_a_sheet_named_xlsx_is_a_workbook_of_plain_text(tmp_path):
    texts = ["=1+1", "'=2", "#N/A", "007", 'a\x01"b",\r\nc']
    sheet = to_csv([("abstract", "count"), *((text, 3) for text in texts)])
    content = as_named("a.XLSX", sheet)
    assert [from_cell(row[2]) for row in rows(read(tmp_path, "a.xlsx", content))] == texts
    first = openpyxl.load_workbook(tmp_path / "a.xlsx").active[2]
    assert [(cell.value, cell.data_type) for cell in first] == [("=1+1", "s"), (3, "n")]
    assert (as_named("a.xlsx", sheet), as_named("a.csv", sheet)) == (content, sheet)


def test_a_json_document_may_be_longer_than_a_record(tmp_path, monkeypatch):
    content = json.dumps([{"abstract": "a" * 2**20}] * 17 + [3])
    found = read(tmp_path, "a.json", content)
    assert (len(rows(found)), list(rejects(found))) == (17, [18])
    monkeypatch.setattr(documents, "MAX_DOCUMENT_CHARS", 2**20)
    with pytest.raises(KpceError, match=r"too large.*JSON Lines"):
        records(tmp_path / "a.json")


@pytest.mark.parametrize("header", ["entity_id,label,abstract,concept", "Entity ID,entityName,abstract,concept_list"])
def test_similar_columns_stand_in_for_missing_ones(tmp_path, caplog, header):
    content = CSV.replace("id,name,abstract,concepts", header)
    assert rows(read(tmp_path, "a.csv", content)) == ROWS
    assert all(repr(column) in caplog.text for column in header.split(",") if column != "abstract")
    assert not any(it.name or it.concepts or it.has_own_id for it in records(tmp_path, similar_columns=False))


def test_a_doubtful_column_is_named_and_not_used(tmp_path, caplog):
    [found] = read(tmp_path, "a.csv", "qid,title,abstract,types,year\nQ1,Bond,A spy.,spy,1953\n")
    assert (found.has_own_id, found.name, found.concepts) == (False, None, ())
    assert [message.split("'")[1] for message in caplog.messages] == ["qid", "title", "types"]


CASES = """array.json duckdb-list.csv excel-unicode.txt near-miss-columns.csv numpy-array.csv pandas-default.json
    pandas-set.csv pandas-tuple.csv postgres-array.csv"""


@pytest.mark.parametrize("name", CASES.split())
def test_the_shared_cases_give_their_four_entities(name):
    assert [(it.id, it.name, {*it.concepts}) for it in records(shared(f"cases/tables/{name}"))] == [
        ("Q1", "Louisa May Alcott", {"human", "writer"}),
        ("Q2", "Porto", {"city"}),
        ("Q3", "Oder", {"king's river", "river"}),
        ("Q4", "Jaws", {"film"}),
    ]


@pytest.mark.parametrize("header", ["id,name,abstract,concepts", "entity_id,label,abstract,concept"])
def test_an_import_merges_a_row_for_each_concept(tmp_path, header):
    (file := tmp_path / "a.csv").write_text(f"{header}\n1,Bond,A spy.,spy|human\n1,Bond,A spy.,cook\n")
    kpce_ray.import_dumps(file, tmp_path / "out", settings=[IN_PROCESS])
    assert [(it.id, it.name, {*it.concepts}) for it in records(tmp_path / "out")] == [
        ("1", "Bond", {"spy", "human", "cook"})
    ]


cells = st.text(st.sampled_from("ab 0é中𠮷,;|\"'\\\n\r\u2028\x85"), min_size=1, max_size=12).filter(str.strip)


@given(st.lists(st.tuples(cells, cells, cells), min_size=1, max_size=6), st.sampled_from([",", ";", "\t", "json"]))
def test_any_text_survives_a_round_trip(tmp_path_factory, table, form):
    header = ("id", "name", "abstract")
    if form == "json":
        name = "a.jsonl"
        content = "".join(json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False) + "\n" for row in table)
    else:
        name, content = "a.csv", delimited(form, [header, *table])
    found = read(tmp_path_factory.mktemp("trip"), name, content)
    assert [row[:3] for row in rows(found)] == table


@given(st.lists(st.binary(max_size=20).filter(lambda line: b"\n" not in line and b"\r" not in line), max_size=8))
def test_every_line_is_accounted_for(tmp_path_factory, lines):
    content = b"\n".join([b'{"abstract": "A."}', *(b"{" + line for line in lines)])
    found = read(tmp_path_factory.mktemp("junk"), "a.jsonl", content)
    assert [record.line for record in found] == list(range(1, len(lines) + 2))
