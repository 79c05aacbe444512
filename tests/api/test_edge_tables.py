"""Linking, reviewing and exporting any table of edges."""

import gc
import inspect

import httpx2 as httpx
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from graph_helpers import decide, entity, read_csv, run, write_output
from helpers import ROOT

import kpce_ray
from kpce_ray import KpceError

EDGES = {
    "entity_id": ["1", "1", "2", "2", "3"],
    "name": ["Lume", "Lume", "Orsa Veltri", "Orsa Veltri", "Pell Tower"],
    "concept": ["port town", "town", "painter", "Painters", "lighthouse"],
}
CLASSES = pa.table({"id": ["t", "p"], "label": ["town", "painter"], "parents": [None, "t"]})
PLANTED = [entity("1", "port town", "port town", "town", held=["town"]), entity("2", "poet"), entity("3", "painter")]


@pytest.fixture(autouse=True)
def own_working_directory(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def exported(edges, file, **options):
    kpce_ray.export(edges, file, format="csv", overwrite=True, **options)
    return {(row["entity_id"], row["concept"], row["class_id"]) for row in read_csv(file)}


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_two_columns_are_enough_and_links_travel_with_the_table(tmp_path, kind):
    linked = kpce_ray.link(given := kind(EDGES), CLASSES)
    expected = {("1", "port town", "t"), ("1", "town", "t"), ("2", "painter", "p"), ("3", "lighthouse", "")}
    assert (type(linked.edges), linked.manifest.match) == (type(given), {"label": 2, "head": 1, "none": 1})
    assert exported(linked, tmp_path / "a.csv") == exported(linked.edges, tmp_path / "b.csv") == expected
    assert kpce_ray.export(linked.edges, tmp_path / "a.nt").subclasses == 1


def test_an_outputs_own_edges_give_the_same_export(tmp_path):
    output = kpce_ray.FinishedOutput.open(write_output(tmp_path / "out", PLANTED))
    for name, edges in {"a.nt": output, "b.nt": output.read("edges").to_pandas()}.items():
        kpce_ray.export(kpce_ray.link(edges, CLASSES), tmp_path / name, only="new")
    assert (tmp_path / "a.nt").read_text() == (tmp_path / "b.nt").read_text() != ""


def test_verdicts_on_a_table_in_memory_reach_its_export(tmp_path):
    undecided = kpce_ray.review(pd.DataFrame(EDGES)).undecided
    summary = kpce_ray.review(pd.DataFrame(EDGES), verdicts=undecided.assign(verdict=undecided.concept != "town"))
    assert (summary.taken, summary.precision.precision, len(summary.undecided)) == (4, 0.75, 0)
    assert summary.decisions == tmp_path / "work/kpce-decisions"
    assert exported(EDGES, tmp_path / "a.csv") == {
        ("2", "painter", ""),
        ("3", "lighthouse", ""),
        ("1", "port town", ""),
    }


def test_a_file_of_edges_keeps_its_decisions_beside_it(tmp_path):
    (file := tmp_path / "edges.csv").write_text("\ufeffMy edges\n\nEntity Id;Concept;Score\n1;town;0,9\n2;poet;\n")
    run("review", file, "--reject", "poet")
    with pytest.raises(KpceError, match="give --out"):
        run("link", file, "--classes", file)
    (tmp_path / "classes.csv").write_text("id,label\nt,town\n")
    run("link", file, "--classes", tmp_path / "classes.csv", "--out", tmp_path / "elsewhere/linked")
    assert exported(file, tmp_path / "a.csv") == {("1", "town", "")}
    assert exported(tmp_path / "elsewhere/linked", tmp_path / "a.csv") == {("1", "town", "t")}
    with pytest.raises(KpceError, match="is the table of edges"):
        exported(file, file)
    file.write_text("")
    with pytest.raises(KpceError, match="no edges in"):
        exported(file, tmp_path / "a.csv")


def test_a_table_within_an_output_keeps_that_outputs_rejections(tmp_path):
    decide(out := write_output(tmp_path / "out", PLANTED), ("2", "poet", "no"))
    assert exported(out / "edges", tmp_path / "a.csv") == exported(out, tmp_path / "b.csv")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"entity_id": ["1"], "type": ["town"]}, "no column 'concept'"),
        ({"concept": ["town"]}, "no column 'entity_id'"),
        ({"entity_id": ["1", "2"], "concept": ["town", None]}, "line 2: concept is empty"),
        ({"entity_id": ["1"], "concept": ["town"], "score": ["high"]}, "score is 'high'"),
        ({"entity_id": ["1"], "concept": ["town"], "verdict": ["no"]}, "the verdict is no"),
        ({"entity_id": ["1"] * 1001, "concept": [f"town {n}" for n in range(1001)]}, "The most is 1,000"),
    ],
)
def test_a_wrong_table_is_named(tmp_path, table, message):
    with pytest.raises(KpceError, match=message):
        kpce_ray.export(pd.DataFrame(table), tmp_path / "a.nt")
    assert [*tmp_path.rglob("*")] == [tmp_path / "work"]


def test_the_scratch_copy_goes_with_its_result():
    linked = kpce_ray.link(EDGES, CLASSES)
    folder = linked.output.folder
    assert folder.is_dir()
    del linked
    gc.collect()
    assert not folder.parent.exists()


def test_the_review_page_is_served_for_a_block_and_nothing_is_printed(tmp_path, capfd):
    with kpce_ray.review_page(EDGES, decisions=tmp_path) as url:
        assert len(httpx.get(f"{url}items", trust_env=False).json()["items"]) == 4
    with pytest.raises(httpx.ConnectError):
        httpx.get(url, trust_env=False)
    assert tuple(capfd.readouterr()) == ("", "")


def test_a_misspelt_argument_or_value_is_refused(tmp_path):
    with pytest.raises(TypeError, match="no argument 'overwite'"):
        kpce_ray.export(EDGES, tmp_path / "a.nt", overwite=True)
    with pytest.raises(KpceError, match="'turtle' is not one of ntriples"):
        kpce_ray.export(EDGES, tmp_path / "a.nt", format="turtle")
    with pytest.raises(KpceError, match=r"train\.workers needs Ray"):
        kpce_ray.train(EDGES, tmp_path, settings={"train.workers": 2, "execution.executor": "process"})


def test_every_function_is_typed_documented_and_in_the_reference():
    page = (ROOT / "docs/python.md").read_text()
    functions = {name: it for name in kpce_ray.__all__ if inspect.isfunction(it := getattr(kpce_ray, name))}
    assert len(functions) > 20
    for name, function in functions.items():
        assert (bool(function.__doc__), "return" in function.__annotations__) == (True, True), name
        [row] = [line for line in page.splitlines() if line.startswith(f"| `{name}(")]
        assert [it for it in inspect.signature(function).parameters if it not in f"{row} options"] == [], name
