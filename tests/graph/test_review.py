"""Audits, sheets, teaching, and what becomes of decisions."""

import json
import random

import pytest
from graph_helpers import AWKWARD, decide, entity, exported_pairs, link, read_csv, run, typed, write_csv, write_output

import kpce_ray
from kpce_ray import KpceError
from kpce_ray.api.edges import as_output
from kpce_ray.concept_head.classes import ClassIndex, ModelClass
from kpce_ray.config import LabelSettings
from kpce_ray.decisions.store import EDGE_ID, Decisions
from kpce_ray.graph.review import sampling
from kpce_ray.graph.review.audit import audit
from kpce_ray.graph.review.catalogue import catalogue
from kpce_ray.graph.review.source import ReviewedOutput
from kpce_ray.labelling.distant import DistantLabeller
from kpce_ray.labelling.reviewed import ReviewedLabeller
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.records import Entity


def towns(count, first=0):
    """Entity n has a known concept, and a new one whose score rises with n."""
    keys = range(first, first + count)
    return [entity(f"{n:05}", "port town", "port town", "town", held=["town"], score=0.5 + n / 4000) for n in keys]


def test_a_sheet_survives_a_spreadsheet(named_store):
    store, odd = named_store, [entity("007", "spy", name=AWKWARD), entity("1e5", "number"), entity("-1", "+1 sword")]
    out, sheet = write_output(store / "out", odd), store / "sheet.csv"
    run("review", out, "--sheet", sheet)
    rows = read_csv(sheet)
    assert not [cell for row in rows for cell in row.values() if cell.startswith(("=", "+", "-", "@"))]
    assert "Name 1e5 is a [[number]]." in [row["evidence"].strip() for row in rows]
    marks = {"spy": "Yes ", "number": "N", "'+1 sword": "TRUE"}
    rows = [row | {"verdict": marks[row["concept"]], "entity_id": "7"} for row in reversed(rows)]
    saved = write_csv(store / "saved.csv", [{k.upper(): v for k, v in row.items()} for row in rows], delimiter=";")
    assert json.loads(run("review", out, "--verdicts", saved, "--json"))["reviewed"] == 3
    decided = Decisions.read(store / "kpce-decisions")
    assert {it[:3] for it in decided.edges.values()} == {
        ("007", "spy", True),
        ("1e5", "number", False),
        ("-1", "+1 sword", True),
    }
    with pytest.raises(KpceError, match="never written over"):
        run("review", out, "--sheet", saved)


@pytest.mark.parametrize(
    ("change", "message"),
    [({"verdict": "maybe"}, "line 3"), ({"edge_id": "e00"}, "match nothing"), (None, "different verdicts")],
)
def test_a_sheet_with_a_fault_changes_nothing(tmp_path, change, message):
    out = write_output(tmp_path / "out", towns(2))
    run("review", out, "--sheet", tmp_path / "sheet.csv")
    first, second = (row | {"verdict": "yes"} for row in read_csv(tmp_path / "sheet.csv"))
    saved = write_csv(tmp_path / "saved.csv", [first, second | change if change else first | {"verdict": "no"}])
    with pytest.raises(KpceError, match=message):
        run("review", out, "--verdicts", saved)
    assert Decisions.read(tmp_path / "kpce-decisions") == Decisions()


