"""Concepts that a dictionary or a plain rule would turn into other things. The samples are model-written."""

import pytest

from kpce_ray.languages.detection import language_of
from kpce_ray.languages.nouns import heads, lemma_key, singular
from kpce_ray.languages.text import sentences
from kpce_ray.languages.wording import wording_of

UNCHANGED = {
    "ar": "مغني, صحابي, قاضي",
    "de": "strukturierte Daten, Stollen, Streitkräfte, Boxen, Olympische Winterspiele",
    "es": "Juegos Olímpicos, gafas, fuerzas armadas",
    "fr": "échecs, lunettes de soleil, beaux-arts",
    "nl": "Nederlandse keten",
    "ru": "наручные часы, пассажирские суда, данные, российские вооружённые силы",
}


@pytest.mark.parametrize("language", UNCHANGED)
def test_a_word_with_no_singular_or_with_a_lookalike_stays(language):
    concepts = UNCHANGED[language].split(", ")
    assert [singular(it, language) for it in concepts] == concepts


@pytest.mark.parametrize(
    ("language", "concept", "broader"),
    [
        ("it", "casa automobilistica italiana", ["casa automobilistica"]),
        ("it", "casa di produzione", []),
        ("es", "banda sonora", []),
        ("fr", "pièce de théâtre française", ["pièce de théâtre"]),
        ("nl", "zwart gat", []),
        ("tr", "sahte para", []),
        ("tr", "madeni para", ["para"]),
        ("ko", "가상의 인물", []),
        ("hi", "भारत का गाँव", ["गाँव"]),
        ("et", "endine linn", []),
    ],
)
def test_an_idiom_or_a_doubtful_modifier_is_not_dropped(language, concept, broader):
    assert heads(concept, language) == broader


@pytest.mark.parametrize(
    ("language", "one", "other"),
    [("de", "Soldaten", "Soldat"), ("tr", "İlçe", "ilçe"), ("tr", "Irmak", "ırmak"), ("ar", "أغنية", "اغنية")],
)
def test_spellings_of_one_word_share_a_key(language, one, other):
    assert lemma_key(one, language) == lemma_key(other, language)


@pytest.mark.parametrize(
    ("language", "marked"),
    [
        ("de", "Der 1. FC Orll ist ein dt. Verein im 20. Jahrhundert. |Er spielt seit 1990. |Er ist klein."),
        ("fr", "Né en 44 av. J.-C. à Rome, il aide M. Orll. |Il meurt."),
        ("it", "Orll S.p.A. è una società. |Ha sede a Roma."),
        ("ru", "Завод им. Орлля — предприятие. |Он закрыт."),
        ("es", "La torre mide 30 m. |Fue construida en 1900."),
        ("pl", "Orll ma 100 lat. |Jest miastem."),
        ("tr", "II. Orll bir padişahtır. |Orada doğdu."),
    ],
)
def test_an_abbreviation_or_an_ordinal_ends_no_sentence(language, marked):
    text = marked.replace("|", "")
    assert [text[start:end] for start, end in sentences(text, language)] == marked.split("|")


@pytest.mark.parametrize(
    ("language", "name", "sentence", "wording"),
    [
        ("de", "Löwe", "Der Löwe ist eine Raubkatze.", "unclear"),
        ("de", "Essen", "Essen ist eine Großstadt in Nordrhein-Westfalen.", "instance"),
        ("ru", "Скрипка", "Скрипка — смычковый музыкальный инструмент.", "unclear"),
        ("ru", "Орёл", "Орёл — город в России.", "instance"),
        ("ar", "الكمان", "الكمان آلة موسيقية.", "unclear"),
        ("ja", "東", "東は地名である。", "instance"),
        ("pl", "Borki", "Borki – wieś w Polsce.", "instance"),
    ],
)
def test_a_common_noun_is_not_taken_for_one_thing(language, name, sentence, wording):
    assert wording_of(name, sentence, language) == wording


def test_a_short_foreign_text_is_not_taken_for_english():
    texts = "Borki – wieś w Polsce.", "A café in Łódź, Poland.", "Crème brûlée is a dessert."
    assert [language_of(it, ["en"]) for it in texts] == ["pl", "en", "en"]
