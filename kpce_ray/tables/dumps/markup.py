"""Converts a page's markup into plain prose and the links in it.

Each step is one pass over the text, so the time is linear in a page's length, however broken its markup is.
"""

import html
import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import NamedTuple
from urllib.parse import unquote

from kpce_ray.languages.codes import ENGLISH
from kpce_ray.tables.dumps.pages import title_key
from kpce_ray.tables.dumps.scripts import in_one_script
from kpce_ray.tables.dumps.templates import DROPPED, printed
from kpce_ray.tables.dumps.wikis import words_of

MAX_DEPTH = 100
ALGORITHM = {"algorithm": "4"}
"""The fingerprint of a result that is made from a wiki's pages. Raise it when pages come to give other text."""
LOCAL_ALGORITHM = {"algorithm": "5"}
"""The same for pages that are read in their own language, if that is not English."""

# While a text is tidied, a link stands in it as OPEN, its number, BAR, its words and CLOSE.
_OPEN, _BAR, _CLOSE = "\x01\x02\x03"
_MARKS = re.compile(f"[{_OPEN}-{DROPPED}]")
_MARKED = re.compile(rf"{_OPEN}(\d+){_BAR}(\s*+)([^{_OPEN}{_BAR}{_CLOSE}]*+){_CLOSE}([a-z]*)")
_LINK_MARKS = re.compile(rf"{_OPEN}\d*{_BAR}?|[{_BAR}{_CLOSE}]")
_ANCHOR = re.compile(r'<a href="([^"<>]*)">([^<>]*)</a>')
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)
_LITERAL = "nowiki", "pre"
_NOT_PROSE = (
    "ref|references|table|gallery|math|chem|ce|score|timeline|imagemap|syntaxhighlight|source|graph|mapframe"
    "|templatestyles|includeonly|hiero"
)
_SEALED = re.compile(rf"<({_NOT_PROSE}|{'|'.join(_LITERAL)})(?:\s[^<>]*+|/)?>", re.IGNORECASE)
_TAG = re.compile(
    rf"</?({_NOT_PROSE}|[abipqsu]|abbr|bd[io]|big|blockquote|br|caption|center|cite|code|d[dlt]|del|dfn|div|em|font"
    r"|h[1-6r]|ins|kbd|li|mark|no(?:include|wiki)|[ou]l|onlyinclude|poem|pre|r[bpt]|ruby|samp|section|small|span"
    r"|strike|strong|su[bp]|t[dhrt]|time|var|wbr)(?:\s[^<>]*+|/)?>",
    re.IGNORECASE,
)
_PAGE_NAME, _MAX_TITLE = re.compile(r"\{\{ ?(?:FULL|BASE|SUB)?PAGENAME(BASE)? ?\}\}"), 255
_ENTITY = re.compile(r"&#?\w{1,32};")
_PARAMETER = re.compile(r"\{\{\{[^{}|]*+\|?([^{}]*+)\}\}\}")
_EXTERNAL = re.compile(r"\[(?:https?:|ftp:)?//[^\s\[\]]*+ *+((?:[^\[\]\n]++|\[\[[^\[\]\n]*+\]\])*+)\]")
_TEMPLATES, _LINKS = re.compile(r"(\{\{|\}\})"), re.compile(r"(\[\[|\]\])")
_TABLES = re.compile(r"\n[ \t:]*+(\{\||\|\})")
# The first line of a box or table, and each line that starts a field, with the few that continue it.
_FIELDS = re.compile(r".*+(?:(?:\n(?!.*''')[^\n|].*+){0,20}?\n\s*+[|!].*+)*+(?:\n[*<].*+)*+")
_NOT_WORDS = re.compile(r"\n(?:=.*=[ \t]*+(?=\n)|[ \t]*+[|!}].*+|[*#:;]++|-{4,}+)")
_ADDRESS = re.compile(r"https?://[^\s<>\[\]|\x01-\x04]*[^\s<>\[\]|\x01-\x04.,;:!?)]")
_OTHER_WIKI = re.compile(r":?[a-z-]{1,12}:\S")
_PICTURE = re.compile(r"\.(?:jpe?g|png|svg|gif|tiff?|webp|webm|og[gv])\Z", re.IGNORECASE)
_SWITCH, _LOCAL_SWITCH = re.compile("__[A-Z]++__"), re.compile(r"__[^\W_a-z]++(?:_[^\W_a-z]++)*+__")
_WORD = rf"[\w{_OPEN}-{_CLOSE}.]{{1,40}}+"
# A pronunciation goes together with its label, as in "(French pronunciation: ...)", and with its alternatives.
_WITH_LABEL = re.compile(
    rf"(?:(?<=[(（;,])(?: ?{_WORD}){{1,3}}[:：]"
    r"|(?<=[(;,]) ?(?:named|locally|occasionally|sometimes|also|or|UK|US|aged?)"
    rf"|\b(?:pronounced|pronunciation:?))? ?[/\[]?{DROPPED}[/\]]?(?:,? ?(?:(?:or|and|also) )?{DROPPED})*+"
    r"(?: years (?:ago|old))?"
)
_TIDYING = [
    (re.compile(r"[^\S\n ]"), " "),
    (re.compile("  +"), " "),
    # What is left where something was removed.
    (re.compile(r"([(（])[ ,;，；]++"), r"\1"),
    (re.compile(r"[ ,;，；]{1,6}+(?=[)）])|[,;]? (?=[,;])"), ""),
    (re.compile(r" ?(?:[(（][)）]|\[ ?\])"), ""),
    (re.compile(r" ?\n\s*"), "\n"),
]


