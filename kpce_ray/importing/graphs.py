"""Statements from RDF, Wikidata's JSON and a wiki's SQL dumps."""

from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import unquote

import regex
from pyoxigraph import Literal, NamedNode, Quad

from kpce_ray.importing.articles import why_no_entity
from kpce_ray.importing.statements import RELATIONS, Field, Statement, page_id, wiki_name
from kpce_ray.tables.dumps import titles, wikidata
from kpce_ray.tables.dumps.chunks import Chunk
from kpce_ray.tables.dumps.rdf import RDF_TYPE, RDFS, from_triples
from kpce_ray.tables.dumps.sql import SqlTable

_ONTOLOGY = "http://dbpedia.org/ontology/"
_RESOURCE = regex.compile(r"https?://(?:([\w-]+)\.)?dbpedia\.org/resource/(.+)")
_TEXTS = {
    f"{_ONTOLOGY}abstract": (Field.ABSTRACT, 0),
    "http://dbpedia.org/property/abstract": (Field.ABSTRACT, 0),
    f"{RDFS}comment": (Field.ABSTRACT, -1),
    "http://schema.org/description": (Field.DESCRIPTION, 0),
    f"{RDFS}label": (Field.LABEL, 0),
    "http://www.w3.org/2004/02/skos/core#prefLabel": (Field.LABEL, -1),
    "http://www.w3.org/2004/02/skos/core#altLabel": (Field.ALIAS, 0),
}
_LINKS = {RDF_TYPE: Field.TYPE, f"{RDFS}subClassOf": Field.PARENT, "http://schema.org/about": Field.ITEM}
_LINKS |= {"http://www.w3.org/2002/07/owl#sameAs": Field.MERGED}
_LINKS |= {wikidata.DIRECT + name: field for name, field in RELATIONS.items()}
_NO_CONCEPTS = (
    "http://www.w3.org/",
    "http://wikiba.se/",
    "http://www.wikidata.org/prop/",
    "http://schema.org/Dataset",
    "http://schema.org/Article",
)
_SITELINK = regex.compile(r"https?://([\w-]+)\.wikipedia\.org/wiki/(.+)")
_PARTS = {wikidata.LABEL: Field.LABEL, "alias": Field.ALIAS, "description": Field.DESCRIPTION}
_CHINESE = "zh-hans", "zh-cn", "zh-hant"


def from_rdf(chunk: Chunk) -> list[Statement]:
    return from_triples(chunk, lambda triples: (it for triple in triples for it in _statements(triple)))


def _statements(triple: Quad) -> Iterator[Statement]:
    predicate, value = triple.predicate.value, triple.object
    if (predicate not in _TEXTS and predicate not in _LINKS) or not isinstance(triple.subject, NamedNode):
        return
    address = triple.subject.value
    subject, title = _subject(address)
    if isinstance(value, Literal) and predicate in _TEXTS and (text := value.value.strip()):
        field, rank = _TEXTS[predicate]
        field = Field.DESCRIPTION if field == Field.ABSTRACT and address.startswith(_ONTOLOGY) else field
        if title and field == Field.ABSTRACT:
            if reason := why_no_entity(title, text):
                yield Statement(subject, Field.ASIDE, reason, value.language)
                return
            yield Statement(subject, Field.ADDRESS, address, value.language)
            yield Statement(subject, Field.LABEL, title, value.language, -2)
        yield Statement(subject, field, text, value.language, rank)
    elif isinstance(value, NamedNode) and predicate in _LINKS and not value.value.startswith(_NO_CONCEPTS):
        if _LINKS[predicate] == Field.ITEM:
            if page := _SITELINK.fullmatch(address):
                yield Statement(
                    page_id(wiki_name(page[1]), unquote(page[2])), Field.ITEM, wikidata.short_id(value.value), page[1]
                )
        elif _LINKS[predicate] == Field.MERGED:  # owl:sameAs means a merge only between two Wikidata items.
            if wikidata.is_item(subject) and wikidata.is_item(target := wikidata.short_id(value.value)):
                yield Statement(subject, Field.MERGED, target)
        # DBpedia repeats each type in several other vocabularies.
        elif not (title or address.startswith(_ONTOLOGY)) or value.value.startswith(_ONTOLOGY):
            yield Statement(subject, _LINKS[predicate], wikidata.short_id(value.value))


@lru_cache(maxsize=1024)
def _subject(address: str) -> tuple[str, str | None]:
    """Return an address's subject id and title. A DBpedia resource takes its Wikipedia page's id, to join dumps."""
    if found := _RESOURCE.fullmatch(address):
        title = unquote(found[2]).replace("_", " ")
        return page_id(wiki_name(found[1] or "en"), title), title
    return wikidata.short_id(address), None


def from_wikidata(chunk: Chunk, language: str) -> Iterator[Statement]:
    languages, wiki = [language, wikidata.ANY_LANGUAGE, *(_CHINESE if language == "zh" else ())], wiki_name(language)
    for entity, key, value in wikidata.facts(
        chunk, [*RELATIONS, wiki, *(f"{a}@{b}" for a in _PARTS for b in languages)]
    ):
        part, _, spoken = key.partition("@")
        if key == wiki:
            yield Statement(page_id(wiki, value), Field.ITEM, entity)
        else:
            yield Statement(entity, _PARTS[part] if spoken else RELATIONS[key], value, spoken or None)


def from_sql(chunk: Chunk, language: str) -> Iterator[Statement]:
    wiki = SqlTable.of(chunk.source, chunk.head).wiki or wiki_name(language)
    for fact in titles.page_facts(chunk, wiki).to_pylist():
        if fact["title"]:
            yield Statement(page_id(wiki, fact["title"]), Field.PAGE, f"{wiki}#{fact['page']}")
        elif fact["entity"]:
            yield Statement(f"{wiki}#{fact['page']}", Field.ITEM, fact["entity"])
