"""What makes extraction fast must not change it: students and their gates, feeders, and estimates."""

import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from helpers import IN_PROCESS, ROOT, SAMPLE, items, records, spans, write_jsonl

import kpce_ray
from kpce_ray import KpceError
from kpce_ray.cli.summary import of_estimate, of_student
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.feeders import Feeders
from kpce_ray.extraction.gate import FEATURES, Gate
from kpce_ray.extraction.runtimes import OnnxRuntime
from kpce_ray.extraction.torch_runtime import TorchDevice
from kpce_ray.nn.batching import entity_batches
from kpce_ray.records import Entity
from kpce_ray.storage.files import list_files
from kpce_ray.training.distillation.gating import fit_gate

FILLER = "Records of the period are scarce and often disagree. "


def agreement(first, second):
    ours, theirs = ({(n, span) for n, it in enumerate(each) for span in spans(it)} for each in (first, second))
    return len(ours & theirs) / len(ours | theirs)


def test_a_student_learns_from_abstracts_alone(job, model, extractor, tmp_path):
    entities = records(SAMPLE)
    texts = write_jsonl(tmp_path / "a.jsonl", [{"name": it.name, "abstract": it.abstract} for it in entities])
    trained = job(texts, tmp_path / "student", "distill.min_steps=60").distill(model)
    student = kpce_ray.load(tmp_path / "student")
    assert agreement(student.extract_many(entities), extractor.extract_many(entities)) > 0.8
    assert "2 of its teacher's 6 layers" in of_student(trained)[1]
    with pytest.raises(KpceError, match="replace its teacher"):
        job(texts, model, overwrite=True).distill(model)

    adapted = job(SAMPLE, tmp_path / "adapted", IN_PROCESS, "extractor.max_steps=2").train(trained).folder
    assert (adapted / "gate.safetensors").read_bytes() == (trained.folder / "gate.safetensors").read_bytes()


def test_a_closed_gate_skips_only_what_follows_a_definition(model, tmp_path):
    class Counting(OnnxRuntime):
        rows = 0

        def scores(self, rows, floor=0):
            self.rows += len(rows)
            return super().scores(rows, floor)

    Gate(np.zeros(FEATURES), 1).save(gated := shutil.copytree(model, tmp_path / "model"))
    runtime, definition = Counting(gated), "Marlow is a river port. "
    texts = [definition + FILLER * 5, FILLER * 5 + definition]
    results = []
    for text, rows in zip(texts, (1, 6), strict=True):
        runtime.rows = 0
        results.append(Extractor(gated, runtime).extract(text, "Marlow"))
        assert (runtime.rows, {it.concept for it in results[-1].concepts}) == (rows, {"river port", "port"})
    assert Extractor(gated).extract_many([Entity("", "Marlow", text) for text in texts]) == results


def test_a_gate_passes_the_asked_share_of_unseen_sentences():
    generator = np.random.default_rng(0)
    holds = generator.random(2000) < 0.2
    sentences = [(generator.integers(0, 60, 12) + 12 * held, held) for held in holds]
    gate, _ = fit_gate(sentences[:1000], 0.9)
    passed = np.array([gate.passes(ids, [0])[0] for ids, _ in sentences[1000:]])
    assert (0.83 < passed[holds[1000:]].mean() < 0.97, passed.mean() < 0.3) == (True, True)
    assert fit_gate(sentences[:20], 0.9)[0].passes(sentences[0][0], [0, 5]).all()


class Small(TorchDevice):
    def spans(self, batches, floor):
        if sum(len(batch.ids) for batch in batches) > 7:
            raise MemoryError
        return super().spans(batches, floor)


def test_feeders_on_a_small_device_agree_with_the_cpu_path_and_report_a_death(model, extractor):
    entities, feeders = records(SAMPLE), Feeders(Small(model, "cpu", "fp32"), partial(Extractor, model), 1024, 2)
    try:
        found = [result for batch in feeders.extract(entity_batches(entities, 20)) for result in batch]
        assert agreement(found, extractor.extract_many(entities)) > 0.95
        for process in feeders._processes.values():
            process.kill()
        with pytest.raises(KpceError, match="feeder died"):
            list(feeders.extract([entities]))
        assert [spans(it) for it in next(feeders.extract([entities[:2]]))] == [spans(it) for it in found[:2]]
    finally:
        feeders.close()


def test_the_compiled_network_takes_any_shape(model, extractor):
    entities = [Entity("", "Marlow", "Marlow is a river port. " + FILLER * (n // 2)) for n in range(6)]
    feeders = Feeders(TorchDevice(model, "cpu", "bf16", "eager"), partial(Extractor, model), 1024, 0)
    assert agreement(next(feeders.extract([entities])), extractor.extract_many(entities)) == 1


@pytest.mark.training
def test_the_gpu_benchmark_needs_nothing_but_torch_transformers_and_pyarrow(tmp_path):
    absent = ["ray", "onnxruntime", "onnx", "pydantic", "duckdb", "boto3", "sklearn", "scipy", "deepspeed", "psutil"]
    absent += ["mwparserfromhell", "pydantic_core", "pyoxigraph", "rjieba", "smart_open", "textblob"]
    (tmp_path / "sitecustomize.py").write_text(f"import sys\nsys.modules.update(dict.fromkeys({absent}))")
    environment = {"PYTHONPATH": str(tmp_path), "HF_HUB_OFFLINE": "1", "OMP_WAIT_POLICY": "PASSIVE"}
    command = [sys.executable, ROOT / "benchmarks/gpu.py", "--rehearse"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert (done.returncode, done.stdout.count("Passed"), "entities a second" in done.stdout) == (0, 12, True), done


def test_an_estimate_predicts_the_run_and_writes_nothing(job, model, tmp_path):
    rows = [row if int(row["id"]) % 4 else row | {"abstract": "It rained."} for row in items(900)]
    planned = job(write_jsonl(tmp_path / "a.jsonl", rows), tmp_path / "out")
    found = planned.estimate(model)
    assert (found.entities, found.sampled, (tmp_path / "out").exists()) == (900, 600, False)
    assert f"about {found.edges:,}" in of_estimate(found)[2]
    assert found.edges == pytest.approx(planned.complete(model)["counts"]["edges"], rel=0.05)
    stored = sum(
        ((tmp_path / "out") / name).stat().st_size for name in list_files(tmp_path / "out") if name.endswith(".parquet")
    )
    assert found.bytes == pytest.approx(stored, rel=0.5)
