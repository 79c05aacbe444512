from dataclasses import replace
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kpce_ray.extraction import tokens
from kpce_ray.extraction.card import Card, ClassifierShape
from kpce_ray.extraction.decode import decode
from kpce_ray.extraction.windows import Framer, split_windows
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.labelling.seed_corpus import parse_row
from kpce_ray.languages.text import word_pattern
from kpce_ray.nn import encoders
from kpce_ray.nn.batching import token_batches
from kpce_ray.nn.loop import batches
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.records import Concept, Result
from kpce_ray.training.examples import span_examples, token_span
from kpce_ray.training.tuning import best_threshold

WIDTHS = 8
CARD = Card("", "conditional", 24, WIDTHS, True, ["person"], ClassifierShape(100, 1, 8, 1, 16))


@pytest.fixture(scope="module", params=[encoders.ENGLISH.name, encoders.MULTILINGUAL.name, "FacebookAI/roberta-base"])
def framer(request):
    """WordPiece, SentencePiece and byte-level BPE."""
    return Framer(PlainTokenizer(encoders.load_tokenizer(request.param)), CARD)


@given(st.lists(st.integers(0, 90), min_size=1, max_size=10), st.integers(1, 8), st.integers(0, 20))
def test_windows_own_each_token_once_with_room_for_any_span(lengths, margin, extra):
    breaks, size = list(accumulate(lengths)), 3 * margin + extra
    windows = split_windows(breaks, size, margin)
    assert [token for w in windows for token in range(w.own_start, w.own_stop)] == list(range(breaks[-1]))
    for window in windows:
        assert window.start <= window.own_start < window.own_stop <= window.stop <= window.start + size
        assert window.own_start in (0, *breaks) or window.own_start - window.start >= margin


@given(st.lists(st.integers(1, 300), max_size=40), st.integers(1, 1000))
def test_token_batches_keep_the_budget_and_every_row(lengths, budget):
    found = list(token_batches(lengths, budget))
    assert sorted(index for indices, _ in found for index in indices) == list(range(len(lengths)))
    for indices, padded in found:
        assert len(indices) == 1 or len(indices) * padded <= budget
        assert all(padded - 16 < lengths[index] <= padded for index in indices)


