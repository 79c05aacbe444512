"""Wikis in other languages than English, and the language of an entity. The samples are model-written and invented."""

import json
import time

import pytest
from concept_helpers import page, write_wiki
from helpers import IN_PROCESS, Crash, crash, records, write_jsonl

from kpce_ray import KpceError, import_dumps
from kpce_ray.importing import job, scanning
from kpce_ray.importing.kinds import DISAMBIGUATION, why_no_entity
from kpce_ray.tables.dumps.markup import ALGORITHM, Namespaces, from_wikitext
from kpce_ray.tables.scratch import table_of


def imported(tmp_path, *files, **options):
    card = import_dumps(files, tmp_path / "out", settings=IN_PROCESS, **options).manifest
    return {it.id: (it.abstract, it.language) for it in records(tmp_path / "out")}, card.aside


@pytest.mark.parametrize(
    ("language", "redirect", "picture", "category", "template", "bracket"),
    [
        ("de", "#WEITERLEITUNG", "Bild", "Kategorie", "Vorlage:Begriffsklärung", "Begriffsklärung"),
        ("es", "#Redirección", "Imagen", "Categoría", "desambiguación", "desambiguación"),
        ("ru", "#перенаправление", "Изображение", "К", "Неоднозначность", "значения"),
        ("ar", "#تحويل", "صورة", "تصنيف", "توضيح", "توضيح"),
        ("ja", "＃転送", "画像", "カテゴリ", "人名の曖昧さ回避", "曖昧さ回避"),
        ("nl", "#DOORVERWIJZING", "Afbeelding", "Categorie", "dp", "doorverwijspagina"),
    ],
)
def test_a_wikis_own_words_are_known(tmp_path, language, redirect, picture, category, template, bracket):
    wiki = write_wiki(
        tmp_path / "wiki.xml",
        page("Lume", f"[[{picture}:a.pdf|mini|Foto]]\nLume [[x|y]].__KEIN_INHALTSVERZEICHNIS__\n[[{category}:Z]]"),
        page("Lum", f"{redirect} [[Lume]]", 2),
        page("Orsa", f"Orsa\n{{{{{template}}}}}", 3),
        page(f"Lume ({bracket})", "Lume", 4),
        wiki=f"{language}wiki",
    )
    rows = {f"{language}wiki:Lume": ("Lume y.", language)}
    assert imported(tmp_path, wiki) == (rows, {"disambiguation page": 2, "redirect": 1})


@pytest.mark.parametrize("language", ["yue", "wuu", "gan", "lzh", "hak", "en"])
def test_the_chinese_signs_hold_in_every_wiki(language):
    pages = ("蘋果 (消歧義)", "蘋果。", ""), ("蘋果", "蘋果可以指：", ""), ("蘋果", "蘋果。", "{{消歧義}}")
    assert {why_no_entity(*it, language) for it in pages} == {DISAMBIGUATION}


def test_an_alemannic_wiki_is_not_albanian(tmp_path):
    wiki = write_wiki(tmp_path / "wiki.xml", page("Lume", "Lume isch e Dorf."), wiki="alswiki")
    assert imported(tmp_path, wiki)[0] == {"alswiki:Lume": ("Lume isch e Dorf.", "gsw")}


def test_one_wikis_words_do_not_apply_to_another():
    assert [why_no_entity("Lume", "Lume.", "{{DP}}", it) for it in ("nl", "en", "de")] == [DISAMBIGUATION, None, None]


