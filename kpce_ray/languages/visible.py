"""A text as its reader sees it, without HTML, character references or wiki links, and the way back to its offsets.

An HTML parser takes `List<String>` and `a<b and c>d` for tags, so its tags count only if the text is surely markup.
"""

import html
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from html.entities import html5
from html.parser import HTMLParser
from typing import NamedTuple, TypeAlias

import regex

from kpce_ray.records import Span

_Edit: TypeAlias = tuple[int, int, str]
"""A span of a text, and what is shown in its place."""
_Change: TypeAlias = tuple[Span, Span]
"""An edit's span before it was made, and after."""

_BLOCKS = """address article aside blockquote body caption center dd details div dl dt figcaption figure footer h1 h2 h3
    h4 h5 h6 header hr html li main nav ol p pre section summary table tbody tfoot thead tr ul"""
_INLINE = """a abbr b bdi bdo big cite code del dfn em font i img ins kbd link mark meta nowiki q rb ruby s samp small
    source span strike strong sub sup time tt u var wbr"""
_HIDDEN = frozenset("annotation head noscript ref rp rt script style template".split())
_SHOWN_AS = dict.fromkeys([*_INLINE.split(), *_HIDDEN], "") | dict.fromkeys(_BLOCKS.split(), "\n\n")
_SHOWN_AS |= {"br": "\n", "td": " ", "th": " "}

# A `<` that reaches no end of its own is hidden from the parser, which would take the tags after it for a part of it.
_STRAY = regex.compile(
    r"""<(?:!--(?:(?!-->|<!--).)*+-->|(?!![-\[])(?:[^<>=]++|=\s*+(?:"[^"]*+"|'[^']*+'|(?!["']))){1,200}+>)"""
    r"(*SKIP)(*FAIL)|<"
)
_UNPARSED = regex.compile(r"&|<(?=!\[)")
_NAME = regex.compile(r"[a-z][\w:.-]*(?<!:)")
_IN_PROSE = regex.compile(r"^[^\"']*[,(]$|^\(|^,")
_CDATA = regex.compile(r"<!\[CDATA\[(?P<shown>[^\[\]]*+)\]\]>")
_NOT_DISPLAYED = regex.compile(r"display\s*+:\s*+none")
_OPENS_WORD = regex.compile(r"\W?<[a-z]\w*>[\w<]")
_ESCAPED_TAG = regex.compile(r"&lt;/(?:a|b|i|p|em|strong|span|div)&gt;")
_REFERENCE = regex.compile(r"&(?:amp;)*(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|nbsp;?|[A-Za-z][A-Za-z0-9]{1,31};)|&amp;")
# In each of these, the group `shown` stays and the rest of the match goes.
_WIKI = [
    regex.compile(pattern)
    for pattern in (
        r"\[\[(?i:file|image|category):(?:[^\[\]]++|\[\[[^\[\]]*+\]\]|\[[^\[\]]*+\])*+(?P<shown>)\]\]",
        r"\[\[(?![\"'$]|\s+[-!$\"]|:\w+:\])(?=[^\[\]]*?(?:\p{L}|(?<=\[)\d{3,4}\]))"
        r"(?:[^\[\]|\n]*+\|(?!\]))?+:?(?P<shown>[^\[\]|\n]++)\|?\]\]",
        r"\[https?://[^\s\[\]]++ (?P<shown>[^\[\]\n]++)\]",
        r"\[(?P<shown>[^\[\]\n]++)\]\(https?://(?:[^\s()\[]++|\([^\s()\[]*+\))*+\)",
        r"(?<![\w'])'''(?!\s)(?P<shown>(?:(?!''')[^\n])++(?:''(?='''))?)'''",
        r"(?<![\w'])''(?![\s',.;)])(?P<shown>(?:(?!'')[^\n])++)(?<!\s)''",
    )
]
_SPACES = regex.compile(r"\s{2,}|[^\S ]|^ | $")


class Visible(NamedTuple):
    """The `text` that a reader sees. `steps` are the rounds of changes that made it, and clean text has none."""

    text: str
    steps: tuple[Sequence[_Change], ...] = ()

    def given(self, start: int, end: int) -> Span:
        """Return the span of the text as given that shows as `text[start:end]`."""
        for changes in reversed(self.steps):
            start, end = _moved(changes, 1, start, end)
        return start, end

    def seen(self, start: int, end: int) -> Span:
        """Return the span of `text` that shows a span of the text as given."""
        for changes in self.steps:
            start, end = _moved(changes, 0, start, end)
        return start, end

    def edited(self, find: Callable[[str], Iterable[_Edit]]) -> "Visible":
        parts, changes, place, length = list[str](), list[_Change](), 0, 0
        for start, end, shown in find(self.text):
            parts += self.text[place:start], shown
            length += start - place + len(shown)
            changes.append(((start, end), (length - len(shown), length)))
            place = end
        return Visible("".join([*parts, self.text[place:]]), (*self.steps, changes)) if changes else self


class _Tag(NamedTuple):
    """A comment or a declaration has no `name`."""

    start: int
    end: int
    name: str
    attributes: dict[str, str | None]
    closes: bool = False
    is_empty: bool = False


