"""Statements from RDF, Wikidata's JSON and a wiki's SQL dumps."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import unquote

import regex
from pyoxigraph import NamedNode, Quad

from kpce_ray.importing.kinds import seems_ambiguous, why_no_entity
from kpce_ray.tables.dumps import titles, wikidata
from kpce_ray.tables.dumps.chunks import Chunk
from kpce_ray.tables.dumps.rdf import from_triples
from kpce_ray.tables.dumps.sieve import TripleFilter
from kpce_ray.tables.dumps.sql import SqlTable
from kpce_ray.tables.dumps.statements import RELATIONS, Field, Statement, main_language, page_id, wiki_name
from kpce_ray.tables.ontologies import vocabulary
from kpce_ray.tables.ontologies.addresses import id_of

_RESOURCE = regex.compile(r"https?://(?:([\w-]+)\.)?dbpedia\.org/resource/(.+)")
_LINKS = {"http://schema.org/about": Field.ITEM, f"{vocabulary.OWL}sameAs": Field.MERGED}
_LINKS |= {wikidata.DIRECT + name: field for name, field in RELATIONS.items()}
_SITELINK = regex.compile(r"https?://([\w-]+)\.wikipedia\.org/wiki/(.+)")
_PARTS = {wikidata.LABEL: Field.LABEL, "alias": Field.ALIAS, "description": Field.DESCRIPTION}
_CHINESE = "zh-hans", "zh-cn", "zh-hant"


def sieve_for(language: str) -> TripleFilter:
    return TripleFilter([*vocabulary.PREDICATES, *_LINKS], [language, wikidata.ANY_LANGUAGE])


def from_rdf(chunk: Chunk) -> list[Statement]:
    file = chunk.file
    return from_triples(chunk, lambda triples: (it for triple in triples for it in _statements(triple, file)))


def _statements(triple: Quad, file: str) -> Iterable[Statement]:
    subject, predicate, value = triple.subject, triple.predicate.value, triple.object
    if predicate in vocabulary.PREDICATES:
        found = vocabulary.of_triple(triple, file)
        if isinstance(subject, NamedNode) and (page := _page(subject.value)):
            return _of_resource(subject.value, *page, found)
        return found
    if predicate in _LINKS and isinstance(subject, NamedNode) and isinstance(value, NamedNode):
        return _of_wikidata(subject.value, _LINKS[predicate], value.value)
    return ()


def _of_resource(address: str, subject: str, title: str, found: Iterable[Statement]) -> Iterator[Statement]:
    """Move a DBpedia resource's statements to its page. Its types count only in DBpedia's own vocabulary."""
    for _, field, value, language, rank, _ in found:
        if field == Field.ABSTRACT:
            words = main_language(language or subject.partition("wiki:")[0])
            if reason := why_no_entity(title, value, language=words):
                yield Statement(subject, Field.ASIDE, reason, language)
                continue
            yield Statement(subject, Field.ADDRESS, address, language)
            yield Statement(subject, Field.LABEL, title, language, -2)
            if seems_ambiguous(value, language=words):
                yield Statement(subject, Field.DOUBTED, "yes", language)
        is_link = field in (Field.TYPE, Field.PARENT) and value.startswith(vocabulary.DBPEDIA)
        if is_link or field in (Field.ABSTRACT, Field.DESCRIPTION, Field.LABEL, Field.ALIAS):
            yield Statement(subject, field, value, language, rank)


def _of_wikidata(address: str, field: Field, target: str) -> Iterator[Statement]:
    subject, value = id_of(address), id_of(target)
    if field == Field.ITEM:
        if page := _SITELINK.fullmatch(address):
            yield Statement(page_id(wiki_name(page[1]), unquote(page[2])), field, value, page[1])
    elif field == Field.MERGED:  # owl:sameAs means a merge only between two Wikidata items.
        if wikidata.is_item(subject) and wikidata.is_item(value):
            yield Statement(subject, field, value)
    elif not (target.startswith(vocabulary.NO_TYPES) or address.startswith(vocabulary.DBPEDIA) or _page(address)):
        yield Statement(subject, field, value)


@lru_cache(maxsize=1024)
def _page(address: str) -> tuple[str, str] | None:
    """The id and title of a DBpedia resource's Wikipedia page. The resource takes that id, to join other dumps."""
    if not (found := _RESOURCE.fullmatch(address)):
        return None
    title = unquote(found[2]).replace("_", " ")
    return page_id(wiki_name(found[1] or "en"), title), title


def from_wikidata(chunk: Chunk, language: str, wikis: Iterable[str] = ()) -> Iterator[Statement]:
    """Take the sitelinks of the language's Wikipedia, and of any other `wikis`."""
    languages = [language, wikidata.ANY_LANGUAGE, *(_CHINESE if language == "zh" else ())]
    sites = sorted({wiki_name(language), *wikis})
    for entity, key, value in wikidata.facts(
        chunk, [*RELATIONS, *sites, *(f"{a}@{b}" for a in _PARTS for b in languages)]
    ):
        part, _, spoken = key.partition("@")
        if key in sites:
            yield Statement(page_id(key, value), Field.ITEM, entity)
        else:
            yield Statement(entity, _PARTS[part] if spoken else RELATIONS[key], value, spoken or None)


def from_sql(chunk: Chunk, language: str) -> Iterator[Statement]:
    wiki = SqlTable.of(chunk.source, chunk.head).wiki or wiki_name(language)
    for fact in titles.sql_facts(chunk):
        if fact.title:
            yield Statement(page_id(wiki, fact.title), Field.PAGE, f"{wiki}#{fact.page}")
        elif fact.entity:
            yield Statement(f"{wiki}#{fact.page}", Field.ITEM, fact.entity)
        elif fact.is_ambiguous:
            yield Statement(f"{wiki}#{fact.page}", Field.AMBIGUOUS, "yes")
