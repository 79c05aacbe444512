"""Dumps and annotated text, from bytes to linked text and edges, without Ray."""

import bz2
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from concept_helpers import chunks_of, link, named, page, write_sql, write_wiki
from helpers import shared, write_jsonl
from hypothesis import given
from hypothesis import strategies as st

from kpce_ray import KpceError
from kpce_ray.pretraining.corpus.mentions import repeats
from kpce_ray.pretraining.corpus.packing import LinkedMention
from kpce_ray.pretraining.taxonomy import isa
from kpce_ray.tables.dumps import chunks, titles
from kpce_ray.tables.dumps.forms import DumpFormat, raw_records, recognise
from kpce_ray.tables.dumps.markup import Namespaces, from_html, from_wikitext
from kpce_ray.tables.dumps.sql import SqlTable
from kpce_ray.tables.dumps.wikidata import facts
from kpce_ray.tables.lines import Line
from kpce_ray.tables.lookup import Lookup

RELATIONS = ["P31", "P279", "P106", "P7937", "P136"]
ARTICLE = """{{Infobox|born=[[Nowhere]]}}
'''Orsa Veltri''' ({{IPA|x}}) was a [[painter]]&lt;ref&gt;See [[Book]].&lt;/ref&gt; \
of [[apple]]s in [[Old_town|the ''town'']].
[[Datei:A.jpg|thumb|A [[caption]]]]
== Life ==
{|
| [[Cell]]
|}
A painter, not painters, left [[Lume#Port|the port]] &amp;amp; [[Project:Help|help]] for [[lume]]. Orsa Veltri stayed.
[[Category:People]][[fr:Orsa]]"""


@pytest.fixture
def wiki(tmp_path):
    moved = page("Old town", "#REDIRECT [[Town]]", 2, "Town"), page("Town", "#REDIRECT [[Lume]]", 3, "Lume")
    others = page("Lume", "A place.", 4), page("Talk:Lume", "[[Lume]]", 5, namespace=1)
    return write_wiki(tmp_path / "dump.xml-p1p5", page("Orsa Veltri (painter)", ARTICLE), *moved, *others)


def test_an_article_gives_prose_with_its_links_redirects_and_repeats(wiki):
    (article, _), rejects = link(wiki)
    assert article.text == (
        "Orsa Veltri was a painter of apples in the town.\n"
        "A painter, not painters, left the port & help for lume. Orsa Veltri stayed."
    )
    own = "Orsa Veltri", "Orsa Veltri (painter)"
    links = [("painter", "Painter"), ("apples", "Apple"), ("the town", "Lume"), ("lume", "Lume")]
    assert named(article) == [own, *links[:3], links[0], links[3], own]
    assert (named(link(wiki, link_repeats=False)[0][0]), rejects) == (links, [])


def test_a_corpus_reads_a_wiki_in_its_own_language(tmp_path):
    text = "[[Fichier:Port.webm|vignette|Le port]]Lume est un [[port]] du {{s-|XIX}}.[[Catégorie:Port]]"
    [linked], _ = link(write_wiki(tmp_path / "fr.xml", page("Lume", text), wiki="frwiki"))
    assert linked.text == "Lume est un port du XIXe siècle."


def test_sitelinks_page_props_and_a_table_give_the_same_ids(wiki, tmp_path):
    item = {"id": "Q4", "claims": [], "sitelinks": {"dewiki": {"title": "Apple"}, "enwiki": {"title": "Lume"}}}
    (tmp_path / "ids.csv").write_text("ID;Title\nQ4;lume\n")
    props = "pp_page pp_propname pp_value", r"(4,'wikibase_item','Q4'),(1,'displaytitle','a),(\'b')"
    for ids in (
        write_jsonl(tmp_path / "a.json", [item]),
        tmp_path / "ids.csv",
        write_sql(tmp_path / "p", "page_props", *props),
    ):
        found = named(link(wiki, ids)[0][0])
        assert [pair for pair in found if pair[1]] == [("the town", "Q4"), ("lume", "Q4")]
        assert len(found) == 7
    with pytest.raises(KpceError, match="is from dewiki, and the text is from enwiki"):
        link(wiki, write_sql(tmp_path / "p", "page_props", *props, wiki="dewiki"))


def test_wikiextractor_text_takes_its_redirects_from_sql(tmp_path):
    text = 'See &lt;a href="old%20town"&gt;R&amp;D&lt;/a&gt; or <a href="http%3A//a.b">this</a>.'
    (tmp_path / "wiki_00").write_text(f'<doc id="1" url="" title="A">\nA\n\n{text}\n</doc>\nstray\n')
    [linked], [stray] = link(
        tmp_path / "wiki_00",
        write_sql(tmp_path / "a", "page", "page_id page_namespace page_title", "\n(2,0,'Old_town'),\n(4,0,'Lume')"),
        write_sql(tmp_path / "b", "redirect", "rd_from rd_namespace rd_title rd_fragment", "(2,0,'Lume',NULL)"),
        write_sql(tmp_path / "c", "page_props", "pp_page pp_propname pp_value", "(4,'wikibase_item','Q4')"),
    )
    assert (linked.text, named(linked), stray.line) == ("See R&D or this.", [("R&D", "Q4")], 6)


