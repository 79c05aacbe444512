"""The sentences here are model-written."""

import pytest
from helpers import records, write_jsonl
from hypothesis import given
from hypothesis import strategies as st

from kpce_ray.errors import KpceError
from kpce_ray.languages.codes import language_code
from kpce_ray.languages.detection import common_languages, language_of
from kpce_ray.languages.text import sentence_end, sentences, word_pattern
from kpce_ray.records import Entity

TEXTS = [
    ("de", "Köln ist eine Großstadt."),
    ("no", "Oslo er Norges hovedstad og største by, og ligger innerst i Oslofjorden på Østlandet."),
    ("ru", "Москва — столица России."),
    ("ar", "القاهرة هي عاصمة مصر (Cairo)."),
    ("he", "ירושלים היא עיר עתיקה בהרי יהודה."),
    ("hi", "दिल्ली भारत की राजधानी और एक केंद्र शासित प्रदेश है।"),
    ("ta", "சென்னை தமிழ்நாட்டின் தலைநகரம் ஆகும்."),
    ("ko", "서울은 대한민국의 수도이다."),
    ("ja", "東京都港区所在の総合商社、東証一部上場企業。"),
    ("zh", "田中太郎（たなか たろう）是日本男演员。"),
    ("zh", "《夜航》是连载的小说，作者是彼岸の花。"),
    ("en", "San José de la Montaña y del Río is a village."),
    ("en", "a small bundle of straw or hay"),
    ("en", "Jean de La Fontaine, poet"),
    ("en", "Hangul (한글) is the alphabet of Korea."),
    ("en", "1984"),
    ("en", "commune in Seine-Maritime, France"),
    ("en", "Mao Zedong (毛泽东; 毛澤東), Chinese leader"),
]


@pytest.mark.parametrize(("code", "text"), TEXTS)
def test_an_english_model_is_told_each_texts_language(code, text):
    assert language_of(text, ["en"]) == code


def test_a_text_that_leaves_doubt_is_in_an_expected_language():
    assert [language_of("総合商社", [code]) for code in ("ja", "zh")] == ["ja", "zh"]
    assert [language_of("Otto Kranz, 1901", [code]) for code in ("de", "en")] == ["de", "en"]


def test_a_declared_language_stands_unless_it_is_plainly_about_something_else():
    film, town = "The film was shot in Lyon, and tells of a baker.", "Llanes es una villa situada en la costa oriental."
    assert [language_of(film, ["en"], "fr"), language_of(town, ["es"], "ast")] == ["en", "ast"]
    films = "Amélie is a 2001 French film.", "1999 film"
    assert {language_of(text, ["en"], code) for text in films for code in ("de", "hi", "ja")} == {"en"}
    assert [language_of("deutscher Maler", ["en"], "de"), language_of("Lume.", ["en"], "fi")] == ["de", "fi"]
    assert language_of(town, ["de"], "de") == "de"


def test_tags_become_codes():
    tags = "DE", " de-AT", "deu", "zh_Hans", "iw", "Python", "js", "nan", "und", "", "a" * 100
    assert [*map(language_code, tags)] == ["de", "de", "de", "zh", "he", *[None] * 6]


def test_wikimedias_codes_mean_what_they_mean_there():
    tags = "als", "simple", "zh-yue", "zh_min_nan", "be-x-old", "nrm", "roa-rup", "sq"
    assert [*map(language_code, tags)] == ["gsw", "en", "yue", "nan", "be", "nrf", "rup", "sq"]


def test_a_table_gives_languages_by_a_column_or_a_setting(tmp_path):
    rows = [{"abstract": f"Text {n}", "Language": it} for n, it in enumerate(["pt-BR", None, "Rust", ["de"]])]
    file = write_jsonl(tmp_path / "a.jsonl", rows)
    assert [it.language for it in records(file)] == ["pt", None, None, None]
    assert {it.language for it in records(file, language="fi")} == {"fi"}
    with pytest.raises(KpceError, match=r"input\.language: 'Finnish' is not"):
        records(file, language="Finnish")


def test_a_language_that_nearly_all_rows_have_stands_alone():
    english, german = Entity("", None, "Oslo is a city."), Entity("", None, TEXTS[0][1])
    assert [*common_languages([english] * 97 + [german] * 3)] == ["en"]
    assert common_languages([english] * 10 + [german] * 30) == {"de": 0.75, "en": 0.25}
    assert [*common_languages(Entity("", None, it) for it in ("écrivain français", "commune française"))] == ["fr"]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"Spanish footballer": 50, "chemical compound": 49, "Orll est une commune de la Manche.": 1}, ["en"]),
        ({"deutscher Politiker": 50, "Gemeinde in Bayern": 50, "genus of insects in the family": 1}, ["de"]),
        ({"Porto is a city.": 60, "deutscher Politiker": 40}, ["en", "de"]),
    ],
)
def test_short_descriptions_tell_their_language_in_sum(counts, expected):
    assert [*common_languages(Entity("", None, text) for text, n in counts.items() for _ in range(n))] == expected


@pytest.mark.parametrize(
    ("code", "parts"),
    [
        ("de", ["Es entstand am 3. Mai z. B. in Köln. ", "Dann zerfiel es."]),
        ("hi", ["दिल्ली एक नगर है। ", "यह पुराना है।"]),
        ("ja", ["東京は都市である。", "人口が多い。"]),
        ("en", ["Capt. Orll ran Orll Pty. Ltd. in Perth. ", "He left."]),
    ],
)
def test_sentences_go_by_the_language(code, parts):
    text = "".join(parts)
    assert [text[start:end] for start, end in sentences(text, code)] == parts
    assert sentence_end(text, 1, code) == len(parts[0])


@given(st.text("aB. \n。।😀é(“\x00"), st.sampled_from(["de", "ar", "ja", "xx", "en"]))
def test_sentences_cover_any_text_and_any_text_has_a_language(text, code):
    assert "".join(text[start:end] for start, end in sentences(text, code)) == text
    assert language_of(text, [code]).isalpha()


def test_a_concept_can_start_after_an_elided_article_and_end_before_a_korean_particle():
    assert word_pattern("fr").findall("l'écrivain") == ["l", "écrivain"]
    assert word_pattern("en").findall("children's") == ["children's"]
    assert word_pattern("ko").findall("도시이다") == [*"도시이다"]
