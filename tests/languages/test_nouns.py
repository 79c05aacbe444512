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
        ("ja", "日本の漫画家", "漫画家"),
        ("ja", "プロサッカー選手", "選手"),
        ("ja", "女子バスケットボール", "バスケットボール"),
        ("ru", "оружие массового поражения", "оружие"),
        ("ru", "полномочие президента", "полномочие"),
        ("ru", "подножие горы", "подножие"),
        ("ru", "стая птиц", "стая"),
        ("ru", "второй студийный альбом", "студийный альбом|альбом"),
        ("ru", "третий альбом", "альбом"),
        ("ru", "2-й альбом", "альбом"),
        ("ru", "немой фильм", "фильм"),
        ("ru", "злой дух", "дух"),
        ("ru", "герой мифов", "герой"),
        ("ru", "ведущий актёр", "актёр"),
        ("ru", "ядерная физика", "физика"),
        ("ru", "русский учёный", "учёный"),
        ("uk", "український письменник", "письменник"),
        ("de", "Herrscher Ägyptens", "Herrscher"),
        ("de", "Maler religiöser Bilder", "Maler"),
        ("de", "Kreisfreie Stadt", "Stadt"),
        ("de", "Freie Software", "Software"),
        ("de", "Deutscher Maler", "Maler"),
        ("de", "Hamburger Verein", "Verein"),
        ("de", "Autor von Science Fiction Romanen", "Autor"),
        ("fr", "nouvelle de Noël", "nouvelle"),
        ("ja", "架空の探偵", ""),
        ("ko", "대한민국의 소설가", "소설가"),
        ("nl", "Vlaamse schrijver van romans", "schrijver van romans|Vlaamse schrijver|schrijver"),
        ("vi", "nhà văn Pháp", "nhà văn"),
        ("sw", "mwandishi wa Kenya", ""),
    ],
)
def test_broader_concepts_keep_the_head_and_the_sense(language, concept, expected):
    assert "|".join(heads(concept, language)) == expected


@pytest.mark.parametrize(
    ("language", "concepts"),
    [
        ("de", "Hersteller Bosch,Science Fiction Film,Heavy Metal Band,Wüste Gobi,Rock Bands"),
        ("ru", "командующий флотом,заведующий кафедрой,ведущий программы,командующим флотом,рабочий завода,рок группа"),
        ("uk", "третій альбом,друга світова війна"),
        ("fr", "nouvelle fantastique,deuxième album,3e album"),
        ("es", "corto documental,segundo álbum"),
        ("pt", "longa metragem,curta metragem"),
        ("it", "secondo album"),
        ("ja", "バスケットボール,ソフトウェア,インターネット,漫画家,食べ物,天の川,フランス語教師,ビタミンC"),
    ],
)
def test_a_head_that_is_in_doubt_gives_no_broader_concept_and_no_other_name(language, concepts):
    for concept in concepts.split(","):
        assert (heads(concept, language), singular(concept, language)) == ([], concept)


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
        ("ru", "оружие массового поражения,полномочие президента,подножие горы,стая птиц,немым фильмом:немой фильм"),
        ("it", "serie televisiva,conte,sale,artisti:artista,poeti italiani:poeta italiano,laghi:lago"),
        ("it", "biblioteche italiane:biblioteca italiana,biblioteche private,tesi"),
        (
            "it",
            "attrici italiane:attrice italiana,serie televisive",
        ),
        ("pt", "cores,país,cidades portuguesas:cidade portuguesa"),
        ("ca", "cases:casa,pares:pare,curs,fons"),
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
        ("es", "X es una |teoría| propuesta en 1900.", False),
        ("es", "es una |autopista| propuesta.", True),
        ("es", "es un |diamante| falso de Lima", True),
        ("fr", "est une |théorie| proposée en 1900.", False),
        ("pt", "é uma |teoria| proposta originalmente em 1900.", False),
        ("de", "ist eine 1900 vorgeschlagene |Theorie|.", False),
        ("ar", "هي |نظرية| مقترحة في 1900", False),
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
