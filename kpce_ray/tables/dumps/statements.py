"""Statements: the common form into which every format is converted, so that different files can be joined."""

import re
from enum import StrEnum
from typing import NamedTuple
from urllib.parse import quote

import pyarrow as pa

from kpce_ray.tables.dumps.pages import title_key
from kpce_ray.tables.dumps.wikidata import ANY_LANGUAGE, is_item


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
    AMBIGUOUS = "ambiguous"  # page_props says of a page's number that it is a disambiguation page.
    DOUBTED = "doubted"  # A page looks like a disambiguation page, unless page_props knows better.
    CONCEPT_ID = "concept_id"  # A table's id for one of its concepts.
    TERM = "term"  # An ontology has the subject as a class. The value is the end of its address, in words.
    NO_TERM = "no_term"  # What else an ontology has it as, such as a property.
    DEFINITION = "definition"
    OTHER_LABEL = "other_label"  # A label in another language.
    STEP = "step"  # A link to or from a blank node, which may lead to a parent.
    OBSOLETE = "obsolete"
    REPLACED = "replaced"  # The term that replaces an obsolete one.
    FORMER = "former"  # An id that a term had before.


_WIKIPEDIA = re.compile(r"([a-z]{2,3}(?:_[a-z_]+)?|simple)wiki:(.+)")
LINKS = "('type', 'occupation', 'parent', 'is_a')"
"""The fields whose value is a class's id, in SQL."""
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
    | {"rank": pa.int64(), "line": pa.int64(), "source": pa.string(), "has_language": pa.bool_()}
)


def row_in(language: str, it: Statement, source: str) -> tuple[str, str, str, int, int, str, bool] | None:
    """A statement as a row of STATEMENTS, or None if it is in another language and cannot serve to name a term."""
    tag = (it.language or language).lower()
    if tag in (language, ANY_LANGUAGE) or main_language(tag) == language:
        # The exact language ranks above its variants, such as zh above zh-hans.
        rank, has_language = 2 * it.rank + (tag == language), bool(it.language) and tag != ANY_LANGUAGE
        return it.subject, it.field, it.value, rank, it.line, source, has_language
    if it.field == Field.LABEL and not is_item(it.subject) and not _WIKIPEDIA.fullmatch(it.subject):
        return it.subject, Field.OTHER_LABEL, it.value, int(main_language(tag) == "en"), it.line, source, False
    return None


def main_language(tag: str) -> str:
    return tag.lower().replace("_", "-").partition("-")[0]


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
