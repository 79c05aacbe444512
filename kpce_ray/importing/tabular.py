"""Statements from CN-DBpedia's triples, KPCE's own TSV, and tables with a header."""

import csv
import hashlib
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import regex

from kpce_ray.config import InputSettings
from kpce_ray.languages.text import is_chinese
from kpce_ray.tables.dumps.statements import RELATIONS, Field, Statement, page_id
from kpce_ray.tables.dumps.wikidata import short_id
from kpce_ray.tables.fields import Layout, as_class_ids, as_list, as_text, as_url, as_verdict, separated
from kpce_ray.tables.identity import digest_of, text_id
from kpce_ray.tables.lines import Line

_TAGS = "baidutag", "category_zh"
_TEXTS = {"abstract": Field.ABSTRACT, "name": Field.LABEL, "description": Field.DESCRIPTION}
_LISTS = {"concepts": Field.CONCEPT, "aliases": Field.ALIAS, "parents": Field.PARENT}
_LISTS |= {"instance_of": Field.INSTANCE_OF, "subclass_of": Field.SUBCLASS_OF}
_RELATIONS = RELATIONS | dict.fromkeys(["", "ISA"], Field.IS_A) | {"OCCUPATION": Field.OCCUPATION}
_RELATIONS |= dict.fromkeys(["INSTANCEOF", "TYPE", "RDF:TYPE"], Field.TYPE)
_RELATIONS |= dict.fromkeys(["SUBCLASSOF", "RDFS:SUBCLASSOF"], Field.PARENT)


def from_cn_dbpedia(line: Line) -> Iterator[Statement]:
    cells = [regex.sub(r"</?a>", "", cell).strip() for cell in line.text.encode().decode().strip().split("\t", 2)]
    if len(cells) != 3 or not all(cells[:2]):
        raise ValueError("not a subject, a predicate and an object between tabs")
    subject, predicate, value = cells
    if predicate.lower() == "baiducard" and value:
        yield Statement(subject, Field.ABSTRACT, value.replace("|||", "\n"), "zh", line=line.number)
        yield Statement(subject, Field.LABEL, subject, "zh")
    elif predicate.lower() in _TAGS and value:
        yield Statement(subject, Field.CONCEPT, value, "zh")


def from_kpce(line: Line) -> Iterator[Statement]:
    """Parse a row of KPCE's TSV. Rows have no id, so all rows with the same abstract become one entity."""
    text = line.text.encode().decode().rstrip("\r\n\t")
    cells = text.split("\t")
    if cells[0].startswith('"') and cells[0].endswith('"'):
        cells = next(csv.reader([text], delimiter="\t"))
    abstract = cells[0]
    if len(cells) == 5 and cells[1].strip().isdigit() and cells[2].strip().isdigit():
        concepts = [cells[3].strip()]
    elif len(cells) in (3, 4) and all(regex.fullmatch(r"[01](,\s*[01])*", it.strip(' "[]')) for it in cells[1:3]):
        starts, ends = ([n for n, flag in enumerate(it.split(",")) if "1" in flag] for it in cells[1:3])
        concepts = [
            abstract[start : min(end for end in ends if end >= start) + 1]
            for start in starts
            if ends and start <= ends[-1]
        ]
    else:
        raise ValueError("neither abstract, start, length, concept and topic, nor abstract, flags, flags and topic")
    if not abstract.strip():
        raise ValueError("the abstract is empty")
    subject = f"kpce:{hashlib.sha256(abstract.encode()).hexdigest()[:20]}"
    language = "zh" if len(cells) < 5 or is_chinese(abstract) else "en"
    yield Statement(subject, Field.ABSTRACT, abstract, language, line=line.number)
    yield from (Statement(subject, Field.CONCEPT, concept, language) for concept in concepts if concept)


def table_layout(settings: InputSettings) -> Layout[list[Statement]]:
    """One layout for tables of entities, of labels and of isA edges."""
    given = settings.columns
    ids = tuple(dict.fromkeys([given.id, "entity", "entity_id"]))
    plain = *_TEXTS, *_LISTS, "concept", "language", "enwiki", "is_class", "former_ids", "url", "concept_ids"
    columns: dict[str, tuple[str, ...]] = {name: (name,) for name in plain}
    columns |= {"id": ids, "name": (given.name, "label"), "relation": ("relation", "property")}
    columns |= {"abstract": (given.abstract,), "concepts": (given.concepts,), "header": (given.abstract, *ids)}
    convert = partial(_from_row, separator=settings.concept_separator)
    lists = separated(settings, "concepts", "instance_of", "subclass_of", "parents")
    return Layout(columns, ("header",), convert, separated=lists, similar=settings.similar_columns)


def _from_row(values: Mapping[str, Any], source: str, line: int, separator: str) -> list[Statement]:
    def text(name: str) -> str:
        return (as_text(name, values.get(name)) or "").strip()

    if not text("id") and "abstract" not in values:
        raise ValueError("it has neither an id nor an abstract")
    subject = short_id(text("id")) or text_id(digest_of(text("name"), text("abstract")))
    language = text("language") or None
    found = [Statement(subject, field, text(name), language, line=line) for name, field in _TEXTS.items() if text(name)]
    if "abstract" in values and not text("abstract"):
        found.append(Statement(subject, Field.ASIDE, "no text", language, line=line))
    for name, field in _LISTS.items():
        found += [Statement(subject, field, it, language) for it in as_list(name, values.get(name), separator)]
    class_ids = as_class_ids(values.get("concept_ids"), separator)
    found += [Statement(subject, Field.CONCEPT_ID, short_id(it), language) for it in class_ids]
    formers = as_list("former_ids", values.get("former_ids"), separator)
    found += [Statement(short_id(former), Field.MERGED, subject) for former in formers]
    if (is_class := as_verdict("is_class", values)) is not None:
        found.append(Statement(subject, Field.IS_CLASS, "yes" if is_class else "no"))
    if url := as_url(values.get("url")):
        found.append(Statement(subject, Field.URL, url, language))
    if title := text("enwiki"):
        found.append(Statement(page_id("enwiki", title), Field.ITEM, subject))
    # A row with several relations between bars has one of them, and does not say which.
    relations = [regex.sub(r"[ _-]|^WDT:", "", short_id(it.strip()).upper()) for it in text("relation").split("|")]
    kinds = {_RELATIONS[relation] for relation in relations if relation in _RELATIONS}
    if kinds:
        kind = kinds.pop() if len(kinds) == 1 else Field.IS_A
        found += [Statement(subject, kind, short_id(it)) for it in as_list("concept", values.get("concept"), separator)]
    return found
