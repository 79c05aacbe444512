"""Types, from training to every interface, with a real network."""

import json
import pickle
import shutil
from dataclasses import asdict

import pyarrow as pa
import pytest
from graph_helpers import export, run
from helpers import IN_PROCESS, Crash, crash, once, read_manifest, table, write_jsonl
from type_helpers import CLASSES, TYPED, typed_rows

import kpce_ray
from kpce_ray import Entity, KpceError
from kpce_ray.concept_head.classes import ClassIndex
from kpce_ray.decisions.store import editing
from kpce_ray.extraction.batched import BatchedRuntime
from kpce_ray.extraction.card import read_card
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.torch_runtime import TorchDevice

UNTYPED = typed_rows(120, seed=1, hidden=True)
TRUTH = {(row["id"], row["truth"]) for row in UNTYPED}
ENTITIES = [Entity(row["id"], row["name"], row["abstract"]) for row in UNTYPED]


def pairs(types):
    return {(it["entity_id"], it["class_id"]) for it in types}


def completed(model, rows, **settings):
    return kpce_ray.load(model, settings=settings).complete(pa.Table.from_pylist(rows))


def assert_typed_well(types):
    found = pairs(types)
    assert (len(found & TRUTH) >= 0.9 * len(TRUTH), {key for _, key in found - TRUTH} <= {"K-craft", "K-animal"}) == (
        True,
        True,
    )


def test_unstated_classes_are_predicted_with_their_evidence(typed_model):
    found = completed(typed_model, UNTYPED)
    assert_typed_well(types := found.types.to_pylist())
    texts = {row["id"]: row["abstract"] for row in UNTYPED}
    for it in types:
        assert texts[it["entity_id"]][it["start"] : it["end"]] == it["sentence"]
        assert (it["sentence"].startswith("It "), it["known"], it["class_id"]) == (
            True,
            False,
            f"K-{it['class_label']}",
        )
    for candidates in found.entities["type_candidates"].to_pylist():
        scores = [it["score"] for it in candidates]
        assert (len(scores), scores) == (5, sorted(scores, reverse=True))


def test_the_summary_and_the_manifest_say_what_to_expect(typed_model):
    summary, manifest = (typed_model.parents[1] / "summary.txt").read_text(), read_manifest(typed_model.parent)
    assert ("9 classes, 5 of them with entities" in summary, summary.count("expect a precision of")) == (True, 2)
    assert (manifest["types"]["assured"] >= 0.95, manifest["counts"]["new_types"]) == (True, 0)
    assert manifest["counts"]["types"] == len(table(typed_model.parent, "types")) > 450


def test_a_stranger_gets_no_class_and_a_class_with_no_entities_is_found_by_name(typed_model):
    model = kpce_ray.load(typed_model)
    for text in ("The tax law of 1962 set rates of interest for banks.", "qwz 1234 xkcd", "...", "\u200b"):
        assert model.extract(text).types == ()
    best = model.extract(text := "Vator is a lighthouse.", "Vator").type_candidates[0]
    assert (best.class_id, text[best.start : best.end]) == ("K-lighthouse", "lighthouse")


def test_a_type_is_known_or_left_out_by_what_the_graph_says(typed_model):
    row = next(it for it in UNTYPED if it["truth"] == "K-bird")
    held = {
        "same": ["Birds"],
        "by id": ["K-bird"],
        "broader": ["animal"],
        "other": ["dessert"],
        "strange": ["poet"],
        "K-bird": [],
    }
    found = completed(typed_model, [row | {"id": key, "concepts": it} for key, it in held.items()]).types.to_pylist()
    assert {it["entity_id"]: it["known"] for it in found} == {
        "same": True,
        "by id": True,
        "broader": False,
        "strange": False,
    }


def test_another_precision_needs_no_training(typed_model, tmp_path):
    assert len(completed(typed_model, UNTYPED, **{"types.precision": 0.9999}).types) == 0
    entities, options = write_jsonl(tmp_path / "a.jsonl", UNTYPED), ["--model", typed_model, f"--set={IN_PROCESS}"]
    assert "cannot assure" in run(
        "complete", entities, "--out", tmp_path / "a", *options, "--set=types.precision=0.9999"
    )
    run("complete", entities, "--out", tmp_path / "b", *options, "--set=types.precision=0.8")
    assert read_manifest(tmp_path / "b")["settings"]["type_threshold"] < read_card(typed_model).type_threshold


def test_every_way_to_run_in_the_process_agrees(typed_model):
    model = kpce_ray.load(typed_model)
    together = model.extract_many(ENTITIES)
    assert together == [model.extract(it.abstract, it.name) for it in ENTITIES]
    assert together == pickle.loads(pickle.dumps(model)).extract_many(ENTITIES)
    own = {(entity.id, it.class_id) for entity, result in zip(ENTITIES, together, strict=True) for it in result.types}
    assert own == pairs(completed(typed_model, UNTYPED).types.to_pylist())
    printed = json.loads(run("extract", ENTITIES[0].abstract, "--name", ENTITIES[0].name, "--model", typed_model))
    assert printed["types"] == [*map(asdict, together[0].types)] != []
    batched = Extractor(typed_model, BatchedRuntime(TorchDevice(typed_model, "cpu", "fp32"), 512)).extract_many(
        ENTITIES
    )
    for ours, theirs in zip(together, batched, strict=True):
        best = ours.type_candidates[0]
        assert (theirs.type_candidates[0].class_id, theirs.type_candidates[0].score) == (
            best.class_id,
            pytest.approx(best.score, abs=0.03),
        )


