"""The lead sections of a wiki's articles: from MediaWiki XML, WikiExtractor and Wikimedia Enterprise."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import regex

from kpce_ray.languages.text import WORD, is_chinese
from kpce_ray.tables.dumps import markup, pages
from kpce_ray.tables.dumps.chunks import Chunk
from kpce_ray.tables.dumps.forms import DumpFormat
from kpce_ray.tables.dumps.statements import Field, Statement, page_id, wiki_name
from kpce_ray.tables.dumps.wikidata import json_objects
from kpce_ray.tables.lines import Line

DISAMBIGUATION, LIST, NOT_ARTICLE = "disambiguation page", "list", "not an article"

_HEADING = regex.compile(r"(?m)^=[^\n]*=\s*(?:<!--.*)?$")
_HEADING_WORDS = 6
_LIST = regex.compile(r"^(Lists?|Index|Outline|Glossary|Timeline) of |^Liste (de|von)|(列表|一览|一覽)$")
_AMBIGUOUS_TITLE = regex.compile(r"\((disambiguation|Begriffsklärung|homonymie|消歧[义義])\)$")
_AMBIGUOUS_LEAD = regex.compile(r"(\b(may|can|also) (\w+ )?refers? to|\bmay mean|steht für|可以指|可能指)[:：]")
_AMBIGUOUS_TEMPLATE = regex.compile(
    r"(?i)__DISAMBIG__|\{\{\s*((\w+ ){0,3}disambiguation|disambig|disamb|dab|hndis|geodis|set index( article)?"
    r"|Begriffsklärung|消歧[义義]页?)\s*[|}]"
)
# Chinese wikitext gives a word in each script, as in -{zh-hans:软件; zh-hant:軟體}-.
_VARIANTS = regex.compile(r"-\{(?:\w\|)?\s*(?:zh[\w-]*:)?([^;{}]*)[^{}]*\}-")
# Tags that an extractor missed, and the gaps where templates were.
_LEFTOVERS = regex.compile(
    r"</?(onlyinclude|noinclude|includeonly|nowiki|ref|br|templatestyles)\b[^<>]*>|(?<=:) ,(?= )|[,;]? (?=[,;)])"
)


def why_no_entity(title: str, lead: str, wikitext: str = "") -> str | None:
    if _AMBIGUOUS_TITLE.search(title) or _AMBIGUOUS_LEAD.search(lead[:300]) or _AMBIGUOUS_TEMPLATE.search(wikitext):
        return DISAMBIGUATION
    return LIST if _LIST.search(title) else None if lead else "no text"


def from_pages(chunk: Chunk, language: str) -> Iterator[Statement]:
    """Yield the statements of a chunk of wiki pages. `language` is used if the file does not name its wiki."""
    named, namespaces = pages.wiki_of(chunk), markup.Namespaces.of(chunk.head)
    wiki, declared = named or wiki_name(language), regex.search(r'xml:lang="([\w-]+)"', chunk.head)
    own = declared[1] if declared else "en" if named == "simplewiki" else named.removesuffix("wiki") or None

    def convert(line: Line) -> Iterator[Statement]:
        if (page := next(pages.pages(chunk, line), None)) is None:
            yield Statement(
                regex.search(r"<title>([^<]*)|$", line.text)[1] or "", Field.ASIDE, NOT_ARTICLE, line=line.number
            )
        elif page.target is not None or page.text.lstrip()[:9].upper() == "#REDIRECT":
            yield Statement(page_id(wiki, page.title), Field.ASIDE, "redirect", line=line.number)
        else:
            is_wikitext = chunk.form == DumpFormat.MEDIAWIKI
            lead = _wikitext_lead(page.text, namespaces) if is_wikitext else _extracted_lead(page.text)
            # An export of Chinese pages can carry another wiki's header.
            home, spoken = ("zhwiki", "zh") if own in (None, "en") and is_chinese(lead) else (wiki, own)
            yield from _article(home, page.title, lead, page.text, spoken, line.number, 0)
            yield Statement(page_id(home, page.title), Field.PAGE, f"{home}#{page.id}", spoken)

    return chunk.parse(convert)


def from_enterprise(chunk: Chunk) -> Iterator[Statement]:
    def convert(line: Line) -> Iterator[Statement]:
        try:
            for article in json_objects(line.text):
                yield from _enterprise(article, line.number)
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"not a Wikimedia Enterprise article: {error!r}") from None

    return chunk.parse(convert)


def _enterprise(article: dict[str, Any], line: int) -> Iterator[Statement]:
    def identifier(part: str) -> Any:
        return (article.get(part) or {}).get("identifier")

    title, language = article["name"].strip(), article["in_language"]["identifier"].strip()
    wiki, wikitext = (
        identifier("is_part_of") or wiki_name(language),
        (article.get("article_body") or {}).get("wikitext"),
    )
    if identifier("namespace"):
        yield Statement(title, Field.ASIDE, NOT_ARTICLE, line=line)
        return
    lead = (article.get("abstract") or "").strip() or _wikitext_lead(wikitext or "", markup.Namespaces.of(""))
    # A dump can hold several revisions of an article.
    yield from _article(wiki, title, lead, wikitext or "", language, line, int(identifier("version") or 0) % 2**56)
    if item := identifier("main_entity"):
        yield Statement(page_id(wiki, title), Field.ITEM, item.strip(), language)


def _article(
    wiki: str, title: str, lead: str, text: str, language: str | None, line: int, rank: int
) -> Iterator[Statement]:
    subject = page_id(wiki, title)
    if reason := why_no_entity(title, lead, text):
        yield Statement(subject, Field.ASIDE, reason, language, line=line)
    else:
        yield Statement(subject, Field.ABSTRACT, lead, language, rank, line)
        yield Statement(subject, Field.LABEL, title, language, -2)


def _wikitext_lead(wikitext: str, namespaces: markup.Namespaces) -> str:
    # Indented lines are notes on other uses.
    lead = regex.sub(r"(?m)^:.*$", "", _HEADING.split(wikitext, maxsplit=1)[0])
    return _tidied(_VARIANTS.sub(r"\1", markup.from_wikitext(lead, namespaces)[0]))


def _extracted_lead(html: str) -> str:
    """Return the text before the first heading, which WikiExtractor writes as a short line with a full stop."""

    def is_prose(line: str) -> bool:
        return not line.endswith(".") or len(WORD.findall(line)) > _HEADING_WORDS * (1 + is_chinese(line))

    first, *others = _tidied(markup.from_html(html)[0]).split("\n")
    return "\n".join([first, *takewhile(is_prose, others)])


def _tidied(text: str) -> str:
    return _LEFTOVERS.sub("", text).strip()
