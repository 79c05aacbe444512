"""`kpce complete --previous`, and outputs of format 1."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from graph_helpers import read_csv, run
from helpers import Crash, crash, edges, items, once, read_manifest, table, write_jsonl

from kpce_ray import KpceError


def pairs(out, name):
    return {(edge["entity_id"], edge["concept"]) for edge in table(out, f"changes/{name}")}


def found(out, *keys):
    """What the model gave some entities. Each must have something, or a comparison would say nothing."""
    own = {(edge["entity_id"], edge["concept"]) for edge in edges(out) if edge["entity_id"] in keys}
    assert {key for key, _ in own} == {*keys}
    return own


def test_a_refresh_runs_only_what_changed_and_equals_a_full_run(job, local_job, model, store):
    def complete(name, rows, previous=None):
        start = job if name == "february" else local_job
        return start(write_jsonl(store / f"{name}.jsonl", rows), store / name, "input.shard_rows=8").complete(
            model, previous and store / previous
        )["counts"]

    complete("january", before := items(20))
    changed = [
        before[0] | {"abstract": "Item 0 is a river port."},
        before[1] | {"abstract": " "},
        before[3] | {"concepts": ["tool"]},
        {"id": "new", "abstract": "Lume is a coastal city in Portugal."},
    ]
    counts = complete("february", after := [*before[:3:-1], *changed], "january")
    out, january = store / "february", store / "january"
    assert (counts["entities"], counts["reused"]) == (20, 17)
    complete("full", after)
    assert edges(out) == edges(store / "full")
    assert pairs(out, "added") == found(out, "0", "new")
    assert (pairs(out, "removed"), pairs(out, "kept")) == (found(january, "0"), found(january, "1", "2"))

    counts = complete("march", [*after, before[2]], "february")
    assert (counts["added"], counts["removed"], pairs(store / "march", "kept")) == (0, 0, found(january, "1"))


def test_a_mass_removal_waits_for_confirmation_and_keeps_its_work(local_job, model, tmp_path):
    old, out = tmp_path / "old", tmp_path / "new"
    local_job(write_jsonl(tmp_path / "a.jsonl", items(15)), old).complete(model)
    broken = write_jsonl(tmp_path / "b.jsonl", [row | {"abstract": "It rained."} for row in items(15)])
    with pytest.raises(KpceError, match=r"(?s)remove 30 of the 30 edges.*--confirm-removals"):
        local_job(broken, out).complete(model, old)
    assert read_manifest(out) is None
    with pytest.raises(KpceError, match="a run with different previous output"):
        local_job(broken, out).complete(model)
    counts = local_job(broken, out, on_progress=once("Extracting", 0, crash)).complete(
        model, old, confirm_removals=True
    )["counts"]
    assert counts["removed"] == 30
    run("export", out, "--format", "csv", "--only", "removed", "--out", tmp_path / "removed.csv")
    assert len(read_csv(tmp_path / "removed.csv")) == 30
    with pytest.raises(KpceError, match="another --out"):
        local_job(broken, old, overwrite=True).complete(model, old)


def test_another_model_reuses_nothing(local_job, model, tmp_path):
    entities, other = write_jsonl(tmp_path / "a.jsonl", items(3)), shutil.copytree(model, tmp_path / "other")
    (other / "compounds.json").write_text('["x y"]')
    local_job(entities, tmp_path / "old").complete(model)
    counts = local_job(entities, tmp_path / "new").complete(other, tmp_path / "old")["counts"]
    assert [*map(counts.get, ["reused", "edges", "added", "removed"])] == [None, 6, 0, 0]


def as_format_1(out):
    """Without the columns, files and fields that came with format 2."""
    later = {"sentence", "sentence_start", "concepts", "digest"}
    for file in out.glob("e*/*.parquet"):
        stored = pq.read_table(file)
        fields = [field for field in stored.schema if field.name not in later]
        for place, field in enumerate(fields):
            if field.name == "candidates":
                fields[place] = field.with_type(pa.list_(pa.struct(field.type.value_type.fields[:5])))
        pq.write_table(pa.Table.from_pylist(stored.to_pylist(), pa.schema(fields)), file)
    for file in out.glob("_work/done/*.json"):
        file.write_text(json.dumps({key: json.loads(file.read_text())[key] for key in ("files", "counts")}))
    if manifest := read_manifest(out):
        (out / "manifest.json").write_text(json.dumps(manifest | {"format_version": 1}))
        (out / "report.html").unlink()


def test_an_output_of_format_1_resumes_exports_and_refreshes(local_job, model, tmp_path):
    entities, out = write_jsonl(tmp_path / "a.jsonl", items(12)), tmp_path / "old"
    with pytest.raises(Crash):
        local_job(entities, out, "input.shard_rows=4", on_progress=once("Extracting", 4, crash)).complete(model)
    as_format_1(out)
    assert local_job(entities, out, "input.shard_rows=4").complete(model)["counts"]["reused"] >= 4
    assert {edge["sentence"] for edge in edges(out)} == {row["abstract"] for row in items(12)}

    as_format_1(out)
    run("export", out, "--format", "csv", "--out", tmp_path / "a.csv")
    run("review", out, "--sheet", tmp_path / "sheet.csv")
    assert len(read_csv(tmp_path / "a.csv")) == len(read_csv(tmp_path / "sheet.csv")) == 24
    counts = local_job(entities, tmp_path / "new").complete(model, out)["counts"]
    assert (counts["edges"], counts["added"], counts["removed"]) == (24, 0, 0)
