"""Audits, sheets, the page, and what becomes of decisions."""

import json
import random
import shutil
import signal
import subprocess

import httpx2 as httpx
import pytest
from graph_helpers import AWKWARD, entity, link, read_csv, run, write_csv, write_output
from helpers import COMMAND, need
from playwright.sync_api import expect, sync_playwright

from kpce_ray import KpceError
from kpce_ray.config import LabelSettings
from kpce_ray.decisions.store import Decisions
from kpce_ray.graph.review.audit import audit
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
    with audit(FinishedOutput.open(write_output(tmp_path / "out", towns(2000))), Decisions()) as drawn:
        drawn.draw(100, Decisions())
        sample = drawn.sample(100)
        assert sorted(int(edge["entity_id"]) // 400 for edge in sample) == sorted([*range(5)] * 20)
        assert not any(edge["known"] for edge in sample)
        for _ in range(200):
            decisions = Decisions()
            # Most verdicts are on high scores, which a plain mean would flatter.
            for edge in [*sample, *drawn.bands[4]]:
                decisions.set_edge(edge["entity_id"], edge["concept"], generator.random() < edge["score"], drawn.run)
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


@pytest.mark.browser
def test_the_page_takes_a_verdict_for_each_key(tmp_path):
    chromium = need(shutil.which("chromium"), "Chromium is missing: run `apt-get install chromium`")
    name = 'Lume 😀 <img src=x onerror="document.title=1">'
    out = write_output(tmp_path / "out", [entity(str(n), "port town", name=name) for n in range(3)])
    link(out, "id,label,description\nt,town,a <b>settlement\nh,harbour,\n")
    with subprocess.Popen([*COMMAND, "review", out], stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[2]
            with sync_playwright() as playwright:
                page = playwright.chromium.launch(executable_path=chromium).new_page()
                page.goto(url)
                expect(page.locator("mark")).to_have_text("port town", timeout=30_000)
                assert page.locator("#evidence").text_content().strip() == f"{name} is a port town."
                assert page.locator("img").count() == 0
                expect(page.locator("#class")).to_contain_text("a kind of town [t]: a <b>settlement")
                page.keyboard.type("lnowhere\n")
                expect(page.get_by_role("alert")).to_contain_text("id or label 'nowhere'")
                page.locator("#correction").fill("Harbour")
                page.keyboard.press("Enter")
                expect(page.locator("#class")).to_contain_text("written as harbour [h]", timeout=30_000)
                for key in ("y", "y", "ArrowLeft", "n"):
                    page.keyboard.press(key)
                expect(page.get_by_role("status")).to_contain_text("Precision 0.500", timeout=30_000)
                page.reload()
                expect(page.locator("#place")).to_have_text("3 of 3, 2 decided", timeout=30_000)
                page.keyboard.press("c")
                expect(page.get_by_role("heading")).to_contain_text("all its 3 new edges")
                with page.expect_response("**/items/*/no"):
                    page.keyboard.press("n")
            for header in ("Host", "Origin"):
                assert httpx.get(url, headers={header: "other.example"}, trust_env=False).status_code == 403
            assert httpx.get(httpx.URL(url).join("/items"), trust_env=False).status_code == 404
        finally:
            server.send_signal(signal.SIGINT)
        assert "decisions on 2 edges and 1 concepts" in server.stdout.read()
    assert server.returncode == 0
    assert sorted(it.class_id for it in Decisions.read(tmp_path / "kpce-decisions").edge_links.values()) == ["h", "t"]
