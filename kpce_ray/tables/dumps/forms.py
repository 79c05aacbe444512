"""Detects a dump's format by its content, as names like `enwiki….xml-p1p41242.bz2` hide it, and finds its records."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from enum import StrEnum
from itertools import chain, dropwhile, groupby, pairwise

import regex

from kpce_ray.errors import KpceError
from kpce_ray.tables.dumps.rdfxml import CONVERT
from kpce_ray.tables.lines import MAX_RECORD_CHARS, Line
from kpce_ray.tables.sources import is_named_ontology, named_format


class DumpFormat(StrEnum):
    MEDIAWIKI = "MediaWiki XML"
    WIKIEXTRACTOR = "WikiExtractor output"
    WIKIEXTRACTOR_JSON = "WikiExtractor JSON"
    WIKIDATA = "Wikidata JSON"
    TRIPLES = "N-Triples"
    TURTLE = "Turtle"
    RDF_XML = "RDF/XML"
    OBO = "OBO"
    ENTERPRISE = "Wikimedia Enterprise NDJSON"
    ENTERPRISE_INDENTED = "Wikimedia Enterprise JSON"
    CN_DBPEDIA = "CN-DBpedia triples"
    KPCE = "KPCE's TSV"
    SQL = "a SQL dump"
    TABLE = "a table"


_DIRECTIVE = r"(?i:@prefix|@base|prefix\s+[\w-]*:|base(?=\s+<))(?:\s|(?=<))"
_SIGNS = {
    DumpFormat.TURTLE: rf"{_DIRECTIVE}|<[^>\s]+>\s+(a\s|<[^>\s]+>\s.*[;,]\s*$)",
    DumpFormat.ENTERPRISE: r'\[?\{.*"in_language"\s*:',
    DumpFormat.ENTERPRISE_INDENTED: r'"(identifier|in_language|date_modified)"\s*:',
    DumpFormat.CN_DBPEDIA: r"[^\t]+\t(?i:BaiduCARD|BaiduTAG|CATEGORY_ZH|中文名)\t[^\t]*+\s*+$",
    DumpFormat.KPCE: r'[^\t]+\t(("?\d+"?\t){2}[^\t]+\t[^\t]*+\s*+$|("?\[?[01](,\s?[01])++\]?"?\t){2})',
    DumpFormat.MEDIAWIKI: r"(<\?xml[^>]*>\s*)?<mediawiki\b",
    DumpFormat.WIKIEXTRACTOR: r"<doc id=",
    DumpFormat.WIKIEXTRACTOR_JSON: r'\{(?=.*"url":)(?=.*"title":)(?=.*"text":)(?!.*"mentions":)',
    DumpFormat.WIKIDATA: r'\[?\{.*"(claims|sitelinks)"\s*:',
    DumpFormat.TRIPLES: r"(<[^>\s]+>|_:\S+)\s+<[^>\s]+>\s",
    DumpFormat.SQL: r"-- (MySQL|MariaDB) dump|CREATE TABLE |INSERT INTO ",
}
# These signs are matched against the start of the whole file.
_OBO_TAGS = "format-version|data-version|ontology|default-namespace|idspace|saved-by"
_DOCUMENTS = {
    DumpFormat.OBO: rf"(?i)\[(Term|Typedef|Instance)\]\s|([\w-]++:[^\r\n]*+\s++)*?({_OBO_TAGS}):",
    DumpFormat.RDF_XML: r"<(\?xml\s|!DOCTYPE\s|!--|[\w:]+\s+xmlns|(\w+:)?(RDF|Ontology)\s)",
}
_UNREAD = {
    "OWL's functional syntax": r"(Prefix|Ontology)\s*\(",
    "OWL's Manchester syntax": r"(Prefix:\s+[\w-]*:\s*<|Ontology:\s+(<|Class:)|Class:\s)",
    "OBO Graph JSON": r'\{\s*("@context"\s*:[^\[]*)?"graphs"\s*:\s*\[',
    "JSON-LD": r'(\[\s*\{\s*|\{\s*\n\s*)"@(context|graph|id)"|\{.*"@graph"\s*:',
}
_LONG_QUOTES = '"""', "'''"
_TOKEN = regex.compile(r"""\"{3}|'{3}|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|<[^<>\s]*+>|\\.|#""")
_CLOSING = {quote: regex.compile(rf"\\.|{quote}") for quote in _LONG_QUOTES}
_STATEMENT_END = regex.compile(r'(?r)\.\s*(#[^"<>]*)?$')
# Rows of other tables can look like these, so they are recognised only where they are wanted.
_HEADERLESS = DumpFormat.CN_DBPEDIA, DumpFormat.KPCE
_SQL_CHORES = ("--", "/*", "LOCK ", "UNLOCK ", "DROP ", "SET ", "COMMIT")


