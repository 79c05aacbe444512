"""`kpce import`, on model-written files and on real downloads."""

import bz2
import gzip
import json
import tarfile
from dataclasses import asdict

import pyarrow.parquet as pq
import pytest
from concept_helpers import page, write_wiki
from helpers import IN_PROCESS, ON_RAY, records, shared, table, write_jsonl

from kpce_ray import KpceError
from kpce_ray.api.importing import import_dumps
from kpce_ray.config import InputSettings
from kpce_ray.storage.files import write_bytes
from kpce_ray.tables.classes import read_classes
from kpce_ray.tables.scratch import scratch

LUME, ONTOLOGY = "http://dbpedia.org/resource/Lume", "http://dbpedia.org/ontology/"
TYPE, RDFS = "<http://www.w3.org/1999/02/22-rdf-syntax-ns#type>", "http://www.w3.org/2000/01/rdf-schema#"
TEXT = 'Lume is a "port" town.'
LITERAL = f"{json.dumps(TEXT)}@en"
TYPES = f"<{LUME}> {TYPE} <{ONTOLOGY}PopulatedPlace> .\n<{LUME}> {TYPE} <http://www.w3.org/2002/07/owl#Thing> .\n"


@pytest.fixture
def imported(tmp_path):
    def run(*files, language=None, out=tmp_path / "out", settings=IN_PROCESS):
        card = asdict(import_dumps(files, out, language=language, settings=settings, overwrite=True).manifest)
        return {it.id: (it.name, it.abstract, [*it.concepts]) for it in records(out)}, card

    return run


def put(file, text):
    write_bytes(file, text.encode())
    return file


@pytest.mark.parametrize(
    "abstracts",
    [
        f"<{LUME}> <http://dbpedia.org/property/abstract> {LITERAL} .\n",
        f'<{LUME}> <{RDFS}comment> "Short."@en .\r\n<{LUME}> <{ONTOLOGY}abstract> {LITERAL} .\r\n',
        f'\ufeff# started\n<{LUME}> <{RDFS}comment> {LITERAL} .\n\n<{LUME}> <{RDFS}comment> "Eine Stadt."@de .',
        f'@prefix dbo: <{ONTOLOGY}> .\n<{LUME}>\n  dbo:abstract """{TEXT}"""@en ;\n  dbo:area 3 .\n',
    ],
    ids=["3.4", "long and short", "languages", "turtle"],
)
def test_dbpedias_abstracts_join_its_types(imported, tmp_path, abstracts):
    rows, card = imported(put(tmp_path / "a.ttl", abstracts), put(tmp_path / "types.nt", TYPES))
    assert rows == {LUME: ("Lume", TEXT, ["populated place"])}
    assert (card["rejects"], card["aside"], card["profile"]["with_concepts"]) == (0, {}, 1)


def test_a_bad_line_is_a_reject_in_any_archive_and_store(shared_ray, imported, tmp_path, store):
    lines = f'<{LUME}> <broken\n<{LUME}> <{RDFS}comment> {LITERAL} .\n<{LUME}_2> <{RDFS}comment> "\xff"@en .\n'
    (tmp_path / "a.nt").write_bytes(lines.encode("latin-1"))
    with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "a.nt", "dump/a.nt")
    write_bytes(store / "in/a.tar.gz", (tmp_path / "a.tar.gz").read_bytes())
    write_bytes(store / "in/types.nt.bz2", bz2.compress(TYPES.encode()))
    rows, card = imported(store / "in", out=store / "out", settings=ON_RAY)
    assert rows == {LUME: ("Lume", TEXT, ["populated place"])}
    assert [row["line"] for row in table(store / "out/_import", "rejects")] == [1, 3]
    assert (card["records"], card["rejects"]) == (5, 2)


def item(key, label, title=None, **claims):
    def claim(value):
        snak = {"snaktype": "value", "datavalue": {"type": "wikibase-entityid", "value": {"id": value}}}
        return [{"rank": "normal", "mainsnak": snak}]

    return {
        "id": key,
        "labels": {"en": {"language": "en", "value": label}},
        "aliases": {"en": [{"language": "en", "value": f"old {label}"}]},
        "sitelinks": {"enwiki": {"title": title}} if title else {},
        "claims": {name: claim(value) for name, value in claims.items()},
    }