@pytest.mark.parametrize("via", ["actors", "serve"])
def test_a_job_on_ray_gives_the_same_types(typed_model, job, tmp_path, via):
    entities = write_jsonl(tmp_path / "a.jsonl", UNTYPED)
    job(entities, tmp_path / "out", f"complete.via={via}", "input.shard_rows=50", "complete.workers=1").complete(
        typed_model
    )
    assert table(tmp_path / "out", "types") == completed(typed_model, UNTYPED).types.to_pylist()


def test_a_rehearsed_gpu_with_a_feeder_gives_the_types_in_half_precision(typed_model, local_job, tmp_path):
    settings = "gpu.rehearse=true", "complete.device=gpu", "complete.feeders=1", "complete.gpu_precision=bf16"
    local_job(write_jsonl(tmp_path / "a.jsonl", UNTYPED[:12]), tmp_path / "out", *settings).complete(typed_model)
    found = pairs(table(tmp_path / "out", "types"))
    assert (found <= TRUTH, len(found) >= 10, read_manifest(tmp_path / "out")["counts"]["on_gpus"]) == (True, True, 12)


def test_types_survive_a_crash_a_refresh_and_an_export(typed_model, local_job, tmp_path):
    entities, settings = write_jsonl(tmp_path / "a.jsonl", UNTYPED), ["recovery.save_seconds=0", "input.shard_rows=50"]
    with pytest.raises(Crash):
        local_job(entities, tmp_path / "a", *settings, on_progress=once("Extracting", 50, crash)).complete(typed_model)
    local_job(entities, tmp_path / "a", *settings).complete(typed_model)
    assert_typed_well(before := table(tmp_path / "a", "types"))
    first = next(row for row in UNTYPED if row["id"] == before[0]["entity_id"])
    write_jsonl(entities, [row | {"concepts": [before[0]["class_label"]]} if row is first else row for row in UNTYPED])
    counts = local_job(entities, tmp_path / "b").complete(typed_model, tmp_path / "a")["counts"]
    assert (counts["reused"], counts["types_added"], counts["types_removed"]) == (120, 0, 0)
    assert table(tmp_path / "b", "types") == [before[0] | {"known": True}, *before[1:]]
    assert export(tmp_path / "b", "csv", "--only", "types").count("\n") == len(before) + 1


@pytest.mark.parametrize("file", ["classes.json", "types.safetensors", "class_vectors.safetensors"])
def test_a_damaged_head_is_named(typed_model, tmp_path, file):
    (shutil.copytree(typed_model, tmp_path / "model") / file).write_text("[")
    with pytest.raises(KpceError, match=file):
        kpce_ray.load(tmp_path / "model")


def test_a_student_keeps_the_types_and_is_measured_by_the_graph_or_by_its_teacher(typed_model, tmp_path):
    elsewhere = [it | {"concepts": ["of another graph"]} for it in typed_rows(400, 2, hidden=True)]
    for judge, rows in {"graph": typed_rows(), "teacher": elsewhere}.items():
        settings = ["distill.min_steps=100", "distill.batch_size=16", "distill.epochs=1", "train.validation_share=0.2"]
        student = kpce_ray.distill(pa.Table.from_pylist(rows), typed_model, tmp_path / judge, settings=settings)
        assert student.manifest.training["types"]["judge"] == judge
        best = completed(student, UNTYPED).entities.to_pylist()
        assert len({(it["entity_id"], it["type_candidates"][0]["class_id"]) for it in best} & TRUTH) >= 114


def test_a_model_is_adapted_to_other_classes_and_to_verdicts(typed_model, tmp_path):
    rows = typed_rows()
    with editing(tmp_path / "decisions") as decisions:
        for row in rows:
            if row["truth"] == "K-fish":
                row["concepts"] = []
                decisions.set_type(row["id"], "swimmer", "swimmer", True, "a run")
    classes = pa.Table.from_pylist(
        [*(it for it in CLASSES if it["label"] != "fish"), {"id": "swimmer", "label": "swimmer"}]
    )
    options = {"classes": classes, "init": typed_model, "decisions": tmp_path / "decisions", "settings": TYPED}
    adapted = kpce_ray.train(pa.Table.from_pylist(rows), tmp_path / "model", **options)
    found = pairs(completed(adapted, UNTYPED).types.to_pylist())
    assert_typed_well([{"entity_id": key, "class_id": it.replace("swimmer", "K-fish")} for key, it in found])
    assert "K-fish" not in ClassIndex.read(adapted.folder).places


def test_a_topic_is_stated_only_where_it_is_sure(typed_model):
    report, model = read_card(typed_model).training["topics"], kpce_ray.load(typed_model)
    assert report["agree"] >= 0.9 * report["named"] > 0.5 * report["entities"]
    assert model.extract("Louisa May Alcott was an American novelist.").topic == "other"
