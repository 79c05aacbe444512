"""Turns RDF/XML into lines of N-Triples.

Expat reads the XML first, and pyoxigraph gets it without its DTD. pyoxigraph alone would expand entities without any
limit, take a file that is cut short for a whole one, and read only UTF-8.
"""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO, Any, NoReturn, cast
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from kpce_ray.errors import KpceError
from kpce_ray.tables.lines import MAX_RECORD_CHARS, TOO_LONG, Line

MAX_DEPTH = MAX_ENTITIES = 1000
CONVERT = "Save it as OBO, RDF/XML or Turtle, with Protégé or with `robot convert --input FILE --output FILE.ttl`."
RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_FED_BYTES, _SHORT_BYTES = 2**20, 2**12
_NAMED = "n"  # Goes before a blank node's own name, which tells it from pyoxigraph's hexadecimal ones.
_ANONYMOUS = re.compile(r"_:(?:(?<=^_:)[0-9a-f]+|[0-9a-f]+(?= \.$))")  # As a triple's subject, or as its object.


def xml_triples(name: str, lines: Iterator[Line], encoding: str) -> Iterator[tuple[int, Line]]:
    """Yield each triple with the line of its outermost element. Any fault is an error, as XML cannot be read past it.

    An element's first triple follows that line, at which reading could begin, and its other triples follow 0.
    """
    from pyoxigraph import RdfFormat, parse  # A bare GPU machine imports this module, and need not have it.

    xml, line, blanks = _PlainXml(name, lines, encoding), 0, dict[str, int]()

    def renamed(found: re.Match[str]) -> str:
        """pyoxigraph names an anonymous node at random, but a resumed job must give it the same name again."""
        return f"_:a{line}x{blanks.setdefault(found[0], len(blanks))}"

    try:
        triples: Any = parse(cast(IO[bytes], xml), RdfFormat.RDF_XML, lenient=True)
        for triple in triples:
            if opens := xml.line != line:
                line, blanks = xml.line, {}
            text = f"{triple} .\n"
            if "_:" in text:
                text = _ANONYMOUS.sub(renamed, text)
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
        self._has_ended = self._has_elements = self._is_between = False
        self._closing, self.line = "", 1
        # Lines that were read as UTF-8 give their own bytes back, so the XML's declaration can name the encoding.
        self._parser = parser = expat.ParserCreate(None if "utf-8" in codecs.lookup(encoding).name else "utf-8")
        if hasattr(parser, "SetReparseDeferralEnabled"):  # Newer expats defer at moments that vary from run to run.
            parser.SetReparseDeferralEnabled(False)
        parser.buffer_text = parser.specified_attributes = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler, parser.EntityDeclHandler = self._characters, self._declare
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
        held, self._has_elements = bytearray(), False
        for number, text in self._lines:
            if len(text) > MAX_RECORD_CHARS:
                raise ValueError(f"at line {number}, {TOO_LONG}")
            if self._is_between:
                self.line, self._is_between = number, text.isspace()
            held += text.encode(errors="surrogateescape")
            if not self._fed and text.lstrip().startswith("<?xml"):  # Nothing may precede a declaration.
                held = held.lstrip()
            if len(held) < _FED_BYTES and (text.isspace() or (self._depth > 1 and self._closing not in text)):
                continue
            # Expat scans an unfinished tag or comment again at each call, so a long one must double between calls.
            if len(held) + _SHORT_BYTES >= self._unfinished:
                self._parser.Parse(held, False)
                self._fed, held = self._fed + len(held), bytearray()
                self._unfinished = self._fed - max(self._parser.CurrentByteIndex, 0)
                self._is_between = self._depth == 1 and self._unfinished <= 1  # It holds back a carriage return too.
                if (self._is_between and self._has_elements) or self._text.tell() >= _FED_BYTES:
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
        if self._depth == 2:
            self._closing, self._has_elements = f"</{tag}", True
        self._text.write(f"<{tag}")
        for key, value in attributes.items():
            self._text.write(f" {key}={quoteattr(_NAMED * key.endswith(':nodeID') + value)}")
        self._text.write(">")

    def _characters(self, text: str) -> None:
        self._text.write(text if text.isspace() else escape(text))

    def _end(self, tag: str) -> None:
        self._depth -= 1
        self._text.write(f"</{tag}>")

    def _declare(self, *_: object) -> None:
        self._entities += 1
        if self._entities > MAX_ENTITIES:
            raise ValueError(f"it declares more than {MAX_ENTITIES:,} XML entities")

    def _refuse_outside(self, *_: object) -> NoReturn:
        raise ValueError("it needs an external DTD or entity, and kpce fetches none. Declare the entities in the file")
