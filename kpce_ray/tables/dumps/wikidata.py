"""Wikidata's statements, labels and sitelinks, from its JSON and its truthy N-Triples."""

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from types import GenericAlias
from typing import Any, NamedTuple, TypedDict, cast

import msgspec
import regex
from pydantic_core import from_json
from pyoxigraph import Literal, Quad

from kpce_ray.tables.dumps.chunks import Chunk
from kpce_ray.tables.dumps.forms import DumpFormat
from kpce_ray.tables.dumps.rdf import RDFS, from_triples
from kpce_ray.tables.dumps.sieve import TripleFilter

LABEL = "label"
ANY_LANGUAGE = "mul"

_ENTITY = regex.compile(r"<?https?://www\.wikidata\.org/(?:entity|wiki|prop/direct)/([A-Z]\d+)>?")
DIRECT = "http://www.wikidata.org/prop/direct/"
_RDFS_LABEL = f"{RDFS}label"
_TEXTS = {LABEL: "labels", "alias": "aliases", "description": "descriptions"}


class Fact(NamedTuple):
    """`key` is a property such as `P31`, a wiki such as `enwiki`, or a text and its language, such as `alias@en`."""

    entity: str
    key: str
    value: str


def label_key(language: str) -> str:
    return f"{LABEL}@{language}"


def is_item(name: str) -> bool:
    return name.startswith("Q") and name[1:].isdigit()


def short_id(entity: str) -> str:
    """Shorten a Wikidata address to its id, such as `Q5`. Return any other string unchanged."""
    return match[1] if "wikidata.org" in entity and (match := _ENTITY.fullmatch(entity)) else entity


def facts(chunk: Chunk, keys: Collection[str]) -> list[Fact]:
    """Return the chunk's facts for `keys`, skipping deprecated statements and those whose value is not an item."""
    if chunk.form == DumpFormat.WIKIDATA:
        decoder = _decoder(frozenset(keys))
        return list(chunk.parse(lambda line: _from_json(line.text, keys, decoder)))
    return from_triples(chunk, lambda triples: _from_triples(triples, keys))


def json_of(text: str) -> Any:
    try:
        return from_json(text.encode())
    except UnicodeError:
        raise
    except ValueError as error:
        raise ValueError(f"invalid JSON: {error}") from None


def json_objects(text: str) -> list[Any]:
    """Parse the objects on one line of a JSON array, ignoring the array's brackets and a trailing comma."""
    return json_of(_as_array(text))


def _as_array(text: str) -> str:
    return f"[{text.strip().removeprefix('[').removesuffix(']').removesuffix(',')}]"


def sieve_for(keys: Collection[str]) -> TripleFilter:
    """The sieve that keeps the triples from which `facts` takes these keys."""
    return TripleFilter(
        [_RDFS_LABEL, *(DIRECT + key for key in keys)], [key.partition("@")[2] for key in keys if "@" in key]
    )


@cache
def _decoder(keys: frozenset[str]) -> msgspec.json.Decoder:
    """A decoder that builds only the few fields of an item which hold these keys, and skips the rest."""

    def only(fields: dict[str, Any]) -> Any:
        return cast(Any, TypedDict)("Fields", fields, total=False)

    statements: Any = GenericAlias(list, only({"rank": Any, "mainsnak": Any}))
    parts = {"claims": dict.fromkeys(keys, statements), "sitelinks": dict.fromkeys(keys, Any)}
    parts |= {part: {key.partition("@")[2]: Any for key in keys} for part in _TEXTS.values()}
    # Old dumps write an empty list for an empty object.
    item = only({"id": Any} | {part: only(fields) | list | None for part, fields in parts.items()})
    return msgspec.json.Decoder(GenericAlias(list, item))


def _from_json(text: str, keys: Collection[str], decoder: msgspec.json.Decoder) -> Iterator[Fact]:
    try:
        for entity in decoder.decode(_as_array(text).encode()):
            claims, sitelinks = (entity.get(part) or {} for part in ("claims", "sitelinks"))
            subject = entity["id"].strip()
            for key in keys:
                for statement in claims.get(key, ()):
                    if statement.get("rank") != "deprecated" and statement["mainsnak"]["snaktype"] == "value":
                        value = statement["mainsnak"]["datavalue"]["value"]
                        yield Fact(subject, key, (value.get("id") or f"Q{value['numeric-id']}").strip())
                part, _, language = key.partition("@")
                texts = (entity.get(_TEXTS[part]) or {}).get(language, []) if language else []
                for found in texts if isinstance(texts, list) else [texts]:
                    yield Fact(subject, key, found["value"].strip())
                if sitelink := sitelinks.get(key):
                    yield Fact(subject, key, sitelink["title"].strip())
    except (KeyError, TypeError, AttributeError, msgspec.ValidationError) as error:
        raise ValueError(f"not a Wikidata entity: {error!r}") from None
    except msgspec.DecodeError as error:
        raise ValueError(f"invalid JSON: {error}") from None


def _from_triples(triples: Iterable[Quad], keys: Collection[str]) -> Iterator[Fact]:
    properties = {DIRECT + key: key for key in keys}
    for triple in triples:
        predicate, value = triple.predicate.value, triple.object
        if predicate == _RDFS_LABEL and isinstance(value, Literal):
            if (key := label_key(value.language or ANY_LANGUAGE)) in keys:
                yield Fact(short_id(str(triple.subject)), key, value.value)
        elif predicate in properties and (item := _ENTITY.fullmatch(str(value))):
            yield Fact(short_id(str(triple.subject)), properties[predicate], item[1])
