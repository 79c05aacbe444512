import json
import os
import shutil
from dataclasses import asdict

import pytest
import torch
from helpers import (
    PRECISION,
    QUICK,
    ROOT,
    SAMPLE,
    items,
    kpce,
    labelled_sample,
    once,
    read_manifest,
    records,
    train_here,
    write_jsonl,
)
from safetensors.torch import load_file
from servers import descendants
from transformers import AutoConfig, AutoModel, AutoTokenizer

import kpce_ray
from kpce_ray import KpceError
from kpce_ray.config import load_settings
from kpce_ray.extraction.batched import BatchedRuntime
from kpce_ray.extraction.card import read_card
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.torch_runtime import TorchDevice
from kpce_ray.labelling.distant import label
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.labelling.sources import LabelSources
from kpce_ray.nn import encoders
from kpce_ray.storage.files import copy, copy_tree, list_files, write_bytes
from kpce_ray.storage.mirror import local_copy
from kpce_ray.training.folder import ModelFolder
from kpce_ray.training.plan import make_plan
from kpce_ray.training.splits import is_validation
from kpce_ray.training.tuning import finish_model

LEARNS = ["extractor.min_steps=40", "extractor.batch_size=8", "extractor.learning_rate=1e-3", "train.precision=fp32"]
LEARNS += ["extractor.max_steps=40", "labels.seed=false"]


def concepts(model, abstract):
    return {found.concept for found in kpce_ray.load(model).extract(abstract).concepts}


@pytest.mark.ray
def test_a_cluster_config_is_rehearsed_by_two_deepspeed_workers_with_unequal_shares_on_s3(s3, bucket):
    rows = [row | {"concepts": ["tool"]} for row in items(101)]
    for row in rows[:9]:
        row["abstract"] = f"Nobody has seen {row['name']}."
    for name, part in {"a": rows[:61], "b": rows[61:88], "c": rows[88:]}.items():
        write_jsonl(bucket / "in" / f"{name}.jsonl", part)
    settings = [*QUICK, *LEARNS, "train.zero_stage=3", "train.workers=2", "train.validation_share=0.2"]
    settings += ["extractor.min_steps=20", "extractor.max_steps=20"]
    settings += ["gpu.rehearse=true", "classifier.layers=1", "complete.via=actors", "complete.workers=1"]
    with s3.exported():
        options = "--config", ROOT / "configs/cluster.yaml", *(f"--set={setting}" for setting in settings)
        assert "On GPUs    101" in kpce("run", bucket / "in", "--out", bucket, *options).stdout

    model = local_copy(bucket / "model")
    assert sorted(list_files(bucket / "model")) == sorted(list_files(model))
    report = read_card(model).training
    counts = report["counts"]
    assert (report["settings"]["train"]["engine"], report["losses"][-1] < report["losses"][0]) == ("deepspeed", True)
    assert (report["steps"], len(report["losses"])) == ([20, 20], 20)
    assert counts["unlabelled"] == counts["concepts_not_in_text"] == 9
    assert counts["training"] + counts["validation"] == 92
    assert report["validation"]["entities"] == report["validation_windows"] == counts["validation"] > 0
    with s3.exported():
        assert concepts(f"{bucket}/model", "Item 500 is a hand tool.") == {"hand tool", "tool"}
    assert s3.leaks(model) == []


@pytest.mark.training
def test_a_table_without_concepts_trains_from_patterns(tmp_path):
    settings = load_settings(None, [*QUICK, *LEARNS])
    entities = [label(entity, settings.labels) for entity in records(write_jsonl(tmp_path / "a.jsonl", items(40)))]
    folder = train_here(tmp_path / "model", settings, entities)
    found = Extractor(folder, BatchedRuntime(TorchDevice(folder, "cpu", "fp32"), 512)).extract(
        "Item 77 is a hand tool."
    )
    assert {concept.concept for concept in found.concepts} == {"hand tool", "tool"}


def test_a_finished_run_reruns_for_free(demo):
    out, watch = demo[0], once(None, 0, None)
    before = read_manifest(out)
    rerun = kpce_ray.demo(out, settings=[PRECISION, "recovery.retries=1", "train.device=cpu"], on_progress=watch)
    assert (asdict(rerun.output.manifest), {stage for stage, *_ in watch.seen}) == (
        before,
        {"Checking the input", "Publishing"},
    )
    with pytest.raises(KpceError, match="different settings"):
        kpce_ray.demo(out, settings=[PRECISION, "train.seed=1"])


