"""Linking, decisions, exports and the report in several languages. The entities are invented, and model-written."""

from dataclasses import replace

from graph_helpers import decide, export, exported_pairs, link, read_csv, run, stating, typed, write_csv, write_output
from helpers import table
from pyoxigraph import RdfFormat, parse

from kpce_ray import FinishedOutput, Result
from kpce_ray.cli.summary import of_output
from kpce_ray.concept_head.classes import ClassIndex, ModelClass
from kpce_ray.decisions.store import Decisions, edge_id
from kpce_ray.records import Entity

CLASSES = "id,label\nQ1,écrivain\nQ2,français\nQ3,Unternehmen\nQ4,Kur\nQ5,музыкальные группы\nQ6,ناقد\nQ7,writer\n"


def written_in(language, key, text, *concepts, **graph):
    own, result = stating(key, text.split()[0], text, *concepts, **graph)
    return own, replace(result, language=language)


ENTITIES = [
    written_in("fr", "Q10", "Orve est un écrivain français.", "écrivain français", "écrivain", "français"),
    written_in("de", "Q11", "Lume ist der Name eines Unternehmens.", "Unternehmens", held=["Unternehmen"]),
    written_in("de", "Q12", "Tarn ist ein Kurs.", "Kurs", held=["Kur"]),
    written_in("ru", "Q13", "Орса была музыкальной группой.", "музыкальной группой"),
    written_in("ar", "Q14", "سرمد شاعر وناقد.", "وناقد"),
    written_in("es", "Q15", "Brana reúne novelas históricas.", "novelas históricas"),
    written_in("es", "Q16", "Dorn es un diamante falso.", "diamante", "diamante falso"),
    written_in("ru", "Q17", "Вель был писателем.", "писателем"),
    written_in("ru", "Q18", "Орн — писатель.", "писатель"),
    written_in("en", "Q19", "Vell is a French writer.", "French writer"),
]


def statements(out, form="ntriples"):
    return [*parse(export(out, form), RdfFormat.N_QUADS)]


def labels(out):
    return {(it.object.value, it.object.language) for it in statements(out) if it.predicate.value.endswith("label")}


def test_concepts_are_known_and_linked_by_their_own_languages_rules(tmp_path):
    out = link(write_output(tmp_path / "out", ENTITIES), CLASSES)
    edges = table(out / "links", "edges")
    assert [it["concept"] for it in edges if it["known"]] == ["Unternehmens"]
    assert {it["concept"]: (it["class_id"], it["match"]) for it in edges if it["class_id"]} == {
        "écrivain français": ("Q1", "head"),
        "écrivain": ("Q1", "label"),
        "français": ("Q2", "label"),
        "Unternehmens": ("Q3", "label"),
        "музыкальной группой": ("Q5", "label"),
        "وناقد": ("Q6", "label"),
        "French writer": ("Q7", "head"),
    }
    parents = {it.object.value.rpartition("/")[2] for it in statements(out) if "subClassOf" in it.predicate.value}
    assert parents == {"Q1", "Q7"}
    roots = {it.name: [child.name for child in it.children] for it in FinishedOutput.open(out).findings.tree.roots}
    assert (roots["écrivain"], roots["писатель"], "писателем" in roots) == (["écrivain français"], [], False)


def test_an_export_has_base_forms_with_their_language_under_the_same_ids(tmp_path):
    out = write_output(tmp_path / "out", [*ENTITIES, written_in("de", "Q20", "Sall ist eine Kur.", "Kur")])
    names = {("novela histórica", "es"), ("музыкальная группа", "ru"), ("Unternehmen", "de"), ("ناقد", "ar")}
    assert labels(out) >= names | {("Kurs", "de"), ("Kur", "de"), ("Orve", "fr"), ("French writer", "en")}
    assert not labels(out) & {("писателем", "ru"), ("diamante", "es")}
    texts = {
        (it.object.value, it.object.language) for it in statements(out, "nquads") if "sentence" in it.predicate.value
    }
    assert ("Орн — писатель.", "ru") in texts
    export(out, "csv")
    row = next(it for it in read_csv(out / "export.csv") if it["entity_id"] == "Q17")
    assert (row["edge_id"], row["language"]) == (edge_id("Q17", "писателем"), "ru")


def test_a_node_keeps_the_id_that_it_had_with_no_language(tmp_path):
    def nodes(language):
        pair = written_in(
            language, "Q1", "Sall ist Kreis und evangelische Dorfkirche.", "Kreis", "evangelische Dorfkirche"
        )
        found = statements(write_output(tmp_path / str(language), [pair]))
        return {it.subject for it in found if "concept/" in it.subject.value}

    assert nodes("de") == (before := nodes(None)) and len(before) == 2


