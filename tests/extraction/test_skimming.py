"""A taught model reads the opening, and only those parts of later sentences that its gate passes."""

import random
import shutil
from dataclasses import replace

import numpy as np
import pytest
from helpers import items, write_jsonl
from hypothesis import given
from hypothesis import strategies as st

from kpce_ray.cli.summary import of_student
from kpce_ray.config import CompleteSettings, Settings
from kpce_ray.errors import DamagedError
from kpce_ray.extraction.card import GATE, TOKENIZER, Card, ClassifierShape
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.gate import FEATURES, MARGIN, Gate, Skimmer, worth_reading
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.extraction.runtimes import OnnxRuntime
from kpce_ray.extraction.windows import Framer
from kpce_ray.labelling.seed_corpus import parse_row
from kpce_ray.nn import encoders
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.records import Entity
from kpce_ray.training.distillation.plan import Distillation
from kpce_ray.training.distillation.teacher import score_part
from kpce_ray.training.skimming import fit_skimmer

CARD = Card("", "conditional", 128, 16, True, ["place"], ClassifierShape(100, 1, 8, 1, 16), languages=["en", "de"])
CLOSED = Skimmer(np.zeros(FEATURES), -9, {"en": 0.02}, 12)
FILLER = "Records of the period are scarce and often disagree. "
TAIL = " that many people from the hills around have come to see over the years. "


@pytest.fixture(scope="module")
def tokenizer():
    return PlainTokenizer(encoders.load_tokenizer(encoders.ENGLISH.name))


@pytest.fixture
def folder(tokenizer, tmp_path):
    CARD.save(tmp_path)
    tokenizer.backend.save(str(tmp_path / TOKENIZER))
    return tmp_path


def taught(count, language="en"):
    """Invented abstracts, each with one later concept."""
    for number in range(count):
        generator = random.Random(number)
        later = [FILLER, FILLER, f"It is also a [{generator.choice(['spa', 'fort', 'market', 'resort'])}]{TAIL}"]
        generator.shuffle(later)
        yield parse_row(str(number), f"Marlow\tMarlow is a [town]{TAIL}{FILLER * 3}{''.join(later)}", language)


def test_a_fitted_gate_reads_a_later_concept_and_little_else(folder, tokenizer):
    gate, report = fit_skimmer(folder, [*taught(60), *taught(5, "de")], [], 0.9)
    assert (list(report), report["en"]["recall"] >= 0.9, report["en"]["passed"] < 0.2) == (["en"], True, True)
    gate.save(folder)
    framer, opening = Framer(tokenizer, CARD, Gate.read(folder)), f"Kelby is a village. {FILLER * 2}"
    text = f"{opening}{FILLER * 3}It is also a fort{TAIL}{FILLER}"
    passage = framer.passage(text, "Kelby", "en", gated=True)
    [[first, *more]] = passage.packs(passage.trusted)
    row = framer.row(passage, first, 0, more)
    assert row.ids[row.text_start : row.text_stop].tolist() == tokenizer.ids(
        f"{opening}It is also a fort that many people from"
    )
    for language, gated in (("de", True), ("en", False)):
        whole = Framer(tokenizer, CARD).passage(text, "Kelby", language).windows
        assert framer.passage(text, "Kelby", language, gated).windows == whole


@pytest.mark.parametrize(("count", "recall"), [(0, 0.9), (10, 0.9), (60, 1)])
def test_there_is_no_gate_with_few_labels_or_at_full_recall(folder, count, recall):
    assert fit_skimmer(folder, [*taught(count)], [], recall) == (None, {})


def test_a_sentence_is_searched_as_far_as_that_pays():
    logits = np.full(60, -9.0)
    logits[[25, 60 - MARGIN]] = 3
    assert worth_reading(logits, [0, 20, 40], 0.02) == [0, 6, 20]


@given(st.lists(st.integers(0, 70), min_size=1, max_size=8), st.integers(0, 50))
def test_any_gate_leaves_each_token_to_one_window_and_no_row_too_long(tokenizer, lengths, seed):
    generator, card = np.random.default_rng(seed), replace(CARD, window_tokens=48)
    gate = replace(CLOSED, weights=generator.standard_normal(FEATURES, np.float32))
    text = " ".join(" ".join(["It", *generator.choice(FILLER.split()[:-1], n), "ends."]) for n in lengths)
    passage = Framer(tokenizer, card, gate).passage(text, "", "en", gated=True)
    owned = [token for it in passage.windows for token in range(it.own_start, it.own_stop)]
    assert (owned, passage.trusted[0]) == (list(range(len(passage.ids))), 0)
    for numbers in (passage.trusted, sorted(passage.doubted)):
        assert all(sum(it.size for it in pack) <= 48 for pack in passage.packs(numbers))


