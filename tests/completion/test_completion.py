import shutil

import duckdb
import pyarrow.parquet as pq
import pytest
import ray
from helpers import Crash, crash, ids, items, once, read_manifest, spans, table, write_jsonl

from kpce_ray import KpceError
from kpce_ray.cluster.executor import RayExecutor
from kpce_ray.config import CompleteSettings, LabelSettings, load_settings
from kpce_ray.execution.survey import survey_input
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.labelling.distant import DistantLabeller
from kpce_ray.outputs.tables import SCHEMAS
from kpce_ray.storage.files import list_files
from kpce_ray.storage.locks import exclusive
from kpce_ray.tables.sources import find_sources
from kpce_ray.training.sample import SharedSample, draw_sample


def test_every_record_is_an_entity_or_a_reject(local_job, model, extractor, tmp_path):
    rows = [
        {"id": "007", "name": "Marlow", "abstract": "Marlow is a river port.", "concepts": ["Ports"]},
        {"id": "7", "name": "Marlow", "abstract": "Marlow is a Canadian drummer."},
        {"id": "blank", "abstract": " \t\n "},
        {"id": "bad", "abstract": 123},
        {"id": "long", "abstract": "It rained all day. " * 2000},
    ]
    out = tmp_path / "out"
    manifest = local_job(write_jsonl(tmp_path / "a.jsonl", rows), out, "input.max_reject_rate=0.2").complete(model)

    entities = {row["entity_id"]: row for row in table(out, "entities")}
    assert [row["status"] for row in entities.values()] == ["ok", "ok", "no_text", "truncated"]
    assert [(row["source"], row["line"]) for row in table(out, "rejects")] == [("a.jsonl", 4)]
    assert [manifest["counts"][key] for key in ("records", "entities", "rejects", "truncated")] == [5, 4, 1, 1]
    assert entities["blank"]["candidates"] == []
    edges = [edge for edge in table(out, "edges") if edge["entity_id"] == "007"]
    assert {edge["concept"]: edge["known"] for edge in edges} == {"port": True, "river port": False}
    assert {(e["concept"], e["start"], e["end"]) for e in edges} == spans(
        extractor.extract(rows[0]["abstract"], "Marlow")
    )
    kept = [c["concept"] for c in entities["007"]["candidates"] if c["score"] >= manifest["settings"]["threshold"]]
    assert kept == [edge["concept"] for edge in edges]


@pytest.fixture
def no_whole_cpu(shared_ray):
    """As beside an endpoint, or the replicas that a killed driver left."""
    holder = ray.remote(num_cpus=int(ray.cluster_resources()["CPU"]) - 1)(type("Holder", (), {})).remote()
    other = ray.remote(num_cpus=0.05)(type("Other", (), {})).remote()
    ray.get([holder.__ray_ready__.remote(), other.__ray_ready__.remote()])
    yield
    ray.kill(holder)
    ray.kill(other)


@pytest.mark.usefixtures("no_whole_cpu")
def test_empty_and_null_shards_keep_the_schema(job, model, tmp_path):
    write_jsonl(tmp_path / "in/1.jsonl", [{"abstract": None}] * 50)
    write_jsonl(tmp_path / "in/2.jsonl", [])
    write_jsonl(tmp_path / "in/3.jsonl", [{"abstract": "Pell Tower is a lighthouse."}])
    out = tmp_path / "out"
    job(tmp_path / "in", out).complete(model)
    for name, rows in {"entities": 51, "edges": 1, "rejects": 0}.items():
        assert all(pq.read_schema(file) == SCHEMAS[name] for file in out.glob(f"{name}/*"))
        assert (
            pq.read_table(out / name).num_rows == len(duckdb.connect().read_parquet(f"{out}/{name}/*.parquet")) == rows
        )


def test_last_months_output_stays_whole_until_the_new_one_is(job, local_job, model, store):
    out, settings = store / "out", ["input.shard_rows=100"]
    local_job(write_jsonl(store / "old/a.jsonl", items(10, "saw")), out).complete(model)
    before = read_manifest(out), table(out, "edges")
    entities = write_jsonl(store / "new/a.jsonl", items(1000))
    with pytest.raises(KpceError, match="different input"):
        local_job(entities, out, *settings).complete(model)
    with pytest.raises(Crash):
        job(entities, out, *settings, overwrite=True, on_progress=once("Extracting", 200, crash)).complete(model)
    assert (read_manifest(out), table(out, "edges")) == before

    manifest = job(entities, out, *settings, "complete.workers=4", overwrite=True).complete(model)
    assert ids(out) == list(range(1000))
    assert {edge["concept"] for edge in table(out, "edges")} == {"hand tool", "tool"}
    assert {*list_files(out)} - {".lock"} == {"manifest.json", "report.html", *manifest["files"]}