def test_a_wikis_leads_join_wikidata_and_other_pages_are_set_aside(imported, tmp_path):
    lead = "{{Infobox|a=b}}\n:''For others, see [[Orsa]].''\n'''Orsa''' {{IPA|x}}, of Lume, was a [[painter]].\n"
    wiki = write_wiki(
        tmp_path / "wiki.xml",
        page("Orsa (painter)", f"{lead}== Life ==\nShe left."),
        page("Veltri", "#REDIRECT [[Orsa (painter)]]", 2, "Orsa (painter)"),
        page("List of towns", "Lume is one.", 3),
        page("Orsa", "Orsa is a name.\n{{disambiguation}}", 4),
        page("Lume", "Lume is a town.", 5),
    )
    items = [item("Q1", "Orsa", "Orsa (painter)", P31="Q5", P106="Q2"), item("Q2", "painter", P279="Q3")]
    items += [item("Q3", "artist"), item("Q5", "human")]
    dump = "[\n" + ",\n".join(map(json.dumps, items)) + "\n]"
    (tmp_path / "all.json.gz").write_bytes(gzip.compress(dump.encode()))
    rows, card = imported(wiki, tmp_path / "all.json.gz")
    assert rows.pop("Q1") == ("Orsa", "Orsa, of Lume, was a painter.", ["human", "painter"])
    assert rows == {"enwiki:Lume": ("Lume", "Lume is a town.", [])}
    assert card["aside"] == {"redirect": 1, "list": 1, "disambiguation page": 1}
    classes = {it.id: it for it in read_classes(tmp_path / "out", InputSettings())}
    assert classes["Q2"] == ("Q2", "painter", ["old painter"], ["Q3"], None, True, 1)


def test_the_rows_of_one_abstract_in_kpces_tsv_are_one_entity(imported, tmp_path):
    english = put(tmp_path / "en.tsv", f"{TEXT}\t4\t1\tport\tplace\nbroken\n{TEXT}\t5\t1\ttown\tplace\n")
    rows, card = imported(english)
    assert ([*rows.values()], card["rejects"]) == ([(None, TEXT, ["port", "town"])], 1)
    rows, _ = imported(put(tmp_path / "zh.tsv", "青山是小说\t0,0,0,1,0\t0,0,0,0,1\t书\n"))
    assert [*rows.values()] == [(None, "青山是小说", ["小说"])]


def test_a_language_is_chosen_and_an_empty_import_says_why(imported, tmp_path):
    file = put(tmp_path / "a.nt", f'<{LUME}> <{RDFS}comment> "Eine Stadt."@de .\n')
    assert imported(file)[1]["chosen_language"] == "de"
    with pytest.raises(KpceError, match="1 abstracts are in 'de'"):
        imported(file, language="EN")
    assert [it.abstract for it in records(tmp_path / "out")] == ["Eine Stadt."]
    with pytest.raises(KpceError, match="only types"):
        imported(put(tmp_path / "types.nt", TYPES))


def test_a_second_text_for_one_id_is_kept_aside(imported, tmp_path):
    file = write_jsonl(tmp_path / "a.jsonl", [{"id": "007", "abstract": text} for text in ("A spy.", "A film, too.")])
    assert imported(file)[0] == {"007": (None, "A film, too.", [])}
    assert [row["record"] for row in table(tmp_path / "out/_import", "aside")] == ["007\tA spy."]


@pytest.mark.parametrize(
    ("path", "count", "key", "opening"),
    [
        ("dbpedia", 22, "http://dbpedia.org/resource/%21_%28album%29", "! is an album by"),
        ("cndbpedia", 38, "!DOCTYPE", "！文档类型"),
        ("wikidata_json", 119, "Q1044", "republic in West Africa"),
        ("wikidata_nt", 9, "Q23", "first President"),
        ("mediawiki/minidump_en.xml.bz2", 23, "enwiki:Dahlak SC", "Dahlak is an Eritrean football club"),
        ("mediawiki/minidump_zh.xml.bz2", 1, "zhwiki:柏林", "柏林（Berlin）是德意志联邦共和国"),
        ("wikiextractor/wiki_00", 25, "enwiki:Alabama", "Alabama is a state"),
        ("wikiextractor/wiki_00.json", 25, "enwiki:Alabama", "Alabama is a state"),
        ("wikimedia_enterprise", 1, "Q9482", "Squirrels are"),
    ],
)
def test_real_downloads(imported, path, count, key, opening):
    rows, card = imported(shared(f"data/raw/{path}"))
    assert (len(rows), card["rejects"], rows[key][1][: len(opening)]) == (count, 0, opening)
    assert not [text for _, text, _ in rows.values() if any(mark in text for mark in ("{{", "[[", "</", "'''"))]