@given(st.lists(st.lists(st.text("a'\\(),; \n", max_size=6), min_size=2, max_size=2), max_size=4))
def test_sql_values_come_back(rows):
    escapes = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n"})
    line = ",".join("({})".format(",".join(f"'{value.translate(escapes)}'" for value in row)) for row in rows)
    assert [list(row.values()) for row in SqlTable("", "t", ["a", "b"]).rows(line)] == rows


def test_a_broken_page_costs_no_other(tmp_path):
    good = [page(name, "[[Lume]]") for name in "ABCDE"]
    broken = good[1].replace("</page>", ""), good[2].replace("<page>", "<pge>"), good[3].replace("[[", "&e;")
    texts, rejects = link(write_wiki(tmp_path / "a.xml", good[0], broken[0], good[4], *broken[1:], good[0]))
    assert [linked.line for linked in texts] == [3, 11, 23]
    assert [(it.line, it.reason.split(":")[0]) for it in rejects] == [
        (7, "invalid XML"),
        (15, "the page has no opening tag"),
        (19, "invalid XML"),
    ]


MARKUP = ["[[", "]]", "|", "a", "b c", " ", "''", "{{", "}}", "(", ")", "\n", "&#1;", "<b>", "</b>", "é", ":", "#"]


@given(st.lists(st.sampled_from([*MARKUP, "[[a b]]", '<a href="a">', "</a>"]), max_size=25).map("".join))
def test_links_lie_in_order_within_any_text(markup):
    for text, links in from_wikitext(markup, Namespaces.of("")), from_html(markup):
        edges = [0, *(offset for found in links for offset in found[:2]), len(text)]
        assert edges == sorted(edges)
        assert all(text[start:end] == text[start:end].strip() != "" for start, end, _ in links)
        assert not set(text) & set("\x01\x02\x03")


def test_repeats_come_later_take_the_longest_name_and_need_no_spaces():
    text = "York. York, New York; New York's Yorkshire 北京在北京市"
    links = [LinkedMention(6, 10, "y"), LinkedMention(12, 20, "n"), LinkedMention(43, 45, "b")]
    assert repeats(text, links, {}) == [(22, 30, "n"), (46, 48, "b")]


def test_annotations_are_checked_one_by_one(tmp_path):
    mentions = [
        {"start": 0, "end": 4, "entity": "http://www.wikidata.org/entity/Q1", "score": 0.9},
        {"start": 0, "end": 4, "entity": "Q2", "score": 0.4},
        {"start": 5, "end": 7, "entity": "Q3", "score": 0.29},
        {"start": 8, "end": 12, "entity": "Lume", "text": "Lume"},
        *({"start": start, "end": end, "entity": "Q5"} for start, end in [(-1, 2), (3, 3), (8, 13), ("a", 2)]),
        {"start": 7, "end": 11, "entity": "Q6", "text": "Lume"},
        {"start": 0, "end": 1},
        "Q7",
    ]
    rows = [{"text": "Orsa of Lume", "mentions": mentions}, {"text": "No mention."}, {"text": "", "mentions": 3}]
    (first, second), [reject] = link(write_jsonl(tmp_path / "a.jsonl", rows))
    assert (named(first), second.mentions, reject.line) == ([("Orsa", "Q1"), ("Lume", "Lume")], [], 3)
    assert (len(first.rejects), first.counts["low_scores"]) == (7, 1)
    assert "from 8 to 13 in a text of 12" in first.rejects[2].reason

    pq.write_table(pa.Table.from_pylist([{"text": "Orsa of Lume", "mentions": mentions[:4]}]), tmp_path / "a.parquet")
    (tmp_path / "ids.tsv").write_text("id\tenwiki\nQ4\tLume\n")
    assert named(link(tmp_path / "a.parquet", tmp_path / "ids.tsv")[0][0]) == [("Orsa", "Q1"), ("Lume", "Q4")]


STATEMENTS = [
    *(("Q1", key, value) for key, value in {"P31": "Q5", "P106": "Q10", "P136": "Q11", "P17": "Q12"}.items()),
    *(("Q2", key, value) for key, value in {"P279": "Q13", "P7937": "Q14", "P136": "Q11"}.items()),
    ("Q3", "P31", "Q15"),
]


def json_dump():
    def statement(value, rank="normal"):
        return {"rank": rank, "mainsnak": {"snaktype": "value", "datavalue": {"value": {"numeric-id": int(value[1:])}}}}

    unusable = [statement("Q99", "deprecated"), {"mainsnak": {"snaktype": "somevalue"}}]
    claims = {entity: {} for entity, _, _ in STATEMENTS}
    for entity, key, value in STATEMENTS:
        claims[entity][key] = [statement(value), *unusable]
    items = [{"id": entity, "labels": [], "claims": own} for entity, own in claims.items()]
    items += [{"id": "Q5", "labels": {"de": {"value": "Mensch"}, "en": {"value": "café"}}}]
    return ["[", '{"id": "Q9", "claims": {"P31": [{"mains', *(f"{json.dumps(item)}," for item in items), "]"]


