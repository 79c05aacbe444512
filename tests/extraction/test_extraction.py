import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from helpers import SAMPLE, records, shared, spans
from hypothesis import given, settings
from hypothesis import strategies as st
from transformers import AutoModel

import kpce_ray
from kpce_ray import KpceError
from kpce_ray.extraction.batched import BatchedRuntime
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.torch_runtime import TorchDevice
from kpce_ray.records import Entity

FILLER = "Records of the period are scarce and often disagree. "


def hard_case(name):
    cases = map(json.loads, shared("cases/hard-inputs.jsonl").read_text().splitlines())
    return next(case["abstract"] for case in cases if case["name"] == name and "abstract" in case)


def scores(result):
    return {found.concept: found.score for found in result.candidates}


def test_concepts_are_nested(extractor):
    result = extractor.extract("Olga Tokarczuk is a Polish novelist.", name="Olga Tokarczuk")
    assert spans(result) == {("Polish novelist", 20, 35), ("novelist", 27, 35)}
    assert result.status == "ok"
    assert result.topic in [*extractor.topics, "other"]


def test_a_text_can_have_no_concept(extractor):
    result = extractor.extract("Rain fell for three days, and the roads were closed.")
    assert (result.status, result.concepts) == ("no_concepts", ())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Orsa Veltri", {("Italian cartographer", 3729, 3749), ("cartographer", 3737, 3749)}),
        ("Dela Finch", {("R&B singer-songwriter", 26, 47), ("singer-songwriter", 30, 47)}),
        ("Kelo Anuhea", {("ʻukulele player", 26, 41), ("calligrapher", 54, 66)}),
    ],
)
def test_hard_english_abstracts(model, name, expected):
    assert spans(Extractor(model, threshold=0.4).extract(hard_case(name), name)) >= expected


@pytest.mark.parametrize(
    ("abstract", "wanted", "forbidden"),
    [
        ("Ann Roe is a Welsh stage and radio actress.", "actress", "stage"),
        ("Vell Ltd is a coal and steel company.", "coal and steel company", "coal"),
        ("Tam is a mineral. It is also a white pigment.", "pigment", "white"),
        ('Lume is a "frazione" in Vessia.', "frazione", "Vessia"),
        ("Low Tide is a novel.", "novel", "Tide"),
        ("Little is known of the early years. Orsa Veltri was an Italian cartographer.", "cartographer", "years"),
    ],
)
def test_a_model_reads_what_patterns_could_not(extractor, abstract, wanted, forbidden):
    found = {it.concept for it in extractor.extract(abstract).concepts}
    assert (wanted in found, forbidden in found) == (True, False)


def test_chinese_works_with_the_default_encoder(chinese_model):
    assert "chinese" in json.loads((chinese_model / "model.json").read_text())["encoder"]
    found = kpce_ray.load(chinese_model).extract("星河是东海公司推出的一款4K数码相机，很轻。")
    assert spans(found) >= {("4K数码相机", 12, 18), ("相机", 16, 18)}


def test_the_hard_chinese_abstract(chinese_model):
    found = kpce_ray.load(chinese_model).extract(hard_case("云杉X2"), "云杉X2")
    assert spans(found) >= {("5G智能手机", 20, 26), ("智能手机", 22, 26)}


@pytest.mark.parametrize(
    "abstract", ["云杉是一款智能手机，支持蓝牙。", "Лев Толстой был русским писателем и мыслителем."]
)
def test_text_that_the_model_cannot_read_is_flagged(extractor, abstract):
    assert extractor.extract(abstract).status == "unreadable_text"


def test_an_abstract_that_quotes_another_script_is_read(extractor):
    result = extractor.extract("Thai is a language of Asia. " + FILLER * 3 + "Its letters: " + "ฆ ฌ ฏ ฒ " * 20)
    assert "language" in scores(result)


@pytest.mark.parametrize("blank", [" \t\n ", "", None])
def test_blank_text_leaves_its_neighbours_alone(extractor, blank):
    texts = ["Pell Tower is a lighthouse.", blank, "Marlow is a town."]
    first, middle, last = extractor.extract_many([Entity("", None, text) for text in texts])
    assert (middle.status, middle.concepts) == ("no_text", ())
    assert (first.concepts[0].concept, last.concepts[0].concept) == ("lighthouse", "town")


