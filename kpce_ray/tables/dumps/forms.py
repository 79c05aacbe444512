"""Detects a dump's format by its content, as names like `enwiki….xml-p1p41242.bz2` hide it, and finds its records."""

from collections.abc import Callable, Collection, Iterator, Sequence
from enum import StrEnum
from itertools import chain, dropwhile

import regex

from kpce_ray.tables.lines import MAX_RECORD_CHARS, Line


class DumpFormat(StrEnum):
    MEDIAWIKI = "MediaWiki XML"
    WIKIEXTRACTOR = "WikiExtractor output"
    WIKIEXTRACTOR_JSON = "WikiExtractor JSON"
    WIKIDATA = "Wikidata JSON"
    TRIPLES = "N-Triples"
    TURTLE = "Turtle"
    ENTERPRISE = "Wikimedia Enterprise NDJSON"
    ENTERPRISE_INDENTED = "Wikimedia Enterprise JSON"
    CN_DBPEDIA = "CN-DBpedia triples"
    KPCE = "KPCE's TSV"
    SQL = "a SQL dump"
    TABLE = "a table"


_DIRECTIVE = r"(?i:@prefix|@base|prefix\s+[\w-]*:|base(?=\s+<))\s"
_SIGNS = {
    DumpFormat.TURTLE: _DIRECTIVE,
    DumpFormat.ENTERPRISE: r'\[?\{.*"in_language"\s*:',
    DumpFormat.ENTERPRISE_INDENTED: r'"(identifier|in_language|date_modified)"\s*:',
    DumpFormat.CN_DBPEDIA: r"[^\t]+\t(?i:BaiduCARD|BaiduTAG|CATEGORY_ZH|中文名)\t[^\t]*\s*$",
    DumpFormat.KPCE: r'[^\t]+\t(("?\d+"?\t){2}[^\t]+\t[^\t]*\s*$|("?\[?[01](,\s?[01])++\]?"?\t){2})',
    DumpFormat.MEDIAWIKI: r"(<\?xml[^>]*>\s*)?<mediawiki\b",
    DumpFormat.WIKIEXTRACTOR: r"<doc id=",
    DumpFormat.WIKIEXTRACTOR_JSON: r'\{(?=.*"url":)(?=.*"title":)(?=.*"text":)(?!.*"mentions":)',
    DumpFormat.WIKIDATA: r'\[?\{.*"(claims|sitelinks)"\s*:',
    DumpFormat.TRIPLES: r"(<[^>\s]+>|_:\S+)\s+<[^>\s]+>\s",
    DumpFormat.SQL: r"-- (MySQL|MariaDB) dump|CREATE TABLE |INSERT INTO ",
}
_LONG_QUOTE = regex.compile(r'(?<!\\)"""')
_STATEMENT_END = regex.compile(r'(?r)\.\s*(#[^"<>]*)?$')
# Rows of other tables can look like these, so they are recognised only where they are wanted.
_HEADERLESS = DumpFormat.CN_DBPEDIA, DumpFormat.KPCE
_SQL_CHORES = ("--", "/*", "LOCK ", "UNLOCK ", "DROP ", "SET ", "COMMIT")


def recognise(opening: Sequence[Line], wanted: Collection[DumpFormat]) -> DumpFormat:
    """Detect the format from any one of the opening lines, so that a broken first line does not hide it."""
    has_header = any(
        regex.search(r"(?i)(^|\t)\W*(id|entity|entity_id|abstract)\W*(\t|$)", it.text[:500]) for it in opening
    )
    signs = {
        form: sign for form, sign in _SIGNS.items() if form not in _HEADERLESS or (form in wanted and not has_header)
    }
    found = (form for line in opening for form, sign in signs.items() if regex.match(rf"\s*(?:{sign})", line.text))
    return next(found, DumpFormat.TABLE)


def raw_records(form: DumpFormat, lines: Iterator[Line]) -> Iterator[tuple[str, Line]]:
    """Yield pairs of the part of the file's header that a record needs, and the record's line number and text."""
    if form == DumpFormat.MEDIAWIKI:
        return _pages(lines)
    if form == DumpFormat.SQL:
        return _inserts(lines)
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


def _statements(lines: Iterator[Line]) -> Iterator[tuple[str, Line]]:
    """Yield Turtle statements, cut at line ends, each paired with the prefix declarations in force."""
    prefixes, head, is_quoted = dict[str, str](), "", False

    def is_last(text: str) -> bool:
        nonlocal is_quoted
        is_quoted ^= len(_LONG_QUOTE.findall(text)) % 2 == 1
        return not is_quoted and bool(_STATEMENT_END.search(text) or regex.match(rf"\s*{_DIRECTIVE}", text))

    for block in _joined((line for line in lines if is_quoted or not line.text.lstrip().startswith("#")), is_last):
        if declared := regex.fullmatch(rf"(\s*(?={_DIRECTIVE})[^<]*)<[^>\s]*>\s*\.?\s*(#.*)?\s*", block.text):
            prefixes["".join(declared[1].split())] = block.text.rstrip() + "\n"
            head = "".join(prefixes.values())
        else:
            yield head, block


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
    cuts = regex.compile(f"(?={opening})|(?<={closing})")
    parts: list[str] = []
    number = size = 0
    for line in lines:
        for piece in cuts.split(line.text) if opening in line.text or closing in line.text else [line.text]:
            if parts and (piece.startswith(opening) or parts[-1].endswith(closing)):
                yield Line(number, "".join(parts))
                parts, size = [], 0
            if not parts:
                number = line.number
            if size <= MAX_RECORD_CHARS and (parts or piece.strip()):
                parts.append(piece)
                size += len(piece)
    if parts:
        yield Line(number, "".join(parts))
