"""Types in refreshes, exports, reviews, calibration and links. The graph is model-written and invented."""

import json
from dataclasses import replace

import pyarrow as pa
import pytest
from graph_helpers import (
    AWKWARD,
    decide,
    entity,
    export,
    exported_pairs,
    link,
    read_csv,
    run,
    stating,
    typed,
    write_csv,
    write_output,
)
from helpers import read_manifest, table
from page_helpers import chromium
from playwright.sync_api import expect
from pyoxigraph import RdfFormat, Store

import kpce_ray
from kpce_ray import FinishedOutput, KpceError
from kpce_ray.completion.model import Completed
from kpce_ray.completion.refresh import Refresh
from kpce_ray.concept_head.classes import ClassIndex, ModelClass
from kpce_ray.config import CompleteSettings
from kpce_ray.decisions.store import Decisions
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.storage.files import fingerprint
from kpce_ray.tables.frames import like

ROWS = [
    ("Q5", "human", "", ""),
    ("Q10", "writer", "", "yes"),
    ("Q11", "novelist", "Q10", "yes"),
    ("Q20", "place", "", ""),
    ("Q21", "town", "Q20", ""),
    ("Q22", "port town", "", ""),
    ("Q30", "conductor", "Q31", "yes"),
    ("Q31", "musician", "", "yes"),
    ("Q32", "singer", "Q31", "yes"),
    ("Q40", "conductor", "Q41", ""),
    ("Q41", "material", "", ""),
    ("Q42", "wire", "Q40", ""),
]
TABLE = "id,label,parents,occupation,instances\n" + "".join(",".join(row) + ",3\n" for row in ROWS)
IDS = [row[0] for row in ROWS]
BY_ID = ClassIndex(
    ModelClass(key, label, parents=[IDS.index(parent)] if parent else [], companions=range(len(ROWS)))
    for key, label, parent, _ in ROWS
)
BY_NAME = ClassIndex(ModelClass(name, name) for name in ("Towns", "conductor", "wire", "river port town", AWKWARD))


def plain(key, **graph):
    """An entity whose text states no concept."""
    return stating(key, f"Name {key}", f"It is old. Name {key} lies by the sea. It is small.", **graph)


def of(pair, *ids, **scores):
    return typed(pair, BY_ID, *ids, **scores)


def written(out, *pairs, classes=BY_ID, **options):
    return write_output(out, pairs, classes=classes, **options)


def statements(out, *options):
    export(out, "csv", *options)
    return {(it["entity_id"], it["concept"], it["class_id"], it["kind"]) for it in read_csv(out / "export.csv")}


def decide_types(out, *verdicts):
    rows = [dict(zip(["Entity ID", "Class Id", "verdict"], verdict, strict=True)) for verdict in verdicts]
    return run("review", out, "--verdicts", write_csv(out / "verdicts.csv", rows))


def changes(out):
    tables = {name: table(out / "changes", f"types_{name}") for name in ("added", "removed", "kept")}
    return {name: {(it["entity_id"], it["class_id"]) for it in rows} for name, rows in tables.items()}


def test_a_refresh_lists_types_and_keeps_their_verdicts(tmp_path):
    same = of(entity("a", "town"), "Q21")
    before = [same, of(plain("b"), "Q30"), of(plain("gone", instance_of=("human",)), "Q11"), of(plain("old"), "Q21")]
    decide_types(january := written(tmp_path / "january", *before), ("old", "Q21", "no"))
    after = [same, of(plain("b"), "Q40"), of(plain("merged", former_ids=("old",)), "Q21")]
    february = written(tmp_path / "february", *after, previous=january)
    assert changes(february) == {"added": {("b", "Q40")}, "removed": {("b", "Q30")}, "kept": {("gone", "Q11")}}
    assert [read_manifest(february)["counts"][name] for name in ("added", "removed", "kept", "absent")] == [0, 0, 0, 1]
    assert {it[0] for it in statements(february)} == {"a", "b", "gone"}
    assert [[it[2] for it in statements(february, "--only", name)] for name in ("added", "removed")] == [
        ["Q40"],
        ["Q30"],
    ]
    assert kpce_ray.review(february).precision.types.new_edges == 3
    assert changes(written(tmp_path / "march", *after, previous=february))["kept"] == {("gone", "Q11")}
    higher = kpce_ray.rethreshold(february, None, tmp_path / "higher", type_threshold=0.95).folder
    assert changes(higher) == {
        "added": set(),
        "removed": {("a", "Q21"), ("b", "Q30"), ("gone", "Q11"), ("merged", "Q21")},
        "kept": set(),
    }