def test_text_past_the_limit_is_flagged(model):
    result = Extractor(model, max_chars=100).extract("Orsa was a painter. " + FILLER * 20 + "She was a poet.", "Orsa")
    assert (result.status, result.truncated, result.chars_read) == ("truncated", True, 20 + len(FILLER))
    assert [found.concept for found in result.concepts] == ["painter"]


@pytest.mark.parametrize(("precision", "tolerance"), [("int8", 0), ("fp32", 1e-4), ("fp16", 0.01), ("bf16", 0.05)])
def test_a_result_does_not_depend_on_its_batch(model, precision, tolerance):
    extractor = Extractor(
        model, None if precision == "int8" else BatchedRuntime(TorchDevice(model, "cpu", precision), 2048)
    )
    port = Entity("1", "Marlow", "Marlow is a river port in northern Vessia.")
    drummer = Entity("2", "Marlow", "Marlow is a Canadian drummer.")
    long = [Entity(f"x{n}", None, FILLER * (n % 5 + 1)) for n in reversed(range(63))]
    [alone] = extractor.extract_many([port])
    assert {found.concept for found in alone.concepts} == {"river port", "port"}
    for result in (extractor.extract_many([drummer, port])[1], extractor.extract_many([*long, port, drummer])[-2]):
        assert (spans(result), result.topic) == (spans(alone), alone.topic)
        assert np.allclose(*([scores(r)[c] for c in ("river port", "port")] for r in (result, alone)), 0, tolerance)


def test_the_gpu_path_agrees_with_the_cpu_path(model, extractor):
    entities = records(SAMPLE)
    found = [
        {(number, span) for number, result in enumerate(each.extract_many(entities)) for span in spans(result)}
        for each in (extractor, Extractor(model, BatchedRuntime(TorchDevice(model, "cpu", "fp16"), 1024)))
    ]
    assert len(found[0] & found[1]) > 0.95 * len(found[0] | found[1]) > 200


@settings(max_examples=60)
@given(st.text(max_size=30), st.text(max_size=30))
def test_a_concept_is_always_its_slice_of_the_text(model_with_low_threshold, before, after):
    text = f"{before} It is a small town. {after}"
    result = model_with_low_threshold.extract(text, name="Alpha")
    assert result.candidates or result.status == "unreadable_text"
    assert all(found.concept == text[found.start : found.end] for found in result.candidates)


@pytest.fixture(scope="module")
def model_with_low_threshold(model):
    return Extractor(model, threshold=1e-4)


def test_renaming_a_topic_changes_nothing_else(model, extractor, tmp_path):
    copy = shutil.copytree(model, tmp_path / "model")
    topics = json.loads((copy / "topics.json").read_text())
    for topic in topics["topics"]:
        topic["name"] = "my " + topic["name"]
    (copy / "topics.json").write_text("\ufeff" + json.dumps(topics))
    before, after = (each.extract("Porto is a coastal city.") for each in (extractor, kpce_ray.load(copy)))
    assert (after.topic, after.concepts) == ("my " + before.topic, before.concepts)

    (copy / "topics.json").write_text(json.dumps({"topics": topics["topics"][1:]}))
    with pytest.raises(KpceError, match="Only names can change"):
        kpce_ray.load(copy)


def test_a_model_folder_has_no_pickle_and_a_standard_encoder(model):
    files = [file for file in model.rglob("[!.]*") if file.is_file()]
    assert {file.suffix for file in files} == {".json", ".onnx", ".safetensors"}
    _, loading = AutoModel.from_pretrained(model / "encoder", output_loading_info=True)
    assert not loading["missing_keys"]


def test_a_folder_that_is_no_model_of_this_release_is_refused(tmp_path):
    with pytest.raises(KpceError, match="not a model folder"):
        kpce_ray.load(tmp_path)
    (tmp_path / "model.json").write_text('{"format_version": 99}')
    with pytest.raises(KpceError, match="Upgrade"):
        kpce_ray.load(tmp_path)


def test_extraction_needs_neither_ray_nor_torch(model):
    code = "import sys, kpce_ray; kpce_ray.load(sys.argv[1]).extract('A.')\n"
    code += "print({'ray', 'torch', 'pyarrow'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code, model], text=True).strip() == "set()"
