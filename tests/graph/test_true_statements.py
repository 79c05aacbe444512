"""What an export says must be true. All the entities here are invented, and their results are planted."""

import re

import pytest
from graph_helpers import decide, entity, export, exported_pairs, link, read_csv, run, stating, write_csv, write_output
from helpers import table
from pyoxigraph import RdfFormat, Store

from kpce_ray import KpceError
from kpce_ray.decisions.store import edge_id
from kpce_ray.languages.nouns import heads, singular
from kpce_ray.languages.wording import wording_of

FILMS = "id,label,aliases,parents\nQ10,film,movie,\nQ11,documentary,,Q10\nQ12,actress,,\n"


def graph(out, *options):
    store = Store()
    store.load(export(out, "ntriples", *options), RdfFormat.N_TRIPLES)
    return store


def ask(store, pattern):
    prefixes = "PREFIX rdfs: <http://www.w3.org/2000/01/rdf-schema#> PREFIX wd: <http://www.wikidata.org/entity/>"
    return {tuple(term.value for term in row) for row in store.query(f"{prefixes} SELECT {pattern}")}


def members(out, class_id):
    """By the tutorial's query."""
    return {name for (name,) in ask(graph(out), f"?name {{ ?e a/rdfs:subClassOf* wd:{class_id}; rdfs:label ?name }}")}


def statements(out, *accepted):
    run("review", out, "--status", *(f"--accept={concept}" for concept in accepted))
    return {tuple(line.split("\t")[:3]) for line in export(out, "quickstatements").splitlines()}


def test_a_class_is_a_subclass_and_a_thing_an_instance(tmp_path):
    pairs = [
        stating("Q1", "Stratocone", "Stratocone is a mountain.", "mountain", subclass_of=("landform",)),
        stating("Q2", "Volcano", "A volcano is a mountain.", "mountain"),
        stating("Q3", "Orrel Peak", "Orrel Peak is a mountain.", "mountain", instance_of=("landform",)),
        stating("Q4", "Tarn frog", "It is a species and an animal.", "species", "animal", is_class=True),
        stating("Q5", "Basalt", "Basalt is a rock.", "rock"),
        stating("Q6", "Gable", "Gable is a mountain.", "mountain", is_class=False, held=("landform",)),
        stating("Q23", "Rock", "Rock is a material.", "material"),
    ]
    classes = "id,label\nQ20,mountain\nQ21,species\nQ22,animal\nQ23,rock\nQ24,material\n"
    out = link(write_output(tmp_path / "out", pairs), classes)
    found = ask(graph(out), "?e ?p ?c { ?e ?p ?c FILTER isIRI(?c) }")
    assert {tuple(re.split("[/#:]", term)[-1] for term in triple) for triple in found} == {
        ("Q1", "subClassOf", "Q20"),
        ("Q2", "subClassOf", "Q20"),
        ("Q3", "type", "Q20"),
        ("Q4", "type", "Q21"),
        ("Q4", "subClassOf", "Q22"),
        ("Q5", "isA", "Q23"),
        ("Q6", "type", "Q20"),
        ("Q23", "subClassOf", "Q24"),
    }
    assert statements(out, "mountain", "animal", "rock") == {
        ("Q1", "P279", "Q20"),
        ("Q3", "P31", "Q20"),
        ("Q4", "P279", "Q22"),
        ("Q6", "P31", "Q20"),
    }
    run("export", out, "--format", "neo4j", "--out", tmp_path / "neo4j")
    kinds = {row[":START_ID(Entity)"]: row[":TYPE"] for row in read_csv(tmp_path / "neo4j/is_a.csv")}
    assert (kinds["Q1"], kinds["Q3"]) == ("SUBCLASS_OF", "IS_A")


@pytest.mark.parametrize(
    ("name", "sentence", "expected"),
    [
        ("Dune", "A dune is a hill of sand.", "class"),
        ("Gorge", "In geology, a gorge is a valley.", "class"),
        (None, "An esker is a ridge.", "class"),
        ("fell pony", "Fell ponies are horses.", "class"),
        ("Vulkan", "Ein Vulkan ist ein Berg.", "class"),
        ("Tarnite", "Tarnite is a type of rock.", "class"),
        ("A Quiet Tide", "A Quiet Tide is a novel.", "instance"),
        ("iVessa", "iVessa is a phone.", "instance"),
        ("Hope", "Hope is a town in Vessia.", "instance"),
        ("Orsa Veltri", "Orsa Veltri (born 1970) is a cyclist.", "person"),
        ("Chalk", "Chalk is a rock.", "unclear"),
        ("Tarnella", "Tarnella are bacteria.", "unclear"),
    ],
)
def test_wording_tells_a_class_from_a_thing(name, sentence, expected):
    assert wording_of(name, sentence) == expected


