"""Reads a graph's classes, from the result of `kpce import` or from a user's table."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import pyarrow as pa

from kpce_ray.config import InputSettings
from kpce_ray.errors import KpceError
from kpce_ray.tables.dumps.chunks import read_whole
from kpce_ray.tables.dumps.wikidata import short_id
from kpce_ray.tables.fields import Layout, as_list, as_text, as_verdict, filled
from kpce_ray.tables.frames import MemoryFile
from kpce_ray.tables.sources import IMPORT_CARD, IMPORT_NOTES, Readable


class Class(NamedTuple):
    id: str
    label: str | None
    aliases: list[str]
    parents: list[str]
    description: str | None
    occupation: bool
    instances: int


_TEXTS = pa.list_(pa.string())
CLASSES = pa.schema(
    zip(Class._fields, [pa.string(), pa.string(), _TEXTS, _TEXTS, pa.string(), pa.bool_(), pa.int64()], strict=True)
)


def class_layout(settings: InputSettings) -> Layout[Class]:
    columns: dict[str, tuple[str, ...]] = {name: (name,) for name in Class._fields}
    columns |= {"label": ("label", "name"), "parents": ("parents", "parent"), "aliases": ("aliases", "alias")}
    return Layout(columns, ("label", "id"), partial(_class, separator=settings.concept_separator), ragged=True)


def read_classes(path: Readable, settings: InputSettings) -> Iterator[Class]:
    if not isinstance(path, MemoryFile) and (path / IMPORT_CARD).is_file():
        path = path / IMPORT_NOTES / "classes"
        if not path.is_dir():
            raise KpceError("That import found no classes. Import a file of types too, or give a table of classes.")
    return read_whole("classes", [path], class_layout(settings), settings.encoding)


def _class(values: Mapping[str, Any], _source: str, _line: int, separator: str) -> Class:
    label, description, count = (
        (as_text(it, values.get(it)) or "").strip() for it in ("label", "description", "instances")
    )
    aliases, parents = (as_list(name, values.get(name), separator) for name in ("aliases", "parents"))
    if count and not count.removesuffix(".0").isdecimal():
        raise ValueError(f"instances is {count[:40]!r}, not a whole number in plain digits")
    occupation, instances = bool(as_verdict("occupation", values)), min(int(count.removesuffix(".0") or 0), 2**62)
    identifier = short_id(filled("id", values))
    return Class(
        identifier, label or None, [*aliases], [*map(short_id, parents)], description or None, occupation, instances
    )
