"""The ids of terms and their addresses. `DOID:4` is short for `http://purl.obolibrary.org/obo/DOID_4`."""

import re
from collections.abc import Collection
from functools import cache
from urllib.parse import unquote

import regex

from kpce_ray.tables.dumps.wikidata import is_item, short_id

OBO = "http://purl.obolibrary.org/obo/"
_PREFIX, _LOCAL = r"([A-Za-z][A-Za-z0-9_]{0,63})", r"([A-Za-z0-9.-]+)"
OBO_ADDRESS = re.compile(f"{re.escape(OBO)}{_PREFIX}_{_LOCAL}")
_CURIE = re.compile(f"{_PREFIX}:{_LOCAL}")


def id_of(address: str) -> str:
    """Shorten an address of Wikidata or of an OBO ontology to its id. Any other address is its own id."""
    return f"{found[1]}:{found[2]}" if (found := OBO_ADDRESS.fullmatch(address)) else short_id(address)


def obo_address(identifier: str, own_prefixes: Collection[str] = ()) -> str | None:
    """The address of an id whose prefix is one of `own_prefixes`, or is the OBO Foundry's and comes with a number."""
    if not (found := _CURIE.fullmatch(identifier)):
        return None
    prefix, local = found.groups()
    is_term = prefix in own_prefixes or (any(map(str.isdigit, local)) and prefix in _foundry_prefixes())
    return f"{OBO}{prefix}_{local}" if is_term else None


def local_name(address: str) -> str:
    """The end of an address, in words: `.../ontology/MusicalWork` gives `musical work`."""
    name = unquote(regex.split("[/#]" if regex.search("[/#]", address) else ":", address.rstrip("/"))[-1])
    return name if is_item(name) else regex.sub(r"(?<=\p{Ll})(?=\p{Lu})|_", " ", name).lower()


@cache
def _foundry_prefixes() -> frozenset[str]:
    from prefixmaps import load_context  # It reads the list that comes with the package.

    return frozenset(load_context("obo").as_dict())
