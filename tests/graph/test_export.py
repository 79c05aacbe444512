"""Each format, read back as its loader would."""

import re

import pytest
from graph_helpers import AWKWARD, entity, read_csv, run, write_output
from pyoxigraph import RdfFormat, Store

from kpce_ray import KpceError
from kpce_ray.storage.files import write_bytes
from kpce_ray.tables.spreadsheets import from_cell

CLASSES = "id,label,parents,occupation\nQ5,human,,\nQ10,novelist,Q11,yes\nQ11,writer,,yes\nQ20,town,,\nQ30,legend,,\n"
ODD_ID = "a b/<c>\n"
PAIRS = [
    entity("Q1", "American novelist and legend", "American novelist", "novelist", "legend", held=["human"]),
    entity("Q2", "writer", held=["human", "novelist"]),
    entity("Q3", "town and brand", "town", "brand"),
    entity("http://example.org/lume", "town", held=["town"]),
    entity(ODD_ID, 'town and "big\\" place', "town", '"big\\" place', name=AWKWARD),
]
PREFIXES = "PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#> PREFIX wd: <http://www.wikidata.org/entity/> "


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("export"))


def prepared(folder):
    write_bytes(folder / "classes.csv", CLASSES.encode())
    run("link", write_output(folder / "out", PAIRS), "--classes", folder / "classes.csv")
    accepted = [part for it in ("novelist", "writer", "town", "legend") for part in ("--accept", it)]
    run("review", folder / "out", "--reject", "brand", *accepted)
    return folder / "out"


def exported(out, form, file, *options):
    run("export", out, "--format", form, "--out", file, *options)
    return file


def ask(graph, query):
    return {tuple(term.value for term in row) for row in graph.query(PREFIXES + query)}


def test_oxigraph_loads_the_triples_and_a_second_load_adds_nothing(named_store, tmp_path):
    store, graph = named_store, Store()
    graph.load(exported(prepared(store), "ntriples", store / "a.nt").read_bytes(), RdfFormat.N_TRIPLES)
    size = len(graph)
    assert ask(graph, "SELECT ?name { ?e a wd:Q20; rdfs:label ?name }") == {
        ("Name Q3",),
        ("Name http://example.org/lume",),
        (AWKWARD,),
    }
    assert ask(graph, "SELECT ?name { wd:Q1 a ?c . ?c rdfs:label ?name; rdfs:subClassOf wd:Q10 }") == {
        ("American novelist",)
    }
    labels = {label for (label,) in ask(graph, "SELECT ?name { ?e a/rdfs:label ?name }")}
    assert labels == {"American novelist", "novelist", "legend", "writer", "town", '"big\\" place'}

    later = write_output(store / "later", PAIRS[::-1], model="b")
    run("link", later, "--classes", store / "classes.csv")
    graph.load(exported(later, "ntriples", tmp_path / "b.nt").read_bytes(), RdfFormat.N_TRIPLES)
    assert len(graph) == size


def test_quads_say_where_each_edge_is_from(out, tmp_path):
    graph = Store()
    graph.load(path=exported(out, "nquads", tmp_path / "a.nq"), format=RdfFormat.N_QUADS)
    about = "?edge <urn:kpce:score> ?score; <urn:kpce:sentence> ?sentence . ?run <urn:kpce:model> ?model"
    query = f"SELECT ?score ?sentence ?model {{ GRAPH ?edge {{ wd:Q3 a wd:Q20 }} GRAPH ?run {{ {about} }} }}"
    assert ask(graph, query) == {("0.9", "Name Q3 is a town and brand.", "a")}


def test_the_neo4j_files_follow_its_import_format(out, tmp_path):
    files = {file.stem: read_csv(file) for file in exported(out, "neo4j", tmp_path / "neo4j").iterdir()}
    field = r"\w+(:(double|boolean))?|id:ID\(\w+\)|:(START|END)_ID\(\w+\)|:LABEL|:TYPE"
    assert all(re.fullmatch(field, name) for rows in files.values() for name in rows[0])
    spaces = {"Entity": files["entities"], "Concept": files["concepts"]}
    ids = {space: [row[f"id:ID({space})"] for row in rows] for space, rows in spaces.items()}
    assert all(len(own) == len(set(own)) for own in ids.values())
    assert (len(files["is_a"]), len(files["subclass_of"])) == (8, 1)
    for name, value in (cell for row in [*files["is_a"], *files["subclass_of"]] for cell in row.items()):
        if space := re.fullmatch(r":(START|END)_ID\((\w+)\)", name):
            assert value in ids[space[2]]
        assert not name.endswith(":boolean") or value in ("true", "false")
    assert {row["id:ID(Entity)"]: row["name"] for row in files["entities"]}[ODD_ID] == AWKWARD


def test_quickstatements_hold_only_accepted_linked_and_new_edges(out, tmp_path):
    assert exported(out, "quickstatements", tmp_path / "a.qs").read_text().splitlines() == [
        'Q1\tP106\tQ10\tS1683\ten:"Name Q1 is a American novelist and legend."',
        'Q3\tP31\tQ20\tS1683\ten:"Name Q3 is a town and brand."',
    ]
    unreviewed = write_output(tmp_path / "out", PAIRS)
    run("link", unreviewed, "--classes", out.parent / "classes.csv")
    assert exported(unreviewed, "quickstatements", tmp_path / "b.qs").read_text() == ""


def test_csv_keeps_text_as_text_and_filters(out, tmp_path):
    rows = read_csv(exported(out, "csv", tmp_path / "a.csv"))
    assert not [cell for row in rows for cell in row.values() if cell.startswith(("=", "+", "-", "@"))]
    assert {from_cell(row["entity_name"]) for row in rows if row["entity_id"] == ODD_ID} == {AWKWARD}
    assert len({row["edge_id"] for row in rows}) == len(rows) == 8
    some = read_csv(exported(out, "csv", tmp_path / "b.csv", "--only", "new", "--only", "accepted"))
    assert [row["concept"] for row in some] == ["legend", "novelist", "town", "town"]


def test_an_export_replaces_nothing_unasked(out, tmp_path):
    (tmp_path / "a.csv").write_text("mine")
    for file, options, message in [
        (tmp_path / "a.csv", [], "--overwrite"),
        (out / "edges/a.csv", [], "part of the output"),
        (tmp_path / "b.csv", ["--only", "added"], "--previous"),
        (tmp_path / "b.csv", ["--decisions", tmp_path / "absent"], "absent"),
    ]:
        with pytest.raises(KpceError, match=message):
            exported(out, "csv", file, *options)
    assert (tmp_path / "a.csv").read_text() == "mine"