class _Parsed(HTMLParser):
    """The `tags` of a text, with their offsets. The parser is not closed, which can take quadratic time."""

    def __init__(self, text: str) -> None:
        super().__init__()
        # Without line breaks a column is an offset, and without references the parser never waits for more text.
        self._text, self.tags = _STRAY.sub(" ", _UNPARSED.sub("_", text.replace("\n", " "))), list[_Tag]()
        self.feed(self._text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        is_prose = any(_IN_PROSE.search(name) for name, value in attrs if value is None)  # As in "a<b (or c) and d>e".
        if _NAME.fullmatch(tag) and not is_prose:
            start, written = self.getpos()[1], self.get_starttag_text() or ""
            self.tags.append(_Tag(start, start + len(written), tag, dict(attrs), is_empty=written.endswith("/>")))

    handle_startendtag = handle_starttag

    def set_cdata_mode(self, elem: str, **how: bool) -> None:
        """Go on parsing after `<script>`, which a text may only mention."""

    def handle_endtag(self, tag: str) -> None:
        self._add(tag)

    def handle_comment(self, data: str) -> None:
        if self._text.startswith("<!--", self.getpos()[1]):
            self._add("", len("<!--") + len(data))

    def handle_decl(self, decl: str) -> None:
        self._add("")

    def handle_pi(self, data: str) -> None:
        if data.startswith("xml "):
            self._add("")

    def _add(self, name: str, content: int = 0) -> None:
        start = self.getpos()[1]
        self.tags.append(_Tag(start, self._text.index(">", start + content) + 1, name, {}, closes=bool(name)))


def visible(text: str) -> Visible:
    """Read a text as a browser or a wiki would show it. Text with no markup comes back unchanged."""
    shown = Visible(text)
    if "&lt;/" in text and "</" not in text and _ESCAPED_TAG.search(text):  # HTML that was escaped as a whole.
        shown = shown.edited(_references)
    if "<" in shown.text:
        shown = shown.edited(partial(_around, _CDATA)).edited(_tags)
    if "[" in text or "''" in text:
        for pattern in _WIKI:
            shown = shown.edited(partial(_around, pattern))
    if "&" in text:
        shown = shown.edited(_references)
    return shown.edited(_spaces) if shown.steps else shown


def _moved(changes: Sequence[_Change], side: int, start: int, end: int) -> Span:
    """Move a span from one `side` of some changes to the other, by its first and last characters."""

    def character(place: int) -> Span:
        if number := bisect_right(changes, place, key=lambda change: change[side][0]):
            here, there = changes[number - 1][side], changes[number - 1][1 - side]
            if place < here[1]:
                return there
            place += there[1] - here[1]
        return place, place + 1

    first = character(start)[0]
    return first, character(end - 1)[1] if end > start else first


def _tags(text: str) -> Iterator[_Edit]:
    """Drop HTML's tags, any other tag that is closed, and hidden elements. A text that only mentions a tag keeps it."""
    tags, opened, partners = _Parsed(text).tags, defaultdict[str, list[int]](list), dict[int, int]()
    for number, tag in enumerate(tags):
        if tag.closes and opened[tag.name]:
            first = opened[tag.name].pop()
            partners |= {first: number, number: first}
        elif tag.name and not tag.closes and not tag.is_empty:
            opened[tag.name].append(number)
    if not partners and not any(_is_surely_markup(text, tag) for tag in tags):
        return
    place = 0
    for number, tag in enumerate(tags):
        if tag.start >= place and (not tag.name or tag.name in _SHOWN_AS or number in partners or tag.is_empty):
            place = tags[max(number, partners.get(number, 0)) if _is_hidden(tag) else number].end
            yield tag.start, place, _SHOWN_AS.get(tag.name.rpartition(":")[2], "")


def _is_hidden(tag: _Tag) -> bool:
    style = tag.attributes.get("style") or ""
    return tag.name in _HIDDEN or "hidden" in tag.attributes or bool(_NOT_DISPLAYED.search(style))


def _is_surely_markup(text: str, tag: _Tag) -> bool:
    if tag.name not in _SHOWN_AS:
        return not tag.name
    is_whole = (
        tag.name == "br" or tag.closes or tag.is_empty or any(it in text[tag.start : tag.end] for it in ('="', "='"))
    )
    return bool(is_whole or _OPENS_WORD.fullmatch(text, max(tag.start - 1, 0), tag.end + 1))


def _around(pattern: regex.Pattern, text: str) -> Iterator[_Edit]:
    for found in pattern.finditer(text):
        yield found.start(), found.start("shown"), ""
        yield found.end("shown"), found.end(), ""


def _references(text: str) -> Iterator[_Edit]:
    """Decode character references, even those that were escaped twice. Soft hyphens show as nothing."""
    for found in _REFERENCE.finditer(text):
        name = found[1] or "amp;"
        if name in html5 or name.startswith("#"):
            yield found.start(), found.end(), html.unescape(f"&{name}").strip("\xad\u200b\u200e\u200f\u2060\ufeff")
        elif found[0].startswith("&amp;"):
            yield found.start(), found.start(1), "&"


def _spaces(text: str) -> Iterator[_Edit]:
    """Trim the text, and turn each run of white space into one space or a break between paragraphs."""
    for found in _SPACES.finditer(text):
        is_outer = found.start() == 0 or found.end() == len(text)
        yield found.start(), found.end(), "" if is_outer else "\n\n" if found[0].count("\n") > 1 else " "