def test_init_adapts_a_model_and_a_killed_worker_goes_on_from_its_checkpoint(job, model, bucket, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    copy_tree(model, bucket / "init")
    rows = [{"name": f"n{n}", "abstract": f"{n} grams of grit, kept dry", "concepts": ["grit"]} for n in range(30)]
    entities = write_jsonl(tmp_path / "a.jsonl", rows)
    assert "grit" not in concepts(folder, "77 grams of grit, kept dry")
    with pytest.raises(KpceError, match="--overwrite"):
        job(entities, folder).train(model)

    settings = [
        "extractor.min_steps=25",
        "extractor.max_steps=25",
        "labels.seed=false",
        "extractor.batch_size=4",
        "recovery.save_seconds=0.01",
    ]
    watch = once("Training the extractor", 2, lambda: descendants(os.getpid(), "ray::RayTrainWorker")[0].kill())
    job(entities, folder, *settings, overwrite=True, on_progress=watch).train(bucket / "init")
    restart = watch.seen.index(("Restarting after a worker failed, 1 of 10", 1, 1))
    stage, step, _ = watch.seen[restart + 1]
    assert (stage, step > 1) == ("Training the extractor", True)
    assert concepts(folder, "77 grams of grit, kept dry") == {"grit"}
    assert read_card(folder).prompts == read_card(model).prompts


def test_another_runs_checkpoints_are_refused_or_removed(store):
    first, other = (ModelFolder(store, {"input": "a", "settings": value}) for value in "12")
    first.begin()
    assert other.is_due(overwrite=False)  # Nothing would be lost yet.
    write_bytes(first.checkpoints / "a", b"")
    assert first.is_due(overwrite=False)
    first.begin()
    with pytest.raises(KpceError, match="unfinished training with different settings"):
        other.is_due(overwrite=False)
    assert other.is_due(overwrite=True)
    other.begin()
    assert not any(list_files(other.checkpoints))


def test_an_encoder_comes_from_s3(s3, bucket, model):
    copy_tree(model / "encoder", bucket)
    copy(model / "tokenizer.json", bucket / "tokenizer.json")
    with s3.exported():
        plan = make_plan(
            labelled_sample(),
            load_settings(None, [f"extractor.encoder={bucket}", "topics.source=paper"]),
            LabelSources(),
        )
    assert plan.card.encoder == str(bucket)
    assert encoders.load_encoder(plan.start).config.num_hidden_layers == 6


def test_nothing_to_learn_from_is_an_error(local_job, tmp_path):
    entities = write_jsonl(tmp_path / "a.jsonl", [{"abstract": "It rained.", "concepts": ["city"]}])
    with pytest.raises(KpceError, match="has a label"):
        local_job(entities, tmp_path / "model", "labels.seed=false").train()


def test_a_folder_of_other_files_is_never_replaced(local_job, tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(KpceError, match="not a model folder"):
        local_job(SAMPLE, tmp_path, overwrite=True).train()


@pytest.mark.training
def test_the_encoder_follows_the_language():
    english, chinese = ["Oslo is the capital of Norway."] * 10, ["奥斯陆是挪威的首都。"] * 10
    russian = ["Осло является столицей и крупнейшим городом Норвегии."] * 10
    chosen = [encoders.default_encoder(texts) for texts in (english, chinese, english + chinese, russian)]
    assert chosen == [encoders.ENGLISH, encoders.CHINESE, encoders.MULTILINGUAL, encoders.MULTILINGUAL]
    for texts in (chinese, russian):
        sample = [Labelled("", "", text, [], [(0, 3)]) for text in texts]
        with pytest.raises(KpceError, match="cannot read 10 of 10"):
            make_plan(sample, load_settings(None, [f"extractor.encoder={encoders.ENGLISH.name}"]), LabelSources())


def test_copies_of_an_abstract_fall_on_one_side_of_the_split():
    settings = load_settings()
    sides = [{is_validation(Labelled(i, "", f"text {n}", [], []), settings) for i in "ab"} for n in range(1000)]
    assert all(len(side) == 1 for side in sides)
    assert 70 < sides.count({True}) < 130


@pytest.mark.training
def test_training_repeats_exactly_with_its_seed(tmp_path):
    folders = [
        train_here(tmp_path / str(number), load_settings(None, [*QUICK, f"train.seed={seed}"]), labelled_sample())
        for number, seed in enumerate([0, 0, 1])
    ]
    first, again, other = (load_file(folder / "pointer.safetensors")["end.weight"] for folder in folders)
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


@pytest.mark.training
def test_the_papers_config_trains_its_own_head(tmp_path):
    smaller = [f"extractor.encoder={encoders.ENGLISH.name}", "extractor.layers=1", "classifier.layers=1"]
    smaller += ["classifier.width=48", "extractor.learning_rate=1e-3", "extractor.freeze_embeddings=true"]
    settings = load_settings(ROOT / "configs/paper.yaml", smaller)
    folder = train_here(tmp_path / "model", settings, labelled_sample(**settings.labels.as_dict()))
    finish_model(folder, [], settings.extractor.threshold, {})
    extractor = kpce_ray.load(folder)
    found = extractor.extract("Bergen is a city in Norway.").concepts
    assert (extractor.threshold, len(extractor.topics)) == (0.12, 17)
    assert (found[0].concept, found[0].score > 1) == ("city", True)
    assert len(json.loads((folder / "topics.json").read_text())["topics"]) == 17


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("FacebookAI/roberta-base", {"hidden_size": 48, "intermediate_size": 96, "num_hidden_layers": 1}),
        ("distilbert/distilbert-base-uncased", {"dim": 48, "hidden_dim": 96, "n_layers": 1}),
    ],
)
@pytest.mark.training
def test_other_encoder_families_train_and_export(tmp_path, name, shape):
    torch.manual_seed(0)
    AutoModel.from_config(AutoConfig.from_pretrained(name, **shape)).save_pretrained(tmp_path / "encoder")
    AutoTokenizer.from_pretrained(name).save_pretrained(tmp_path / "encoder")
    changes = [f"extractor.encoder={tmp_path / 'encoder'}", "extractor.freeze_embeddings=false"]
    changes += ["labels.seed=false", "extractor.max_steps=200"]
    settings = load_settings(None, [*QUICK, *changes, "extractor.epochs=20", "extractor.learning_rate=3e-3"])
    folder = train_here(tmp_path / "model", settings, labelled_sample())
    finish_model(folder, [], 0.5, {})
    for runtime in (None, BatchedRuntime(TorchDevice(folder, "cpu", "fp32"), 512)):
        found = Extractor(folder, runtime).extract("Kyoto is a city in western Japan.", "Kyoto").concepts
        assert found[0].concept == "city"