def test_a_property_that_is_not_sure_is_left_out_and_counted(tmp_path):
    classes = "id,label,occupation,instances\nQ5,human,no,9\nQ20,publisher,yes,\nQ21,cyclist,,\nQ22,town,no,40\n"
    pairs = [
        entity("Q1", "publisher", held=["company"]),
        entity("Q2", "publisher", held=["human"]),
        entity("Q3", "cyclist"),
        entity("Q4", "publisher"),
        entity("Q6", "town"),
        *(entity(f"Q3{n}", "town", held=["town"]) for n in range(2)),
        entity("Q7", "town", held=["human"]),
        entity("Q8", "cyclist", held=["publisher"]),
        stating("Q9", "Orsa Veltri", "Orsa Veltri (born 1970) is a town.", "town"),
    ]
    out = link(write_output(tmp_path / "out", pairs), classes)
    assert statements(out, "publisher", "cyclist", "town") == {("Q2", "P106", "Q20"), ("Q6", "P31", "Q22")}
    printed = run("export", out, "--format", "quickstatements", "--out", tmp_path / "a.qs")
    assert "6 accepted edges: the property is not sure" in printed


def test_a_human_who_has_left_the_dump_stays_human(tmp_path):
    alcott, river = entity("Q1", "novelist and poet", "novelist", "poet", held=["human"]), entity("Q2", "river")
    previous = write_output(tmp_path / "january", [alcott, river])
    for month in ("february", "march"):
        previous = write_output(tmp_path / month, [river], previous=previous)
        link(previous, "id,label,occupation,instances\nQ5,human,no,\nQ20,novelist,yes,\nQ21,poet,no,7\n")
        assert statements(previous, "novelist", "poet") == {("Q1", "P106", "Q20")}


def test_a_reference_names_the_page_and_keeps_text_as_text(tmp_path):
    text, url = 'Lume | "Old\tLume" is a town /* x */ ||Q9|P31|Q5.', 'https://de.wikipedia.org/wiki/Lume_"|"'
    pairs = [stating("Q1", "Lume", text, "town", instance_of=("place",), url=url)]
    statements(out := link(write_output(tmp_path / "out", pairs), "id,label\nQ20,town\n"), "town")
    reference = 'S4656\t"https://de.wikipedia.org/wiki/Lume_%22%7C%22"\tS1683\tde:"is a town"'
    assert export(out, "quickstatements") == f"Q1\tP31\tQ20\t{reference}\n"


@pytest.fixture
def films(tmp_path):
    pairs = [
        entity("Q1", "American film actress", "American film", "film", "actress", name="Orsa"),
        entity("Q2", "American film", "American film", "film", name="Low Tide"),
        entity("Q3", "film, a movie and a documentary", "film", "movie", "documentary", name="Brack"),
    ]
    return link(write_output(tmp_path / "out", pairs), FILMS)


def test_a_rejected_edge_does_not_follow_from_another(films):
    assert members(films, "Q10") == {"Orsa", "Low Tide", "Brack"}
    decide(films, ("Q1", "film", "no"), ("Q3", "film", "no"))
    assert members(films, "Q10") == {"Low Tide"}
    assert exported_pairs(films) == {("Orsa", "actress"), ("Low Tide", "American film"), ("Low Tide", "film")}


def test_a_rejection_holds_without_links_and_when_its_edge_has_gone(tmp_path):
    january = write_output(tmp_path / "january", [entity("1", "thriller film", "thriller film", "film")])
    decide(january, ("1", "film", "no"))
    february = write_output(tmp_path / "february", [entity("1", "thriller film")], model="b")
    assert exported_pairs(january) == exported_pairs(february) == set()


def test_an_accepted_edge_stays_and_loses_its_way_to_the_rejected_one(films):
    decide(films, ("Q1", "film", "no"), ("Q1", "American film", "yes"))
    assert ("Orsa", "American film") in exported_pairs(films)
    assert members(films, "Q10") == {"Low Tide", "Brack"}


def test_nothing_comes_to_be_a_concept_that_is_rejected_everywhere(films):
    run("review", films, "--reject", "films")
    assert members(films, "Q10") == set()
    assert ("Low Tide", "American film") in exported_pairs(films)
    decide(films, ("Q2", "film", "yes"))
    assert "2 edges here. 1 more was accepted one by one" in run("review", films, "--reject", "film")
    assert members(films, "Q10") == {"Low Tide"}


