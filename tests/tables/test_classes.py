"""Classes from ontologies and tables. The samples are invented and model-written."""

import gzip

import pytest
from helpers import shared
from ontology_helpers import BIRDS_OBO, OBO, PREFIXES, ZOO, birds, put

from kpce_ray import KpceError
from kpce_ray.config import InputSettings
from kpce_ray.tables.classes import read_classes
from kpce_ray.tables.dumps import chunks
from kpce_ray.tables.hierarchy import Class, check_hierarchy

SPACES = (
    'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:rdfs="http://www.w3.org/2000/01/rdf-schema#" '
    'xmlns:owl="http://www.w3.org/2002/07/owl#"'
)


def read(file, language=None, **settings):
    return {it.id.removeprefix(ZOO): it for it in read_classes(file, InputSettings(**settings), language)}


def xml(label, prolog="", about=f"{ZOO}a"):
    term = f'<owl:Class rdf:about="{about}"><rdfs:label>{label}</rdfs:label></owl:Class>'
    return f"{prolog}\n<rdf:RDF {SPACES}>\n{term}\n</rdf:RDF>"


@pytest.mark.parametrize("suffix", ["obo", "ttl", "nt", "owl"])
def test_every_format_gives_the_same_classes_however_it_is_cut(tmp_path, suffix, caplog, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CHARS", 1)
    found = read(birds(tmp_path, suffix), "en")
    assert {key: (it.label, it.parents) for key, it in found.items()} == {
        "Animal": ("animal", []),
        "BRD:1": ("bird", [f"{ZOO}Animal"]),
        "BRD:2": ("tarn gull {grey} form", ["BRD:1"]),
        "BRD:5": ("tarn", ["ENVO:00000020"]),
        "BRD:6": ("scavenger", ["BRD:1"]),
        "ENVO:00000020": ("ENVO:00000020", []),
    }
    assert found["BRD:1"].description == 'An animal with "feathers".'
    assert [it for it in found["BRD:1"].aliases if OBO not in it] == ["BRD:10", "BRD:3", "fowl"]
    assert (found["BRD:2"].aliases, found["BRD:2"].instances) == ([f"{OBO}BRD_2", "tarnie"], 1)
    [warning] = caplog.messages
    assert "classes: ENVO:00000020 (a parent of BRD:5)." in warning


def test_a_compressed_ontology_from_windows_is_read_from_any_store(tmp_path, store):
    saved = ("\ufeff" + "! A licence.\n" * 30 + BIRDS_OBO).replace("\n", "\r\n")
    assert read(put(store / "BIRDS.OBO.GZ", gzip.compress(saved.encode()))) == read(birds(tmp_path, "obo"))


def test_the_real_sample_is_the_same_as_obo_and_as_owl():
    obo, owl = (read(shared(f"data/raw/ontologies/tick-borne_infectious_disease.{it}")) for it in ("obo", "owl"))
    assert (obo == owl, len(obo), obo["DOID:0050025"].parents) == (True, 34, ["DOID:10242"])


def test_skos_has_parents_both_ways_and_labels_by_language(tmp_path):
    terms = """
        :c1 a skos:Concept ; skos:prefLabel "boat"@en-GB, "bateau"@fr ; skos:altLabel "craft"@en, "nef"@fr ;
          skos:narrower :c2 ; skos:definition '''It floats.
        # Mostly.'''@en .
        :c2 skos:prefLabel "punt", "barque"@fr .
        :c3 skos:broader :c1 ; skos:prefLabel "Kahn"@de .
        :SeaKayak skos:broader :c1 ; skos:prefLabel "Seekajak"@de .
    """
    file = put(tmp_path / "boats.txt", "# A licence.\n" * 30 + PREFIXES + terms)
    english, french = read(file), read(file, "FR")
    assert [it.label for it in english.values()] == ["sea kayak", "boat", "punt", "Kahn"]
    assert [it.parents for it in english.values()] == [[f"{ZOO}c1"], [], [f"{ZOO}c1"], [f"{ZOO}c1"]]
    assert (english["c1"].aliases, english["c1"].description) == (["craft"], "It floats.\n        # Mostly.")
    assert (french["c1"].label, french["c1"].aliases, french["c2"].label) == ("bateau", ["nef"], "barque")
    assert read(put(file, f'{PREFIXES}:Boat a owl:Class ; rdfs:label "bateau"@fr .'))["Boat"].label == "bateau"


def test_a_folders_files_are_joined_and_keep_their_blank_nodes_apart(tmp_path, caplog):
    for child, parent in ["ab", "bc"]:
        terms = f":{child} a owl:Class ; owl:equivalentClass _:x . _:x owl:intersectionOf ( :{parent} ) ."
        put(tmp_path / f"{child}.ttl", f"{PREFIXES}{terms} :c a owl:Class .")
    assert ([it.parents for it in read(tmp_path).values()], caplog.messages) == ([[f"{ZOO}b"], [f"{ZOO}c"], []], [])
    put(tmp_path / "more.csv", "id,label\nd,dog\n")
    with pytest.raises(KpceError, match=r"a\.ttl is Turtle, but more\.csv is a table"):
        read(tmp_path)


def test_no_term_that_is_in_use_is_lost(tmp_path):
    terms = """
        :old a owl:Class ; owl:deprecated true ; rdfs:subClassOf <http://www.w3.org/ns/prov#Agent> .
        :kept rdfs:subClassOf :old ; in:hasAlternativeId "http://zoo.example/terms#live" .
        :live a rdfs:Class, owl:ObjectProperty .
    """
    found = read(put(tmp_path / "a.ttl", PREFIXES + terms))
    assert [it.label for it in found.values()] == ["agent", "kept", "live", "old"]
    assert found["old"].parents == ["http://www.w3.org/ns/prov#Agent"]


@pytest.mark.parametrize(
    ("declared", "setting"), [("ISO-8859-1", "utf-8-sig"), ("ISO-8859-1", "latin-1"), ("UTF-16",) * 2]
)
def test_xml_has_entities_and_encodings(tmp_path, declared, setting):
    prolog = f"\n<?xml version='1.0' encoding='{declared}'?>\n<!DOCTYPE rdf:RDF [<!ENTITY zoo '{ZOO}'>]>"
    file = put(tmp_path / "a.rdf", xml("café &amp; &lt;bar>", prolog, "&zoo;a").encode(declared))
    assert read(file, encoding=setting)["a"].label == "café & <bar>"


LAUGHS = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
MANY = "".join(f'<!ENTITY e{n} "">' for n in range(1001))
REFUSED = {
    "entities expand to over 100 times": xml("&e9;", f"<!DOCTYPE r [{LAUGHS}]>"),
    "more than 1,000 XML entities": xml("a", f"<!DOCTYPE r [{MANY}]>"),
    "kpce fetches none": xml("&e;", '<!DOCTYPE r [<!ENTITY e SYSTEM "other.txt">]>'),
    "external DTD": xml("a", '<!DOCTYPE r SYSTEM "other.dtd">'),
    "nested more than 1,000 deep": xml("<owl:Class><rdfs:subClassOf>" * 600),
    "no element found: line 4": xml("a").removesuffix("</rdf:RDF>"),
    "is OWL/XML.*robot convert": f'<?xml version="1.0"?>\n<Ontology xmlns="http://www.w3.org/2002/07/owl#" {SPACES}/>',
    "is OWL's functional syntax": f"Prefix(:=<{ZOO}>)\nOntology(<{ZOO}>\n)",
    "is OWL's Manchester syntax": f"Prefix: : <{ZOO}>\nClass: Bird\n",
    "is OBO Graph JSON": '{\n  "graphs" : [ {\n "nodes" : [] } ] }',
    "is JSON-LD": '[ {\n "@id" : "a" } ]',
    "is a web page": "<!doctype html>\n<p>Not found",
    "its root is <feed>": '<?xml version="1.0"?><feed/>',
    r"Cannot tell the format of a\.owl, which starts with 'birds": "birds and more",
    "set input.encoding=utf-16": BIRDS_OBO.encode("utf-16-le"),
    "line 4: invalid OBO at 'is a: BRD:1'": "[Term]\nid: BRD:1\n\n[Term]\nid: BRD:2\nis a: BRD:1\n",
    "line 1: invalid OBO: the stanza has no id": "[Term]\nname: bird\n",
    "line 7: invalid Turtle": f"{PREFIXES}:a a unknown:Class .\n",
    "has no rows or terms": "format-version: 1.2\n",
    "has no owl:Class.*run `kpce import`": f"{PREFIXES}:pip a :Bird .\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_file_that_cannot_be_read_is_named_with_its_cause(tmp_path, message):
    with pytest.raises(KpceError, match=message):
        read(put(tmp_path / "a.owl", REFUSED[message]))


def test_a_table_keeps_its_cycles_and_missing_parents_and_names_them(tmp_path, caplog):
    rows = "Ontology: mine\nid,label,parents\na,ant,b\nb,bee,a|lost\nc,cat,c\nd,dog,a\n"
    assert [it.parents for it in read(put(tmp_path / "a.csv", rows)).values()] == [["b"], ["a", "lost"], ["c"], ["a"]]
    missing, cycles = caplog.messages
    assert "classes: lost (a parent of b)." in missing
    assert {*cycles.partition("cycle: ")[2].partition(".")[0].split("; ")} == {"a, b", "c"}


def test_a_class_with_several_rows_is_refused(tmp_path):
    with pytest.raises(KpceError, match="The class 'b' has several rows"):
        read(put(tmp_path / "a.csv", "id,label,parents\na,ant,b\nb,bee,\nb,honey bee,\n"))


def test_a_deep_hierarchy_is_checked_without_recursion(caplog):
    chain = [Class(f"c{n}", None, [], [f"c{n + 1}"] * 2, None, False, 0) for n in range(50_000)]
    check_hierarchy([*chain, last := Class("c50000", None, [], [], None, False, 0)])
    assert not caplog.messages
    check_hierarchy([*chain, last._replace(parents=["c0"])])
    assert "c8, c9, and 49,991 more." in caplog.text
