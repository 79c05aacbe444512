"""Resolves a wiki's page titles to entities, through its redirects and its Wikidata ids."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.errors import KpceError
from kpce_ray.tables.dumps import pages, wikidata
from kpce_ray.tables.dumps.chunks import Chunk
from kpce_ray.tables.dumps.forms import DumpFormat
from kpce_ray.tables.dumps.pages import title_key
from kpce_ray.tables.dumps.sql import SqlTable
from kpce_ray.tables.fields import Layout, as_text, filled
from kpce_ray.tables.lookup import Lookup

FORMS = DumpFormat.WIKIDATA, DumpFormat.SQL, DumpFormat.MEDIAWIKI

_REDIRECT_HOPS = 3


class PageFact(NamedTuple):
    """What one record says about a page. The record identifies the page by its number, its title or both."""

    page: str | None = None
    title: str | None = None
    entity: str | None = None
    target: str | None = None
    is_ambiguous: bool = False


PAGE_FACTS = pa.schema([(name, pa.large_string()) for name in ("page", "title", "entity", "target")])


def title_layout(wiki: str) -> Layout[PageFact]:
    return Layout({"id": ("id", "entity"), "title": (*filter(None, [wiki]), "title")}, ("id", "title"), _from_table)


def _from_table(values: Mapping[str, Any], _source: str, _line: int) -> PageFact:
    title = title_key(as_text("title", values.get("title")) or "")
    return PageFact(title=title or None, entity=wikidata.short_id(filled("id", values)))


def page_facts(chunk: Chunk, wiki: str) -> pa.Table:
    found: list[PageFact]
    if chunk.form == DumpFormat.WIKIDATA:
        if not wiki:
            raise KpceError(f"The text does not name its wiki, which {chunk.source} needs. Set corpus.wiki.")
        found = [PageFact(title=title_key(fact.value), entity=fact.entity) for fact in wikidata.facts(chunk, [wiki])]
    elif chunk.form == DumpFormat.SQL:
        check_wiki(chunk.source, SqlTable.of(chunk.source, chunk.head).wiki, wiki)
        found = list(sql_facts(chunk))
    elif chunk.form == DumpFormat.TABLE:
        found = chunk.records
    else:
        read = chunk.parse(lambda line: pages.pages(chunk, line))
        found = [PageFact(page.id, page.title, target=page.target) for page in read]
    return pa.Table.from_pylist([fact._asdict() for fact in found], PAGE_FACTS)


def check_wiki(source: str, found: str, wiki: str) -> None:
    """Refuse a file from another wiki, whose page numbers and titles would map our pages to the wrong entities."""
    if found and wiki and found != wiki:
        raise KpceError(f"{source} is from {found}, and the text is from {wiki} (corpus.wiki). Give one wiki's files.")


def sql_facts(chunk: Chunk) -> Iterator[PageFact]:
    table = SqlTable.of(chunk.source, chunk.head)
    return chunk.parse(lambda line: _from_sql(chunk.source, table, line.text))


def _from_sql(source: str, table: SqlTable, text: str) -> Iterator[PageFact]:
    if table.name not in ("page", "page_props", "redirect"):
        raise KpceError(f"{source} holds the table {table.name}. Titles come from page, page_props and redirect.")
    for row in table.rows(text):
        if row.get("page_namespace") == "0":
            yield PageFact(row["page_id"], title_key(row["page_title"].encode().decode()))
        elif row.get("pp_propname") == "wikibase_item":
            yield PageFact(row["pp_page"], entity=row["pp_value"].encode().decode())
        elif row.get("pp_propname") == "disambiguation":
            yield PageFact(row["pp_page"], is_ambiguous=True)
        elif row.get("rd_namespace") == "0" and {row.get("rd_fragment"), row.get("rd_interwiki")} <= {"", "NULL", None}:
            yield PageFact(row["rd_from"], target=title_key(row["rd_title"].encode().decode()))


def resolve(found: pa.Table, with_ids: bool) -> pa.Table:
    """Map each `title` to its `entity`. Without ids, an entity is its article's title, so only redirects are listed."""
    named = found.select(["page", "title"]).drop_null()
    titles = pc.coalesce(found["title"], _follow(found["page"], named["page"], named["title"]))
    ids, redirects = (pa.table({"title": titles, "entity": found[key]}).drop_null() for key in ("entity", "target"))
    targets = redirects["entity"]
    for _ in range(_REDIRECT_HOPS - 1):
        further = pc.coalesce(_follow(targets, redirects["title"], redirects["entity"]), targets)
        targets = pc.if_else(pc.is_in(targets, ids["title"]), targets, further)
    entities = _follow(targets, ids["title"], ids["entity"]) if with_ids else targets
    # Wikidata gives some redirects an item of their own, so ids go first.
    return pa.concat_tables([ids, pa.table({"title": redirects["title"], "entity": entities}).drop_null()])


def _follow(wanted: pa.ChunkedArray, keys: pa.ChunkedArray, values: pa.ChunkedArray) -> pa.ChunkedArray:
    return values.take(pc.index_in(wanted, keys))


@dataclass(frozen=True)
class Titles:
    lookup: Lookup
    values: pa.Array
    with_ids: bool

    @classmethod
    def of(cls, resolved: pa.Table, with_ids: bool) -> "Titles":
        return cls(Lookup.of(resolved["title"]), resolved["entity"].combine_chunks(), with_ids)

    def entities(self, titles: Sequence[str]) -> list[str | None]:
        return [
            (self.values[place].as_py() or None) if place >= 0 else None if self.with_ids else title
            for title, place in zip(titles, self.lookup.find(titles).tolist(), strict=True)
        ]