def test_a_sorted_query_streams_in_order():
    with scratch() as db:
        ids = [row["id"] for row in db.rows("SELECT md5(range::VARCHAR) AS id FROM range(300000) ORDER BY id")]
    assert (len(ids), ids == sorted(ids)) == (300_000, True)


def test_each_known_edge_keeps_its_kind(imported, tmp_path):
    rows = [{"id": key, "abstract": "It is old."} for key in ("Q1", "Q2", "Q3", "Q4")]
    edges = "entity,relation,concept\nQ1,P31,a\nQ1,subclass of,b\nQ2,P31|P279,a\nQ3,P106,Q4\n"
    labels = put(tmp_path / "labels.csv", "id,label\nQ4,poet\n")
    imported(write_jsonl(tmp_path / "a.jsonl", rows), put(tmp_path / "isa.csv", edges), labels)
    assert [(it.concepts, it.instance_of, it.subclass_of, it.is_class) for it in records(tmp_path / "out")] == [
        (("a", "b"), ("a",), ("b",), True),
        (("a",), (), (), None),
        (("poet",), ("poet",), (), None),
        ((), (), (), True),
    ]


def test_each_source_gives_the_ids_of_its_concepts(imported, tmp_path):
    items = [item("Q1", "Orsa", P31="Q5", P106="Q2", P279="Q9"), item("Q2", "painter"), item("Q5", "human")]
    rows = [{"id": "Q1", "abstract": "She paints."}, {"id": "b", "abstract": "A bass.", "concept_ids": ["fish/1"]}]
    dbpedia = put(tmp_path / "a.nt", f"{TYPES}<{LUME}> <{RDFS}comment> {LITERAL} .\n")
    imported(write_jsonl(tmp_path / "items.json", items), write_jsonl(tmp_path / "rows.jsonl", rows), dbpedia)
    found = {it.id: it.concept_ids for it in records(tmp_path / "out")}
    assert found == {"Q1": ("Q5", "Q2"), "b": ("fish/1",), LUME: (f"{ONTOLOGY}PopulatedPlace",)}


def test_an_import_of_format_2_opens_and_stays_until_it_is_overwritten(tmp_path):
    file, out = put(tmp_path / "a.nt", f"{TYPES}<{LUME}> <{RDFS}comment> {LITERAL} .\n"), tmp_path / "out"
    card = asdict(import_dumps(file, out, settings=IN_PROCESS).manifest)
    put(out / "_import/import.json", json.dumps(card | {"format_version": 2}))
    pq.write_table(pq.read_table(part := out / "part-00000.parquet").drop(["concept_ids", "language"]), part)
    for overwrite, version, ids in [(False, 2, ()), (True, 4, (f"{ONTOLOGY}PopulatedPlace",))]:
        assert import_dumps(file, out, settings=IN_PROCESS, overwrite=overwrite).manifest.format_version == version
        assert [(it.concepts, it.concept_ids) for it in records(out)] == [(("populated place",), ids)]


def test_merged_items_go_under_their_last_id(imported, tmp_path):
    def triple(subject, predicate, value):
        terms = (f"<http://www.wikidata.org/entity/{it}>" if it[0] == "Q" else it for it in (subject, value))
        return f"{next(terms)} <{predicate}> {next(terms)} .\n"

    same = "http://www.w3.org/2002/07/owl#sameAs"
    lines = [triple(old, same, new) for old, new in map(str.split, ["Q1 Q2", "Q2 Q3", "Q10 Q11", "Q20 Q21", "Q21 Q20"])]
    lines += [triple("<https://en.wikipedia.org/wiki/Brack_Light>", "http://schema.org/about", "Q1")]
    lines += [
        triple("Q3", "http://www.wikidata.org/prop/direct/P31", "Q10"),
        triple("Q11", f"{RDFS}label", '"tower"@en'),
    ]
    imported(
        write_wiki(tmp_path / "wiki.xml", page("Brack Light", "It is tall.")), put(tmp_path / "a.nt", "".join(lines))
    )
    [found] = records(tmp_path / "out")
    assert (found.id, found.former_ids, found.instance_of) == ("Q3", ("Q1", "Q2"), ("tower",))
    assert found.url == "https://en.wikipedia.org/wiki/Brack_Light"
    assert [(it.id, it.aliases) for it in read_classes(tmp_path / "out", InputSettings())] == [("Q11", ["Q10"])]
