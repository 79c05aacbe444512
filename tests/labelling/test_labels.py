import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kpce_ray.config import LabelSettings
from kpce_ray.labelling.augment import buried, variations
from kpce_ray.labelling.distant import hearst_concepts, label
from kpce_ray.labelling.seed_corpus import parse_row
from kpce_ray.languages.text import concept_key, sentences
from kpce_ray.records import Entity


def labelled(abstract, *concepts, **settings):
    return label(Entity("1", None, abstract, concepts), LabelSettings(**settings))


def phrases(entity):
    return {entity.text[start:end] for start, end in entity.spans}


@pytest.mark.parametrize(
    ("abstract", "expected"),
    [
        ("Louisa May Alcott was an American novelist.", {"American novelist", "novelist"}),
        ("Anzac is a New Zealand biscuit baked at home.", {"New Zealand biscuit", "biscuit"}),
        ("Ada was a writer, poet, and critic.", {"writer", "poet", "critic"}),
        ("Joni is a folk singer-songwriter.", {"folk singer-songwriter", "singer-songwriter"}),
        ("Cats is a stage musical.", {"stage musical", "musical"}),
        ("Focaccia is a type of bread from Italy.", {"bread", "type of bread"}),
        ("The joule (the name is a tribute) is a unit of energy.", {"unit"}),
        ("The Urals are a mountain range.", {"mountain range"}),
        ("Ink is a liquid that dries.", {"liquid"}),
        ("The Kuroshio is an ocean current off Japan.", {"ocean current", "current"}),
        ("Talc is a mineral used as a lubricant.", {"mineral", "lubricant"}),
        ("Ida is a member of the council.", set()),
        ("The kea is a species of parrot.", {"species", "parrot", "species of parrot"}),
        ("Oslo is one of the largest cities in Norway.", {"cities"}),
        ("Drag refers to a force that slows things.", {"force"}),
        ("Ada lived long. As a poet, she wrote little.", {"poet"}),
        ("Lyon is a city. Its mayor is a lawyer. It is also a port.", {"city", "port"}),
        ("Pluto is not a planet.", set()),
        ("Ada was born in London.", set()),
        ("《远山》是一部网络小说，作者是青石。", {"网络小说", "小说"}),
        ("《远山》是由青石执导，白河主演的电视剧。", {"电视剧"}),
        ("官邸是指發配给官員的居所。", {"居所"}),
        ("鲸不是一种鱼类。", set()),
        ("《远山》的作者是一名教师。", set()),
    ],
)
def test_hearst_patterns(abstract, expected):
    assert {abstract[start:end] for start, end in hearst_concepts(abstract)} == expected


def test_a_concept_is_labelled_where_it_is_stated():
    abstract = "Kansas City, near the city of Olathe, is a city in Missouri."
    entity = labelled(abstract, "City", patterns=False)
    start = abstract.index("city in")
    assert entity.spans == [(start, start + 4)]
    assert len(entity.unsure) == 2


def test_every_concept_is_used_or_counted():
    entity = labelled("Acme is a type of tool company that sells brands.", "brand", "company", "tool", "type", "cat")
    assert entity.counts == {
        "concepts_found": 2,
        "concepts_only_as_modifier": 1,
        "concepts_too_vague": 1,
        "concepts_not_in_text": 1,
        "pattern_phrases": 2,
    }
    assert phrases(entity) == {"tool company", "company", "type of tool company"}
    assert [entity.text[start:end] for start, end in entity.rated] == ["brands"]


def test_concepts_match_whole_words_only():
    assert labelled("The party began in an apartment.", "art").spans == []


def test_other_languages_get_labels_from_the_graph():
    assert phrases(labelled("Ulm ist eine kreisfreie Stadt an der Donau gelegen.", "Stadt")) == {"Stadt"}


def test_the_papers_labels_are_one_known_concept():
    found = phrases(labelled("Ada was an English writer and poet.", "writer", "poet", patterns=False, per_entity="one"))
    assert found in ({"writer"}, {"poet"})


@pytest.mark.parametrize(
    "pair", [("Cities", "city"), ("movies", "movie"), ("viruses", "virus"), ("hip-hop", "Hip hop")]
)
def test_spellings_of_a_concept_share_a_key(pair):
    assert concept_key(pair[0]) == concept_key(pair[1]) != concept_key("cite")


words = ["Ada", " is a ", " and ", "poet", "city", " of ", "type", ", ", ". It", "是一部", "小说", "的", "，", "。"]
texts = st.lists(st.sampled_from([*words, " ", "\n", "İ", "ß", "𠮷", "e\u0301", "-", "(", '"']), max_size=25).map(
    "".join
)


@given(texts, st.integers(0, 20))
def test_labels_stay_on_their_words_through_augmentation(text, seed):
    entity = labelled(text, "poet", "小说")
    assert all(0 <= start < end <= len(text) for start, end in [*entity.spans, *entity.unsure])
    assert phrases(next(variations(entity, seed))) == phrases(entity)
    assert "".join(text[start:end] for start, end in sentences(text)) == text


def test_a_seed_rows_labels_stay_on_their_words_through_every_variation():
    row = parse_row("1", "Ada\tAda was a {retired [Welsh [poet] of Rhyl. It rained. She was also a [cook] at sea.")
    made = [it for seed in range(200) for it in variations(row, seed)]
    assert {(it.text, frozenset(phrases(it)), len(it.optional)) for it in made} == {
        (row.text, frozenset({"Welsh poet", "poet", "cook"}), 1),
        (row.text.replace(" of Rhyl", ""), frozenset({"Welsh poet", "poet", "cook"}), 1),
        ("It rained. She was also a cook at sea.", frozenset({"cook"}), 0),
    }


def test_a_definition_is_buried_under_sentences_that_define_nothing_and_keeps_its_labels():
    rows = [parse_row("1", "Ada\tAda was a [Welsh [poet]. It rained. She was a [cook]."), parse_row("2", "X\ta [tool]")]
    made = list(buried(rows * 100, 0))
    assert {place % 2 for place, _ in made} == {0}
    assert all(re.fullmatch(r"(It rained\. )+Ada was a Welsh poet\. ", it.text) for _, it in made)
    assert {frozenset(phrases(it)) for _, it in made} == {frozenset({"Welsh poet", "poet"})}


def test_a_gloss_is_labelled_like_a_definition():
    entity = label(Entity("1", "gaboon", "a large African viper of forests", ("viper",)), LabelSettings())
    assert phrases(entity) == {"viper", "African viper", "large African viper"}