def test_the_guard_counts_types_apart_and_a_statement_that_stands_is_not_removed(tmp_path):
    pairs = [entity(str(n), "town") for n in range(300)]
    january = written(tmp_path / "january", *(of(pair, "Q21") for pair in pairs[:11]), *pairs[11:])
    with pytest.raises(KpceError, match="remove 11 of the 11 types"):
        write_output(tmp_path / "february", pairs, previous=january, max_removed=0.05)
    february = write_output(tmp_path / "february", pairs, previous=january)
    assert (len(changes(february)["removed"]), statements(february, "--only", "removed")) == (11, set())


@pytest.mark.parametrize("is_linked", [False, True])
def test_every_format_has_the_types(tmp_path, is_linked):
    out = written(
        tmp_path / "out",
        of(entity("Q1", "town"), "Q21"),
        of(plain("Q2"), Q21=0.6, Q20=0.95),
        of(plain("Q3", is_class=True), "Q21"),
        of(plain("Q4", instance_of=("town",)), "Q20"),
    )
    link(out, TABLE) if is_linked else None
    first = (
        {("Q1", "town", "Q21", "both")} if is_linked else {("Q1", "town", "Q21", "type"), ("Q1", "town", "", "span")}
    )
    new = first | {("Q2", "place", "Q20", "type"), ("Q3", "town", "Q21", "type")}
    assert (statements(out, "--only", "new"), statements(out) - new) == (new, {("Q4", "place", "Q20", "type")})
    triples, wd = export(out, "ntriples").splitlines(), "http://www.wikidata.org/entity/"
    assert len(triples) == len(set(triples))
    assert f"<{wd}Q3> <http://www.w3.org/2000/01/rdf-schema#subClassOf> <{wd}Q21> ." in triples
    (graph := Store()).load(export(out, "nquads"), RdfFormat.N_QUADS)
    about = "?edge <urn:kpce:kind> ?kind; <urn:kpce:score> ?score; <urn:kpce:sentence> ?sentence"
    found = graph.query(
        f"SELECT ?kind ?score ?sentence {{ GRAPH ?edge {{ <{wd}Q2> a <{wd}Q20> }} GRAPH ?r {{ {about} }} }}"
    )
    assert [[it.value for it in row] for row in found] == [["type", "0.95", "Name Q2 lies by the sea."]]
    kpce_ray.export(out, tmp_path / "neo4j", format="neo4j")
    [row] = [it for it in read_csv(tmp_path / "neo4j/is_a.csv") if it[":START_ID(Entity)"] == "Q3"]
    assert (row[":END_ID(Concept)"], row[":TYPE"], row["kind"]) == ("Q21", "SUBCLASS_OF", "type")


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_type_that_only_names_its_class_is_the_node_of_that_span(tmp_path, is_linked):
    pairs = [typed(entity("a", "town"), BY_NAME, "Towns"), typed(plain("b"), BY_NAME, "Towns", AWKWARD)]
    out = written(tmp_path / "out", *pairs, classes=BY_NAME)
    link(out, TABLE) if is_linked else None
    kpce_ray.export(out, tmp_path / "neo4j", format="neo4j")
    a, odd, b = sorted(read_csv(tmp_path / "neo4j/is_a.csv"), key=lambda it: it[":START_ID(Entity)"])
    assert (a["kind"], odd["kind"], b["kind"], a[":END_ID(Concept)"]) == ("both", "type", "type", b[":END_ID(Concept)"])
    assert (a[":END_ID(Concept)"] == "Q21", f"'{AWKWARD}" in {it[1] for it in statements(out)}) == (is_linked, True)
    decide(out, ("a", "town", "yes"))
    decide_types(out, ("a", "Towns", "no"))
    assert {it[0] for it in statements(out)} == {"b"}