def triples():
    item, label = "<http://www.wikidata.org/entity/{}>".format, "<http://www.w3.org/2000/01/rdf-schema#label>"
    lines = [f"{item(s)} <http://www.wikidata.org/prop/direct/{p}> {item(o)} ." for s, p, o in STATEMENTS]
    lines += [rf'{item("Q5")} {label} "caf\u00E9"@en .', f'{item("Q5")} {label} "Mensch"@de .']
    lines += [f"{item('Q1')} <http://www.wikidata.org/prop/direct/P31> _:unknown ."]
    return [lines[0], rf'{item("Q9")} {label} "Kana (\u30B )"@en .', *lines[1:]]


@pytest.mark.parametrize("chars", [1, 2**20])
@pytest.mark.parametrize(
    "lines", [json_dump(), triples(), ["Entity;Relation;Concept", ";;Q9", *map(";".join, STATEMENTS)]]
)
def test_every_form_gives_the_papers_edges(lines, chars, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CHARS", chars)
    (tmp_path / "dump.bz2").write_bytes(bz2.compress("\r\n".join(lines).encode("utf-8-sig")))
    read = chunks_of(tmp_path / "dump.bz2", "edges", isa.FORMS, isa.EDGES)
    edges, notes, _ = zip(
        *(isa.scan(it, RELATIONS, "en", Lookup.of(pa.array(["Q1", "Q2"]))) for it in read), strict=True
    )
    found = [" ".join(row.values()) for row in isa.distinct_edges(pa.concat_tables(edges)).to_pylist()]
    assert found == ["Q1 Q10", "Q1 Q5", "Q2 Q11", "Q2 Q13", "Q2 Q14"]
    assert [reject.line for chunk in read for reject in chunk.rejects] == [2]
    labels = isa.describe(["Q5", "poet"], pa.concat_tables(notes), "en")["label"].to_pylist()
    assert labels == ["" if ";" in lines[0] else "café", "poet"]


def test_a_file_of_the_wrong_kind_or_cut_short_is_named(tmp_path):
    (tmp_path / "a.nt").write_text("\n".join(triples()))
    with pytest.raises(KpceError, match=r"a\.nt is N-Triples\. For the text, give MediaWiki XML or"):
        chunks_of(tmp_path / "a.nt")
    (tmp_path / "a.bz2").write_bytes(bz2.compress("\n".join(triples()).encode())[:-20])
    with pytest.raises(KpceError, match="Cannot read"):
        chunks_of(tmp_path / "a.bz2", "edges", isa.FORMS, isa.EDGES)
    with pytest.raises(KpceError, match="has no column 'mentions'"):
        chunks_of(write_jsonl(tmp_path / "a.jsonl", [{"text": "a", "spans": []}]))


@pytest.mark.parametrize(
    "name",
    [
        "wikidata_json/sample-dump-20150815.json.gz",
        "wikidata_json/twenty_entities.json.bz2",
        "wikidata_nt/FilterTrimmed.nt",
    ],
)
def test_real_wikidata_dumps_are_read_whole(name):
    read = chunks_of(shared(f"data/raw/{name}"), "edges", isa.FORMS, isa.EDGES)
    assert [fact for chunk in read for fact in facts(chunk, RELATIONS)]
    assert [reject for chunk in read for reject in chunk.rejects] == []


def test_real_sql_dumps_give_titles_their_ids():
    read = chunks_of(shared("data/raw/sql"), "titles", titles.FORMS, titles.title_layout("rmwiki"))
    resolved = titles.resolve(pa.concat_tables(titles.page_facts(chunk, "rmwiki") for chunk in read), True)
    assert titles.Titles.of(resolved, True).entities(["Turitg", "Obergesteln", "Bern"]) == ["Q72", "Q662541", None]


def test_both_forms_of_real_wikiextractor_output_agree():
    plain, as_json = (link(shared(f"data/raw/wikiextractor/wiki_00{end}"), link_repeats=False) for end in ("", ".json"))
    assert [(it.text, it.mentions) for it in plain[0]] == [(it.text, it.mentions) for it in as_json[0]]
    assert (named(plain[0][0])[1], plain[1]) == (("self-governed", "Self-governance"), [])


@pytest.mark.parametrize(
    ("start", "unit", "form"),
    [("[", '{"id": "a", "concepts": "b"}, ', "a table"), ("", " ", "a table"), ("@prefix a: <b>", " ", "Turtle")],
)
def test_a_very_long_line_does_not_stall_the_reader(start, unit, form):
    """At quadratic cost, this would take hours."""
    lines = [Line(1, start + unit * 10**6 + "x")]
    assert (found := recognise("a", lines, [*DumpFormat])) == form
    assert len([*raw_records(found, iter(lines))]) == 1
