import pytest
from helpers import labelled_sample, records, shared

from kpce_ray import KpceError
from kpce_ray.config import TopicSettings
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.topics.induction import induce_topics, overlap
from kpce_ray.topics.topics import read_topics


def entity(text, *concepts, heads=()):
    return Labelled("", "", text, list(concepts), [], heads=list(heads))


def groups(topics):
    return {frozenset(topic.concepts) for topic in topics.topics}


def test_the_overlap_coefficient():
    assert overlap([{1, 2, 3}, {2, 3, 4, 5}])[0, 1] == 2 / (3 + 1)


def test_overlap_alone_finds_planted_groups_and_their_number():
    planted = [[f"{letter}{n}" for n in range(4)] for letter in "abcde"]
    entities = [entity("text", *group) for group in planted for _ in range(60)]
    topics = induce_topics(entities, TopicSettings(word_weight=0, min_topics=3))
    assert groups(topics) == set(map(frozenset, planted))
    assert [score["k"] for score in topics.k_scores] == list(range(3, 14))


def test_words_group_concepts_that_share_no_entity():
    texts = {"wings feathers nest": ["owl", "crow"], "streets mayor": ["city", "town"], "guitar tour": ["band", "duo"]}
    entities = [entity(text, concept) for text, concepts in texts.items() for concept in concepts * 3]
    topics = induce_topics(entities, TopicSettings(min_topics=3, max_topics=3))
    assert groups(topics) == set(map(frozenset, texts.values()))


def test_a_graph_without_concepts_gets_topics_from_patterns():
    entities = [entity(known.text, heads=known.heads) for known in labelled_sample()]
    topics = induce_topics(entities, TopicSettings())
    assert topics.of([], ["city"]) != topics.of([], ["novelist"])
    assert len(induce_topics([entity("text")], TopicSettings()).topics) == 1


@pytest.mark.parametrize(
    ("file", "together", "apart"),
    [
        ("concepts/en-train", [("city", "town"), ("bird", "fish")], ["city", "bird", "company", "film", "medication"]),
        ("concepts/zh-train", [("教授", "研究员"), ("歌曲", "专辑")], ["小说", "公司", "运动员", "植物", "教授"]),
        ("entities/en_dbpedia14", [("plant", "animal")], ["plant", "album", "athlete", "village", "building"]),
        ("entities/en_wikipedia_wikidata", [("poet", "novelist")], ["poet", "city", "country", "music genre"]),
    ],
)
def test_sparse_public_graphs_get_sensible_topics(file, together, apart):
    entities = records(shared(f"data/{file}.jsonl.gz"))
    topics = induce_topics([entity(e.abstract, *e.concepts) for e in entities], TopicSettings())
    assert all(topics.of([first]) == topics.of([second]) is not None for first, second in together)
    assert len({topics.of([concept]) for concept in apart} - {None}) == len(apart)


def test_the_papers_topics_match_by_head_word():
    topics = read_topics("paper")
    found = [
        topics.topics[topics.of([concept])].name for concept in ("American novelists", "city of Spain", "网络小说")
    ]
    assert (len(topics.topics), found) == (17, ["Person", "Location", "Book"])


def test_a_bad_topics_file_names_the_setting(tmp_path):
    with pytest.raises(KpceError, match=r"topics\.source"):
        read_topics(tmp_path / "absent.json")
