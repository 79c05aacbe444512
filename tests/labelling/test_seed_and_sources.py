import gzip
import json
from collections import Counter
from dataclasses import replace

import pytest
from helpers import shared

from kpce_ray.config import LabelSettings, load_settings
from kpce_ray.labelling.conventions import find_conventions
from kpce_ray.labelling.distant import DistantLabeller, places_of
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.labelling.seed_corpus import parse_row, seed_rows
from kpce_ray.labelling.sources import LabelSources
from kpce_ray.labelling.stored import Excerpt, key_of
from kpce_ray.labelling.taught import TaughtLabeller
from kpce_ray.languages.codes import NAMES
from kpce_ray.languages.detection import language_of
from kpce_ray.languages.text import RUN
from kpce_ray.records import Concept, Entity

LATIN = "en", "es", "fr", "pt"


def whole_seed(language):
    return [*seed_rows([language]), *seed_rows([language], held_out=True)]


def phrases(entity, spans):
    return {entity.text[start:end] for start, end in spans}


def test_marks_become_spans_of_the_text_without_them():
    row = parse_row("1", "\tOrll is a {small [port [town] and [resort].")
    assert (row.subject, row.text) == ("Orll", "Orll is a small port town and resort.")
    assert (phrases(row, row.spans), phrases(row, row.optional)) == (
        {"port town", "town", "resort"},
        {"small port town"},
    )


def test_every_start_of_a_run_pairs_with_every_end():
    row = parse_row("1", "Orll\tOrll est une {ancienne [commune] française] du Cher} et un [port].", "fr")
    assert phrases(row, row.spans) == {"commune", "commune française", "port"}
    assert len(row.optional) == 4 and {"ancienne commune", "commune française du Cher"} < phrases(row, row.optional)


@pytest.mark.parametrize("language", NAMES)
def test_the_seed_is_large_distinct_and_marked_on_words(language):
    rows = whole_seed(language)
    assert len({row.text for row in rows}) == len(rows) >= (3000 if language == "en" else 400)
    assert sum(language_of(row.text, [*NAMES]) == language for row in rows) > 0.98 * len(rows)
    assert not {row.id for row in seed_rows([language])} & {row.id for row in seed_rows([language], held_out=True)}
    for row in rows:
        inside = {place for word in RUN.finditer(row.text) for place in range(word.start() + 1, word.end())}
        assert inside.isdisjoint(edge for span in row.spans + row.optional for edge in span), row.id
        assert all(it and it == it.strip() for it in phrases(row, row.spans + row.optional)), row.id
    openings = Counter(row.text[:30] for row in rows)
    assert max(openings.values()) < 10


@pytest.mark.parametrize("language", ["en", "de", "es", "ru", "ar"])
def test_the_seed_holds_no_text_of_the_strict_set_or_the_cases(language):
    lines = gzip.decompress(shared(f"data/strict/{language}.jsonl.gz").read_bytes())
    others = {
        json.loads(it)["abstract"][:80] for it in (lines + shared("cases/meaning.jsonl").read_bytes()).splitlines()
    }
    assert others.isdisjoint(it.text[:80] for it in whole_seed(language))


def test_english_does_not_crowd_out_the_other_seeds():
    assert 500 < Counter(row.language for row in seed_rows(["en", "de"]))["en"] < 1000


@pytest.mark.parametrize(
    ("languages", "entities", "settings", "expected"),
    [
        (["en"], 5000, [], (("en",), False, True)),
        (["en"], 200, [], (("en",), False, False)),
        (["en"], 200, ["teacher.enabled=true"], (("en",), False, True)),
        (["en"], 5000, ["teacher.enabled=false"], (("en",), False, False)),
        (["en"], 5000, ["labels.patterns=true"], (("en",), True, False)),
        (["en"], 5000, ["labels.seed=false", "labels.patterns=false"], ((), False, False)),
        (["en"], 5000, ["extractor.head=softmax", "labels.patterns=false"], ((), False, False)),
        (["zh"], 5000, [], (("zh",), False, True)),
        (["zh"], 200, [], (("zh",), False, False)),
        (["de"], 5000, [], (("de",), False, True)),
        (["de"], 200, [], (("de", *LATIN), False, False)),
        (["ko"], 5000, [], (("en", "de", *LATIN[1:]), False, True)),
        (["en", "zh", "hi"], 5000, [], (("en", "zh"), False, True)),
    ],
)
def test_the_table_and_the_settings_choose_the_sources(languages, entities, settings, expected):
    chosen = LabelSources.choose(load_settings(None, settings), languages, entities, has_labels=False)
    assert (chosen.seed, chosen.patterns, chosen.teacher) == expected


