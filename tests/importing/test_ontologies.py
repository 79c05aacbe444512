"""Ontologies from `kpce import` to an export. Apart from the shared files, the samples are model-written."""

from dataclasses import replace

import pytest
from graph_helpers import export, link, run, stating, write_output
from helpers import IN_PROCESS, records, shared, table, write_jsonl
from ontology_helpers import OBO, PREFIXES, ZOO, birds, put

from kpce_ray import KpceError
from kpce_ray.api.importing import import_dumps
from kpce_ray.config import InputSettings
from kpce_ray.tables.classes import read_classes

SUBCLASS = "<http://www.w3.org/2000/01/rdf-schema#subClassOf>"


def imported(files, out, **options):
    import_dumps(files, out, settings=IN_PROCESS, **options)
    return {it.id: it for it in records(out)}


@pytest.mark.parametrize("suffix", ["obo", "ttl", "owl"])
def test_terms_with_definitions_become_entities(tmp_path, suffix):
    found = imported(file := birds(tmp_path, suffix), out := tmp_path / "out")
    assert [(it.id, it.name, it.is_class, it.subclass_of, it.instance_of, it.concept_ids) for it in found.values()] == [
        ("BRD:1", "bird", True, ("animal",), (), (f"{ZOO}Animal",)),
        ("BRD:2", "tarn gull {grey} form", True, ("bird",), (), ("BRD:1",)),
        (f"{ZOO}pip", "Pip", None, (), ("tarn gull {grey} form",), ("BRD:2",)),
    ]
    assert found["BRD:1"].abstract == 'An animal with "feathers".'
    assert {"BRD:10", "BRD:3", f"{OBO}BRD_1"} <= {*found["BRD:1"].former_ids}
    assert [it["record"] for it in table(out / "_import", "aside") if "obsolete" in it["reason"]] == ["BRD:3", "BRD:4"]
    assert [*read_classes(out, InputSettings())] == [*read_classes(file, InputSettings())]


def test_the_real_sample_gives_the_same_entities_as_obo_and_as_owl(tmp_path):
    files = (shared(f"data/raw/ontologies/tick-borne_infectious_disease.{it}") for it in ("obo", "owl"))
    obo, owl = (imported(file, tmp_path / file.suffix[1:]) for file in files)
    assert [{it.language for it in found.values()} for found in (obo, owl)] == [{None}, {"en"}]  # OBO has no tags.
    owl = {key: replace(it, language=None) for key, it in owl.items()}
    assert (obo == owl, len(obo), {it.is_class for it in obo.values()}) == (True, 34, {True})
    assert (obo["DOID:0050026"].subclass_of, obo["DOID:0050026"].former_ids) == (("ehrlichiosis",), ("DOID:14091",))


def test_definitions_do_not_displace_other_texts(tmp_path):
    rows = write_jsonl(tmp_path / "a.jsonl", [{"id": "Q1", "description": "a town"}])
    assert imported([rows, birds(tmp_path, "ttl")], tmp_path / "out").keys() == {"Q1", "BRD:1", "BRD:2", f"{ZOO}pip"}


def test_dbpedias_classes_are_no_entities_beside_its_abstracts(tmp_path):
    triples = f"""{PREFIXES}@prefix dbo: <http://dbpedia.org/ontology/> .
        dbo:Town a owl:Class ; rdfs:comment "A place." ; rdfs:subClassOf dbo:Place, :Place .
        <http://dbpedia.org/resource/Lume> a dbo:Town ; dbo:abstract "Lume is a town." .
    """
    assert [it.name for it in imported(put(tmp_path / "a.ttl", triples), tmp_path / "out").values()] == ["Lume"]
    classes = [(it.label, it.description) for it in read_classes(tmp_path / "out", InputSettings())]
    assert classes == [("place", None), ("town", "A place.")]


def test_the_language_follows_the_definitions_and_an_ontology_without_any_says_so(tmp_path):
    terms = f'{PREFIXES}:a a skos:Concept ; skos:prefLabel "barque"@fr'
    found = imported(put(tmp_path / "a.ttl", f'{terms} ; skos:definition "Un bateau."@fr .'), tmp_path / "a")
    assert [(it.name, it.abstract) for it in found.values()] == [("barque", "Un bateau.")]
    with pytest.raises(KpceError, match="give the file itself as --classes"):
        imported(put(tmp_path / "b.ttl", f"{terms} ."), tmp_path / "b")


@pytest.mark.parametrize("classes", ["entities", "birds.obo"])
def test_terms_are_exported_as_subclasses_under_their_own_addresses(tmp_path, classes):
    gull = imported(birds(tmp_path, "obo"), tmp_path / "entities")["BRD:2"]
    out = write_output(tmp_path / "out", [(gull, stating("", "", gull.abstract, "bird", "scavenger")[1])])
    assert f"<{OBO}BRD_2> {SUBCLASS} <urn:kpce:concept/" in export(out, "ntriples")
    run("link", out, "--classes", tmp_path / classes)
    assert {(it["class_id"], it["status"]) for it in table(out / "links", "edges")} == {
        ("BRD:1", "known"),
        ("BRD:6", "new"),
    }
    for form in ("ntriples", "nquads"):
        assert f"<{OBO}BRD_2> {SUBCLASS} <{OBO}BRD_6> " in export(out, form)


def test_a_table_of_entities_takes_a_private_prefix_from_the_linked_ontology(tmp_path):
    out = write_output(tmp_path / "out", [stating("BRD:5", "tarn", "A scavenger.", "scavenger")])
    run("link", out, "--classes", birds(tmp_path, "owl"))
    assert f"<{OBO}BRD_5> {SUBCLASS} <{OBO}BRD_6> ." in export(out, "ntriples")


def test_only_the_known_prefixes_of_a_table_are_expanded(tmp_path):
    ids = {"DOID:175": f"{OBO}DOID_175", "NCIT:C12": f"{OBO}NCIT_C12", "GO:home": "urn:kpce:entity/GO%3Ahome"}
    ids |= {"sku:4": "urn:kpce:entity/sku%3A4", "DOID:4> <x": "urn:kpce:entity/DOID%3A4%3E%20%3Cx"}
    out = write_output(tmp_path / "out", [stating(it, "pox", "A disease.", "disease", is_class=True) for it in ids])
    lines = export(link(out, "id,label\nDOID:4,disease\n"), "ntriples").splitlines()
    assert {it for it in lines if SUBCLASS in it} == {f"<{it}> {SUBCLASS} <{OBO}DOID_4> ." for it in ids.values()}