def is_comment(line: Line) -> bool:
    return line.text.lstrip()[:1] in ("", "#", "!")


def recognise(name: str, opening: Sequence[Line], wanted: Collection[DumpFormat]) -> DumpFormat:
    """Detect a file's format. An ontology in a format that cannot be read is an error that names the format."""
    start = "".join(line.text[:2000].lstrip(" \t\ufeff") for line in opening if not is_comment(line))
    form = _by_line(opening, wanted)
    may_be_ontology = form in (DumpFormat.TABLE, DumpFormat.TRIPLES, DumpFormat.TURTLE, *_HEADERLESS)
    if not may_be_ontology or named_format(name) in ("csv", "tsv"):  # A table's title may look like a header.
        return form
    if regex.match(r"(?i)<(!doctype\s+)?html[\s>]", start):
        raise KpceError(f"{name} is a web page. Download the file itself, and not the page that shows it.")
    if unread := next((unread for unread, sign in _UNREAD.items() if regex.match(sign, start)), None):
        raise KpceError(f"{name} is {unread}, which kpce does not read. {CONVERT}")
    form = next((document for document, sign in _DOCUMENTS.items() if regex.match(sign, start)), form)
    if form == DumpFormat.TABLE and start and is_named_ontology(name):
        advice = "If it is UTF-16, set input.encoding=utf-16." if "\0" in start else CONVERT
        raise KpceError(f"Cannot tell the format of {name}, which starts with {start[:40]!r}. {advice}")
    return form


def _by_line(opening: Sequence[Line], wanted: Collection[DumpFormat]) -> DumpFormat:
    """Detect the format from any one of the opening lines, so that a broken first line does not hide it."""
    has_header = any(
        regex.search(r"(?i)(^|\t)\W*(id|entity|entity_id|abstract)\W*(\t|$)", it.text[:500]) for it in opening
    )
    signs = {
        form: sign for form, sign in _SIGNS.items() if form not in _HEADERLESS or (form in wanted and not has_header)
    }
    # On a long line, `regex` takes quadratic time for some of these, and `re` does not.
    found = (form for line in opening for form, sign in signs.items() if re.match(rf"\s*+(?:{sign})", line.text))
    return next(found, DumpFormat.TABLE)


def raw_records(form: DumpFormat, lines: Iterator[Line]) -> Iterator[tuple[str, Line]]:
    """Yield pairs of the part of the file's header that a record needs, and the record's line number and text."""
    if form == DumpFormat.MEDIAWIKI:
        return _pages(lines)
    if form == DumpFormat.SQL:
        return _inserts(lines)
    if form == DumpFormat.OBO:
        return _stanzas(lines)
    if form == DumpFormat.TURTLE:
        return _statements(lines)
    if form == DumpFormat.ENTERPRISE_INDENTED:
        return (("", block) for block in _objects(lines))
    if form == DumpFormat.WIKIEXTRACTOR:
        return (("", block) for block in _blocks(lines, "<doc ", "</doc>"))
    return (("", line) for line in lines if line.text[:100].strip() not in ("", "[", "]") or len(line.text) > 100)


def _pages(lines: Iterator[Line]) -> Iterator[tuple[str, Line]]:
    head = ""
    for block in _blocks(lines, "<page>", "</page>"):
        site, end, rest = block.text.partition("</siteinfo>")
        if end:
            head = site
        if block.text.startswith("<page>") or (rest if end else block.text).endswith("</page>"):
            yield head, block


def _inserts(lines: Iterator[Line]) -> Iterator[tuple[str, Line]]:
    database, table, in_table = "", "", False
    for line in lines:
        text = line.text.strip()
        if text.startswith("CREATE TABLE"):
            table, in_table = "", True
        if in_table:
            table, in_table = table + line.text[:1000], not text.endswith(";") and len(table) < 2**16
        elif text.startswith("-- Host:"):
            database = line.text
        elif text and not text.upper().startswith(_SQL_CHORES):
            yield database + table, line


