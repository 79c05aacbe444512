"""Reads a graph's classes, from the result of `kpce import`, an ontology or a user's table."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any

from kpce_ray.config import InputSettings
from kpce_ray.errors import KpceError
from kpce_ray.tables.dumps.chunks import Chunk, find_inputs
from kpce_ray.tables.dumps.forms import DumpFormat
from kpce_ray.tables.dumps.wikidata import short_id
from kpce_ray.tables.fields import Layout, as_list, as_text, as_verdict, filled, separated
from kpce_ray.tables.frames import MemoryFile
from kpce_ray.tables.hierarchy import CLASSES, Class, check_hierarchy, checked
from kpce_ray.tables.ontologies.reading import FORMS, ontology_classes
from kpce_ray.tables.sources import IMPORT_CARD, IMPORT_NOTES, Readable

__all__ = ["CLASSES", "Class", "check_hierarchy", "class_layout", "read_classes"]


def class_layout(settings: InputSettings) -> Layout[Class]:
    columns: dict[str, tuple[str, ...]] = {name: (name,) for name in Class._fields}
    columns |= {"label": ("label", "name"), "parents": ("parents", "parent"), "aliases": ("aliases", "alias")}
    convert = partial(_class, separator=settings.concept_separator)
    return Layout(columns, ("label", "id"), convert, ragged=True, separated=separated(settings, "parents"))


def read_classes(path: Readable, settings: InputSettings, language: str | None = None) -> Iterator[Class]:
    """Yield the classes, and check their ids and hierarchy. `language` chooses among the labels of an ontology."""
    if not isinstance(path, MemoryFile) and (path / IMPORT_CARD).is_file():
        path = path / IMPORT_NOTES / "classes"
        if not path.is_dir():
            raise KpceError("That import found no classes. Import a file of types too, or give a table of classes.")
    files = find_inputs("classes", [path], FORMS, class_layout(settings), settings.encoding)
    return _classes((chunk for file in files for chunk in file.chunks()), language)


def _classes(chunks: Iterator[Chunk], language: str | None) -> Iterator[Class]:
    if not (first := next(chunks, None)):
        raise KpceError("The file of classes has no rows or terms.")
    alike = (_like(first.source, first.form, chunk) for chunk in chain([first], chunks))
    if first.form == DumpFormat.TABLE:
        yield from checked((found for chunk in alike for found in chunk.check().records), once_each=True)
    else:
        yield from ontology_classes(alike, language)


def _like(source: str, form: DumpFormat, chunk: Chunk) -> Chunk:
    if (form == DumpFormat.TABLE) != (chunk.form == DumpFormat.TABLE):
        raise KpceError(
            f"{source} is {form}, but {chunk.source} is {chunk.form}. For the classes, give only tables or only "
            "ontologies, or join them with `kpce import`."
        )
    return chunk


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
