"""Converts a page's markup into plain prose and the links in it."""

import html
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import unquote

import mwparserfromhell
import regex
from mwparserfromhell import nodes
from mwparserfromhell.wikicode import Wikicode

from kpce_ray.tables.dumps.pages import title_key

# While a text is tidied, a link stands in it as OPEN, its number, BAR, its words and CLOSE.
_OPEN, _BAR, _CLOSE = "\x01\x02\x03"
_NO_MARKS = str.maketrans("", "", _OPEN + _BAR + _CLOSE)
_MARKED = regex.compile(rf"{_OPEN}(\d+){_BAR}(\s*)([^{_CLOSE}]*){_CLOSE}([a-z]*)")
_ANCHOR = regex.compile(r'<a href="([^"<>]*)">([^<>]*)</a>')
_NOT_PROSE = frozenset(
    "ref references table gallery math chem ce score timeline imagemap syntaxhighlight source graph mapframe "
    "templatestyles includeonly hiero".split()
)
_TIDYING = [
    (regex.compile(r"''+|__[A-Z]+__"), ""),
    (regex.compile(r"[^\S\n]+"), " "),
    # What templates, such as a pronunciation, leave behind.
    (regex.compile(r"(?<=[(（])[ ,;，；]+"), ""),
    (regex.compile(r" ?[(（][)）]"), ""),
    (regex.compile(r" ?\n\s*"), "\n"),
]


class WikiLink(NamedTuple):
    start: int
    end: int
    title: str


class Namespaces(NamedTuple):
    """Prefixes of titles that are not articles. A link to a `hidden` one shows no words."""

    hidden: frozenset[str]
    others: frozenset[str]

    @classmethod
    def of(cls, siteinfo: str) -> "Namespaces":
        names = dict(regex.findall(r'<namespace key="(-?\d+)"[^>/]*>([^<]+)<', siteinfo.casefold()))
        hidden = {"file", "image", "category", *(names[key] for key in ("6", "14") if key in names)}
        return cls(frozenset(hidden), frozenset({*hidden, *names.values(), "wp", "wiktionary"}))


def from_wikitext(wikitext: str, namespaces: Namespaces) -> tuple[str, list[WikiLink]]:
    """Return the prose and links of wikitext. Templates, tables, footnotes, headings and pictures are left out."""
    titles: list[str] = []
    code = mwparserfromhell.parse(wikitext, skip_style_tags=True)
    return _unmarked("".join(_prose(code, namespaces, titles)), titles)


def from_html(text: str) -> tuple[str, list[WikiLink]]:
    """Return the prose and links of WikiExtractor's text, whose anchors may be escaped or not."""
    titles: list[str] = []
    text = html.unescape(text).translate(_NO_MARKS)
    return _unmarked(_ANCHOR.sub(lambda anchor: _marked(unquote(anchor[1]), anchor[2], titles), text), titles)


def _prose(code: Wikicode, namespaces: Namespaces, titles: list[str] | None) -> Iterator[str]:
    """Yield the prose, and append link targets to `titles`. That is None inside a link, since links cannot nest."""
    for node in code.nodes:
        if isinstance(node, nodes.Text):
            yield node.value
        elif isinstance(node, nodes.HTMLEntity):
            yield html.unescape(str(node)).translate(_NO_MARKS)
        elif isinstance(node, nodes.Wikilink):
            yield _link(node, namespaces, titles)
        elif isinstance(node, nodes.ExternalLink) and node.title:
            yield from _prose(node.title, namespaces, titles)
        elif isinstance(node, nodes.Tag) and (tag := str(node.tag).lower()) not in _NOT_PROSE:
            yield from " " if tag == "br" else _prose(node.contents, namespaces, titles)


def _link(node: nodes.Wikilink, namespaces: Namespaces, titles: list[str] | None) -> str:
    target = html.unescape(str(node.title)).strip()
    words = "".join(_prose(node.text or node.title, namespaces, None)).removeprefix(":")
    prefix = target.lstrip(":").partition(":")[0].strip().casefold() if ":" in target.lstrip(":") else None
    if prefix in namespaces.hidden and not target.startswith(":"):
        return ""
    if prefix in namespaces.others or regex.match(r":?[a-z-]{1,12}:\S", target):  # Or a link to another wiki.
        return words if node.text else ""
    return words if titles is None else _marked(target.lstrip(":"), words, titles)


def _marked(target: str, words: str, titles: list[str]) -> str:
    if "#" in target or "://" in target:  # A section is about something other than its article's subject.
        return words
    titles.append(title_key(target))
    return f"{_OPEN}{len(titles) - 1}{_BAR}{words}{_CLOSE}"


def _unmarked(marked: str, titles: list[str]) -> tuple[str, list[WikiLink]]:
    for pattern, replacement in _TIDYING:
        marked = pattern.sub(replacement, marked)
    marked = marked.strip()
    parts, links, length, position = [], [], 0, 0
    for link in _MARKED.finditer(marked):
        # Letters that follow belong to the link, as in "[[apple]]s".
        before, words = marked[position : link.start()] + link[2], link[3] + link[4]
        start = length + len(before)
        if words.strip() and titles[int(link[1])]:
            links.append(WikiLink(start, start + len(words.rstrip()), titles[int(link[1])]))
        parts += [before, words]
        length, position = start + len(words), link.end()
    return "".join(parts) + marked[position:], links
