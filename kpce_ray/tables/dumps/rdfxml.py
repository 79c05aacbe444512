"""Turns RDF/XML into lines of N-Triples.

Expat reads the XML first, and pyoxigraph gets it without its DTD. pyoxigraph alone would expand entities without any
limit, take a file that is cut short for a whole one, and read only UTF-8.
"""

import codecs
import io
from collections.abc import Iterator
from typing import Any, NoReturn
from xml.parsers import expat
from xml.sax.saxutils import XMLGenerator

from kpce_ray.errors import KpceError
from kpce_ray.tables.lines import TOO_LONG, Line

MAX_DEPTH = MAX_ENTITIES = 1000
CONVERT = "Save it as OBO, RDF/XML or Turtle, with Protégé or with `robot convert --input FILE --output FILE.ttl`."
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_FED_BYTES = 2**20


def xml_triples(name: str, lines: Iterator[Line], encoding: str) -> Iterator[Line]:
    """Yield each triple with its number. XML cannot be read on after a fault, so any fault is an error."""
    from pyoxigraph import RdfFormat, parse  # A bare GPU machine imports this module, and need not have it.

    try:
        triples: Any = parse(io.BufferedReader(_PlainXml(name, lines, encoding)), RdfFormat.RDF_XML, lenient=True)
        yield from (Line(number, f"{triple} .\n") for number, triple in enumerate(triples, 1))
    except (SyntaxError, expat.ExpatError, ValueError, LookupError) as error:
        cause = "its XML entities expand to over 100 times its size" if "amplification" in str(error) else error
        advice = " If it is UTF-16, set input.encoding=utf-16." if "declaration is incorrect" in str(error) else ""
        raise KpceError(f"Cannot read {name} as RDF/XML: {cause}.{advice}") from None


class _PlainXml(io.RawIOBase):
    """A stream of well-formed XML in UTF-8, with its entities expanded."""

    def __init__(self, name: str, lines: Iterator[Line], encoding: str) -> None:
        self._name, self._lines, self._text, self._ready = name, lines, io.StringIO(), io.BytesIO()
        self._depth = self._entities = 0
        self._has_ended = False
        self._writer = XMLGenerator(self._text, "utf-8")
        # Lines that were read as UTF-8 give their own bytes back, so the XML's declaration can name the encoding.
        self._parser = parser = expat.ParserCreate(None if "utf-8" in codecs.lookup(encoding).name else "utf-8")
        parser.buffer_text = parser.specified_attributes = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.EntityDeclHandler = self._writer.characters, self._declare
        parser.ExternalEntityRefHandler = parser.NotStandaloneHandler = self._refuse_outside

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (size := self._ready.readinto(buffer)) and not self._has_ended:
            content = self._more()
            self._has_ended = not content
            self._parser.Parse(content, self._has_ended)
            self._ready = io.BytesIO(self._text.getvalue().encode())
            self._text.seek(0)
            self._text.truncate()
        return size

    def _more(self) -> bytes:
        content, is_first = bytearray(), self._parser.CurrentByteIndex < 0
        while len(content) < _FED_BYTES and (line := next(self._lines, None)):
            if line.too_long:
                raise ValueError(f"at line {line.number}, {TOO_LONG}")
            content += line.text.encode(errors="surrogateescape")
        return bytes(content.lstrip() if is_first and content.lstrip().startswith(b"<?xml") else content)

    def _start(self, tag: str, attributes: Any) -> None:
        if not self._depth and tag.rpartition(":")[2] != "RDF":
            if tag.rpartition(":")[2] == "Ontology" and "rdf:about" not in attributes:
                raise KpceError(f"{self._name} is OWL/XML, which kpce does not read. {CONVERT}")
            if RDF not in attributes.values():
                raise KpceError(f"{self._name} is XML of an unknown format: its root is <{tag[:40]}>, not <rdf:RDF>.")
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise ValueError(f"its elements are nested more than {MAX_DEPTH:,} deep")
        self._writer.startElement(tag, attributes)

    def _end(self, tag: str) -> None:
        self._depth -= 1
        self._writer.endElement(tag)

    def _declare(self, *_: object) -> None:
        self._entities += 1
        if self._entities > MAX_ENTITIES:
            raise ValueError(f"it declares more than {MAX_ENTITIES:,} XML entities")

    def _refuse_outside(self, *_: object) -> NoReturn:
        raise ValueError("it needs an external DTD or entity, and kpce fetches none. Declare the entities in the file")
