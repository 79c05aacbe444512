"""Parses OBO's stanzas into the statements that the same ontology gives as OWL."""

import io
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from urllib.parse import quote

import fastobo
import regex

from kpce_ray.tables.dumps.rdf import RDF_TYPE
from kpce_ray.tables.dumps.statements import Statement
from kpce_ray.tables.lines import Line
from kpce_ray.tables.ontologies import vocabulary
from kpce_ray.tables.ontologies.addresses import OBO, OBO_ADDRESS, id_of
from kpce_ray.tables.ontologies.vocabulary import of_link, of_text

_CLAUSE = regex.compile(r"([\w-]++)\s*+:\s*+(.*)")
_QUOTED = regex.compile(r'("(?:[^"\\]|\\.)*+")\s*+(\w*)')
_ENDING = regex.compile(r"(?<!\\)(\{\s*+[\w:-]++=|!).*")
_SAME_TAGS = {"instance_of": "is_a", "exact_synonym": "synonym"}
_TAGS = "id name def comment synonym is_a intersection_of alt_id is_obsolete replaced_by".split()
_NO_TERMS = "[typedef]", "[annotation]"


def of_stanza(stanza: Line, head: str) -> Iterator[Statement]:
    """The statements of a [Term] or an [Instance]. `head` has the header's `ontology` and `idspace` lines."""
    first, *lines = (line.strip() for line in regex.split(r"\r\n?|\n", stanza.text.strip()))
    if (kind := first.partition("!")[0].strip().lower()) in _NO_TERMS:
        return
    if kind not in ("[term]", "[instance]"):
        raise ValueError(f"invalid OBO: {first[:40]!r} is not [Term], [Instance] or [Typedef]")
    frame = _parsed(sorted(filter(None, map(_plain, lines)), key=lambda line: not line.startswith("id:")))
    address = _address(frame.id, head)
    if kind == "[term]":
        yield from of_link(address, RDF_TYPE, vocabulary.CLASS)
    for clause in frame:
        yield from (it._replace(line=stanza.number) for it in _said(address, clause, head, kind == "[term]"))


def _said(address: str, clause: Any, head: str, is_term: bool) -> Iterator[Statement]:
    match clause.raw_tag():
        case "name":
            yield from of_text(address, vocabulary.LABEL, clause.name)
        case "def":
            yield from of_text(address, vocabulary.DEFINITION, clause.definition)
        case "comment":
            yield from of_text(address, vocabulary.COMMENT, clause.comment)
        case "synonym":
            yield from of_text(address, vocabulary.SYNONYM, clause.synonym.desc)
        case "is_obsolete":
            yield from of_text(address, vocabulary.DEPRECATED, str(clause.obsolete))
        case "alt_id":
            yield from of_link(address, vocabulary.ALT_ID, _address(clause.alt_id, head))
        case "replaced_by":
            yield from of_link(address, vocabulary.REPLACED_BY, _address(clause.term, head))
        case tag if tag == "is_a" or clause.typedef is None:  # An intersection's member with no relation is its genus.
            yield from of_link(address, vocabulary.SUBCLASS if is_term else RDF_TYPE, _address(clause.term, head))


def _plain(line: str) -> str | None:
    """A line in OBO 1.4, or None if it is not needed.

    fastobo refuses the references, qualifiers and private tags that older files have, so those are left off.
    """
    if not (found := _CLAUSE.fullmatch(line)):
        return None if line.startswith("!") else line
    given, value = found[1].lower(), found[2]
    if (tag := _SAME_TAGS.get(given, given)) not in _TAGS:
        return None
    if tag in ("def", "synonym") and (quoted := _QUOTED.match(value)):
        if tag == "def":
            return f"def: {quoted[1]} []"
        return f"synonym: {quoted[1]} EXACT []" if given != tag or quoted[2].upper() == "EXACT" else None
    value = regex.sub(r"(?<!\\)\{", r"\\{", _ENDING.sub("", value).strip())
    return f"{tag}: {value.lower() if tag == 'is_obsolete' else value}" if value else None


def _parsed(lines: list[str]) -> Any:
    try:
        return next(fastobo.iter(io.BytesIO("\n".join(["[Term]", *lines, ""]).encode()), threads=1))
    except SyntaxError as error:
        if not lines or not lines[0].startswith("id:"):
            raise ValueError("invalid OBO: the stanza has no id") from None
        raise ValueError(f"invalid OBO at {(error.text or '').strip()[:80]!r}") from None


def _address(identifier: Any, head: str) -> str:
    """Expand an id by OBO's rules."""
    spaces = _id_spaces(head)
    if isinstance(identifier, fastobo.id.Url):
        return str(identifier)
    if isinstance(identifier, fastobo.id.UnprefixedIdent):
        return spaces[""] + quote(identifier.unescaped) if "" in spaces else identifier.unescaped
    prefix, local = identifier.prefix, quote(identifier.local, safe="/:")
    if prefix in spaces:
        return spaces[prefix] + local
    address = f"{OBO}{quote(prefix)}_{local}"
    is_usual = OBO_ADDRESS.fullmatch(address) and id_of(address) == f"{prefix}:{local}"
    return address if is_usual else f"{OBO}{quote(prefix)}_#{local}"


@lru_cache(maxsize=1)
def _id_spaces(head: str) -> dict[str, str]:
    """The address that each prefix stands for. The empty prefix is for ids that have none."""
    spaces = {"owl": vocabulary.OWL, "urn": "urn:"}
    spaces |= dict(regex.findall(r"(?im)^\s*idspace:\s*(\S+)\s+(\w+://\S+)", head))
    if named := regex.search(r"(?im)^\s*ontology:[ \t]*(\S+)", head):
        spaces[""] = f"{'' if '://' in named[1] else OBO}{named[1]}#"
    return spaces
