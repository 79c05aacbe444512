"""Parses the triples of N-Triples, N-Quads and Turtle. RDF/XML arrives here as N-Triples."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

from pyoxigraph import Quad, RdfFormat, parse

from kpce_ray.tables.dumps.chunks import Chunk
from kpce_ray.tables.dumps.forms import DumpFormat
from kpce_ray.tables.dumps.rdfxml import RDF

Parsed = TypeVar("Parsed")

RDFS = "http://www.w3.org/2000/01/rdf-schema#"
RDF_TYPE = f"{RDF}type"


def from_triples(chunk: Chunk, convert: Callable[[Iterator[Quad]], Iterable[Parsed]]) -> list[Parsed]:
    with suppress(ValueError):  # Parse the whole chunk. Going record by record is slow, so it only locates faults.
        if not any(line.too_long for line in chunk.records):
            return list(convert(_parsed(chunk, "".join(line.text for line in chunk.records))))
    return list(chunk.parse(lambda line: convert(_parsed(chunk, line.text))))


def _parsed(chunk: Chunk, text: str) -> Iterator[Quad]:
    form = RdfFormat.TURTLE if chunk.form == DumpFormat.TURTLE else RdfFormat.N_QUADS
    try:
        # Wikidata's and DBpedia's own dumps have addresses that a strict parser refuses.
        yield from parse((chunk.head + text).encode(), form, lenient=True)
    except SyntaxError as error:
        raise ValueError(f"invalid {chunk.form}: {error.msg.partition(': ')[2]}") from None