@given(st.lists(st.lists(st.integers(0, 30), max_size=5), min_size=1, max_size=6), st.integers(0, 50))
def test_a_text_is_tokenised_and_skimmed_alike_in_any_batch(tokenizer, shapes, seed):
    generator, words = np.random.default_rng(seed), [*FILLER.split()[:-1], "", "Öl,", "港", "\n", "x-ray"]
    framer = Framer(tokenizer, CARD, replace(CLOSED, weights=generator.standard_normal(FEATURES, np.float32)))
    texts = [" ".join(" ".join(["It", *generator.choice(words, n), "ends."]) for n in shape) for shape in shapes]
    names, languages = (generator.choice(it, len(texts)).tolist() for it in (words, ["en", "en", "de"]))
    together = framer.passages(texts, names, languages, gated=True)
    for passage, *given_alone in zip(together, texts, names, languages, strict=True):
        np.testing.assert_equal(tuple(passage), tuple(framer.passage(*given_alone, gated=True)))


def test_a_cut_gate_is_reported(tmp_path):
    CLOSED.save(tmp_path)
    (tmp_path / GATE).write_bytes((tmp_path / GATE).read_bytes()[:-9])
    with pytest.raises(DamagedError):
        Gate.read(tmp_path)


class Counting(OnnxRuntime):
    def scores(self, rows, floor=0):
        self.tokens += [row.text_stop - row.text_start for row in rows]
        return super().scores(rows, floor)


def test_a_closed_gate_finds_a_late_definition_and_can_be_set_aside(model, extractor, tmp_path):
    CLOSED.save(gated := shutil.copytree(model, tmp_path / "model"))
    runtime, definition = Counting(gated), "Marlow is a river port. "
    entities = [Entity("", "Marlow", it) for it in (definition + FILLER * 5, FILLER * 3 + definition)]
    results, first = [], len(extractor.reader.framer.tokenizer.ids(definition))
    for entity, rows in zip(entities, ([first], [10, 20 + first]), strict=True):
        runtime.tokens = []
        results += Extractor(gated, runtime).extract_many([entity])
        assert (runtime.tokens, "river port" in [it.concept for it in results[-1].candidates]) == (rows, True)
        assert all(entity.abstract[it.start : it.end] == it.concept for it in results[-1].candidates)
    assert Extractor(gated).extract_many(entities) == results

    runtime.tokens = []
    Extractor(gated, runtime).extract(f"It is a port. {FILLER * 2}", "Port")  # Its own name does not define it.
    assert runtime.tokens == [5, 20]

    skimming, thorough = (PinnedModel.pin(gated, CompleteSettings(read_all=it)) for it in (False, True))
    assert skimming.fingerprint != thorough.fingerprint
    assert thorough.extractor().extract_many(entities) == extractor.extract_many(entities)
    _, scored = score_part(Distillation.of(gated, Settings()).teacher, 0, False, (0, entities))
    assert [len(it.later) for it in scored] == [5, 3]


def test_a_student_learns_from_the_rows_that_it_will_skim_and_is_narrower(model, local_job, tmp_path):
    CLOSED.save(gated := shutil.copytree(model, tmp_path / "model"))
    plan, entity = Distillation.of(gated, Settings()), Entity("", "Marlow", "Marlow is a river port. " + FILLER * 5)
    _, [scored] = score_part(plan.teacher, 0, plan.skims, (0, [entity]))
    row, lasts, widths, scores, _ = scored.examples[0]
    tokenizer = PlainTokenizer.read(gated / TOKENIZER)
    assert row.ids[row.text_start : row.text_stop].tolist() == tokenizer.ids("Marlow is a river port.")
    taught = {
        tuple(row.ids[last - width : last + 1])
        for last, width in zip(lasts[scores > 0.5], widths[scores > 0.5], strict=True)
    }
    assert tuple(tokenizer.ids("river port")) in taught

    assert (plan.inner_share(9_999), plan.inner_share(10_000)) == (1, 1 / 3)
    texts = write_jsonl(tmp_path / "a.jsonl", items(60))
    for name, settings, inner in (
        ("skims", ["distill.inner_share=0.25"], 384),
        ("by-sentence", ["distill.gate_recall=0.9"], 1536),
    ):
        student = local_job(texts, tmp_path / name, "distill.max_steps=2", *settings).distill(gated)
        assert encoders.encoder_config(encoders.Encoder(str(student.folder / "encoder"))).intermediate_size == inner
        assert isinstance(Gate.read(student.folder), Skimmer if name == "skims" else Gate)
        assert "2 of its teacher's 6 layers" in of_student(student)[1]
