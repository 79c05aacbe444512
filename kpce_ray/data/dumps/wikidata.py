"""Wikidata's statements, labels and sitelinks, from its JSON and its truthy N-Triples."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import pyoxigraph
import regex
from pydantic_core import from_json

from kpce_ray.data.dumps.chunks import Chunk
from kpce_ray.data.dumps.forms import Form

LABEL = "label"
ANY_LANGUAGE = "mul"

_ENTITY = regex.compile(r"<?https?://www\.wikidata\.org/(?:entity|wiki|prop/direct)/([A-Z]\d+)>?")
_DIRECT = "http://www.wikidata.org/prop/direct/"
_RDFS_LABEL = "http://www.w3.org/2000/01/rdf-schema#label"


class Fact(NamedTuple):
    """`key` is a property such as `P31`, a wiki such as `enwiki`, or `label@` and a language."""

    entity: str
    key: str
    value: str


def label_key(language: str) -> str:
    return f"{LABEL}@{language}"


def is_item(name: str) -> bool:
    return name.startswith("Q") and name[1:].isdigit()


def short_id(entity: str) -> str:
    """`Q5` for its address, and anything else as it is."""
    return match[1] if "wikidata.org" in entity and (match := _ENTITY.fullmatch(entity)) else entity


def facts(chunk: Chunk, keys: Collection[str]) -> list[Fact]:
    """The chunk's facts under some keys. Deprecated statements, and those with no item as their value, are none."""
    if chunk.form == Form.WIKIDATA:
        return list(chunk.parse(lambda line: _from_json(line.text, keys)))
    with suppress(ValueError):  # Line by line is much slower, so it is only for finding what is wrong.
        return list(_from_triples("".join(line.text for line in chunk.records), keys))
    return list(chunk.parse(lambda line: _from_triples(line.text, keys)))


def json_of(text: str) -> Any:
    try:
        return from_json(text.encode())
    except UnicodeError:
        raise
    except ValueError as error:
        raise ValueError(f"invalid JSON: {error}") from None


def _from_json(text: str, keys: Collection[str]) -> Iterator[Fact]:
    try:
        for entity in json_of(f"[{text.strip().removeprefix('[').removesuffix(']').removesuffix(',')}]"):
            # Old dumps write an empty list for an empty object.
            claims, labels, sitelinks = (entity.get(part) or {} for part in ("claims", "labels", "sitelinks"))
            subject = entity["id"].strip()
            for key in keys:
                for statement in claims.get(key, ()):
                    if statement.get("rank") != "deprecated" and statement["mainsnak"]["snaktype"] == "value":
                        value = statement["mainsnak"]["datavalue"]["value"]
                        yield Fact(subject, key, (value.get("id") or f"Q{value['numeric-id']}").strip())
                if label := labels.get(key.removeprefix(f"{LABEL}@")):
                    yield Fact(subject, key, label["value"].strip())
                if sitelink := sitelinks.get(key):
                    yield Fact(subject, key, sitelink["title"].strip())
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"not a Wikidata entity: {error!r}") from None


def _from_triples(text: str, keys: Collection[str]) -> Iterator[Fact]:
    properties = {_DIRECT + key: key for key in keys}
    try:
        # Wikidata's own dumps have addresses that a strict parser refuses.
        for triple in pyoxigraph.parse(text.encode(), pyoxigraph.RdfFormat.N_TRIPLES, lenient=True):
            predicate, value = triple.predicate.value, triple.object
            if predicate == _RDFS_LABEL and isinstance(value, pyoxigraph.Literal):
                if (key := label_key(value.language or ANY_LANGUAGE)) in keys:
                    yield Fact(short_id(str(triple.subject)), key, value.value)
            elif predicate in properties and (item := _ENTITY.fullmatch(str(value))):
                yield Fact(short_id(str(triple.subject)), properties[predicate], item[1])
    except SyntaxError as error:
        raise ValueError(f"invalid N-Triples: {error.msg.partition(': ')[2]}") from None
