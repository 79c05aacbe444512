"""What every format is reduced to, so that files of any kinds can be joined."""

from enum import StrEnum
from typing import NamedTuple

import pyarrow as pa

from kpce_ray.data.dumps.pages import title_key


class Field(StrEnum):
    ABSTRACT = "abstract"
    DESCRIPTION = "description"
    LABEL = "label"
    ALIAS = "alias"
    CONCEPT = "concept"  # A label, where the next three hold an id.
    TYPE = "type"
    OCCUPATION = "occupation"
    PARENT = "parent"
    ITEM = "item"  # A page's id in Wikidata.
    PAGE = "page"  # Its number in its wiki.
    ADDRESS = "address"  # Its address in DBpedia.
    ASIDE = "aside"  # Why it is no entity.


RELATIONS = {"P31": Field.TYPE, "P106": Field.OCCUPATION, "P279": Field.PARENT}


class Statement(NamedTuple):
    """Of several values where one is needed, that of the highest `rank` is taken."""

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
