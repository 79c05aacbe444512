"""The exports that are tables: CSV for people, and Neo4j's import files."""

import csv
import re
from pathlib import Path
from typing import Any

from kpce_ray.tables.scratch import Scratch
from kpce_ray.tables.spreadsheets import to_cell

_SCORE = "round(score::DOUBLE, 4)"
_CSV = f"""
    SELECT edge_id, entity_id, entity_name, concept, {_SCORE} AS score, known,
        CASE verdict WHEN true THEN 'yes' WHEN false THEN 'no' END AS verdict,
        class_id, class_label, "match", status, topic, start, "end", sentence, relation, kind, type_id, language
    FROM chosen ORDER BY entity_id, key
"""
_CSV_HEADER = """
    edge_id entity_id entity_name concept score known verdict class_id class_label match status topic start end sentence
    relation kind type_id language
"""
_NEO4J = {
    "entities.csv": ("id:ID(Entity) name :LABEL", "SELECT entity_id, entity_name, 'Entity' FROM subjects ORDER BY ALL"),
    "concepts.csv": (
        "id:ID(Concept) name :LABEL",
        "SELECT node, label, CASE WHEN is_class THEN 'Concept;Class' ELSE 'Concept' END FROM nodes ORDER BY node",
    ),
    "is_a.csv": (
        ":START_ID(Entity) :END_ID(Concept) :TYPE edge_id score:double known:boolean accepted:boolean sentence "
        "relation kind language",
        "SELECT entity_id, node, CASE relation WHEN 'subclass' THEN 'SUBCLASS_OF' ELSE 'IS_A' END, edge_id, "
        f"{_SCORE}, known, verdict IS NOT NULL, sentence, relation, kind, language FROM chosen ORDER BY entity_id, key",
    ),
    "subclass_of.csv": (
        ":START_ID(Concept) :END_ID(Concept) :TYPE",
        "SELECT node, parent, 'SUBCLASS_OF' FROM subclasses ORDER BY ALL",
    ),
}
_NEEDS_QUOTES = re.compile(r'[,\r\n]|^\s*"')
_READ_AS_ESCAPE = re.compile(r'\\(?=[\\"]|\Z)')


def write_csv(db: Scratch, file: Path) -> None:
    import smart_open  # It takes a third of a second, which a review need not wait for.

    with smart_open.open(file, "w", encoding="utf-8-sig", newline="") as stream:  # Excel needs the BOM.
        writer = csv.writer(stream)
        writer.writerow(_CSV_HEADER.split())
        writer.writerows([to_cell(_plain(cell)) for cell in row.values()] for row in db.rows(_CSV))


def write_neo4j(db: Scratch, folder: Path) -> None:
    folder.mkdir()
    for name, (header, query) in _NEO4J.items():
        with (folder / name).open("w", encoding="utf-8", newline="") as stream:
            stream.write(",".join(header.split()) + "\r\n")
            stream.writelines(",".join(map(_neo4j_cell, row.values())) + "\r\n" for row in db.rows(query))


def _neo4j_cell(value: Any) -> str:
    """Format a cell for Neo4j, and quote it only where that is needed.

    Within quotes, LOAD CSV takes a backslash before a quote or a backslash for an escape, so those are doubled.
    """
    text = "" if value is None else str(_plain(value))
    if not _NEEDS_QUOTES.search(text) and not ('"' in text and "\\" not in text):
        return text
    return '"' + _READ_AS_ESCAPE.sub(r"\\\\", text).replace('"', '""') + '"'


def _plain(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value
