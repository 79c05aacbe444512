"""A text as its reader sees it, without HTML, character references or wiki links, and the way back to its offsets.

An HTML parser would take `List<String>` and `a<b and c>d` for tags, so markup is recognised here by its signs.
"""

import html
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from html.entities import html5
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

_ATTRIBUTE = r"""\s++[\w:.-]++(?:\s*+=\s*+(?:\\?"[^"]*+"++|'[^']*+'|[^\s<>"']++))?+"""
_TAG = regex.compile(
    rf"<(?P<closes>/?)(?P<name>[A-Za-z][\w:-]*+)(?P<attributes>(?:{_ATTRIBUTE})*+)\s*+(?P<empty>/?)>"
    r"|<!--(?:(?!<!--).)*?-->|<!(?i:doctype)\s[^<>]*+>|<\?xml\s[^<>]*+>|<!\[CDATA\[(?=[^\[\]]*+\]\]>)"
    r"|\]\]>(?<=<!\[CDATA\[[^\[\]]*+\]\]>)",
    regex.DOTALL,
)
_NOT_DISPLAYED = regex.compile(r"""display\s*+:\s*+none|(?:^|["'])\s++hidden(?![^\s=])""")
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


def visible(text: str) -> Visible:
    """Read a text as a browser or a wiki would show it. Text with no markup comes back unchanged."""
    shown = Visible(text)
    if "&lt;/" in text and "</" not in text and _ESCAPED_TAG.search(text):  # HTML that was escaped as a whole.
        shown = shown.edited(_references)
    if "<" in shown.text:
        shown = shown.edited(_tags)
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
    tags, opened, partners = [*_TAG.finditer(text)], defaultdict[str, list[int]](list), dict[int, int]()
    names = [(tag["name"] or "").lower() for tag in tags]
    for number, (tag, name) in enumerate(zip(tags, names, strict=True)):
        if tag["closes"] and opened[name]:
            first = opened[name].pop()
            partners |= {first: number, number: first}
        elif name and not tag["closes"] and not tag["empty"]:
            opened[name].append(number)
    if not partners and not any(map(_is_surely_markup, tags, names)):
        return
    place = 0
    for number, (tag, name) in enumerate(zip(tags, names, strict=True)):
        if tag.start() >= place and (not name or name in _SHOWN_AS or number in partners or tag["empty"]):
            is_hidden = number in partners and (name in _HIDDEN or _NOT_DISPLAYED.search(tag["attributes"]))
            place = tags[max(number, partners[number]) if is_hidden else number].end()
            yield tag.start(), place, _SHOWN_AS.get(name.rpartition(":")[2], "")


def _is_surely_markup(tag: regex.Match, name: str) -> bool:
    if name not in _SHOWN_AS:
        return not name
    is_whole = name == "br" or tag["closes"] or tag["empty"] or any(it in tag["attributes"] for it in ('="', "='"))
    return bool(is_whole or _OPENS_WORD.fullmatch(tag.string, max(tag.start() - 1, 0), tag.end() + 1))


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