def test_the_sample_is_stratified_and_its_interval_covers_the_precision(tmp_path):
    covered, generator = 0, random.Random(0)
    output = FinishedOutput.open(write_output(tmp_path / "out", towns(2000)))
    with audit(ReviewedOutput.of(output), 100, Decisions()) as drawn:
        sample = drawn.sample(100)
        assert sorted(int(edge["entity_id"]) // 400 for edge in sample) == sorted([*range(5)] * 20)
        assert not any(edge["known"] for edge in sample)
        for _ in range(200):
            decisions = Decisions()
            # Most verdicts are on high scores, which a plain mean would flatter.
            for edge in [*sample, *drawn.bands[4]]:
                decisions.set_edge(edge["entity_id"], edge["concept"], generator.random() < edge["score"], output.run)
            found = drawn.precision(decisions)
            covered += found.low <= 0.75 <= found.high
            assert found.high - found.low < 0.22
    assert covered >= 190


def test_an_audit_feeds_calibration_and_outlives_its_run(tmp_path):
    out = write_output(tmp_path / "january", towns(1000))
    run("review", out, "--sheet", tmp_path / "sheet.csv", "--size", 400)
    rows = [row | {"verdict": int(row["entity_id"]) >= 500} for row in read_csv(tmp_path / "sheet.csv")]
    found = json.loads(run("review", out, "--verdicts", write_csv(tmp_path / "done.csv", rows), "--json"))
    assert (found["reviewed"], found["new_edges"], found["low"] < 0.5 < found["high"]) == (400, 1000, True)
    assert 0.61 < json.loads(run("calibrate", out, "--precision", 0.9, "--json"))["chosen"]["threshold"] < 0.68

    later = write_output(tmp_path / "february", towns(2000), model="b")
    run("review", later, "--sheet", tmp_path / "next.csv")
    assert {row["edge_id"] for row in rows}.isdisjoint(row["edge_id"] for row in read_csv(tmp_path / "next.csv"))
    # Those verdicts say nothing of the entities that have come since.
    found = json.loads(run("review", later, "--json"))
    assert found["high"] - found["low"] > 0.4
    assert len(Decisions.read(tmp_path / "kpce-decisions").edges) == 400


def test_concepts_are_decided_everywhere_and_the_commonest_first(tmp_path):
    phrases = ["brand"] * 3 + ["Brands", "town", "town", "poet"]
    out = write_output(tmp_path / "out", [entity(str(n), phrase) for n, phrase in enumerate(phrases)])
    run("review", out, "--accept", "Towns", "--concept-sheet", tmp_path / "sheet.csv")
    brand, poet = read_csv(tmp_path / "sheet.csv")
    assert (brand["concept"], brand["new_edges"], poet["concept"]) == ("brand", "4", "poet")
    exception = write_csv(tmp_path / "b.csv", [{"entity_id": "0", "concept": "brand", "verdict": "yes"}])
    sheet = write_csv(tmp_path / "a.csv", [brand | {"verdict": "no"}, poet])
    run("review", out, "--verdicts", sheet, "--verdicts", exception)
    run("export", out, "--format", "csv", "--out", tmp_path / "edges.csv")
    verdicts = {row["entity_id"]: row["verdict"] for row in read_csv(tmp_path / "edges.csv")}
    assert verdicts == {"0": "yes", "4": "yes", "5": "yes", "6": ""}


def test_decisions_correct_the_labels():
    def spans(decisions):
        lume = Entity("1", "Lume", "Lume is a port town, and the capital of Orsa.", ("town",))
        [found] = ReviewedLabeller(DistantLabeller(LabelSettings()), decisions).label([lume])
        return {found.text[start:end] for start, end in found.spans}

    decisions = Decisions()
    before = spans(decisions)
    decisions.set_concept("port towns", False)
    decisions.set_edge("1", "Orsa", True, "")
    decisions.set_edge("2", "town", False, "")
    assert (before - spans(decisions), spans(decisions) - before) == ({"port town"}, {"Orsa"})


@pytest.mark.parametrize(("count", "scores"), [(3, 1), (1503, 1), (1503, 7), (1503, 5000)])
def test_the_sample_is_the_one_that_sorting_every_edge_gives(tmp_path, monkeypatch, count, scores):
    """Stored verdicts count only while the sample stays as earlier releases drew it."""
    monkeypatch.setattr(sampling, "_BATCH_ROWS", 400)
    monkeypatch.setattr("kpce_ray.graph.edge_table._SHARD_EDGES", 300)
    rows = [{"entity_id": n, "concept": f"Towns {n % 9}", "score": 0.1 + n % scores / 7001} for n in range(count)]
    output = as_output(write_csv(tmp_path / "edges.csv", rows), {})
    with catalogue(source := ReviewedOutput.of(output)) as whole, audit(source, 200, Decisions()) as drawn:
        expected = whole.db.run(f"""
            SELECT band, entity_id
            FROM (SELECT *, ntile(5) OVER (ORDER BY score, md5(key || entity_id)) band FROM stored)
            QUALIFY row_number() OVER (PARTITION BY band ORDER BY {EDGE_ID}) <= 40 ORDER BY band, {EDGE_ID}
        """)
        assert [(band, it["entity_id"]) for band, edges in enumerate(drawn.bands, 1) for it in edges] == expected


def test_a_verdict_on_a_concept_says_how_many_edges_exports_lose(tmp_path):
    cities = [entity(str(n), "city", held=["city"] * (n > 0)) for n in range(8)]
    out = write_output(tmp_path / "out", [*cities, entity("8", "metropolis"), entity("9", "poet")])
    decide(link(out, "id,label,aliases\nc,city,metropolis\n"), ("7", "city", "yes"))
    before, printed = exported_pairs(out), run("review", out, "--reject", "Cities")
    assert "7 edges here: 1 new, and 6 already in the graph. 1 more was accepted" in printed
    assert "Exports also lose 1 edge to the same class" in printed
    assert len(before - exported_pairs(out)) == 7 + 1


def test_every_kind_of_decision_is_listed_and_can_be_undone(named_store):
    classes = ClassIndex([ModelClass("p", "place")])
    pair = typed(entity("a", "port town", "port town", "town", name="Lume\x1b[2J"), classes, "p")
    out = link(write_output(named_store / "out", [pair], classes=classes), "id,label\nt,town\nh,port town\np,place\n")
    sheets = {kind: named_store / f"{kind}.csv" for kind in ("sheet", "concept-sheet", "subclass-sheet", "type-sheet")}
    run("review", out, *(f"--{kind}={file}" for kind, file in sheets.items()))
    filled = [write_csv(file, [row | {"verdict": "yes"} for row in read_csv(file)]) for file in sheets.values()]
    run("review", out, *(f"--verdicts={file}" for file in filled))
    assert "  yes    Lume\\x1b[2J [a] is a “town”, with the class [t]" in run("review", out, "--list")
    listed = json.loads(run("review", out, "--list", "--json"))
    assert [it["kind"] for it in listed] == [*["concept"] * 3, "subclass", "type", "edge", "edge"]
    assert {it["id"] for it in listed} == {[*row.values()][-1] for file in filled for row in read_csv(file)}

    with pytest.raises(KpceError, match="'poet' is not a decision's id"):
        run("review", out, "--undo", "town", "--undo", "poet")
    assert "Undid yes: “town” for every entity" in run("review", out, "--undo", "Towns")
    run("review", out, *(f"--undo={it['id']}" for it in listed if (it["kind"], it["concept"]) != ("concept", "town")))
    assert Decisions.read(named_store / "kpce-decisions") == Decisions()


def test_teaching_asks_about_doubtful_candidates_and_stays_out_of_the_precision(tmp_path):
    classes, scores = ClassIndex([ModelClass("p", "place")]), [0.1, 0.45, 0.52, 0.6, 0.99]
    pairs = [typed(entity(str(n), f"kind{n}", score=it), classes, p=it) for n, it in enumerate(scores)]
    pairs += [entity(f"same{n}", "town", score=0.5 + n / 1e4) for n in range(5)]
    out, sheet = write_output(tmp_path / "out", pairs, classes=classes), tmp_path / "teach.csv"
    run("review", out, "--teach", "--size", 6, "--sheet", sheet, "--type-sheet", tmp_path / "types.csv")
    assert [row["concept"] for row in read_csv(sheet)] == ["town", "town", "town", "kind2", "kind1", "kind3"]
    assert [row["entity_id"] for row in read_csv(tmp_path / "types.csv")] == ["2", "1", "3", "0", "4"]
    for file in (sheet, tmp_path / "types.csv"):
        found = kpce_ray.review(out, verdicts=write_csv(file, [row | {"verdict": "no"} for row in read_csv(file)]))
    assert (found.decided_edges, found.decided_types) == (6, 5)
    assert (found.precision.reviewed, found.precision.types.reviewed, len(found.undecided)) == (0, 0, 8)
    assert ("Name 2", "kind2") not in exported_pairs(out)
    with pytest.raises(KpceError, match="no verdict on this output's sample"):
        kpce_ray.calibrate(out)
    assert Decisions.read(tmp_path / "kpce-decisions").verdict(["1"], "kind1") is False

    table = {"entity_id": ["0", "4"], "concept": ["kind0", "kind4"], "verdict": ["yes", "yes"]}
    found = kpce_ray.review(out, verdicts=table, teach=True)
    assert (found.precision.reviewed, found.undecided["entity_id"].to_pylist()) == (0, ["same3", "same4"])
    assert "from 1 of 8 new edges" in decide(out, ("2", "kind2", "no"))
