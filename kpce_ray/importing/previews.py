"""Looks at how the start of each file names its subjects, to refuse files that cannot be joined before reading them."""

import re
from dataclasses import dataclass, field
from itertools import islice

from kpce_ray.errors import KpceError
from kpce_ray.importing.scanning import PEEKED_FILES, PEEKED_RECORDS, statements
from kpce_ray.tables.dumps import pages
from kpce_ray.tables.dumps.chunks import InputFile
from kpce_ray.tables.dumps.forms import DumpFormat
from kpce_ray.tables.dumps.sql import SqlTable
from kpce_ray.tables.dumps.statements import Field, wiki_name
from kpce_ray.tables.dumps.wikidata import is_item
from kpce_ray.tables.readers import reading
from kpce_ray.tables.sources import open_members, packing_of

_MAX_KINDS_OF_FILE = 100
_ITEMS, _OWN, _TITLES, _NUMBERS = "Wikidata ids", "ids of its own", "the titles of ", "the page numbers of "
_PAGE = re.compile(r"(\w+wik(?:i|ibooks|inews|iquote|isource|iversity|ivoyage|tionary))([:#])")
_TYPES = Field.TYPE, Field.OCCUPATION, Field.IS_A, Field.CONCEPT, Field.INSTANCE_OF
_POINTERS = Field.TYPE, Field.OCCUPATION, Field.IS_A, Field.PARENT, Field.CONCEPT_ID
_WIKI_FORMS = *pages.FORMS, DumpFormat.ENTERPRISE, DumpFormat.ENTERPRISE_INDENTED


@dataclass
class _Preview:
    """The kinds of name that a file gives to the subjects of its `texts` and `facts`, and to the `classes` it uses.

    `joins` has the pairs of kinds that it translates between.
    """

    source: str
    texts: set[str] = field(default_factory=set)
    facts: set[str] = field(default_factory=set)
    classes: set[str] = field(default_factory=set)
    joins: set[frozenset[str]] = field(default_factory=set)
    has_sitelinks: bool = False


class FilePreviews:
    """What the first records of an import's files say of their subjects.

    It reads a spread of the files, and one file for each name that differs in more than its digits.
    """

    def __init__(self, dumps: list[InputFile], language: str) -> None:
        kinds = [*{re.sub(r"\d+", "", it.source.name.rpartition("/")[2]): it for it in dumps}.values()]
        chosen = {it.number: it for it in [*dumps[:: len(dumps) // PEEKED_FILES + 1], *kinds[:_MAX_KINDS_OF_FILE]]}
        self._starts = [_preview(dump, language, len(dumps) > 1) for dump in chosen.values()]
        self._is_all_seen = len(kinds) <= _MAX_KINDS_OF_FILE and not any(map(_may_hold_more, kinds))

    @property
    def wikis(self) -> list[str]:
        """The wikis whose pages have texts in the files."""
        return sorted({it.removeprefix(_TITLES) for start in self._starts for it in start.texts} - {_ITEMS, _OWN})

    def check(self) -> None:
        """Raise an error if a file's types or ids can reach no text, and say what would join them."""
        if not self._is_all_seen or not (writers := [start for start in self._starts if start.texts]):
            return
        reached, joins = {kind for it in writers for kind in it.texts}, {j for it in self._starts for j in it.joins}
        if any(it.has_sitelinks for it in self._starts):
            joins |= {frozenset([_TITLES + wiki, _ITEMS]) for wiki in self.wikis}
        for _ in joins:
            reached.update(*(join for join in joins if join & reached))
        used = {kind for it in self._starts if it.facts & reached or it.texts for kind in it.classes}
        for start in self._starts:
            if start.facts and not start.texts and not start.facts & (reached | used):
                own, other = min(writers[0].texts), min(start.facts)
                raise KpceError(
                    f"{writers[0].source} and {start.source} cannot be joined: the first names its entities by {own}, "
                    f"and the second by {other}. {_missing(own, other, joins)}"
                )


def _may_hold_more(dump: InputFile) -> bool:
    """Whether an archive may have files after its first. Only a zip says so without being unpacked."""
    if not dump.source.name.lower().endswith(".zip"):
        return packing_of(dump.source.name) is None
    with reading(dump.source):
        return len([*islice(open_members(dump.source), 2)]) > 1


def _preview(dump: InputFile, language: str, is_mixed: bool) -> _Preview:
    start = _Preview(dump.source.name)
    if not (chunk := next(dump.chunks(PEEKED_RECORDS), None)):
        return start
    if chunk.form == DumpFormat.SQL:
        table = SqlTable.of(chunk.source, chunk.head)
        titles, numbers = (kind + (table.wiki or wiki_name(language)) for kind in (_TITLES, _NUMBERS))
        ends = {"page": (numbers, titles), "page_props": (numbers, _ITEMS)}.get(table.name)
        return _Preview(start.source, facts={numbers}, joins={frozenset(ends)}) if ends else start
    if chunk.form == DumpFormat.WIKIDATA:  # Its first items need not have an article in this wiki.
        start.has_sitelinks = any('"sitelinks"' in line.text for line in chunk.records)
        start.joins.update([frozenset([_TITLES + wiki_name(language), _ITEMS])] * start.has_sitelinks)
    elif is_mixed and chunk.form not in _WIKI_FORMS:  # A few records of triples may all be about one subject.
        chunk = next(dump.chunks())
    terms = set()
    for it in statements(chunk, language):
        kind = _kind(it.subject)
        if it.field == Field.ABSTRACT or (it.field == Field.ASIDE and kind.startswith(_TITLES)):
            start.texts.add(kind)
        elif it.field in (Field.ITEM, Field.PAGE, Field.MERGED):
            start.joins.add(frozenset([kind, _kind(it.value)]))
        start.facts.update([kind] if it.field in _TYPES else [])
        start.classes.update([_kind(it.value)] if it.field in _POINTERS else [])
        terms.update([kind] if it.field == Field.TERM else [])
    start.facts -= terms & {_OWN}  # An ontology's individuals need no text.
    return start


def _kind(subject: str) -> str:
    if page := _PAGE.match(subject):
        return (_TITLES if page[2] == ":" else _NUMBERS) + page[1]
    return _ITEMS if is_item(subject) else _OWN


def _missing(own: str, other: str, joins: set[frozenset[str]]) -> str:
    wikis = sorted({kind.rpartition(" ")[2] for kind in (own, other) if kind not in (_ITEMS, _OWN)})
    if _OWN in (own, other):
        return "Give both the same ids, or import them separately."
    if len(wikis) > 1:
        return "Give the files of one wiki."
    titles, numbers = _TITLES + wikis[0], _NUMBERS + wikis[0]
    tables = {"page": frozenset([titles, numbers]), "page_props": frozenset([numbers, _ITEMS])}
    files = " and ".join(f"{wikis[0]}-latest-{name}.sql.gz" for name, join in tables.items() if join not in joins)
    if _ITEMS not in (own, other):
        return f"Add {files}."
    return (
        f"The start of no file has sitelinks from Wikidata to {wikis[0]}, and a truthy dump has none at all. "
        f"Add {files}, or give Wikidata's whole JSON dump."
    )
