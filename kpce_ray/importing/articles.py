"""The lead sections of a wiki's articles: from MediaWiki XML, WikiExtractor and Wikimedia Enterprise."""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

import regex

from kpce_ray.importing.kinds import NOT_ARTICLE, is_redirect, seems_ambiguous, why_no_entity
from kpce_ray.languages.codes import CHINESE, ENGLISH, JAPANESE
from kpce_ray.languages.detection import language_of
from kpce_ray.languages.text import WORD, is_chinese
from kpce_ray.tables.dumps import markup, pages
from kpce_ray.tables.dumps.chunks import Chunk
from kpce_ray.tables.dumps.forms import DumpFormat
from kpce_ray.tables.dumps.scripts import in_one_script
from kpce_ray.tables.dumps.statements import Field, Statement, main_language, page_id, wiki_name
from kpce_ray.tables.dumps.wikidata import json_objects
from kpce_ray.tables.lines import Line

_HEADING = re.compile(r"\n=[^\n]*=[ \t\r]*+(?:\n|\Z)")
_HEADING_WORDS = 6
_NAME_PAGE = re.compile(r"\{\{\s*+(?:surname|given name|nickname)\s*+[|}]", re.IGNORECASE)
# Tags that an extractor missed, and the gaps where templates were.
_LEFTOVERS = regex.compile(
    r"</?(onlyinclude|noinclude|includeonly|nowiki|ref|br|templatestyles)\b[^<>]*>|(?<=:) ,(?= )|[,;]? (?=[,;)])"
)


def from_pages(chunk: Chunk, language: str) -> Iterator[Statement]:
    """Yield the statements of a chunk of wiki pages. `language` is used if the file does not name its wiki."""
    named, own = pages.wiki_of(chunk), pages.language_in(chunk)
    wiki, namespaces = named or wiki_name(language), markup.Namespaces.of(chunk.head, main_language(own or language))

    def convert(line: Line) -> Iterator[Statement]:
        if (page := next(pages.pages(chunk, line), None)) is None:
            yield Statement(
                regex.search(r"<title>([^<]*)|$", line.text)[1] or "", Field.ASIDE, NOT_ARTICLE, line=line.number
            )
        elif page.target is not None or is_redirect(page.text, namespaces.language):
            yield Statement(page_id(wiki, page.title), Field.ASIDE, "redirect", line=line.number)
        else:
            is_wikitext = chunk.form == DumpFormat.MEDIAWIKI
            text = markup.with_title(markup.without_comments(page.text), page.title) if is_wikitext else ""
            lead = _wikitext_lead(text, namespaces) if is_wikitext else _extracted_lead(page.text)
            home, spoken, used = wiki, own, namespaces
            if own in (None, ENGLISH) and is_chinese(lead):  # An export of Chinese pages can have another's header.
                spoken = JAPANESE if language_of(lead, (CHINESE, JAPANESE)) == JAPANESE else CHINESE
                home, used = wiki_name(spoken), markup.Namespaces.of(chunk.head, spoken)
                lead = _wikitext_lead(text, used) if is_wikitext else lead
            name = in_one_script(page.title, is_wikitext and spoken == CHINESE)
            yield from _article(page_id(home, page.title), name, lead, text, spoken, used.language, line.number, 0)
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
    subject = page_id(identifier("is_part_of") or wiki_name(language), title)
    wikitext = markup.with_title(
        markup.without_comments((article.get("article_body") or {}).get("wikitext") or ""), title
    )
    if identifier("namespace"):
        yield Statement(title, Field.ASIDE, NOT_ARTICLE, line=line)
        return
    words, revision = main_language(language), int(identifier("version") or 0) % 2**56  # A dump can hold several.
    lead = (article.get("abstract") or "").strip() or _wikitext_lead(wikitext, markup.Namespaces.of("", words))
    yield from _article(subject, title, lead, wikitext, language, words, line, revision)
    if item := identifier("main_entity"):
        yield Statement(subject, Field.ITEM, item.strip(), language)


def _article(
    subject: str, title: str, lead: str, text: str, language: str | None, words: str, line: int, rank: int
) -> Iterator[Statement]:
    """`language` is the one that the file gives, and `words` is that of the wiki's own words."""
    if reason := why_no_entity(title, lead, text, words):
        yield Statement(subject, Field.ASIDE, reason, language, line=line)
    else:
        yield Statement(subject, Field.ABSTRACT, lead, language, rank, line)
        yield Statement(subject, Field.LABEL, title, language, -2)
        if seems_ambiguous(lead, text, words):
            yield Statement(subject, Field.DOUBTED, "yes", language)


def _wikitext_lead(wikitext: str, namespaces: markup.Namespaces) -> str:
    in_chinese = namespaces.language == CHINESE
    lead = re.sub(r"\n:.*", "", _HEADING.split(f"\n{wikitext}", maxsplit=1)[0])  # These are notes on other uses.
    if "\n*" not in lead or not _NAME_PAGE.search(wikitext):
        return markup.from_wikitext(lead, namespaces, in_chinese)[0]
    # The list on a name's page, and the sentence that leads to it, are about the people who bear the name.
    text = markup.from_wikitext(re.sub(r"\n\*.*", "", lead), namespaces, in_chinese)[0]
    return text[: text.rfind(".") + 1] or text if text.endswith(":") else text


def _extracted_lead(html: str) -> str:
    """Return the text before the first heading, which WikiExtractor writes as a short line with a full stop."""

    def is_prose(line: str) -> bool:
        return not line.endswith(".") or len(WORD.findall(line)) > _HEADING_WORDS * (1 + is_chinese(line))

    first, *others = _tidied(markup.from_html(html)[0]).split("\n")
    return "\n".join([first, *takewhile(is_prose, others)])


def _tidied(text: str) -> str:
    return _LEFTOVERS.sub("", text).strip()
