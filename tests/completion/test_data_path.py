"""The quick ways through a completion give the rows and the report of the plain way. The texts are invented."""

from collections import Counter
from dataclasses import replace

import pytest
from helpers import IN_PROCESS, Crash, crash, items, once, records, table, write_jsonl

import kpce_ray
from kpce_ray import KpceError
from kpce_ray.outputs import heads
from kpce_ray.outputs.report.findings import Gatherer
from kpce_ray.storage.files import copy, list_files, write_json


def complete(rows, model, folder, *settings, **options):
    entities = write_jsonl(folder / "a.jsonl", rows)
    return kpce_ray.complete(entities, model, folder / "out", settings=[IN_PROCESS, *settings], **options)


@pytest.fixture
def typed(toy_model):
    return toy_rows(toy_model, 30)


def toy_rows(toy_model, count):
    entities = records(toy_model.parents[1] / "typed.csv")[:count]
    return [{"id": it.id, "name": it.name, "abstract": it.abstract, "concepts": [*it.concepts]} for it in entities]


def test_a_refresh_rebuilds_only_the_rows_whose_graph_has_changed(toy_model, typed, tmp_path, monkeypatch):
    old = complete(typed, toy_model, tmp_path / "old", "input.shard_rows=7")
    its_class = table(old.folder, "entities")[1]["type_candidates"][0]["class_id"]
    typed[0]["concepts"], typed[1]["id"], typed[2]["concept_ids"] = [], its_class, ["Q1"]
    typed[3]["abstract"] += " It rained."
    typed[4]["url"] = "https://example.org/4"
    rows = [*typed[::-1], {"id": "blank", "abstract": " "}]
    full, built, candidates = complete(rows, toy_model, tmp_path / "full"), [], heads._candidates
    monkeypatch.setattr(heads, "_candidates", lambda it, *more: built.append(it.id) or candidates(it, *more))
    new = complete(rows, toy_model, tmp_path / "new", "input.shard_rows=9", previous=old, confirm_removals=True)
    assert ({*built}, new.manifest.counts["reused"]) == ({"blank", *(it["id"] for it in typed[:4])}, 29)
    for name in ("entities", "edges", "types"):
        assert table(new.folder, name) == table(full.folder, name) != []


def test_a_table_in_memory_is_cut_into_the_shards_of_a_job(toy_model, typed, tmp_path):
    out = complete(typed, toy_model, tmp_path).folder
    columns = {key: [row[key] for row in typed] for key in typed[0]}
    found = kpce_ray.load(toy_model, settings=["input.shard_rows=7"]).complete(columns)
    assert (found.edges.to_pylist(), found.types.to_pylist()) == (table(out, "edges"), table(out, "types"))


def test_a_resumed_job_reports_what_its_files_hold(toy_model, typed, tmp_path):
    rows = [row | {"id": f"{n}{row['id']}", "concepts": row["concepts"] * n} for n in range(2) for row in typed]
    with pytest.raises(Crash):
        complete(rows, toy_model, tmp_path, "input.shard_rows=1", on_progress=once("Extracting", 3, crash))
    output = complete(rows, toy_model, tmp_path, "input.shard_rows=1")
    found = replace(output.findings, date=None)
    from_files = Gatherer(output.manifest, dict.fromkeys(output.manifest.files, output.folder))
    assert (found, bool(found.classes and found.tree.shown)) == (from_files.findings(found.provenance), True)


def test_publishing_on_s3_makes_no_request_for_each_shard(toy_model, bucket):
    requests = Counter()

    def count(model, **_):
        requests[model.name] += 1

    start = once("Publishing", 0, lambda: bucket.client.meta.events.register("before-call.s3", count))
    try:
        output = complete(toy_rows(toy_model, 200), toy_model, bucket, "input.shard_rows=1", on_progress=start)
    finally:
        bucket.client.meta.events.unregister("before-call.s3", count)
    assert (len(output.manifest.files) > 400, 0 < requests.total() < 100) == (True, True), requests
    assert {*list_files(output.folder)} == {"manifest.json", "report.html", *output.manifest.files}


@pytest.mark.parametrize(("fault", "message"), [("swap", "should hold 5 entities, but 4"), ("junk", "is damaged")])
def test_a_file_that_changes_on_s3_before_it_is_published_fails_the_run(toy_model, bucket, fault, message):
    def spoil():
        first, last = (bucket / "out/entities" / name for name in sorted(list_files(bucket / "out/entities")))
        copy(last, first) if fault == "swap" else write_json(first, "junk")

    with pytest.raises(KpceError, match=message):
        complete(items(5), toy_model, bucket, "input.shard_rows=3", on_progress=once("Publishing", 0, spoil))
    assert not (bucket / "out/manifest.json").is_file()
