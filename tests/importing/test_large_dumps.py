"""Imports that are divided, interrupted or cannot be joined. The samples are model-written and invented."""

import bz2
import gzip
import random
import tarfile
import zipfile

import pytest
from concept_helpers import page, write_sql, write_wiki
from helpers import IN_PROCESS, Crash, crash, once, records, table, write_jsonl

from kpce_ray import KpceError, import_dumps
from kpce_ray.cli.progress import show_progress
from kpce_ray.importing import job
from kpce_ray.records import Bytes
from kpce_ray.storage.files import list_files, write_bytes
from kpce_ray.tables.dumps import chunks, unpacking

READING = "Reading records"
ITEM, LUME = "<http://www.wikidata.org/entity/Q4>", "<http://dbpedia.org/resource/Lume>"
TRUTHY = f"{ITEM} <http://www.wikidata.org/prop/direct/P31> <http://www.wikidata.org/entity/Q5> .\n"
TRUTHY += '<http://www.wikidata.org/entity/Q5> <http://www.w3.org/2000/01/rdf-schema#label> "town"@en .\n'
PROPS = "page_props", "pp_page pp_propname pp_value"


def many_pages(folder, padding=""):
    found = [page(f"P{n}", f"P{n} is a town.\n== More ==\n{padding}", n) for n in range(60)]
    found[40], found[50] = page("Deep", "{{a|" * 200), page("Old", "#REDIRECT [[P1]]", 50, "P1")
    content = write_wiki(folder / "written.xml", *found).read_bytes()
    return content, [content[: content.index(it)].count(b"\n") for it in (b"<title>Deep", b"<title>Old")]


def assert_whole(out, lines):
    assert [it.abstract for it in records(out)] == sorted(f"P{n} is a town." for n in range(60) if n not in (40, 50))
    assert [row["line"] for name in ("rejects", "aside") for row in table(out / "_import", name)] == lines
    assert not [name for name in list_files(out) if name.startswith("_work")]


@pytest.mark.parametrize(("name", "pack"), [("a.xml", bytes), ("a.xml.gz", gzip.compress)])
def test_an_interrupted_import_parses_no_page_twice(tmp_path, monkeypatch, name, pack):
    monkeypatch.setattr(unpacking, "UNIT_BYTES", 300)
    monkeypatch.setattr(chunks, "CHUNK_CHARS", 1000)
    parsed, scan, (content, lines) = [], job.scan, many_pages(tmp_path)

    def counted(chunk, language, wikis):
        if len(parsed) > 30 and not watch.seen:
            crash()
        parsed.extend(chunk.records)
        return scan(chunk, language)

    monkeypatch.setattr(job, "scan", counted)
    (file := tmp_path / name).write_bytes(pack(content))
    out, watch, size = tmp_path / "out", once(None, 0, None), file.stat().st_size
    with pytest.raises(Crash):
        import_dumps(file, out, settings=IN_PROCESS)
    manifest = import_dumps(file, out, settings=IN_PROCESS, on_progress=watch).manifest
    assert (len(parsed), manifest.records, watch.seen[0][1] > 0) == (60, 60, True)
    assert (READING, size, size) in watch.seen
    assert_whole(out, lines)


@pytest.mark.parametrize("on_s3", [False, True])
def test_an_interrupted_import_goes_on_in_the_middle_of_an_archive(tmp_path, monkeypatch, request, on_s3):
    monkeypatch.setattr(unpacking, "UNIT_BYTES", 300)
    monkeypatch.setattr(chunks, "CHUNK_CHARS", 500)
    folder, (_, lines) = request.getfixturevalue("bucket") if on_s3 else tmp_path, many_pages(tmp_path)
    with tarfile.open(tmp_path / "made", "w:gz") as archive:
        archive.add(tmp_path / "written.xml", "a.xml")
    write_bytes(folder / "a.tar.gz", (tmp_path / "made").read_bytes())
    cut, chunks_of, stops_at = [], chunks.InputFile.chunks_of, [12]

    def counted(self, name, form, records, number, *limit):
        for chunk in chunks_of(self, name, form, records, number, *limit):
            if not limit and [len(cut)] == stops_at:
                crash()
            cut.extend([] if limit else [chunk.name])
            yield chunk

    monkeypatch.setattr(chunks.InputFile, "chunks_of", counted)
    settings = [IN_PROCESS, "recovery.save_seconds=0"]
    with pytest.raises(Crash):
        import_dumps(folder / "a.tar.gz", folder / "out", settings=settings)
    stops_at.clear()
    import_dumps(folder / "a.tar.gz", folder / "out", settings=settings)
    assert (cut[12], len(cut) > 14) == (cut[10], True)
    assert_whole(folder / "out", lines)