def test_a_worker_refuses_a_model_that_was_replaced_during_the_run(model, tmp_path):
    pinned = PinnedModel.pin(shutil.copytree(model, tmp_path / "model"), CompleteSettings())
    (pinned.folder / "topics.json").write_text((model / "topics.json").read_text().replace('"name": "', '"name": "x'))
    with pytest.raises(KpceError, match="replaced while it was in use"):
        pinned.extractor()


def test_a_count_mismatch_fails_the_run(local_job, model, tmp_path):
    out = tmp_path / "out"

    def lose_a_row(stage, done, total):
        if (stage, done) == ("Extracting", 20):
            [file] = out.glob("entities/*.parquet")
            pq.write_table(pq.read_table(file).slice(1), file)

    with pytest.raises(KpceError, match="should hold 20 entities, but 19"):
        local_job(write_jsonl(tmp_path / "a.jsonl", items(20)), out, on_progress=lose_a_row).complete(model)
    assert read_manifest(out) is None


def test_an_input_that_changes_during_the_run_fails_it(job, model, tmp_path):
    entities = write_jsonl(tmp_path / "a.jsonl", items(20))

    def rewrite(stage, done, total):
        if stage == "Extracting":
            write_jsonl(entities, items(20, "saw"))

    with pytest.raises(KpceError, match=r"^The input changed"):
        job(entities, tmp_path / "out", on_progress=rewrite).complete(model)


def test_one_compressed_file_reaches_workers_shard_by_shard(job, model, tmp_path):
    plain = write_jsonl(tmp_path / "a.jsonl", items(200))
    archive = shutil.make_archive(tmp_path / "in", "gztar", tmp_path, plain.name)
    steps = []
    run = job(tmp_path / archive, tmp_path / "out", "input.shard_rows=50", on_progress=lambda *step: steps.append(step))
    run.complete(model)
    assert [done for stage, done, _ in steps if stage == "Extracting"] == [0, 50, 100, 150, 200]
    assert ids(tmp_path / "out") == list(range(200))


def test_unsafe_output_folders_are_refused(local_job, model, store):
    entities = write_jsonl(store / "in/a.jsonl", items(1))
    with pytest.raises(KpceError, match="within the input"):
        local_job(store / "in", store / "in/out").complete(model)
    mine = write_jsonl(store / "mine/edges/a.parquet", [])
    with pytest.raises(KpceError, match="is not from kpce"):
        local_job(entities, store / "mine", overwrite=True).complete(model)
    assert mine.is_file()
    with exclusive(store / "busy"), pytest.raises(KpceError, match="Another run"):
        local_job(entities, store / "busy").complete(model)


@pytest.mark.usefixtures("no_whole_cpu")
def test_workers_shares_hold_every_row_in_order_on_a_busy_cluster(tmp_path):
    executor = RayExecutor(load_settings(None, ["input.shard_rows=7"]), lambda *_: None)
    for name, rows in {"a": items(600)[:580], "b": items(600)[580:]}.items():
        write_jsonl(tmp_path / f"{name}.jsonl", rows)
    survey = survey_input(find_sources(tmp_path, executor.settings.input), executor)
    sample = SharedSample.labelled(draw_sample(survey, executor, 1000), DistantLabeller(LabelSettings()), executor)
    assert [[int(it.id) for it in sample.share(worker, 7)] for worker in range(7)] == [
        [*range(600 * n // 7, 600 * (n + 1) // 7)] for n in range(7)
    ]


def test_rows_without_ids_keep_theirs_when_others_go_and_copies_are_numbered(local_job, model, tmp_path):
    rows = [{"name": it["name"], "abstract": it["abstract"]} for it in items(3)]
    local_job(
        write_jsonl(tmp_path / "a.jsonl", [*rows, rows[1], rows[1]]), tmp_path / "a", "input.shard_rows=2"
    ).complete(model)
    first, second, third, *copies = (row["entity_id"] for row in table(tmp_path / "a", "entities"))
    assert (len({first, second, third}), copies) == (3, [f"{second}-2", f"{second}-3"])
    local_job(write_jsonl(tmp_path / "b.jsonl", rows[1:]), tmp_path / "b").complete(model, tmp_path / "a")
    assert [row["entity_id"] for row in table(tmp_path / "b", "entities")] == [second, third]
    assert (
        {it["entity_id"] for it in table(tmp_path / "b", "changes/kept")},
        table(tmp_path / "b", "changes/added"),
    ) == ({first}, [])
