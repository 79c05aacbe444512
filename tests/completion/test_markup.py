"""Abstracts with markup, from the reader to the sheet. The texts are model-written and invented."""

import tarfile

import pytest
from graph_helpers import read_csv
from helpers import IN_PROCESS, ROOT, edges, write_jsonl
from openpyxl import load_workbook

import kpce_ray
from kpce_ray.tables.shards import Survey

PLAIN = "Lume is a port town."
MARKED = '<p><b>Lume</b> is a <a href="/port">port</a>&nbsp;[[Town|town]].</p>'
QUICK = {"settings": [IN_PROCESS]}


@pytest.fixture
def toy(tmp_path):
    with tarfile.open(ROOT / "tests/released/0.4.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    rows = [{"id": key, "name": "Lume", "abstract": text} for key, text in [("plain", PLAIN), ("marked", MARKED)]]
    return write_jsonl(tmp_path / "markup.jsonl", rows), tmp_path / "model"


def test_markup_changes_only_the_offsets(toy, tmp_path):
    out = kpce_ray.complete(*toy, tmp_path / "out", **QUICK).folder
    plain, marked = ({it["concept"]: it for it in edges(out) if it["entity_id"] == key} for key in ("plain", "marked"))
    assert [(key, it["score"], it["sentence"]) for key, it in marked.items()] == [
        (key, it["score"], it["sentence"]) for key, it in plain.items()
    ]
    assert MARKED[marked["port town"]["start"] : marked["port town"]["end"]] == "port</a>&nbsp;[[Town|town"
    kpce_ray.review(out, sheet=tmp_path / "a.csv")
    shown = [it["evidence"] for it in read_csv(tmp_path / "a.csv") if it["concept"] == "port town"]
    assert shown == ["Lume is a [[port town]]."] * 2


def test_a_sheet_named_xlsx_is_filled_in_as_a_workbook(toy, tmp_path):
    out = kpce_ray.complete(*toy, tmp_path / "out", **QUICK).folder
    kpce_ray.review(out, sheet=(sheet := tmp_path / "a.xlsx"))
    book = load_workbook(sheet)
    book.active["C2"] = "no"
    book.save(sheet)
    assert kpce_ray.review(out, verdicts=sheet).decided_edges == 1


def test_a_refresh_reuses_no_result_that_read_markup_as_text(toy, tmp_path, monkeypatch):
    def reused(name, previous):
        return kpce_ray.complete(*toy, tmp_path / name, previous=tmp_path / previous, **QUICK).manifest.counts["reused"]

    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(Survey, "markup_fingerprint", {})
        kpce_ray.complete(*toy, tmp_path / "a", **QUICK)
    assert (reused("b", "a"), reused("c", "b")) == (1, 2)
