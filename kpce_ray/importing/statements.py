"""Statements: the common form into which every format is converted, so that different files can be joined."""

import re
from enum import StrEnum
from typing import NamedTuple
from urllib.parse import quote

import pyarrow as pa

from kpce_ray.tables.dumps.pages import title_key


class Field(StrEnum):
    ABSTRACT = "abstract"
    DESCRIPTION = "description"
    LABEL = "label"
    ALIAS = "alias"
    CONCEPT = "concept"  # This and the next two hold a label, and the four after them an id.
    INSTANCE_OF = "instance_of"
    SUBCLASS_OF = "subclass_of"
    IS_A = "is_a"  # The source does not say whether it is a type or a parent.
    TYPE = "type"
    OCCUPATION = "occupation"
    PARENT = "parent"
    ITEM = "item"  # A page's id in Wikidata.
    PAGE = "page"  # A page's number in its wiki.
    ADDRESS = "address"  # A page's address in DBpedia.
    IS_CLASS = "is_class"
    MERGED = "merged"  # The item that the subject was merged into.
    URL = "url"
    ASIDE = "aside"  # Why the subject is not an entity.


_WIKIPEDIA = re.compile(r"([a-z]{2,3}(?:_[a-z_]+)?|simple)wiki:(.+)")
RELATIONS = {"P31": Field.TYPE, "P106": Field.OCCUPATION, "P279": Field.PARENT}


class Statement(NamedTuple):
    """One value of one field of a subject. Where a field takes a single value, the highest `rank` wins."""

    subject: str
    field: str
    value: str
    language: str | None = None
    rank: int = 0
    line: int = 0


STATEMENTS = pa.schema(
    dict.fromkeys(["subject", "field", "value"], pa.string())
    | {"rank": pa.int64(), "line": pa.int64(), "source": pa.string()}
)


def page_id(wiki: str, title: str) -> str:
    return f"{wiki}:{title_key(title)}"


def wiki_name(language: str) -> str:
    return f"{language.replace('-', '_')}wiki"


def page_url(subject: str) -> str | None:
    """The address of a Wikipedia page that `page_id` named."""
    if not (found := _WIKIPEDIA.fullmatch(subject)):
        return None
    title = quote(found[2].replace(" ", "_"), safe="/:(),'")
    return f"https://{found[1].replace('_', '-')}.wikipedia.org/wiki/{title}"