def test_types_are_not_nested_and_make_no_circle(tmp_path):
    pairs = [of(entity("a", "port town", "town"), "Q22"), of(plain("Q20"), "Q21"), of(plain("b"), "Q21", "Q22")]
    named = written(tmp_path / "named", typed(plain("c"), BY_NAME, "river port town"), classes=BY_NAME)
    kpce_ray.review(link(named, TABLE), type_sheet=tmp_path / "a.csv")
    kpce_ray.review(named, verdicts=write_csv(tmp_path / "b.csv", [read_csv(tmp_path / "a.csv")[0] | {"verdict": "y"}]))
    for out, circular in [(link(written(tmp_path / "out", *pairs), TABLE), 1), (named, 0)]:
        summary = kpce_ray.export(out, out / "a.nt")
        assert (summary.subclasses, summary.proposals, summary.circular) == (0, 0, circular)
        assert table(out / "links", "subclasses") == []


def test_a_type_follows_how_the_graph_uses_its_class(tmp_path):
    held = [plain("a", subclass_of=("material",)), plain("b", instance_of=("town",))]
    basalt = stating("e", "Basalt", "Basalt is quiet.")
    pairs = [of(plain("c"), "Q41"), of(plain("d", is_class=False), "Q41"), of(basalt, "Q21")]
    export(out := written(tmp_path / "out", *held, *pairs), "csv")
    assert [it["relation"] for it in read_csv(out / "export.csv")] == ["subclass", "instance", "instance"]


def test_rejections_hold_between_spans_and_types(tmp_path):
    out = written(
        tmp_path / "out",
        of(entity("span", "writer"), "Q11"),
        of(entity("type", "novelist and singer", "novelist", "singer"), "Q10"),
        of(entity("homonym", "conductor"), Q40=0.85, Q32=0.1),
        of(plain("everywhere"), "Q21", "Q41"),
        of(plain("excepted"), "Q21"),
    )
    run("review", link(out, TABLE), "--reject", "Towns")
    decide(out, ("span", "writer", "no"))
    kept = [{"entity_id": "homonym", "concept": "conductor", "verdict": "yes", "class": "Q30"}]
    run("review", out, "--verdicts", write_csv(tmp_path / "a.csv", kept))
    decide_types(out, ("type", "Q10", "no"), ("homonym", "Q40", "no"), ("excepted", "Q21", "yes"))
    accepted = {("homonym", "conductor", "Q30", "span"), ("excepted", "town", "Q21", "type")}
    others = {("type", "singer", "Q32", "span"), ("everywhere", "material", "Q41", "type")}
    assert (statements(out), statements(out, "--only", "accepted")) == (accepted | others, accepted)


def test_quickstatements_take_only_types_that_are_accepted_and_sure(tmp_path):
    person, thing = {"instance_of": ("human",)}, {"instance_of": ("landmark",)}
    out = written(
        tmp_path / "out",
        of(plain("Q1", **person), "Q11", "Q21", "Q30", "Q32"),
        of(entity("Q2", "town", held=["landmark"]), "Q21"),
        of(plain("Q3", **thing), "Q21", "Q11"),
        of(plain("Q4"), "Q5", "Q21"),
    )
    kpce_ray.review(link(out, TABLE), accept=["novelist", "town", "conductor", "human"])
    lines = [line.split("\t") for line in export(out, "quickstatements").splitlines()]
    assert [line[:4] for line in lines] == [
        ["Q1", "P106", "Q11", "S887"],
        ["Q2", "P31", "Q21", "S1683"],
        ["Q3", "P31", "Q21", "S887"],
    ]
    assert lines[0][-1] == 'en:"Name Q1 lies by the sea."'
    decide_types(out, ("Q1", "Q30", "yes"))
    assert "Q1\tP106\tQ30" in export(out, "quickstatements")


def rising(count, **more):
    """Entity n has a span, and a type whose score rises with n."""
    return [of(entity(f"{n:03}", "harbour"), Q21=0.8 + n / (6 * count), **more) for n in range(count)]


def reviewed(out, least, size):
    run("review", out, "--type-sheet", out / "sheet.csv", "--size", size)
    rows = [row | {"verdict": int(row["entity_id"]) >= least} for row in read_csv(out / "sheet.csv")]
    return json.loads(run("review", out, "--verdicts", write_csv(out / "done.csv", rows), "--json")), rows