class WikiLink(NamedTuple):
    start: int
    end: int
    title: str


class Namespaces(NamedTuple):
    """Prefixes of titles that are not articles, and the wiki's language. A link to a `hidden` one shows no words."""

    hidden: frozenset[str]
    others: frozenset[str]
    language: str

    @classmethod
    def of(cls, siteinfo: str, language: str = ENGLISH) -> "Namespaces":
        names = dict(re.findall(r'<namespace key="(-?\d+)"[^<>/]*>([^<]+)<', siteinfo.casefold()))
        hidden = {"file", "image", "category", *(names[key] for key in ("6", "14") if key in names)}
        hidden.update(filter(None, words_of(language).hidden.split("|")))
        return cls(frozenset(hidden), frozenset({*hidden, *names.values(), "wp", "wiktionary"}), language)

    def hides(self, prefix: str | None, target: str) -> bool:
        """Whether a link is a picture or a category. A picture's prefix may be an alias that nothing declares."""
        is_unknown = self.language != ENGLISH and prefix not in self.others
        return prefix in self.hidden or (is_unknown and bool(_PICTURE.search(target)))


def without_comments(wikitext: str) -> str:
    return _COMMENT.sub("", wikitext)


def with_title(wikitext: str, title: str) -> str:
    """Put a page's title where its text asks for it."""
    if "PAGENAME" not in wikitext:
        return wikitext
    return _PAGE_NAME.sub(lambda found: (title.partition(" (")[0] if found[1] else title)[:_MAX_TITLE], wikitext)


def from_wikitext(wikitext: str, namespaces: Namespaces, is_chinese: bool = False) -> tuple[str, list[WikiLink]]:
    """Return the prose and links of wikitext. Boxes, tables, footnotes, headings and pictures are left out.

    Markup that is open more than MAX_DEPTH deep raises a ValueError.
    """
    titles: list[str] = []
    text = _PARAMETER.sub(r"\1", _unsealed(without_comments(_MARKS.sub("", wikitext))))
    show = printed if (is_english := namespaces.language == ENGLISH) else partial(printed, language=namespaces.language)
    text = _nested(f"\n{text}\n", _TEMPLATES, "{{", show, partial(_unclosed_template, show))
    text = _nested(text, _TABLES, "{|", lambda *_: "\n", _without_fields)
    text = _EXTERNAL.sub(r"\1", text)
    text = _nested(text, _LINKS, "[[", lambda link, *_: _link(link, namespaces, titles), lambda link, _: link)
    text = _ADDRESS.sub("", _NOT_WORDS.sub("\n", text))
    text = _TAG.sub(lambda tag: " " if tag[1].lower() in ("br", "li", "p") else "", text)
    text = in_one_script((_SWITCH if is_english else _LOCAL_SWITCH).sub("", re.sub("''+", "", text)), is_chinese)
    return _unmarked(_ENTITY.sub(lambda entity: html.unescape(entity[0]), text), titles)


def from_html(text: str) -> tuple[str, list[WikiLink]]:
    """Return the prose and links of WikiExtractor's text, whose anchors may be escaped or not."""
    titles: list[str] = []
    text = re.sub("''+|__[A-Z]++__", "", _MARKS.sub("", html.unescape(text)))
    return _unmarked(_ANCHOR.sub(lambda anchor: _marked(unquote(anchor[1]), anchor[2], titles), text), titles)