def test_the_graphs_own_classes_get_only_accepted_subclass_edges(tmp_path):
    classes = (
        "id,label,parents\nQ10,film,\nQ11,silent film,\nQ12,short film,Q10\nQ13,sea wall,\nQ14,dry wall,\nQ15,wall,\n"
    )
    phrases = "silent film", "short film", "lost film", "sea wall", "dry wall"
    out = link(write_output(tmp_path / "out", [entity(it, it, it, it.split()[1]) for it in phrases]), classes)

    def written(*options):
        return ask(graph(out, *options), "?a ?b { ?x rdfs:subClassOf ?y; rdfs:label ?a . ?y rdfs:label ?b }")

    run("review", out, *(f"--accept={it}" for it in [*phrases, "film", "wall"]), "--subclass-sheet", tmp_path / "a.csv")
    assert written() == written("--only", "accepted") == {("lost film", "film")}
    rows = {row["subclass"]: row for row in read_csv(tmp_path / "a.csv")}
    assert rows.keys() == {"silent film [Q11]", "sea wall [Q13]", "dry wall [Q14]"}
    marked = [rows["silent film [Q11]"] | {"verdict": "yes"}, rows["dry wall [Q14]"] | {"verdict": "no"}]
    run("review", out, "--verdicts", write_csv(tmp_path / "b.csv", marked), "--subclass-sheet", tmp_path / "c.csv")
    assert written() == {("lost film", "film"), ("silent film", "film")}
    assert [row["subclass"] for row in read_csv(tmp_path / "c.csv")] == ["sea wall [Q13]"]


@pytest.mark.parametrize("phrase", ["fake diamond", "alleged Vessian spy", "proposed airport", "would-be spy"])
def test_a_cancelled_noun_is_no_class_of_the_entity(tmp_path, phrase):
    pairs = [entity("Q1", phrase, phrase, phrase.split()[-1])]
    out = link(write_output(tmp_path / "out", pairs), "id,label\nQ10,diamond\nQ11,spy\nQ12,airport\n")
    assert {edge["class_id"] for edge in table(out / "links", "edges")} == {None}
    assert (table(out / "links", "subclasses"), exported_pairs(out)) == ([], {("Name Q1", phrase)})
    assert "subClassOf" not in export(out, "ntriples")


@pytest.mark.parametrize(
    ("concept", "expected"),
    [
        ("American lyric poet", ["lyric poet", "poet"]),
        ("large body of water", ["body of water", "large body", "body"]),
        ("Vessian sea lion", ["sea lion"]),
        ("British fictional detective", ["fictional detective"]),
        ("non-player character", []),
        ("网络小说", ["络小说", "小说", "说"]),
        ("假钻石", []),
    ],
)
def test_a_concepts_heads_keep_its_sense(concept, expected):
    assert heads(concept) == expected


def test_an_acronym_links_only_to_an_acronym(tmp_path):
    classes = "id,label,aliases\nm,memory,RAM\np,protein,MAP\nc,map,\nd,AIDS,\nt,tomography,CAT\nh,house cat,cat\n"
    words = "ram", "RAMs", "MAP", "Map", "aid", "AIDS", "cat"
    out = link(write_output(tmp_path / "out", [entity(word, word, held=["AIDS"]) for word in words]), classes)
    edges = table(out / "links", "edges")
    assert {it["concept"]: it["class_id"] for it in edges if it["class_id"]} == {
        "RAMs": "m",
        "MAP": "p",
        "Map": "c",
        "AIDS": "d",
        "cat": "h",
    }
    assert [it["concept"] for it in edges if it["known"]] == ["AIDS"]
    link(out, "ID,LABEL\nc,MAP\nx,LIGHTHOUSE\n")
    assert {it["concept"] for it in table(out / "links", "edges") if it["class_id"]} == {"MAP", "Map"}


@pytest.mark.parametrize(
    "pair",
    "nuclei:nucleus,soil bacteria:soil bacterium,wolves:wolf,businesswomen:businesswoman,Islands:Island,thieves:thief,"
    "bodies of water:body of water,phenomena:phenomenon,crises:crisis,DVDs:DVD,opera:opera,species:species,"
    "news:news,social media:social media,building:building,physics:physics,bus:bus,AIDS:AIDS".split(","),
)
def test_a_plural_gets_its_singular(pair):
    assert singular(pair.split(":")[0]) == pair.split(":")[1]