def test_workers_share_one_file_on_s3(shared_ray, tmp_path, bucket):
    content, lines = many_pages(tmp_path, random.Random(0).randbytes(25_000).hex())
    write_bytes(bucket / "b.xml.bz2", bz2.compress(content, 1))
    import_dumps(bucket / "b.xml.bz2", bucket / "out", on_progress=(watch := once(None, 0, None)))
    assert_whole(bucket / "out", lines)
    assert sum(stage == READING for stage, *_ in watch.seen) > 3


def test_progress_shows_bytes(capfd):
    with show_progress() as on_progress:
        for done in (0, 10**9, 2 * 10**9):
            on_progress(READING, done, Bytes(2 * 10**9))
    assert "2.0 GB/2.0 GB" in (shown := capfd.readouterr().err) and "B/s" in shown


@pytest.fixture
def files(tmp_path):
    (tmp_path / "truthy.nt").write_text(TRUTHY)
    (tmp_path / "abstracts.nt").write_text(f'{LUME} <http://dbpedia.org/ontology/abstract> "It is."@en .\n')
    (tmp_path / "titles.csv").write_text("entity,concept\nLume,town\n")
    write_wiki(tmp_path / "wiki.xml", page("Lume", "It is.", 4))
    write_sql(tmp_path / "props.sql", *PROPS, "(4,'wikibase_item','Q4')")
    write_sql(tmp_path / "de.sql", *PROPS, "(4,'wikibase_item','Q4')", "dewiki")
    write_sql(tmp_path / "page.sql", "page", "page_id page_namespace page_title", "(4,0,'Lume')")
    claims = {"P31": [{"mainsnak": {"snaktype": "value", "datavalue": {"value": {"id": "Q5"}}}}]}
    write_jsonl(tmp_path / "unlinked.json", [{"id": "Q4", "claims": claims}])
    return lambda names: [tmp_path / name for name in names.split()]


@pytest.mark.parametrize(
    ("names", "advice"),
    [
        ("wiki.xml truthy.nt", "truthy dump has none at all. Add enwiki-latest-page_props.sql.gz, or"),
        ("wiki.xml unlinked.json page.sql", "Add enwiki-latest-page_props.sql.gz, or"),
        ("abstracts.nt truthy.nt", "Add enwiki-latest-page.sql.gz and enwiki-latest-page_props.sql.gz"),
        ("abstracts.nt props.sql", "Add enwiki-latest-page.sql.gz."),
        ("wiki.xml de.sql", "Give the files of one wiki"),
        ("wiki.xml titles.csv", "Give both the same ids"),
    ],
)
def test_files_that_cannot_be_joined_are_refused_before_any_work(files, tmp_path, names, advice):
    with pytest.raises(KpceError, match=f"cannot be joined.*{advice}"):
        import_dumps(files(names), tmp_path / "out", settings=IN_PROCESS)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("names", ["wiki.xml truthy.nt props.sql", "abstracts.nt truthy.nt props.sql page.sql"])
def test_the_files_that_the_message_names_do_join(files, tmp_path, names):
    import_dumps(files(names), tmp_path / "out", settings=IN_PROCESS)
    assert [(it.id, it.concepts) for it in records(tmp_path / "out")] == [("Q4", ("town",))]


def test_any_wiki_joins_wikidata_by_its_own_sitelinks(tmp_path):
    wiki = write_wiki(tmp_path / "a.xml", page("Lume", "Lume is a town."), wiki="simplewiki")
    items = write_jsonl(
        tmp_path / "b.json", [{"id": "Q4", "claims": {}, "sitelinks": {"simplewiki": {"title": "Lume"}}}]
    )
    import_dumps([wiki, items], tmp_path / "out", settings=IN_PROCESS)
    assert [it.id for it in records(tmp_path / "out")] == ["Q4"]


def test_a_zip_of_one_file_does_not_turn_off_the_check(files, tmp_path):
    wiki, truthy = files("wiki.xml truthy.nt")
    with zipfile.ZipFile(tmp_path / "wiki.zip", "w") as archive:
        archive.write(wiki, wiki.name)
    with pytest.raises(KpceError, match="cannot be joined"):
        import_dumps([tmp_path / "wiki.zip", truthy], tmp_path / "out", settings=IN_PROCESS)


def test_page_props_says_which_pages_are_ambiguous(tmp_path):
    odd = "It is. {{Odd disambiguation}}"
    wiki = write_wiki(tmp_path / "a.xml", page("A", "There are two.", 1), page("B", odd, 2), page("C", odd, 3))
    props = write_sql(tmp_path / "b.sql", *PROPS, "(1,'disambiguation',''),(2,'wikibase_item','Q2')")
    manifest = import_dumps([wiki, props], tmp_path / "out", settings=IN_PROCESS).manifest
    assert ([it.name for it in records(tmp_path / "out")], manifest.aside) == (["B"], {"disambiguation page": 2})
