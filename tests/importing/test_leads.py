"""The text that a wiki's pages give, and which of them are entities. The samples are model-written and invented."""

import time

import pytest
from helpers import IN_PROCESS, records, shared

from kpce_ray import import_dumps
from kpce_ray.importing.kinds import DISAMBIGUATION, LIST, seems_ambiguous, why_no_entity
from kpce_ray.tables.dumps.markup import Namespaces, from_wikitext, with_title


def test_the_shared_cases(tmp_path):
    def leads(language):
        import_dumps(shared("cases/dumps"), tmp_path / language, language=language, settings=IN_PROCESS)
        return {it.abstract for it in records(tmp_path / language)}

    assert leads("en") == {
        "The Hoshikawa Line (星川線, Hoshikawa-sen) is a railway line in northern Japan.",
        "HMS Tarnwick was a Brindle-class destroyer built for the Royal Navy in 1917.",
        "Vessac is a commune in the Orlanne department in France.",
        "Ilse Varnow is a German jazz pianist and cabaret artist.",
        "Mount Orrel is a 2140 m mountain in Vessia, 12 km north of Tarn. As of 2020, it had 4100 visitors a year.",
        "Sable Brook is a 9 km-long river in Vessia. It drains an area of 40 km².",
        "Glass Orchard is a 2011 Canadian drama film.",
        "Paper Harbour is a 2014 Canadian comedy film.",
        "Varnow is a surname.",
        "The Kelder pine is a species of conifer native to Vessia.",
    }
    assert leads("zh") == {
        "青岚笔记是一款笔记软件，于2019年发布。",
        "云杉绘图是一款绘图软件，于2020年发布。",
        "岚川号是一艘货运飞船，于2021年发射。",
        "松溪里是青岚市的一个里，位于城区东部。",
    }


@pytest.mark.parametrize(
    ("wikitext", "prose"),
    [
        ("{{USS|Orrel|DD-1}} was a {{Sclass2|Tarn|sloop|1}}.", "USS Orrel was a Tarn-class sloop."),
        ("It is {{cvt|5|-|7|km}} or {{convert|6|ft|2|in|m}}.", "It is 5–7 km or 6 ft 2 in."),
        ("Orsa ({{birth date|1961|03|04|df=y}}{{snd}}{{circa|2001}})", "Orsa (4 March 1961 – c. 2001)"),
        ("Orsa ({{IPAc-en|o}} or {{respell|OR|sa}}) is", "Orsa is"),
        ("Orsa (French pronunciation: {{IPA|fr|o}}; born 1961) is", "Orsa (born 1961) is"),
        ("Alga ({{IPA|a}}; plural algae {{IPA|b}}) is", "Alga (plural algae) is"),
        ("In 1969 ({{age|1969|7|20}} years ago), it", "In 1969, it"),
        ("A {{unheard of|fr|[[port|harbour]] town|x=y}} here.{{odd note|Smith}}", "A harbour town here."),
        ("{{odd notice|the town}}\n{{odd|'''Lume'''}} is a town {{efn|Or city.}}here.", "Lume is a town here."),
        ("{{nowrap|1=a {{=}} {{small|b}}}} <nowiki>{{c}}</nowiki> <ref name=a/>d <ref>e</ref>.", "a = b {{c}} d."),
        ("{{Infobox\n| a = {{b|c}\n| d =\n* e\n| f = g\n}}\n'''Lume''' is.", "Lume is."),
        ("{{Infobox | a = b\n'''Lume''' is a {{lang|fr|commune} here.", "Lume is a commune here."),
        ("'''{{odd|Lume}}''' is. ''{{odd|name=Orr}}'' is. {{odd|Tarn}} is.", "Lume is. Orr is. Tarn is."),
        ('{{odd}} {{odd|Bay}} is a non-{{odd|profit}} "{{odd|cult}}".', 'Bay is a non-profit "cult".'),
        (
            "''Lume''{{odd note|Smith}} is {{height|m=1.8}} tall. {{odd note|Smith}} It is.",
            "Lume is 1.8 m tall. It is.",
        ),
        ("Lume Inc. {{odd|LUM}} is a firm {{odd|name=n1}} of {{weight|80|kg}}.", "Lume Inc. is a firm of 80 kg."),
        ("{| class=a\n|-\n| b\n\nLume is [http://a.b a [[town]]].", "Lume is a town."),
    ],
)
def test_templates_print_their_words(wikitext, prose):
    assert from_wikitext(wikitext, Namespaces.of(""))[0] == prose