def test_one_spelling_in_two_languages_is_two_nodes_with_lasting_ids(tmp_path):
    def nodes(name, *entities):
        found = statements(write_output(tmp_path / name, entities))
        return {it.object.language: it.subject for it in found if it.object.value.lower() == "gift"}

    german, english = written_in("de", "Q1", "Sall ist Gift.", "Gift"), written_in("en", "Q2", "Orn is a gift.", "gift")
    others = [written_in("de", f"Q1{n}", "Tarn ist ein Kurs.", "Kurs") for n in range(9)]
    plain, mixed = nodes("en", english)["en"], nodes("mixed", german, english)
    assert mixed["en"] == plain != mixed["de"] == nodes("later", german, *ENTITIES)["de"]
    mostly_german = nodes("de", german, english, *others)
    assert mostly_german["de"] == plain != mostly_german["en"]


def test_a_decision_holds_for_every_inflection(tmp_path):
    out = link(write_output(tmp_path / "out", ENTITIES), CLASSES)
    assert "2 edges here" in run("review", out, "--reject", "писателей")
    assert not {"Вель", "Орн"} & {name for name, _ in exported_pairs(out)}
    assert Decisions.read(tmp_path / "kpce-decisions").verdict([], "писателем", "ru") is False

    decide(out, ("Q13", "музыкальной группой", "no"), ("Q10", "écrivain", "no"))
    reworded = written_in("ru", "Q13", "Орса — музыкальная группа.", "музыкальная группа")
    later = write_output(tmp_path / "later", [*ENTITIES[:3], reworded, *ENTITIES[4:]], previous=out)
    assert {concept for name, concept in exported_pairs(later) if name in ("Орса", "Orve")} == {"français"}


def test_a_class_that_is_chosen_for_a_concept_holds_for_its_inflections(tmp_path):
    out = link(write_output(tmp_path / "out", ENTITIES), CLASSES)
    run("review", out, "--concept-sheet", tmp_path / "a.csv")
    row = next(it for it in read_csv(tmp_path / "a.csv") if it["concept"] == "писатель")
    run("review", out, "--verdicts", write_csv(tmp_path / "b.csv", [row | {"verdict": "yes", "class": "Q7"}]))
    export(out, "csv")
    [edge] = [it for it in read_csv(out / "export.csv") if it["concept"] == "писателем"]
    assert (edge["class_id"], edge["verdict"]) == ("Q7", "yes")


def test_a_types_label_has_no_language_and_a_rejected_span_takes_its_type(tmp_path):
    classes = ClassIndex([ModelClass("Q7", "writer"), ModelClass("Q8", "писатель")])
    out = write_output(tmp_path / "out", [typed(ENTITIES[7], classes, "Q7", "Q8")], classes=classes)
    assert ("writer", None) in labels(out)
    decide(out, ("Q17", "писателем", "no"))
    assert exported_pairs(out) == {("Вель", "writer")}


def test_a_table_of_edges_gives_its_languages_or_its_sentences_show_them(tmp_path):
    rows = [
        {"id": "Q10", "concept": "écrivain français", "Language": "fr-CA", "sentence": ""},
        {
            "id": "Q11",
            "concept": "écrivain belge",
            "Language": "",
            "sentence": "Orve est un écrivain belge, né à Liège.",
        },
        {"id": "Q12", "concept": "French writer", "Language": "n/a", "sentence": "Vell is a French writer."},
    ]
    (tmp_path / "classes.csv").write_text(CLASSES)
    run(
        "link",
        write_csv(tmp_path / "edges.csv", rows),
        "--classes",
        tmp_path / "classes.csv",
        "--out",
        tmp_path / "out",
    )
    found = [(it["class_id"], it["language"]) for it in table(tmp_path / "out/links", "edges")]
    assert found == [("Q1", "fr"), ("Q1", "fr"), ("Q7", None)]


def test_the_summary_counts_languages_and_says_how_to_train_for_the_unread(tmp_path):
    unread = [
        (Entity(f"u{n}", None, "Text"), Result("unreadable_text", language=it))
        for n, it in enumerate(["de", "de", "ko"])
    ]
    output = FinishedOutput.open(write_output(tmp_path / "out", [ENTITIES[-1], *unread]))
    summary = "\n".join(of_output(output))
    assert "Languages  2 in German, 1 in English, 1 in the language ko" in summary
    assert "also reads German and the language ko." in " ".join(summary.split())
    assert "--set train.languages=en,de,ko" in summary
    assert "Entities by language" in output.report.read_text()
    alone = FinishedOutput.open(write_output(tmp_path / "alone", ENTITIES[-1:]))
    assert "anguage" not in "".join(of_output(alone)).replace(str(tmp_path), "")
