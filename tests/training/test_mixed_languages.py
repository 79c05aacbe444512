"""The sentences here are model-written, about invented places."""

import logging

import pyarrow.parquet as pq
import pytest
from helpers import IN_PROCESS, QUICK, write_jsonl

import kpce_ray
from kpce_ray.config import load_settings
from kpce_ray.extraction.card import TOKENIZER
from kpce_ray.nn import encoders
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.records import Entity
from kpce_ray.training.languages import settle_languages

FOREIGN = {
    "ko": "서울은 대한민국의 수도이자 최대 도시이다.",
    "hi": "दिल्ली भारत की राजधानी और एक केंद्र शासित प्रदेश है।",
    "ta": "சென்னை தமிழ்நாட்டின் தலைநகரம் ஆகும்.",
}
GERMAN, RUSSIAN = "Vellburg ist eine Stadt in Westfalen.", "Велль — город в Тверской области."


def test_an_english_model_flags_and_counts_what_it_cannot_read(model, tmp_path):
    texts = FOREIGN | {"de": GERMAN, "en": "Vellburg is a city in Westphalia."}
    file = write_jsonl(tmp_path / "a.jsonl", [{"id": code, "abstract": text} for code, text in texts.items()])
    output = kpce_ray.complete(file, model, tmp_path / "out", settings=[IN_PROCESS])
    rows = pq.read_table(tmp_path / "out/entities").to_pylist()
    assert [(it["language"], it["status"]) for it in rows] == [
        (code, "ok" if code == "en" else "unreadable_text") for code in texts
    ]
    assert output.manifest.counts["unreadable_text"] == 4
    assert set(pq.read_table(tmp_path / "out/edges")["language"].to_pylist()) == {"en"}


def test_a_model_that_records_no_languages_flags_the_scripts_that_it_only_spells_out():
    tokenizer = PlainTokenizer(encoders.load_tokenizer(encoders.ENGLISH.name))
    assert not any(tokenizer.can_read(text, tokenizer.ids(text)) for text in FOREIGN.values())


def test_a_table_whose_languages_alternate_keeps_both():
    entities = [Entity(str(n), None, (GERMAN, RUSSIAN)[n % 2]) for n in range(4000)]
    languages, settled = settle_languages(entities, load_settings())
    assert (sorted(languages), [it.language for it in settled[:2]]) == (["de", "ru"], ["de", "ru"])
    assert settle_languages(entities[:2], load_settings(None, ["train.languages=RU, en"]))[0] == ["ru", "en"]


@pytest.mark.training
def test_a_mixed_table_is_taught_and_completed_in_each_of_its_languages(tmp_path, caplog, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    kinds = {"de": ["Stadt", "Gemeinde", "Insel", "Burg"], "ru": ["город", "посёлок", "остров", "замок"]}
    frames = {"de": "Orll {} ist eine {} im Norden des Landes.", "ru": "Орлль {} — {} на севере страны."}
    rows = [{"abstract": frames[code].format(n, kinds[code][n % 4])} for code in kinds for n in range(30)]
    rows += [{"abstract": f"Orll {n} on pieni kaupunki maan pohjoisosassa.", "language": "fi"} for n in range(6)]
    teacher = f"encoder={encoders.MULTILINGUAL.name} layers=1 max_steps=100 learning_rate=1e-3 enabled=true"
    settings = [*QUICK, *(f"teacher.{it}" for it in teacher.split()), IN_PROCESS]
    settings += ["extractor.max_steps=60", "extractor.min_steps=60", "extractor.learning_rate=1e-3"]
    with caplog.at_level(logging.INFO):
        done = kpce_ray.run(write_jsonl(tmp_path / "a.jsonl", rows), tmp_path / "out", settings=settings)
    assert "45% of the abstracts are in German. It has seed" in caplog.text and "fi. It has no seed" in caplog.text
    card = done.model.manifest
    assert (sorted(card.languages), card.multilingual) == (["de", "fi", "ru"], True)
    assert card.training["counts"]["taught"] == 66
    found = pq.read_table(tmp_path / "out/entities").to_pylist()
    best = [(it["language"], first["concept"]) for it in found for first in it["candidates"][:1]]
    assert all(sum(language == code and it in kinds[code] for language, it in best) >= 10 for code in kinds)

    own = PlainTokenizer.read(done.model.folder / TOKENIZER)
    whole = PlainTokenizer(encoders.load_tokenizer(encoders.MULTILINGUAL.name))
    assert own.backend.get_vocab_size() < 0.7 * whole.backend.get_vocab_size()
    assert own.encode(GERMAN + RUSSIAN).tokens == whole.encode(GERMAN + RUSSIAN).tokens
    assert all(whole.can_read(text, whole.ids(text)) for text in FOREIGN.values())
    loaded = kpce_ray.load(done.model)
    assert kpce_ray.extract("Stadt", done.model, settings=["input.language=fi"]).language == "fi"
    results = [loaded.extract(it) for it in (FOREIGN["ko"], "Orll est une ville dans le nord du pays.")]
    assert [(it.language, it.status == "unreadable_text") for it in results] == [("ko", True), ("fr", False)]


def test_a_refresh_follows_the_languages_that_a_table_declares(model, tmp_path):
    def completed(name, first, previous=None):
        rows = [{"abstract": "Orll: Hund.", "language": first}, {"abstract": GERMAN, "language": "de"}]
        file = write_jsonl(tmp_path / f"{name}.jsonl", rows)
        done = kpce_ray.complete(file, model, tmp_path / name, previous=previous)
        return pq.read_table(done.folder / "entities")["language"].to_pylist(), done.manifest.counts.get("reused")

    assert completed("a", "fi") == (["fi", "de"], None)
    assert completed("b", None, previous=tmp_path / "a") == (["en", "de"], 1)