def test_types_have_their_own_sample_and_precision(tmp_path):
    found, rows = reviewed(out := written(tmp_path / "out", *rising(500)), 100, 50)
    assert sorted(int(row["entity_id"]) // 100 for row in rows) == sorted([*range(5)] * 10)
    assert (rows[0]["class"], "[[Name" in rows[0]["evidence"]) == ("town [Q21]", True)
    assert (found["reviewed"], found["types"]["reviewed"], found["types"]["precision"]) == (0, 50, pytest.approx(0.8))
    assert "from 50 of 500 new types" in run("review", out, "--status")
    with pytest.raises(KpceError, match=r"line 2: The type 'town' cannot take another class"):
        run("review", out, "--verdicts", write_csv(tmp_path / "a.csv", [rows[0] | {"class": "none"}]))


def test_training_reads_verdicts_on_types():
    decisions = Decisions()
    assert (decisions.fingerprint, decisions.type_verdicts(["a"])) == (fingerprint([[], []]), {})
    for name, class_id, right in [("a", "Q1", True), ("old", "Q1", False), ("old", "Q2", False), ("b", "Q3", True)]:
        decisions.set_type(name, class_id, "label", right, "")
    assert decisions.type_verdicts(["a", "old"]) == {"Q1": True, "Q2": False}
    assert (decisions.fingerprint != Decisions().fingerprint, decisions.edges) == (True, {})


def test_a_calibrated_threshold_reaches_a_derived_output_and_the_next_refresh(tmp_path):
    reviewed(out := written(tmp_path / "out", *rising(400)), 200, 400)
    FinishedOutput.open(out).save_calibration(0.6, 0.9)
    result = kpce_ray.calibrate(out, precision=0.9)
    chosen = result.types.chosen
    assert (result.chosen, result.shortfall) == (None, "")
    assert kpce_ray.calibrate(out, precision=0.9, reviews=out / "done.csv") == result
    derived = kpce_ray.rethreshold(out, None, tmp_path / "precise", type_threshold=chosen.threshold)
    kept = [int(it["entity_id"]) for it in table(derived.folder, "types")]
    assert (len(kept), sum(n >= 200 for n in kept) / len(kept) >= 0.9) == (chosen.new_edges, True)
    assert (derived.manifest.types, derived.manifest.counts["edges"]) == (None, 400)
    same = kpce_ray.rethreshold(out, 0.95, tmp_path / "same").manifest
    assert (same.types.precision, same.counts["types"], same.counts["edges"]) == (0.97, 400, 0)

    refresh = Refresh.of(FinishedOutput.open(out), tmp_path / "next", 0)
    for name, given, expected in [("a", None, chosen.threshold), ("a", 0.7, 0.7), ("b", None, 0.7)]:
        model = PinnedModel(tmp_path, name, 0.5, CompleteSettings(type_threshold=given), type_threshold=0.7)
        assert refresh.with_threshold(model).type_threshold == expected
    assert refresh.with_threshold(replace(model, files="a")).settings == CompleteSettings(
        threshold=0.6, type_threshold=chosen.threshold
    )
    assert len(changes(written(tmp_path / "next", plain("x"), previous=out))["kept"]) == len(kept)
    with pytest.raises(KpceError, match="predicts no types"):
        kpce_ray.rethreshold(write_output(tmp_path / "a", [plain("a")]), None, tmp_path / "b", type_threshold=0.9)


def test_nothing_is_promised_of_a_parent_that_stands_in_for_a_wrong_type(tmp_path):
    reviewed(out := written(tmp_path / "out", *rising(400, Q20=0.99)), 200, 400)
    assert "reviews of new types cannot promise" in kpce_ray.calibrate(out, precision=0.9).shortfall
    higher = kpce_ray.rethreshold(out, None, tmp_path / "higher", type_threshold=0.9).folder
    assert {it["class_id"] for it in table(higher, "types")} == {"Q20", "Q21"}
    assert kpce_ray.review(higher).precision.types.reviewed < 200


def test_types_and_known_classes_choose_between_homonyms(tmp_path):
    def conductor(key, **graph):
        own, result = stating(key, key, f"{key} is a conductor and singer.", "conductor", **graph)
        return own, replace(result, topic="other")

    pairs = {
        "Q30": [of(conductor("itself"), Q30=0.4, Q40=0.05), of(conductor("sibling"), "Q32")],
        "Q40": [of(conductor("below"), "Q42"), conductor("known", held=["wire"])],
        None: [of(conductor("torn"), Q30=0.5, Q40=0.5), conductor("blank"), of(conductor("unrelated"), "Q21")],
    }
    pairs["Q30"] += [of(conductor("person"), "Q5"), entity("spans", "conductor and singer", "conductor", "singer")]
    pairs["Q40"] += [of(conductor("id", held=["conductor"], concept_ids=("Q40",)), "Q30")]
    topical = [entity(str(n), "singer", topic="other") for n in range(5)]
    out = link(written(tmp_path / "out", *topical, *(pair for some in pairs.values() for pair in some)), TABLE)
    found = {it["entity_id"]: it["class_id"] for it in table(out / "links", "edges") if it["concept"] == "conductor"}
    assert found == {own.id: class_id for class_id, some in pairs.items() for own, _ in some}
    named = written(tmp_path / "named", typed(plain("a"), BY_NAME, "conductor", wire=0.5), classes=BY_NAME)
    assert statements(link(named, TABLE)) == {("a", "conductor", "Q40", "type")}


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow"])
def test_tables_in_memory_give_what_their_output_gives(tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    pairs = [
        of(entity("a", "conductor"), Q40=0.5),
        of(entity("b", "town"), "Q21"),
        of(plain("c", is_class=True), "Q11"),
    ]
    out = link(written(tmp_path / "out", *pairs), TABLE)
    frame = pa.table({}) if kind == "arrow" else pytest.importorskip(kind).DataFrame()
    tables = (like(FinishedOutput.open(out).read(it), frame) for it in ("edges", "entities", "types", "rejects"))
    completed = Completed(*tables)
    linked = kpce_ray.link(completed, out / "classes-given.csv")
    kpce_ray.export(linked, tmp_path / "a.nq", format="ntriples")
    assert (tmp_path / "a.nq").read_text() == export(out, "ntriples")
    offered = kpce_ray.review(linked).undecided_types
    assert (type(offered), type(linked.types), len(offered)) == (type(frame), type(frame), 2)
    decide_types(out, ("b", "Q21", "no"))
    for number, edges in enumerate([completed.types, linked.types, out / "types"]):
        kpce_ray.export(edges, file := tmp_path / f"{number}.csv", format="csv")
        [row] = read_csv(file)
        assert (row["class_id"], row["kind"], row["sentence"].strip()) == ("Q11", "type", "Name c lies by the sea.")
    assert len(exported_pairs(kpce_ray.link(file, out / "classes-given.csv", out=tmp_path / "b").output.folder)) == 1


@pytest.mark.browser
def test_the_page_shows_a_type_with_its_class_and_evidence(tmp_path):
    out = written(tmp_path / "out", of(entity("a", "harbour", name="<blink>Lume"), "Q21"))
    with kpce_ray.review_page(out) as url, chromium() as launched:
        page = launched.new_page()
        page.goto(url)
        expect(page.locator("mark")).to_have_text("harbour", timeout=30_000)
        page.keyboard.press("t")
        expect(page.get_by_role("heading")).to_have_text("Is <blink>Lume in the class “town”?")
        expect(page.locator("mark")).to_have_text("<blink>Lume is a harbour.")
        expect(page.locator("#class")).to_have_text("It will be written as town [Q21]")
        expect(page.locator("#correction")).to_be_hidden()
        page.screenshot(path=tmp_path / "page.png")
        page.keyboard.press("n")
        expect(page.get_by_role("status")).to_contain_text("from 1 of 1 new types", timeout=30_000)
    assert statements(out) == {("a", "harbour", "", "span")}


def test_the_commands_calibrate_and_filter_types(tmp_path):
    reviewed(out := written(tmp_path / "out", *rising(400)), 200, 400)
    printed = run("calibrate", out, "--precision", 0.9, "--json", "--out", tmp_path / "precise")
    chosen = json.loads(printed)["types"]["chosen"]
    assert "at least 0.90 with 95% confidence" in FinishedOutput.open(tmp_path / "precise").judgment().precision(
        "types"
    )
    run("rethreshold", out, "--type-threshold", chosen["threshold"], "--out", tmp_path / "same")
    assert table(tmp_path / "precise", "types") == table(tmp_path / "same", "types")
    kinds = [[it[3] for it in statements(tmp_path / "same", "--only", name)] for name in ("spans", "types")]
    assert kinds == [["span"] * 400, ["type"] * chosen["new_edges"]]
    with pytest.raises(KpceError, match="Give --threshold"):
        run("rethreshold", out, "--out", tmp_path / "none")
