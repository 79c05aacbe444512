"""Converts a table's columns and values into records, such as entities."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Generic, TypeVar

from kpce_ray.config import InputSettings
from kpce_ray.errors import KpceError
from kpce_ray.languages.codes import given_languages, language_code
from kpce_ray.languages.text import is_unicode
from kpce_ray.records import Entity, Reject
from kpce_ray.tables.identity import digest_of, text_id
from kpce_ray.tables.lists import split_cell

Record = TypeVar("Record")
_MAX_REJECT_CHARS = 10_000
_VERDICTS = dict.fromkeys("yes y true 1 1.0 right correct accept 是 对".split(), True)
_VERDICTS |= dict.fromkeys("no n false 0 0.0 wrong incorrect reject 否 错".split(), False)
GRAPH_FIELDS = "instance_of", "subclass_of", "is_class", "former_ids", "url", "concept_ids"
# Names without their spaces and punctuation. A similar name is used for a missing column, and a doubtful one is named.
_SIMILAR = {
    "id": "entityid",
    "name": "entityname entitylabel title label",
    "concepts": "concept conceptlist conceptnames conceptlabels conceptname conceptlabel knownconcepts",
    "concept_ids": "conceptid",
    "former_ids": "formerid",
}
_DOUBTFUL = {
    "id": r"q?ids?|uid|uuid|guid|identifier|key|uri|iri|entity|item|(wikidata|wiki|item|page|doc|node|record)q?id",
    "name": r"entity|subject|term|(item|page|full|display|pref|entity)?(name|label|title)(en)?",
    "concepts": r"concept.*|isa|(entity)?(type|class|classe|category|categorie|kind|tag|hypernym)s?(label|name)?s?",
}
_TYPED = {"instance_of", "subclass_of", "concept", "parents"}

logger = logging.getLogger(__name__)


class Number(str):
    """A JSON number, kept as the text in which it was written."""


def column_key(column: str) -> str:
    return column.strip(" \t\xa0\ufeff").casefold()


def _letters(column: str) -> str:
    return re.sub(r"[\W_]+", "", column.casefold())


@lru_cache(maxsize=100)
def _warn(message: str) -> None:
    """Log a message once, however often the input is read."""
    logger.warning("%s", message)


@dataclass(frozen=True)
class Layout(Generic[Record]):
    """Describes one kind of table. `columns` has the column names that each field may have, preferred name first.

    The header is the row that names the first `required` field. `convert` makes a record from a row's values by field,
    its source and its line, or raises a ValueError. `setting` names the setting that renames columns. In a `ragged`
    table, which people type, a row may leave off its trailing empty cells. `separated` are the fields whose separator
    is checked. With `similar`, a column such as `entity_id` stands in for a missing `id`.
    """

    columns: dict[str, tuple[str, ...]]
    required: tuple[str, ...]
    convert: Callable[[Mapping[str, Any], str, int], Record]
    setting: str | None = None
    ragged: bool = False
    separated: tuple[str, ...] = ()
    similar: bool = False

    def match(self, present: Iterable[str]) -> dict[str, str]:
        """Map each field to the column that holds it. An exact name wins over one in another letter case."""
        present = list(present)
        matched = {}
        for field, names in self.columns.items():
            for wanted in names:
                close = [column for column in present if column_key(column) == column_key(wanted)]
                close = [column for column in close if column == wanted] or close
                if len(close) > 1:
                    raise ValueError(f"the column {wanted!r} appears {len(close)} times")
                if close:
                    matched[field] = close[0]
                    break
        return self._with_similar(matched, present) if self.similar else matched

    def _with_similar(self, matched: dict[str, str], present: list[str]) -> dict[str, str]:
        """Fill missing fields from columns of similar names, and warn of unused columns that may be meant for one."""
        spare = {_letters(column): column for column in present if column not in matched.values()}
        for field, (name, *_) in self.columns.items():
            if field in matched or field in self.required:
                continue
            # An id that is made from the text depends on the name, so there a guess would change the id.
            names = [_letters(name), *_SIMILAR.get(field, "").split()] if field != "name" or "id" in matched else []
            if key := next((key for key in names if key in spare), None):
                matched[field] = spare.pop(key)
                _warn(
                    f"The column {matched[field]!r} is read as `{field}`. "
                    "To ignore it, set input.similar_columns=false."
                )
        for field, pattern in _DOUBTFUL.items():
            for key in () if field in matched or (field == "concepts" and _TYPED & matched.keys()) else spare:
                if re.fullmatch(pattern, key):
                    _warn(
                        f"The table has no column `{field}`, and its column {spare[key]!r:.80} is ignored. "
                        f"To use it, set input.columns.{field} to that name."
                    )
        return matched

    def require(self, source: str, present: Iterable[str]) -> dict[str, str]:
        """Like `match`, but the required fields must be there."""
        present = list(present)
        try:
            matched = self.match(present)
        except ValueError as error:
            raise KpceError(f"In {source}, {error}.") from None
        for field in self.required:
            if field not in matched:
                raise KpceError(
                    f"{source} has no column {' or '.join(map(repr, self.columns[field]))}. "
                    f"It has: {', '.join(map(repr, present))[:500]}."
                    + (f" Name the right one with --set {self.setting}.{field}=COLUMN." if self.setting else "")
                )
        return matched


def entity_layout(settings: InputSettings) -> Layout[Entity]:
    """Return the entity table's layout. It requires the abstract, and every column that a setting has renamed."""
    if len(languages := given_languages("input.language", settings.language)) > 1:
        raise KpceError("Invalid setting input.language: give one code. For several, use a column `language`.")
    return Layout(
        {field: (column,) for field, column in settings.columns.as_dict().items()} | {it: (it,) for it in GRAPH_FIELDS},
        ("abstract", *(field for field, column in settings.columns.as_dict().items() if column != field)),
        partial(_to_entity, separator=settings.concept_separator, language=next(iter(languages), None)),
        "input.columns",
        separated=separated(settings, "concepts", "instance_of", "subclass_of"),
        similar=settings.similar_columns,
    )