@pytest.mark.parametrize(
    ("language", "wikitext", "prose"),
    [
        (
            "de",
            "Orrel ({{enS|Orel}}) ist ein {{Höhe|2140|DE-NHN}} hoher Berg.",
            "Orrel (Orel) ist ein 2140 m hoher Berg.",
        ),
        ("fr", "{{Voir homonymes|Lu}}\nUn {{citation|fort}} du {{s-|XIX}}.", "Un « fort » du XIXe siècle."),
        ("fr", "Le {{2e}} {{Modèle:langue|en|club}} du {{XXe siècle}}.", "Le 2e club du XXe siècle."),
        ("es", "Es un río de {{unidad|9|km}} {{cita requerida|x}}largo.", "Es un río de 9 km largo."),
        ("ru", "Луме{{-}}{{нп5|Порт (город)|порт|en|Port}}.", "Луме — порт."),
        ("ru", "{{нечто|'''Луме'''}} — город.", "Луме — город."),
        ("ja", "{{読み仮名|'''留米'''|るめ}}は{{仮リンク|港町|en|Port}}の{{謎|一つ}}。", "留米（るめ）は港町の一つ。"),
        (
            "it",
            "{{Bio\n|Nome = Orsa\n|Cognome = Veltri\n|Sesso = F\n|LuogoNascita = Lume\n|AnnoNascita = 1901\n"
            "|AnnoMorte = 1980\n|Attività = attrice\n|Attività2 = pittrice\n|Nazionalità = italiana\n}}",
            "Orsa Veltri (Lume, 1901 – 1980) è stata un'attrice e pittrice italiana.",
        ),
        ("it", "{{Bio|Nome=Ugo|Attività=scultore|PostNazionalità=, noto a Lume}}", "Ugo è uno scultore, noto a Lume."),
        ("eu", "[[Irudi:Lume.JPG|thumb|Portua]]Lume herria da.", "Lume herria da."),
    ],
)
def test_a_wikis_own_templates_print_their_words(language, wikitext, prose):
    assert from_wikitext(wikitext, Namespaces.of("", language))[0] == prose


@pytest.mark.parametrize("piece", ["__Я_", "Я_", "[[a:b.jp]]", "{{citation|a}}"])
def test_broken_markup_takes_little_time_in_any_language(piece):
    started = time.process_time()
    from_wikitext("__" + piece * (100_000 // len(piece)), Namespaces.of("", "fr"))
    assert time.process_time() - started < 1


def test_an_entity_has_a_language_only_if_its_source_tells_it(tmp_path):
    rows = [{"id": "told", "abstract": "Ein Ort.", "language": "de-AT"}, {"id": "untold", "abstract": "A town."}]
    triples = '<http://a.example/{0}> <http://dbpedia.org/ontology/abstract> "Ein Berg."{1} .\n'
    (tmp_path / "a.nt").write_text(triples.format("tagged", "@DE") + triples.format("plain", ""))
    found, _ = imported(tmp_path, write_jsonl(tmp_path / "a.jsonl", rows), tmp_path / "a.nt", language="de")
    languages = {key.rpartition("/")[2]: language for key, (_, language) in found.items()}
    assert languages == {"told": "de", "untold": None, "tagged": "de", "plain": None}


def test_japanese_with_many_kanji_is_not_taken_for_chinese(tmp_path):
    text = "留米市は東北地方北部の港湾都市。"
    (tmp_path / "wiki_00").write_text(json.dumps({"id": "1", "url": "", "title": "留米市", "text": text}))
    assert imported(tmp_path, tmp_path / "wiki_00")[0] == {"jawiki:留米市": (text, "ja")}


@pytest.mark.parametrize("language", ["en", "de"])
def test_only_a_wiki_that_is_not_english_must_be_imported_again(tmp_path, monkeypatch, language):
    wiki = write_wiki(tmp_path / "wiki.xml", page("Lume", "Lume."), wiki=f"{language}wiki")
    with monkeypatch.context() as released:
        released.setattr(job, "LOCAL_ALGORITHM", ALGORITHM)
        before = imported(tmp_path, wiki)
    if language == "en":
        assert imported(tmp_path, wiki) == before
    else:
        with pytest.raises(KpceError, match="version of the algorithm"):
            imported(tmp_path, wiki)


def test_an_import_that_was_begun_without_languages_goes_on(tmp_path, monkeypatch):
    wiki = write_wiki(tmp_path / "wiki.xml", page("Lume", "Lume."))
    with monkeypatch.context() as released, pytest.raises(Crash):
        released.setattr(scanning, "table_of", lambda *given: table_of(*given).drop(["has_language"]))
        released.setattr(job, "journalled_scratch", lambda *_: crash())
        imported(tmp_path, wiki)
    assert imported(tmp_path, wiki)[0] == {"enwiki:Lume": ("Lume.", None)}