def test_chinese_is_in_one_script_and_keeps_its_links():
    text, [link] = from_wikitext("-{乾}-是一個-{A|zh-tw:軟體}-[[遊戲]]。-{-|zh-cn:甲}-", Namespaces.of(""), True)
    assert (text, text[link.start : link.end], link.title) == ("乾是一个软体游戏。", "游戏", "遊戲")


@pytest.mark.parametrize(
    "piece",
    [
        *"{{a| [[a| {{{ <ref> <ref <!-- <b> -{ [http://a ( , ' {{IPA|a}} {{a|b}}c [[a]] &a __A = http:// |".split(),
        *["\n{|", "\n=", " ", "\n", "\t", "a ", "[[a|{{b|]]}}", "{{a\n|b\n}}"],
    ],
)
@pytest.mark.parametrize("opening", ["", "{{a\n", "[//a"])
def test_broken_markup_takes_little_time(opening, piece):
    started = time.process_time()
    try:
        from_wikitext("{{IPA|a}}\n" + opening + piece * (100_000 // len(piece)), Namespaces.of(""))
    except ValueError as error:
        assert "open at once" in str(error)
    assert time.process_time() - started < 1


def test_nested_templates_do_not_multiply_their_text():
    assert len(from_wikitext("{{convert|1|to|2|" * 20 + "m" + "|adj=mid}}" * 20, Namespaces.of(""))[0]) < 500


@pytest.mark.parametrize(
    ("title", "lead", "wikitext", "reason"),
    [
        ("Index of Coastal Wealth", "The Index of Coastal Wealth is an annual index.", "", None),
        ("Index of Vessia-related articles", "Vessia is a country.", "", LIST),
        ("Index of moths", "This is an alphabetical list.", "", LIST),
        ("List of the Drowned", "List of the Drowned is a 1999 novel.", "", None),
        ("Timeline of Lume", "Timeline of Lume is a chronological list.", "", LIST),
        ("Lume (film)", "It is a film.", "{{Italic disambiguation}}{{Disambiguation needed|date=May}}", None),
        ("Tarn Index", "It is an index.", "{{Stock market index}}", None),
        ("Mount Orrel", "There are two.", "{{ Mountain_index }}", DISAMBIGUATION),
        ("Orrel", "There are two.", "{{SIA|lakes}}", DISAMBIGUATION),
        ("Index of Moods", "The Index of Moods is a monthly survey. This index began in 1946.", "", None),
        ("Orrel class", "The Orrel class has six ships, which have been named after lakes.", "", None),
        ("Ada Orrel", "Ada Orrel was an admiral. Two ships have been named USS Orrel.", "", None),
        ("USS Orrel", "Three ships have borne the name Orrel.", "", DISAMBIGUATION),
        ("Orrel", "Orrel is the name of several lakes in the north:", "", DISAMBIGUATION),
        ("USS Orrel", "Several U.S. Navy ships have been named USS Orrel:", "", DISAMBIGUATION),
        ("USS Orrel", "Two ships of the navy have borne the name Orrel.", "", DISAMBIGUATION),
    ],
)
def test_which_pages_are_entities(title, lead, wikitext, reason):
    assert (why_no_entity(title, lead, wikitext), seems_ambiguous("", wikitext)) == (reason, False)


def test_wording_after_the_first_sentence_only_casts_doubt():
    first, later = "Orrel may refer to: a lake", "Orrel is a metal. The name may also refer to: a lake"
    assert [(why_no_entity("Orrel", it), seems_ambiguous(it)) for it in (first, later)] == [
        (DISAMBIGUATION, True),
        (None, True),
    ]


def test_a_page_can_ask_for_its_own_title():
    assert with_title("{{PAGENAMEBASE}} or {{PAGENAME}}", "Lume (port)") == "Lume or Lume (port)"
