"""The teacher and the starter model, with small encoders and short schedules."""

import json
import logging

import pytest
import torch
from helpers import IN_PROCESS, ON_RAY, QUICK, SAMPLE, Crash, crash, kpce, once
from transformers import AutoConfig, AutoModel, AutoTokenizer

import kpce_ray
from kpce_ray import KpceError
from kpce_ray.config import ExtractorSettings, load_settings
from kpce_ray.execution.local import LocalExecutor
from kpce_ray.labelling.stored import read_labels
from kpce_ray.nn.encoders import ENGLISH, Encoder, load_encoder
from kpce_ray.nn.parameters import freeze
from kpce_ray.records import Entity
from kpce_ray.storage.files import list_files
from kpce_ray.training.seed_models import SeedModel
from kpce_ray.training.teacher import SeedTeacher

TEACHER = [f"teacher.encoder={ENGLISH.name}", "teacher.layers=1", "teacher.max_steps=60", "teacher.learning_rate=1e-3"]
TEACHER += ["teacher.enabled=true", "teacher.max_entities=150"]
LABELLING = "Labelling with the teacher"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/kpce-ray"


def stages(watch):
    return {stage for stage, *_ in watch.seen}


@pytest.mark.training
def test_a_teacher_is_trained_once_and_its_labelling_goes_on_after_a_crash(tmp_path, cache, caplog):
    options, out = {"settings": [*QUICK, *TEACHER, IN_PROCESS]}, tmp_path / "model"
    with pytest.raises(Crash), caplog.at_level(logging.INFO):
        kpce_ray.train(SAMPLE, out, on_progress=(first := once(LABELLING, 1, crash)), **options)
    assert "Teacher: Training the extractor" in stages(first)
    assert "takes about" in caplog.text and "trains only once" in caplog.text

    model = kpce_ray.train(SAMPLE, out, on_progress=(second := once(None, 0, None)), **options).manifest
    assert not any(stage.startswith("Teacher:") for stage in stages(second))
    assert [done for stage, done, _ in second.seen if stage == LABELLING] == [128, 150]
    assert (model.training["counts"]["taught"], model.training["labelled_by"]) == (150, ENGLISH.name)
    assert (model.decoder, model.later_weight, "compounds.json" in list_files(out)) == ("plain", 1, False)

    labels = kpce_ray.label(SAMPLE, tmp_path / "labels", **options)
    found = [(it.text, concept) for it in read_labels(labels.folder).values() for concept in it.concepts]
    assert found and all(text[it.start : it.end] == it.concept for text, it in found)
    again = kpce_ray.train(SAMPLE, tmp_path / "again", labels=labels, **options).manifest
    assert again.training["losses"] == model.training["losses"]
    assert len([*cache.glob("teacher-*")]) == 1
    with pytest.raises(KpceError, match="no label for any"):
        kpce_ray.train({"abstract": ["Orll is a town."]}, tmp_path / "other", labels=labels, **options)


@pytest.mark.training
def test_the_first_extraction_without_a_model_builds_the_starter_and_the_next_reuses_it(cache):
    settings = ["extractor.layers=1", "extractor.max_steps=150", "extractor.learning_rate=1e-3"]
    done = kpce("extract", text := "Bergen is a city in Norway.", *(f"--set={it}" for it in settings))
    assert "Building the starter model" in done.stderr and "Training the extractor: 150/150" in done.stderr
    assert [it["concept"] for it in json.loads(done.stdout)["concepts"]] == ["city"]
    model = kpce_ray.load(settings=settings, on_progress=(watch := once(None, 0, None)))
    assert ([it.concept for it in model.extract(text).concepts], watch.seen) == (["city"], [])
    assert cache.stat().st_mode & 0o077 == 0


@pytest.mark.training
def test_workers_on_other_machines_get_the_teacher_through_the_jobs_folder(bucket, tiny_bert, cache):
    class Elsewhere(LocalExecutor):
        is_on_this_machine = False

    settings = load_settings(None, [f"teacher.encoder={tiny_bert}", "teacher.max_steps=2"])
    for job, trains in (("january", True), ("february", False)):
        teacher = SeedTeacher(Elsewhere(settings, watch := once(None, 0, None)))
        excerpts = teacher.excerpts([Entity("1", "Ada", "Ada is a poet.")])
        assert [it.concepts is not None for part in teacher.label(excerpts, bucket / job) for it in part] == [True]
        assert (bool(watch.seen), teacher.model.is_cached) == (trains, True)
        assert "extractor.onnx" in list_files(bucket / job / "teacher")
    assert [it for it in cache.iterdir() if it.is_dir()] == [teacher.model.folder]


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(KpceError, match="XDG_CACHE_HOME"):
        SeedModel("starter", ExtractorSettings()).local(LocalExecutor(load_settings(), print))


@pytest.mark.usefixtures("shared_ray")
def test_the_default_teachers_family_trains_its_upper_layers_and_labels_on_ray(tmp_path):
    name, folder = SeedTeacher(LocalExecutor(load_settings(), print)).name, tmp_path / "encoder"
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    AutoModel.from_config(AutoConfig.from_pretrained(name, **shape)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(name).save_pretrained(folder)
    network = freeze(torch.nn.ModuleDict({"encoder": load_encoder(Encoder(str(folder), 2))}), True, 1)
    trained = {key.split(".")[1] for key, it in network.encoder.named_parameters() if it.requires_grad}
    assert trained == {"1", "weight"}

    settings = [f"teacher.encoder={folder}", "teacher.layers=2", "teacher.max_steps=2", "teacher.max_entities=5"]
    assert kpce_ray.label(SAMPLE, tmp_path / "labels", settings=[*settings, ON_RAY]).manifest.labelled == 5
