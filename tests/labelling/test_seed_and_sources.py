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
from kpce_ray.languages.text import RUN
from kpce_ray.records import Concept, Entity

ENGLISH, CHINESE, GERMAN = (
    "Oslo is a city.",
    "奥斯陆是一座城市。",
    "Ulm ist eine kreisfreie Großstadt, die südöstlich liegt.",
)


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


@pytest.mark.parametrize(("language", "least"), [("en", 3000), ("zh", 500)])
def test_the_seed_is_large_distinct_and_marked_on_words(language, least):
    rows = whole_seed(language)
    assert len({row.text for row in rows}) == len(rows) > least
    assert not {row.id for row in seed_rows([language])} & {row.id for row in seed_rows([language], held_out=True)}
    for row in rows:
        inside = {place for word in RUN.finditer(row.text) for place in range(word.start() + 1, word.end())}
        assert inside.isdisjoint(edge for span in row.spans + row.optional for edge in span), row.id
        assert all(it and it == it.strip() for it in phrases(row, row.spans + row.optional)), row.id
    openings = Counter(row.text[:30] for row in rows)
    assert max(openings.values()) < 10


def test_the_seed_holds_no_text_of_the_strict_set_or_the_cases():
    lines = gzip.decompress(shared("data/strict/en.jsonl.gz").read_bytes()) + shared("cases/meaning.jsonl").read_bytes()
    assert {json.loads(it)["abstract"][:80] for it in lines.splitlines()}.isdisjoint(
        it.text[:80] for it in whole_seed("en")
    )


@pytest.mark.parametrize(
    ("texts", "entities", "settings", "expected"),
    [
        ([ENGLISH], 5000, [], LabelSources(("en",), patterns=False, teacher=True)),
        ([ENGLISH], 200, [], LabelSources(("en",), patterns=False)),
        ([ENGLISH], 200, ["teacher.enabled=true"], LabelSources(("en",), patterns=False, teacher=True)),
        ([ENGLISH], 5000, ["teacher.enabled=false"], LabelSources(("en",), patterns=False)),
        ([ENGLISH], 5000, ["labels.patterns=true"], LabelSources(("en",))),
        ([ENGLISH], 5000, ["labels.seed=false", "labels.patterns=false"], LabelSources(patterns=False)),
        ([ENGLISH], 5000, ["extractor.head=softmax", "labels.patterns=false"], LabelSources(patterns=False)),
        ([CHINESE], 5000, [], LabelSources(("zh",))),
        (["A mycosis that has_material_basis_in Exophiala dermatitidis."], 200, [], LabelSources(("en",), False)),
        ([GERMAN], 5000, [], LabelSources()),
        (["القاهرة هي عاصمة مصر (Cairo).", "서울은 대한민국의 수도이다."], 5000, [], LabelSources()),
        ([CHINESE], 5000, ["teacher.enabled=true"], LabelSources(("zh",))),
        ([ENGLISH, ENGLISH, CHINESE], 5000, [], LabelSources(("en", "zh"), patterns=False, teacher=True)),
    ],
)
def test_the_table_and_the_settings_choose_the_sources(texts, entities, settings, expected):
    assert LabelSources.choose(load_settings(None, settings), texts, entities, has_labels=False) == expected


def test_given_labels_take_the_place_of_the_teacher_and_of_patterns():
    chosen = [LabelSources.choose(load_settings(), [text], 5000, has_labels=True) for text in (ENGLISH, GERMAN)]
    assert chosen == [LabelSources(("en",), patterns=False), LabelSources(patterns=False)]


def taught(abstract, known, scores):
    entity = Entity("1", "Ada", abstract, tuple(known))
    found = [Concept(it, abstract.index(it), abstract.index(it) + len(it), score) for it, score in scores.items()]
    excerpt = Excerpt(**vars(Excerpt.of(entity)) | {"concepts": found})
    return TaughtLabeller(DistantLabeller(LabelSettings(), seeded=("en",)), {excerpt.key: excerpt}).label([entity])[0]


def test_without_a_teacher_only_a_known_concept_in_a_definition_is_a_label():
    entity = Entity("1", None, "Ada is a poet and cook who wrote a novel.", ("poet", "novel"))
    [found] = DistantLabeller(LabelSettings(), seeded=("en",)).label([entity])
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
    found = TaughtLabeller(DistantLabeller(LabelSettings(), seeded=("en",)), excerpts, conventions).label(entities)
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
    labeller = TaughtLabeller(DistantLabeller(LabelSettings(), seeded=("en",)), {excerpt.key: excerpt})
    assert [it.is_taught for it in labeller.label([before, after])] == [True, False]


@pytest.mark.parametrize("abstract", ["Ada is a poet. " * 500, "word " * 2000, "x" * 5000, "Short"])
def test_an_excerpt_is_a_bounded_opening(abstract):
    text = Excerpt.of(Entity("1", "Ada", abstract)).text
    assert abstract.startswith(text) and min(len(abstract), 300) <= len(text) <= 1200
