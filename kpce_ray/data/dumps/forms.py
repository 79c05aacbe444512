"""Tells a dump's form by its content, since names such as `enwiki….xml-p1p41242.bz2` do not, and finds its records."""

from collections.abc import Iterable, Iterator
from enum import StrEnum

import regex

from kpce_ray.data.lines import MAX_RECORD_CHARS, Line


class Form(StrEnum):
    MEDIAWIKI = "MediaWiki XML"
    WIKIEXTRACTOR = "WikiExtractor output"
    WIKIEXTRACTOR_JSON = "WikiExtractor JSON"
    WIKIDATA = "Wikidata JSON"
    TRIPLES = "N-Triples"
    SQL = "a SQL dump"
    TABLE = "a table"


_SIGNS = {
    Form.MEDIAWIKI: r"(<\?xml[^>]*>\s*)?<mediawiki\b",
    Form.WIKIEXTRACTOR: r"<doc id=",
    Form.WIKIEXTRACTOR_JSON: r'\{(?=.*"url":)(?=.*"title":)(?=.*"text":)(?!.*"mentions":)',
    Form.WIKIDATA: r'\[?\{.*"(claims|sitelinks)"\s*:',
    Form.TRIPLES: r"(<[^>\s]+>|_:\S+)\s+<[^>\s]+>\s",
    Form.SQL: r"-- (MySQL|MariaDB) dump|CREATE TABLE |INSERT INTO ",
}
_SQL_CHORES = ("--", "/*", "LOCK ", "UNLOCK ", "DROP ", "SET ", "COMMIT")


def recognise(opening: Iterable[Line]) -> Form:
    """Any of the first lines will do, so a broken one is only a reject."""
    found = (form for line in opening for form, sign in _SIGNS.items() if regex.match(rf"\s*(?:{sign})", line.text))
    return next(found, Form.TABLE)


def raw_records(form: Form, lines: Iterator[Line]) -> Iterator[tuple[str, Line]]:
    """Each record's text and first line, after the part of the file's head that it needs."""
    if form == Form.MEDIAWIKI:
        return _pages(lines)
    if form == Form.SQL:
        return _inserts(lines)
    if form == Form.WIKIEXTRACTOR:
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


def _blocks(lines: Iterator[Line], opening: str, closing: str) -> Iterator[Line]:
    """The text, cut before each opening and after each closing. So a broken block spoils no other."""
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