def _unsealed(text: str) -> str:
    """Remove the elements that hold no prose, and escape those whose content is not markup."""
    parts, place, unclosed = [], 0, set()
    while tag := _SEALED.search(text, place):
        parts.append(text[place : tag.start()])
        name, place = tag[1].lower(), tag.end()
        if tag[0].endswith("/>") or name in unclosed:
            continue
        if not (end := re.compile(rf"</{name}\s*>", re.IGNORECASE).search(text, place)):
            unclosed.add(name)
            continue
        if name in _LITERAL:
            parts.append(re.sub(r"[\[\]{}<>|'=*]", lambda sign: f"&#{ord(sign[0])};", text[place : end.start()]))
        place = end.end()
    parts.append(text[place:])
    # A space before a footnote would be left before the sentence's stop.
    return "".join(it.rstrip(" ") if after[:1] in (".", ",") else it for it, after in pairwise([*parts, ""]))


def _nested(
    text: str,
    brackets: re.Pattern[str],
    opening: str,
    closed: Callable[[str, str, str], str],
    unclosed: Callable[[str, str], str],
) -> str:
    """Replace what each pair of brackets encloses, from the inside out.

    `closed` is given that text, and the text before and after it. `unclosed` is given all that follows a bracket which
    is never closed, and the text before it.
    """
    first, *rest = brackets.split(text)
    levels = [[first]]
    for bracket, after in zip(rest[::2], rest[1::2], strict=True):
        if bracket == opening:
            if len(levels) > MAX_DEPTH:
                raise ValueError(f"more than {MAX_DEPTH} of the page's {opening} are open at once")
            levels.append([after])
            continue
        if len(levels) > 1:
            inner = "".join(levels.pop())
            after = closed(inner, levels[-1][-1], after) + after
        if after:
            levels[-1].append(after)
    while len(levels) > 1:
        inner = "".join(levels.pop())
        levels[-1].append(unclosed(inner, levels[-1][-1]))
    return "".join(levels[0])


def _unclosed_template(show: Callable[[str, str, str], str], text: str, before: str) -> str:
    """A template ends at a single brace in its line. Failing that, a box ends with its fields."""
    line, _, rest = text.partition("\n")
    if "}" in line:
        template, _, after = text.partition("}")
        return show(template, before, after) + after
    if before.rstrip(" ")[-1:] in ("", "\n") or rest.lstrip().startswith("|"):
        return _without_fields(text, before)
    return f"{show(line, before, '')}\n{rest}"


def _without_fields(text: str, _before: str) -> str:
    return _FIELDS.sub("", text, 1)


def _link(link: str, namespaces: Namespaces, titles: list[str]) -> str:
    title, _, label = link.partition("|")
    target = html.unescape(title).strip()
    words = _LINK_MARKS.sub("", label or title).removeprefix(":")  # Links cannot nest.
    if ":" in target:
        prefix = target.lstrip(":").partition(":")[0].strip().casefold() if ":" in target.lstrip(":") else None
        if namespaces.hides(prefix, target) and not target.startswith(":"):
            return ""
        if prefix in namespaces.others or _OTHER_WIKI.match(target):
            return words if label else ""
    return words if _MARKS.search(target) else _marked(target.lstrip(":"), words, titles)


def _marked(target: str, words: str, titles: list[str]) -> str:
    if "#" in target or "://" in target:  # A section is about something other than its article's subject.
        return words
    titles.append(title_key(target))
    return f"{_OPEN}{len(titles) - 1}{_BAR}{words}{_CLOSE}"


def _unmarked(marked: str, titles: list[str]) -> tuple[str, list[WikiLink]]:
    if DROPPED in marked:
        marked = "\n".join(_WITH_LABEL.sub("", it) if DROPPED in it else it for it in marked.split("\n"))
    for pattern, replacement in _TIDYING:
        marked = pattern.sub(replacement, marked)
    marked = marked.strip()
    parts, links, length, position = [], [], 0, 0
    for link in _MARKED.finditer(marked):
        # Letters that follow belong to the link, as in "[[apple]]s".
        before, words = _LINK_MARKS.sub("", marked[position : link.start()]) + link[2], link[3] + link[4]
        start = length + len(before)
        if words.strip() and titles[int(link[1])]:
            links.append(WikiLink(start, start + len(words.rstrip()), titles[int(link[1])]))
        parts += [before, words]
        length, position = start + len(words), link.end()
    return "".join(parts) + _LINK_MARKS.sub("", marked[position:]), links
