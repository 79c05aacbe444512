"""Reads ontologies in the calling process, into the classes that an import of them would hold."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

import pyarrow as pa

from kpce_ray.errors import KpceError
from kpce_ray.tables.dumps.chunks import Chunk
from kpce_ray.tables.dumps.forms import DumpFormat
from kpce_ray.tables.dumps.rdf import from_triples
from kpce_ray.tables.dumps.statements import STATEMENTS, Field, Statement, main_language, row_in
from kpce_ray.tables.dumps.subjects import Subjects
from kpce_ray.tables.dumps.wikidata import ANY_LANGUAGE
from kpce_ray.tables.hierarchy import Class
from kpce_ray.tables.ontologies.obo import of_stanza
from kpce_ray.tables.ontologies.vocabulary import of_triple
from kpce_ray.tables.scratch import scratch, table_of

FORMS = DumpFormat.OBO, DumpFormat.RDF_XML, DumpFormat.TURTLE, DumpFormat.TRIPLES


def from_obo(chunk: Chunk) -> Iterator[Statement]:
    return chunk.parse(partial(of_stanza, head=chunk.head))


def terms_language(statements: Iterable[Statement], field: Field) -> str | None:
    """The language of a field's texts. It is English unless another has more than twice as many."""
    counts = Counter(
        main_language(it.language or ANY_LANGUAGE).replace(ANY_LANGUAGE, "en") for it in statements if it.field == field
    )
    return max(counts, key=lambda it: (counts[it] * (2 if it == "en" else 1), it == "en"), default=None)


def ontology_classes(chunks: Iterable[Chunk], language: str | None) -> Iterator[Class]:
    """With no `language`, the first labels decide it. A record that cannot be read is an error."""
    with scratch() as db:
        db.load("statements", STATEMENTS, _tables(chunks, language and language.lower()))
        if not db.count("statements WHERE field = 'term'"):
            raise KpceError(
                "The file of classes has no owl:Class, rdfs:Class, skos:Concept, rdfs:subClassOf or [Term]. "
                "If it is a dump of a graph, run `kpce import` on it, and give the import's folder."
            )
        yield from Subjects(db).classes()


def _tables(chunks: Iterable[Chunk], language: str | None) -> Iterator[pa.Table]:
    for chunk in chunks:
        found = _statements(chunk)
        chunk.check()
        language = language or terms_language(found, Field.LABEL)
        yield table_of([row for it in found if (row := row_in(language or "en", it, chunk.source))], STATEMENTS)


def _statements(chunk: Chunk) -> list[Statement]:
    if chunk.form == DumpFormat.OBO:
        return list(from_obo(chunk))
    file = chunk.file
    return from_triples(chunk, lambda triples: (it for triple in triples for it in of_triple(triple, file)))
