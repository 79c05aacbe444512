import re
from dataclasses import dataclass

import pytest
from helpers import ROOT

from kpce_ray import KpceError
from kpce_ray.config import LabelSettings, Settings, flatten, load_settings
from kpce_ray.decisive import decisive, with_released_defaults
from kpce_ray.nn.loop import count_steps
from kpce_ray.storage.files import fingerprint


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("extractor.epoch=3", "Unknown setting extractor.epoch. Did you mean extractor.epochs?"),
        ("train=3", "Unknown setting train"),
        ("extractor.epochs=0", "extractor.epochs"),
        ("extractor.learning_rate=nan", "extractor.learning_rate"),
        ("train.engine=jax", "train.engine"),
        ("input.encoding=klingon", "input.encoding"),
        ("classifier.heads=5", "classifier.heads"),
        ("topics.min_topics=40", "topics.min_topics"),
        ("extractor.window_tokens=20", "extractor.window_tokens"),
        ("epochs", "key=value"),
    ],
)
def test_a_bad_setting_is_named(override, message):
    with pytest.raises(KpceError, match=re.escape(message)):
        load_settings(None, [override])


def test_overrides_beat_the_file_and_keep_their_text(tmp_path):
    file = tmp_path / "settings.yaml"
    file.write_text("\ufefftopics:\nextractor:\n  epochs: 7\n  learning_rate: 3e-5\n  threshold: 0.4\n")
    settings = load_settings(file, ["extractor.epochs=9", "extractor.threshold=null", "input.columns.id=007"])
    assert (settings.extractor.epochs, settings.extractor.learning_rate) == (9, 3e-5)
    assert settings.extractor.threshold is None
    assert settings.input.columns.id == "007"


@pytest.mark.parametrize(
    ("text", "message"), [("train:\n  seeed: 1", "train.seeed"), ("- 1", "sections"), ("a: [", "read")]
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "settings.yaml").write_text(text)
    with pytest.raises(KpceError, match=message):
        load_settings(tmp_path / "settings.yaml")


def test_the_shipped_configs_load():
    paper = load_settings(ROOT / "configs/paper.yaml").extractor
    assert (paper.start_weight, paper.threshold, paper.max_span_tokens, paper.batch_size) == (0.3, 0.12, 30, 4)
    assert load_settings(ROOT / "configs/gpu.yaml").train.engine == "deepspeed"
    assert load_settings(ROOT / "configs/cluster.yaml").complete.via == "serve"
    concept = load_settings(ROOT / "configs/concept.yaml")
    assert (count_steps(10, concept.pretrain), count_steps(10**9, concept.pretrain)) == (100_000, 100_000)
    assert (concept.pretrain.batch_size, concept.corpus.max_tokens, concept.pretrain.learning_rate) == (256, 512, 2e-5)


def test_the_fingerprint_of_the_default_training_is_that_of_released_models():
    used = decisive(with_released_defaults(Settings()), "labels", "topics", "classifier", "extractor", "train")
    assert fingerprint(used) == "7281c140107923f75d277c07657995d80cf8256eed9b5c69b30e8867bb91f08b"


def test_a_new_setting_counts_only_once_it_is_changed(monkeypatch):
    @dataclass(frozen=True, kw_only=True)
    class LaterLabels(LabelSettings):
        teacher: str = "none"

    later = Settings(labels=LaterLabels())
    before = decisive(Settings(), "labels")
    monkeypatch.setattr("kpce_ray.decisive.Settings", lambda: later)
    assert decisive(later, "labels") == before != decisive(Settings(labels=LaterLabels(teacher="seed")), "labels")


def test_every_setting_is_documented():
    page = (ROOT / "docs/settings.md").read_text()
    assert [key for key, _ in flatten(Settings().as_dict()) if f"`{key}`" not in page] == []
