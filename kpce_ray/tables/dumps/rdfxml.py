"""Turns RDF/XML into lines of N-Triples.

Expat reads the XML first, and pyoxigraph gets it without its DTD. pyoxigraph alone would expand entities without any
limit, take a file that is cut short for a whole one, and read only UTF-8.
"""

import codecs
import io
from collections.abc import Iterator
from typing import IO, Any, NoReturn, cast
from xml.parsers import expat
from xml.sax.saxutils import XMLGenerator

from kpce_ray.errors import KpceError
from kpce_ray.tables.lines import TOO_LONG, Line

MAX_DEPTH = MAX_ENTITIES = 1000
CONVERT = "Save it as OBO, RDF/XML or Turtle, with Protégé or with `robot convert --input FILE --output FILE.ttl`."
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_FED_BYTES, _SHORT_BYTES = 2**20, 2**12
_NAMED = "n"  # Goes before a blank node's own name. pyoxigraph's names are hexadecimal.


def xml_triples(name: str, lines: Iterator[Line], encoding: str) -> Iterator[tuple[int, Line]]:
    """Yield each triple with the line of its outermost element. Any fault is an error, as XML cannot be read past it.

    An element's first triple follows that line, at which reading could begin, and its other triples follow 0.
    """
    from pyoxigraph import BlankNode, RdfFormat, parse  # A bare GPU machine imports this module, and need not have it.

    xml, line, blanks = _PlainXml(name, lines, encoding), 0, dict[str, int]()

    try:
        triples: Any = parse(cast(IO[bytes], xml), RdfFormat.RDF_XML, lenient=True)
        for triple in triples:
            if opens := xml.line != line:
                line, blanks = xml.line, {}
            text = f"{triple} .\n"
            # pyoxigraph names an anonymous node at random, but a resumed job must give it the same name again.
            for term in (triple.subject, triple.object) if "_:" in text else ():
                if isinstance(term, BlankNode) and not term.value.startswith(_NAMED):
                    text = text.replace(str(term), f"_:a{line}x{blanks.setdefault(term.value, len(blanks))}")
            yield line * opens, Line(line, text)
    except (SyntaxError, expat.ExpatError, ValueError, LookupError) as error:
        cause = "its XML entities expand to over 100 times its size" if "amplification" in str(error) else error
        advice = " If it is UTF-16, set input.encoding=utf-16." if "declaration is incorrect" in str(error) else ""
        raise KpceError(f"Cannot read {name} as RDF/XML: {cause}.{advice}") from None


class _PlainXml(io.RawIOBase):
    """A stream of well-formed XML in UTF-8, with its entities expanded.

    A read stops where a line ends between two outermost elements. So the triples that pyoxigraph gives are from the
    elements that begin on `line`.
    """

    def __init__(self, name: str, lines: Iterator[Line], encoding: str) -> None:
        self._name, self._lines, self._text, self._ready = name, lines, io.StringIO(), io.BytesIO()
        self._depth = self._entities = self._fed = self._unfinished = 0
        self._has_ended, self._is_between, self.line = False, False, 1
        self._writer = XMLGenerator(self._text, "utf-8")
        # Lines that were read as UTF-8 give their own bytes back, so the XML's declaration can name the encoding.
        self._parser = parser = expat.ParserCreate(None if "utf-8" in codecs.lookup(encoding).name else "utf-8")
        if hasattr(parser, "SetReparseDeferralEnabled"):  # Newer expats defer at moments that vary from run to run.
            parser.SetReparseDeferralEnabled(False)
        parser.buffer_text = parser.specified_attributes = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.EntityDeclHandler = self._writer.characters, self._declare
        parser.ExternalEntityRefHandler = parser.NotStandaloneHandler = self._refuse_outside

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (size := self._ready.readinto(buffer)) and not self._has_ended:
            self._feed()
            self._ready = io.BytesIO(self._text.getvalue().encode())
            self._text.seek(0)
            self._text.truncate()
        return size

    def _feed(self) -> None:
        most, held = self._fed + _FED_BYTES, bytearray()
        for line in self._lines:
            if line.too_long:
                raise ValueError(f"at line {line.number}, {TOO_LONG}")
            self.line, self._is_between = line.number if self._is_between else self.line, False
            content = line.text.encode(errors="surrogateescape")
            held += content if self._fed or held else content.lstrip()  # Nothing may precede a declaration.
            # Expat scans an unfinished tag or comment again at each call, so a long one must double between calls.
            if len(held) + _SHORT_BYTES >= self._unfinished:
                self._parser.Parse(held, False)
                self._fed, held = self._fed + len(held), bytearray()
                self._unfinished = self._fed - max(self._parser.CurrentByteIndex, 0)
                self._is_between = self._depth == 1 and self._unfinished <= 1  # It holds back a carriage return too.
                if self._is_between or self._fed >= most:
                    return
        self._has_ended = True
        self._parser.Parse(held, True)

    def _start(self, tag: str, attributes: Any) -> None:
        if not self._depth and tag.rpartition(":")[2] != "RDF":
            if tag.rpartition(":")[2] == "Ontology" and "rdf:about" not in attributes:
                raise KpceError(f"{self._name} is OWL/XML, which kpce does not read. {CONVERT}")
            if RDF not in attributes.values():
                raise KpceError(f"{self._name} is XML of an unknown format: its root is <{tag[:40]}>, not <rdf:RDF>.")
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise ValueError(f"its elements are nested more than {MAX_DEPTH:,} deep")
        attributes |= {key: _NAMED + value for key, value in attributes.items() if key.endswith(":nodeID")}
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