def test_irregular_plurals_are_known_linked_and_named_in_the_singular_under_released_ids(tmp_path):
    pairs = [entity("1", "fungi", held=["fungus"]), entity("2", "larvae"), entity("3", "larva")]
    out = link(write_output(tmp_path / "out", pairs), "id,label\nf,fungus\n")
    assert [(it["known"], it["class_id"]) for it in table(out / "links", "edges")] == [
        (True, "f"),
        *[(False, None)] * 2,
    ]
    assert len(ask(graph(out), "DISTINCT ?c ?name { ?e a ?c . ?c rdfs:label ?name }")) == 2
    assert ('"larva"' in export(out, "ntriples"), '"larvae"' in export(out, "ntriples")) == (True, False)
    assert edge_id("2", "larvae") == "e281577779ce752de3310d7fe"
    assert edge_id("2", "larvae") in export(out, "csv")
    run("review", out, "--reject", "larva")
    assert exported_pairs(out) == {("Name 1", "fungi")}


@pytest.fixture
def divisions(tmp_path):
    classes = "id,label,aliases,description\nQ10,part of an organization,division,a unit\nQ11,army division,,\n"
    pairs = [entity(f"Q{n}", "division", held=["thing"]) for n in (1, 2, 3, 4)]
    return link(write_output(tmp_path / "out", pairs), classes)


def test_a_reviewer_sees_the_class_and_can_correct_it(divisions, tmp_path):
    assert statements(divisions, "division") == set()
    run("review", divisions, "--sheet", tmp_path / "a.csv")
    rows = {row["entity_id"]: row | {"verdict": "yes"} for row in read_csv(tmp_path / "a.csv")}
    assert (rows["Q1"]["class"], rows["Q1"]["class_description"]) == ("part of an organization [Q10]", "a unit")
    with pytest.raises(KpceError, match=r"line 2.*'Q99'"):
        run("review", divisions, "--verdicts", write_csv(tmp_path / "b.csv", [rows["Q1"] | {"class": "Q99"}]))
    marked = [rows["Q1"], rows["Q2"] | {"class": "Army Division"}, rows["Q3"] | {"class": "none"}]
    run("review", divisions, "--verdicts", write_csv(tmp_path / "b.csv", marked))
    assert statements(divisions) == {("Q1", "P31", "Q10"), ("Q2", "P31", "Q11")}
    assert (members(divisions, "Q10"), members(divisions, "Q11")) == ({"Name Q1", "Name Q4"}, {"Name Q2"})


def test_a_concepts_class_is_corrected_for_all_its_edges_and_outlives_a_new_linking(divisions, tmp_path):
    run("review", divisions, "--accept", "division", "--concept-sheet", tmp_path / "a.csv")
    [row] = read_csv(tmp_path / "a.csv")
    run("review", divisions, "--verdicts", write_csv(tmp_path / "b.csv", [row | {"class": "Q11"}]))
    link(divisions, "id,label,aliases\nQ10,division,\nQ12,army division,Q11\n")
    assert statements(divisions) == {(f"Q{n}", "P31", "Q12") for n in (1, 2, 3, 4)}


def neo4j_cells(line):
    """A record as LOAD CSV reads it. Within quotes, a backslash escapes a quote or a backslash."""
    cells = re.findall(r'(?s)(?:^|,)(?:"((?:\\["\\]|""|[^"])*)"|([^,]*))', line)
    return [plain or re.sub(r'\\(["\\])|"(")', lambda it: it[1] or it[2], quoted) for quoted, plain in cells]


@pytest.mark.parametrize("name", ["AC\\DC", "a\\", 'a\\"b', "a,\\", 'a,\\"b\\\\c', '"a\\"', "\\\\host\\share", 'a "b"'])
def test_a_backslash_survives_loading_into_neo4j(tmp_path, name):
    out = write_output(tmp_path / "out", [entity("1", "town", name=name)])
    run("export", out, "--format", "neo4j", "--out", tmp_path / "neo4j")
    assert neo4j_cells((tmp_path / "neo4j/entities.csv").read_text().splitlines()[1]) == ["1", name, "Entity"]


def test_a_class_is_not_made_a_subclass_of_itself(tmp_path):
    out = write_output(tmp_path / "out", [stating("Q10", "film", "A film is a movie.", "movie", is_class=True)])
    assert "Circular   1 left out" in run(
        "export", link(out, FILMS), "--format", "ntriples", "--out", tmp_path / "a.nt"
    )
    assert "subClassOf" not in (tmp_path / "a.nt").read_text()