def separated(settings: InputSettings, *fields: str) -> tuple[str, ...]:
    """The fields whose separator is to be checked. There are none if the user has chosen one."""
    return fields if settings.check_separator and settings.concept_separator == "|" else ()


def reject(source: str, line: int, reason: str, record: str) -> Reject:
    return Reject(
        source,
        line,
        reason,
        record[:_MAX_REJECT_CHARS].rstrip("\r\n").encode(errors="backslashreplace").decode(),
    )


def _to_entity(values: Mapping[str, Any], source: str, line: int, separator: str, language: str | None) -> Entity:
    if isinstance(values.get("abstract"), Number):
        raise ValueError("abstract is a number, not text")
    identifier, name, abstract = (as_text(field, values.get(field)) for field in ("id", "name", "abstract"))
    concepts, instance_of, subclass_of, former_ids = (
        as_list(field, values.get(field), separator)
        for field in ("concepts", "instance_of", "subclass_of", "former_ids")
    )
    own_id = identifier if identifier and identifier.strip() else None
    return Entity(
        own_id or text_id(digest_of(name, abstract)),
        name or None,
        abstract or None,
        tuple(dict.fromkeys(concepts + instance_of + subclass_of)),
        source,
        line,
        instance_of,
        subclass_of,
        as_verdict("is_class", values) if "is_class" in values else None,
        former_ids,
        as_url(values.get("url")),
        own_id is not None,
        as_class_ids(values.get("concept_ids"), separator),
        language or as_language(values.get("language")),
    )


def as_language(value: Any) -> str | None:
    """The code of the language that a cell names, or None, since a `language` column may be used for other things."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return language_code(text[:40]) if isinstance(text, str) else None


def as_class_ids(value: Any, separator: str) -> tuple[str, ...]:
    """Read `concept_ids`. They only tell homonyms apart, so a cell that is no list of ids does not cost its row."""
    try:
        return as_list("concept_ids", value, separator)
    except ValueError:
        return ()


def as_text(field: str, value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    if not isinstance(value, str):
        raise ValueError(f"{field} is a {type(value).__name__}, not text")
    if not is_unicode(value):
        raise ValueError(f"{field} is not valid Unicode; if the file is not UTF-8, set input.encoding")
    return str(value)


def filled(field: str, values: Mapping[str, Any]) -> str:
    """Return a required field's text without surrounding spaces. Raise a ValueError if it is empty."""
    if text := (as_text(field, values.get(field)) or "").strip():
        return text
    raise ValueError(f"{field} is empty")


def as_verdict(field: str, values: Mapping[str, Any]) -> bool | None:
    given = values.get(field)
    verdict = (str(given) if isinstance(given, bool) else as_text(field, given) or "").strip().casefold()
    if verdict and verdict not in _VERDICTS:
        raise ValueError(f"the {field} is {verdict[:40]!r}, not yes or no")
    return _VERDICTS.get(verdict)


def as_url(value: Any) -> str | None:
    """Return the value if it is a web address, or else None, since a `url` column may be used for other things."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return (
        text.strip()
        if isinstance(text, str) and is_unicode(text) and re.fullmatch(r"\s*https?://\S+\s*", text)
        else None
    )


def as_list(field: str, value: Any, separator: str) -> tuple[str, ...]:
    if value is None:
        return ()
    if not isinstance(value, list):
        value = split_cell(field, (as_text(field, value) or "").strip(), separator)
    concepts = ((as_text("a concept", item) or "").strip() for item in value)
    return tuple(dict.fromkeys(concept for concept in concepts if concept))
