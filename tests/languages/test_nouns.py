"""Heads and base forms in the languages that are declared. The phrases are model-written."""

import duckdb
import pytest

from kpce_ray.languages.declared import SYNTAX
from kpce_ray.languages.nouns import heads, is_cancelled, lemma_key, may_cancel, singular
from kpce_ray.languages.text import generalisations


@pytest.mark.parametrize(
    ("language", "concept", "expected"),
    [
        ("fr", "écrivain français", "écrivain"),
        ("fr", "jeune écrivain français", "écrivain français|jeune écrivain|écrivain"),
        ("fr", "joueur de tennis de table belge", "joueur de tennis de table|joueur"),
        ("fr", "maison d'édition suisse", "maison d'édition"),
        ("fr", "faux diamant", ""),
        ("es", "espía ruso supuesto", ""),
        ("es", "tipo de láser", ""),
        ("pt", "cidade portuária do Brasil", "cidade portuária|cidade"),
        (
            "de",
            "deutscher Hersteller elektronischer Geräte",
            "Hersteller elektronischer Geräte|deutscher Hersteller|Hersteller",
        ),
        ("de", "Schweizer politische Partei", "politische Partei|Partei"),
        ("de", "Art der Pilze", ""),
        ("ru", "советским и российским писателем", "российским писателем|писателем"),
        ("ru", "городской округ Карелии", "городской округ|округ Карелии|округ"),
        ("ru", "страной Европы", "страной"),
        ("ru", "видом спорта", ""),
        ("ar", "لاعب كرة قدم مصري", "لاعب كرة قدم|لاعب"),
        ("ar", "جاسوس مزعوم", ""),
        ("ja", "プロサッカー", "サッカー"),
        ("ja", "架空の探偵", ""),
        ("ko", "대한민국의 소설가", "소설가"),
        ("nl", "Vlaamse schrijver van romans", "schrijver van romans|Vlaamse schrijver|schrijver"),
        ("vi", "nhà văn Pháp", "nhà văn"),
        ("sw", "mwandishi wa Kenya", ""),
    ],
)
def test_broader_concepts_keep_the_head_and_the_sense(language, concept, expected):
    assert "|".join(heads(concept, language)) == expected


def test_topics_generalise_towards_the_head():
    assert [*generalisations("écrivain français", "fr")] == ["écrivain français", "écrivain"]
    assert [*generalisations("mwandishi wa Kenya", "sw")] == ["mwandishi wa kenya"]


@pytest.mark.parametrize(
    ("language", "pairs"),
    [
        ("de", "Unternehmens:Unternehmen,Großstädte:Großstadt,Flüsse:Fluss,Quelle,Kurs,Autorin,deutschen Unternehmens"),
        ("es", "novelas históricas:novela histórica,aves americanas:ave americana,física,país,grandes ciudades"),
        ("es", "canciones de cuna:canción de cuna,jugadores de fútbol españoles,partidos liberales y laicos"),
        ("fr", "journaux suisses:journal suisse,petits cours d'eau,fils,communes françaises:commune française"),
        ("ru", "писателем:писатель,музыкальной группой:музыкальная группа,физика,белок,пила,учёный"),
        ("ru", "хищных насекомых:хищное насекомое,школьным учителем физики:школьный учитель физики"),
        ("ar", "وناقد:ناقد,وزير,المدرسة:مدرسة,المدن:مدينة,والمترجمة المغربية:مترجمة مغربية,كاتبًا:كاتب,التهاب"),
        ("tr", "bacteria,works"),
    ],
)
def test_a_base_form_is_a_well_formed_phrase_with_the_same_key(language, pairs):
    for given, _, expected in (pair.partition(":") for pair in pairs.split(",")):
        assert singular(given, language) == (expected or given)
        assert lemma_key(given, language) == lemma_key(expected or given, language)


def test_keys_fold_inflection_and_nothing_else():
    assert lemma_key("deutschen Unternehmens", "de") == lemma_key("Deutsches Unternehmen", "de")
    for language, *words in [
        ("de", "Kurs", "Kur"),
        ("fr", "fils", "fil"),
        ("ru", "физика", "физик"),
        ("tr", "kas", "kass"),
    ]:
        assert len({lemma_key(word, language) for word in words}) == 2


@pytest.mark.parametrize(
    ("language", "marked", "expected"),
    [
        ("de", "ist ein geplanter deutscher |Flughafen|.", True),
        ("de", "ist ein |Hersteller| gefälschter Uhren", False),
        ("de", "eine geplante Stadt und ein |Hafen|", False),
        ("es", "es un |diamante| falso hallado en Lima", True),
        ("es", "fue un presunto |espía|", True),
        ("es", "fue un |actor| y presunto espía", False),
        ("es", "es una |ley| propuesta por el senado", False),
        ("fr", "est un |espion| russe présumé.", True),
        ("pt", "é um falso |diamante|", True),
        ("ru", "— поддельный |бриллиант|", True),
        ("ar", "هو |جاسوس| مزعوم", True),
        ("ar", "جاسوس مزعوم |وكاتب|", False),
        ("ja", "は計画中の|空港|である", True),
        ("fr", "est un possible |mot|", False),
    ],
)
def test_a_modifier_cancels_only_its_own_noun(language, marked, expected):
    before, _, after = marked.split("|")
    assert is_cancelled(before, after, language) == expected
    [(passes,)] = duckdb.execute("SELECT regexp_matches(?, ?)", [before + after, may_cancel(language)]).fetchall()
    assert passes or not expected


@pytest.mark.parametrize("concept", ["", " ", "-", "1 2", "de de de", "ы", "ال", "s " * 5000, "a\tb"], ids=len)
def test_any_text_has_a_key_in_every_language(concept):
    for language in (
        "de",
        "es",
        "fr",
        "ru",
        "ar",
        "ja",
        "sw",
        *(it for it, own in SYNTAX.items() if own.head == "last" and not own.declines),
    ):
        assert lemma_key(concept, language).startswith(language)
        assert all(head in concept for head in heads(concept, language))