@pytest.mark.parametrize("code", ["en", "de"])
def test_given_labels_take_the_place_of_the_teacher_and_of_patterns(code):
    assert LabelSources.choose(load_settings(), [code], 5000, True) == LabelSources((code,), False, False, (code,))


def taught(abstract, known, scores):
    entity = Entity("1", "Ada", abstract, tuple(known))
    found = [Concept(it, abstract.index(it), abstract.index(it) + len(it), score) for it, score in scores.items()]
    excerpt = Excerpt(**vars(Excerpt.of(entity)) | {"concepts": found})
    return TaughtLabeller(DistantLabeller(LabelSettings(), is_covered=True), {excerpt.key: excerpt}).label([entity])[0]


def test_without_a_teacher_only_a_known_concept_in_a_definition_is_a_label():
    entity = Entity("1", None, "Ada is a poet and cook who wrote a novel.", ("poet", "novel"))
    [found] = DistantLabeller(LabelSettings(), is_covered=True).label([entity])
    assert (phrases(found, found.spans), found.checked, found.counts["concepts_in_passing"]) == ({"poet"}, 0, 1)


def test_the_graph_confirms_a_doubted_concept_but_does_not_overrule_the_teacher():
    found = taught("Ada is a film and radio actress and a poet.", ["film", "poet"], {"actress": 0.9, "poet": 0.2})
    assert phrases(found, found.likely) == {"actress", "poet"}


def test_the_graph_fills_a_definition_in_which_the_teacher_found_nothing():
    found = taught("Ada is a routine for sorting.", ["routine"], {})
    assert (phrases(found, found.spans), found.is_taught) == ({"routine"}, True)


def test_a_word_that_the_graph_regularly_holds_overrules_the_teacher_and_a_stray_one_does_not():
    texts = {"version": "a version of a tool {}", "type": "a type of tool {}", "tool": "a tool {}"}
    entities = [
        Entity(f"{word}{n}", "X", text.format(n), (word if word != "type" or n < 4 else "tool",))
        for word, text in texts.items()
        for n in range(10)
    ]
    excerpts = {
        key_of(it): replace(Excerpt.of(it), concepts=[Concept("tool", at := it.abstract.index("tool"), at + 4, 0.99)])
        for it in entities
    }
    conventions = find_conventions(entities, excerpts)
    assert conventions == {"version"}
    found = TaughtLabeller(DistantLabeller(LabelSettings(), is_covered=True), excerpts, conventions).label(entities)
    assert (phrases(found[0], found[0].spans), phrases(found[0], found[0].likely)) == ({"version"}, {"version", "tool"})
    assert phrases(found[10], found[10].likely) == {"tool"}


def test_a_modifier_is_never_a_graphs_regular_word():
    entities = [Entity(str(n), "X", f"a restaurant chain {n}", ("restaurant",)) for n in range(10)]
    found = [Concept("restaurant chain", 2, 18, 0.99)]
    assert not find_conventions(entities, {key_of(it): replace(Excerpt.of(it), concepts=found) for it in entities})


def test_a_concepts_other_places_are_not_taught_as_wrong():
    found = taught("Ada is a film about bees. The film is short.", [], {"film": 0.9})
    assert (found.likely, found.unsure) == ([(9, 13)], [(30, 34)])


def test_a_doubted_phrase_neither_gains_a_sure_score_nor_lowers_one_that_holds_it():
    found = taught(
        "Ada is an airport by a port and a small airport.", [], {"airport": 0.9, "port": 0.1, "small airport": 0.2}
    )
    assert {span: it for span, it in found.rated.items() if span != (13, 17)} == {
        (10, 17): 0.9,
        (34, 47): 0.2,
        (40, 47): 0.2,
    }


def test_a_concepts_first_place_is_its_definition_and_not_the_entitys_name():
    entity = Labelled("1", "Orll River", "The Orll River is a river in Vessia.", [], [])
    assert places_of(entity, ["river"]) == [[(20, 25), (9, 14)]]


def test_a_label_is_not_used_for_a_text_that_has_changed():
    before, after = Entity("1", "Ada", "Ada is a poet."), Entity("1", "Ada", "Ada is a poet. Or is she?")
    excerpt = Excerpt(**vars(Excerpt.of(before)) | {"concepts": [Concept("poet", 9, 13, 1)]})
    labeller = TaughtLabeller(DistantLabeller(LabelSettings(), is_covered=True), {excerpt.key: excerpt})
    assert [it.is_taught for it in labeller.label([before, after])] == [True, False]


@pytest.mark.parametrize("abstract", ["Ada is a poet. " * 500, "word " * 2000, "x" * 5000, "Short"])
def test_an_excerpt_is_a_bounded_opening(abstract):
    text = Excerpt.of(Entity("1", "Ada", abstract)).text
    assert abstract.startswith(text) and min(len(abstract), 300) <= len(text) <= 1200