@given(st.lists(st.integers(1, 50), min_size=1, max_size=200), st.integers(1, 9))
def test_an_epoch_has_each_example_once(lengths, size):
    stream = batches(lengths, size, seed=0)
    epoch = [next(stream) for _ in range(-(-len(lengths) // size))]
    assert sorted(index for batch in epoch for index in batch) == list(range(len(lengths)))


@pytest.fixture(scope="module", params=[encoders.ENGLISH.name, encoders.CHINESE.name])
def finder(request):
    return tokens.TokenFinder(PlainTokenizer(encoders.load_tokenizer(request.param)))


@given(
    st.lists(
        st.text("aB.'- \u0301\0\n\xa0İ𠮷한,", max_size=5) | st.sampled_from(["U.S.", "l'été", "[SEP]", "x" * 120])
    ),
    st.sampled_from(["en", "fr"]),
)
def test_remembered_words_give_the_tokens_of_the_whole_text(finder, words, language):
    text, pattern = " ".join(words), word_pattern(language)
    assert finder._goes_by_word
    assert finder._by_word(text.split(" "), pattern).tolist() == finder._table(text, pattern).tolist()


def test_remembered_words_are_bounded(finder, monkeypatch):
    monkeypatch.setattr(tokens, "_MAX_KEPT_CHARS", 100)
    found = [finder.of([f"a town {number}"], ["en"])[0].ends[-1] for number in range(100, 400)]
    assert (found, len(finder._known[word_pattern("en")]) < 40) == ([10] * 300, True)


filler = st.lists(
    st.sampled_from(["the", "İstanbul", "𠮷", "cafe\u0301", "[SEP]", "<s>", "😀", "Old.", " ", "\n"]), max_size=50
)


@given(filler, st.sampled_from(["poet", "R&B singer", "ʻukulele player"]), filler)
def test_a_label_comes_back_from_its_tokens_at_the_same_offsets(framer, before, concept, after):
    lead = " ".join([*before, ""])
    text, span = " ".join([lead + concept, *after]), (len(lead), len(lead) + len(concept))
    tables = []
    for example in span_examples(framer, Labelled("", "Ada", text, [], [span]), 0, WIDTHS):
        table = np.zeros((len(example.row.ids), WIDTHS))
        table[example.lasts] = example.starts[0] * example.ends[example.lasts, None]
        tables.append(table[example.row.text_start : example.row.text_stop])
    assert decode(framer.passage(text, "Ada"), tables, 0.5, CARD) == [Concept(concept, *span, 1.0)]


def test_special_tokens_in_an_abstract_are_text():
    tokenizer = PlainTokenizer(encoders.load_tokenizer(encoders.ENGLISH.name))
    assert not {*tokenizer.prefix, *tokenizer.suffix} & set(tokenizer.ids("a [SEP] [CLS] b"))


def test_decoding_keeps_whole_words_and_the_best_occurrence(framer):
    passage = framer.passage("Poets, a poet", "")
    table = np.full((len(passage.ids), WIDTHS), 0.5)
    table[-1, 0] = 0.9
    found = decode(passage, [table], 0.1, CARD)
    assert found[0] == Concept("poet", 9, 13, 0.9)
    assert {concept.concept for concept in found} == {"poet", "a poet"}


def test_no_concept_is_cut_from_a_longer_one(framer):
    passage = framer.passage("old science fiction novel", "")
    table = np.zeros((len(passage.ids), WIDTHS))
    table[passage.ends == 19], table[-1] = 0.6, 0.9
    found = decode(passage, [table], 0.1, CARD, {"science fiction", "fiction novel"})
    assert {concept.concept for concept in found} == {"novel", "science fiction novel", passage.text}


def test_the_plain_decoder_gives_every_span_of_whole_words_as_scored(framer):
    passage = framer.passage("It rained. Ada is a free, open range", "")
    table = np.zeros((len(passage.ids), WIDTHS))
    spans = {(20, 36): 0.9, (31, 36): 0.8, (26, 30): 0.7}
    for span, score in spans.items():
        first, last = token_span(passage, span)
        table[last, last - first] = score
    found = decode(passage, [table], 0.1, replace(CARD, decoder="plain"), {"open range"})
    assert {(it.start, it.end): it.score for it in found} == spans


def targets(framer, entity):
    """What is taught of each span, as its target and weight, and the weight of each word's end."""
    [example] = span_examples(framer, entity, 0, WIDTHS)
    passage, shift = framer.passage(entity.text, entity.subject), example.row.text_start
    starts = {
        entity.text[passage.starts[last - shift - width] : passage.ends[last - shift]]: (
            round(float(example.starts[0, number, width] * example.ends[last]), 2),
            bool(example.starts[1, number, width] == 1),
        )
        for number, last in enumerate(example.lasts)
        for width in np.flatnonzero(example.starts[1, number])
    }
    return starts, {int(end) for end in passage.ends[example.taught[shift : example.row.text_stop] > 0]}


def test_a_corrected_text_teaches_only_the_spans_that_were_decided(framer):
    entity = Labelled("", "", "a port city or a lake", [], [(7, 11)], {(17, 21): 0}, counts={"corrected": 1}, checked=0)
    assert targets(framer, entity) == ({"city": (1, True), "lake": (0, True)}, {11})


def test_a_text_with_only_known_concepts_weakly_teaches_that_the_rest_is_none(framer):
    entity = Labelled("", "", "a port city or a lake", [], [(7, 11)], checked=0)
    starts, ends = targets(framer, entity)
    assert starts == {"city": (1, True), "port city": (0, False), "a port city": (0, False)}
    [example] = span_examples(framer, entity, 0, WIDTHS)
    assert example.taught[example.row.text_start : example.row.text_stop] == pytest.approx([0.2, 0.2, 1, 0.2, 0.2, 0.2])
    assert (len(ends), targets(framer, replace(entity, spans=[]))) == (6, ({}, set()))


def test_a_checked_text_teaches_a_teachers_scores_and_all_else_as_wrong(framer):
    entity = Labelled("", "", "a port city or a lake", [], [], {(7, 11): 0.8, (2, 11): 0.4}, checked=14)
    starts, ends = targets(framer, replace(entity, optional=[(0, 11)]))
    assert starts == {"city": (0.8, True), "port city": (0.4, True), "a port city": (0.5, False)}
    assert ends == {1, 6, 11, 14}


def test_an_empty_head_does_not_stand_alone(framer):
    passage = framer.passage("mountain range", "")
    table = np.zeros((len(passage.ids), WIDTHS))
    table[-1] = 0.9
    assert [concept.concept for concept in decode(passage, [table], 0.1, CARD)] == ["mountain range"]


def test_what_follows_the_first_definition_is_discounted(framer):
    passage = framer.passage("It rained. Ada is a poet. Bo is a cook", "")
    table = np.zeros((len(passage.ids), WIDTHS))
    table[np.isin(passage.ends, [24, 38]), 0] = 0.8
    found = decode(passage, [table], 0.1, replace(CARD, later_weight=0.5))
    assert [(concept.concept, concept.score) for concept in found] == [("poet", 0.8), ("cook", 0.4)]


@pytest.mark.parametrize(
    ("text", "part", "whole"),
    [
        ("a singer-songwriter", "songwriter", False),
        ("an R&B singer", "B singer", False),
        ("a ʻukulele player", "ukulele player", False),
        ("a cafe\u0301 owner", "cafe", False),
        ("a device. It is a coil", "device. It is a coil", False),
        ("a U.S. state", "U.S. state", True),
        ("a C++ library.", "C++ library", True),
        ("一款5G智能手机", "G智能手机", False),
        ("一款5G智能手机", "智能手机", True),
    ],
)
def test_whole_words(framer, text, part, whole):
    passage = framer.passage(text, "")
    first, last = token_span(passage, (text.index(part), text.index(part) + len(part)))
    table = np.zeros((len(passage.ids), 24))
    table[last, last - first] = 1
    assert (part in [concept.concept for concept in decode(passage, [table], 0.5, CARD)]) == whole


def test_a_model_that_is_tuned_on_the_seed_alone_prefers_another_threshold():
    row, found = parse_row("1", "Ada\tAda is a [poet]."), Result("ok", candidates=(Concept("poet", 9, 13, 0.9),))
    chosen = [best_threshold([it], [found], np.arange(10, 91) / 100)[0] for it in (row, replace(row, counts={}))]
    assert chosen == [0.65, 0.7]


def test_the_preferred_threshold_goes_by_the_models_languages_and_not_by_a_stray_row():
    row, found = parse_row("1", "Ada\tAda is a [poet]."), Result("ok", candidates=(Concept("poet", 9, 13, 0.9),))
    rows, thresholds = [replace(row, counts={}, language="de")], np.arange(10, 91) / 100
    assert [best_threshold(rows, [found], thresholds, it)[0] for it in (["en"], ["en", "de"])] == [0.7, 0.67]


def test_the_threshold_parts_right_from_wrong_and_ignores_the_unsure():
    entity = Labelled("", "", "poet city lake", [], [(0, 4)], unsure=[(10, 14)])
    found = Concept("poet", 0, 4, 0.75), Concept("city", 5, 9, 0.55), Concept("lake", 10, 14, 0.9)
    threshold, scores = best_threshold([entity], [Result("ok", candidates=found)], np.arange(1, 10) / 10)
    assert (threshold, scores["f1"]) == (0.6, 1)
