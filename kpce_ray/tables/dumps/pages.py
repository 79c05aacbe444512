"""A wiki's articles and redirects, from MediaWiki XML or WikiExtractor's output."""

import html
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from xml.etree import ElementTree

import regex

from kpce_ray.errors import KpceError
from kpce_ray.tables.dumps.chunks import Chunk
from kpce_ray.tables.dumps.forms import DumpFormat
from kpce_ray.tables.dumps.wikidata import json_of
from kpce_ray.tables.lines import Line

FORMS = DumpFormat.MEDIAWIKI, DumpFormat.WIKIEXTRACTOR, DumpFormat.WIKIEXTRACTOR_JSON

_DOC = regex.compile(r'<doc id="(\w*)"[^\n]{0,5000}? title="([^\n]{0,2000})">\r?\n[^\n]*\n(.*)</doc>', regex.DOTALL)


class Page(NamedTuple):
    """`text` is wikitext or, from WikiExtractor, HTML. A redirect has a `target`."""

    line: int
    id: str
    title: str
    text: str
    target: str | None = None


def title_key(title: str) -> str:
    """Normalise a title as MediaWiki does, but with spaces in place of underscores."""
    title = " ".join(title.replace("_", " ").split())
    return title[:1].upper() + title[1:] if title[:1] != "ß" else title


def wiki_of(chunk: Chunk) -> str:
    """The name that Wikidata has for the chunk's wiki, such as `enwiki`. It is empty where the file does not say."""
    if chunk.form == DumpFormat.MEDIAWIKI:
        return _named_in(chunk.head)
    opening = chunk.records[0].text[:500] if chunk.form in FORMS and chunk.records else ""
    found = regex.search(r'url"?[=:] ?"https?://([\w-]+)\.wikipedia\.org', opening)
    return f"{found[1].replace('-', '_')}wiki" if found else ""


def language_in(chunk: Chunk) -> str | None:
    """The tag of the wiki's language, if the file gives one or names the wiki."""
    named, declared = wiki_of(chunk), regex.search(r'xml:lang="([\w-]+)"', chunk.head)
    return declared[1] if declared else "en" if named == "simplewiki" else named.removesuffix("wiki") or None


def _named_in(siteinfo: str) -> str:
    return found[1] if (found := regex.search(r"<dbname>(\w+)<", siteinfo)) else ""


def check_one_wiki(chunk: Chunk, heads: Iterable[str]) -> None:
    """Refuse dumps of several wikis that were joined into one file, since each part is read under the first header."""
    if other := min({*map(_named_in, heads)} - {"", _named_in(chunk.head)}, default=None):
        raise KpceError(f"{chunk.source} goes on with a dump of another wiki, {other}. Give each dump as its own file.")


def pages(chunk: Chunk, line: Line) -> Iterator[Page]:
    """The page in one record, if it is in the main namespace."""
    if chunk.form == DumpFormat.MEDIAWIKI:
        yield from _from_xml(line)
    elif chunk.form == DumpFormat.WIKIEXTRACTOR:
        if not (doc := _DOC.fullmatch(line.text.encode().decode())):
            raise ValueError("not a whole <doc> element")
        yield Page(line.number, doc[1], title_key(html.unescape(doc[2])), doc[3])
    else:
        fields = json_of(line.text)
        if not isinstance(fields, dict) or not all(isinstance(fields.get(key), str) for key in ("title", "text")):
            raise ValueError("the line has no title and text")
        yield Page(line.number, str(fields.get("id")), title_key(html.unescape(fields["title"])), fields["text"])


def _from_xml(line: Line) -> Iterator[Page]:
    if not line.text.startswith("<page>"):  # This also keeps document types and entity definitions from the parser.
        raise ValueError("the page has no opening tag")
    try:
        page = ElementTree.fromstring(line.text.encode())
    except ElementTree.ParseError as error:
        raise ValueError(f"invalid XML: {error} of the page") from None
    if not (title := title_key(page.findtext("title", ""))):
        raise ValueError("the page has no title")
    if page.findtext("ns", "0") == "0":
        redirect = page.find("redirect")
        target = None if redirect is None else title_key(redirect.get("title", ""))
        text = page.findtext("revision[last()]/text", "")
        if target is not None and regex.match(r"[^\[]*\[\[[^\]|]*#", text):
            target = ""  # A section is about something other than its article's subject.
        yield Page(line.number, page.findtext("id", ""), title, text, target)