def _stanzas(lines: Iterator[Line]) -> Iterator[tuple[str, Line]]:
    """Yield OBO's stanzas, each paired with the lines of the header that say how ids expand."""
    head, stanzas = "", 0

    def stanza_number(line: Line) -> int:
        nonlocal stanzas
        stanzas += line.text.lstrip().startswith("[")
        return stanzas

    for number, own in groupby(lines, stanza_number):
        if number:
            yield from ((head, stanza) for stanza in _joined(own, lambda _: False))
        else:
            head = "".join(line.text for line in own if regex.match(r"(?i)\s*(idspace|ontology):", line.text))


def _statements(lines: Iterator[Line]) -> Iterator[tuple[str, Line]]:
    """Yield Turtle statements, cut at line ends, each paired with the prefix declarations in force."""
    prefixes, head, quote = dict[str, str](), "", ""

    def is_last(text: str) -> bool:
        nonlocal quote
        if quote or " #" in text or _LONG_QUOTES[0] in text or _LONG_QUOTES[1] in text:
            text, quote = _uncommented(text, quote)
        return not quote and bool(_STATEMENT_END.search(text) or regex.match(rf"\s*{_DIRECTIVE}", text))

    for block in _joined((line for line in lines if quote or not line.text.lstrip().startswith("#")), is_last):
        if declared := re.fullmatch(rf"(\s*+(?={_DIRECTIVE})[^<]*+)<[^>\s]*+>\s*+\.?\s*+(#.*+)?\s*+", block.text):
            prefixes["".join(declared[1].split())] = block.text.rstrip() + "\n"
            head = "".join(prefixes.values())
        else:
            yield head, block


def _uncommented(text: str, quote: str) -> tuple[str, str]:
    """A line of Turtle without its comment, and the long quote that is open after it. `quote` was open before it."""
    place = 0
    while found := (_CLOSING[quote] if quote else _TOKEN).search(text, place):
        if found[0] == "#":
            return text[: found.start()], ""
        if found[0] in _LONG_QUOTES:
            quote = "" if quote else found[0]
        place = found.end()
    return text, quote


def _objects(lines: Iterator[Line]) -> Iterator[Line]:
    """Yield the outermost objects of indented JSON. Each ends at a `}` with the same indent as the first `{`."""
    inner = dropwhile(lambda line: not line.text.lstrip().startswith("{"), lines)
    if first := next(inner, None):
        closing = first.text.partition("{")[0] + "}"
        blocks = _joined(chain([first], inner), lambda text: text.startswith(closing))
        yield from (block for block in blocks if block.text.strip() != "]")


def _joined(lines: Iterator[Line], is_last: Callable[[str], bool]) -> Iterator[Line]:
    parts: list[Line] = []
    size = 0
    for line in chain(lines, [None]):
        if line and size <= MAX_RECORD_CHARS and (parts or line.text.strip()):
            parts.append(line)
            size += len(line.text)
        if (line is None or is_last(line.text)) and parts:
            yield Line(parts[0].number, "".join(part.text for part in parts))
            parts, size = [], 0


def _blocks(lines: Iterator[Line], opening: str, closing: str) -> Iterator[Line]:
    """Cut the text before each `opening` and after each `closing`, so that a broken block spoils no other."""
    parts: list[str] = []
    number = size = 0
    for place, piece in _pieces(lines, opening, closing):
        if parts and (piece.startswith(opening) or parts[-1].endswith(closing)):
            yield Line(number, "".join(parts))
            parts, size = [], 0
        if not parts:
            blank = len(piece) - len(piece.lstrip())
            number, piece = place + piece.count("\n", 0, blank), piece[blank:]
        if size <= MAX_RECORD_CHARS and piece:
            parts.append(piece)
            size += len(piece)
    if parts:
        yield Line(number, "".join(parts))


def _pieces(lines: Iterator[Line], opening: str, closing: str) -> Iterator[tuple[int, str]]:
    """Yield the text between cuts, with its line number. One of `lines` may hold many lines of the file."""
    tags = re.compile(f"{opening}|{closing}")
    for number, text in lines:
        cuts = [tag.start() if tag[0] == opening else tag.end() for tag in tags.finditer(text)]
        for start, end in pairwise([0, *cuts, len(text)]):
            yield number, text[start:end]
            number += text.count("\n", start, end) if end < len(text) else 0
