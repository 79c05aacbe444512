"""The exports that are tables: CSV for people, Neo4j's import files, and QuickStatements."""

import csv
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import smart_open

from kpce_ray.config import ExportSettings
from kpce_ray.data.scratch import Scratch
from kpce_ray.data.spreadsheets import to_cell

_SCORE = "round(score::DOUBLE, 4)"
_CSV = f"""
    SELECT edge_id, entity_id, entity_name, concept, {_SCORE} AS score, known,
        CASE verdict WHEN true THEN 'yes' WHEN false THEN 'no' END AS verdict,
        class_id, class_label, "match", status, topic, start, "end", sentence
    FROM chosen ORDER BY entity_id, key
"""
_CSV_HEADER = """
    edge_id entity_id entity_name concept score known verdict class_id class_label match status topic start end sentence
"""
_NEO4J = {
    "entities.csv": ("id:ID(Entity) name :LABEL", "SELECT *, 'Entity' FROM entities ORDER BY ALL"),
    "concepts.csv": (
        "id:ID(Concept) name :LABEL",
        "SELECT node, label, CASE WHEN is_class THEN 'Concept;Class' ELSE 'Concept' END FROM nodes ORDER BY node",
    ),
    "is_a.csv": (
        ":START_ID(Entity) :END_ID(Concept) :TYPE edge_id score:double known:boolean accepted:boolean sentence",
        f"SELECT entity_id, node, 'IS_A', edge_id, {_SCORE}, known, verdict IS NOT NULL, sentence "
        "FROM placed ORDER BY entity_id, key",
    ),
    "subclass_of.csv": (
        ":START_ID(Concept) :END_ID(Concept) :TYPE",
        "SELECT *, 'SUBCLASS_OF' FROM subclasses ORDER BY ALL",
    ),
}
# Wikidata says of a person only that they are human. What they do is their occupation, and nothing else fits.
_STATEMENTS = r"""
    SELECT DISTINCT entity_id, CASE WHEN occupation THEN 'P106' ELSE 'P31' END AS property, class_id FROM chosen
    WHERE verdict AND class_status = 'new' AND (occupation OR NOT human)
        AND regexp_full_match(entity_id, 'Q[1-9]\d*') AND regexp_full_match(class_id, 'Q[1-9]\d*')
"""


def write_csv(db: Scratch, file: Path) -> None:
    rows = ([*map(to_cell, row.values())] for row in db.rows(_CSV))
    _write(file, "utf-8-sig", _CSV_HEADER, rows)  # Excel needs the BOM.


def write_neo4j(db: Scratch, folder: Path) -> None:
    folder.mkdir()
    for name, (header, query) in _NEO4J.items():
        _write(folder / name, "utf-8", header, (row.values() for row in db.rows(query)))


def write_quickstatements(db: Scratch, file: Path, settings: ExportSettings) -> dict[str, Any]:
    query = _STATEMENTS + ("" if settings.wikidata_ids else " AND false")
    with smart_open.open(file, "w", encoding="utf-8", newline="\n") as stream:
        stream.writelines("\t".join(row.values()) + "\n" for row in db.rows(f"FROM ({query}) ORDER BY ALL"))
    counts = {"statements": f"({query})", "edges": "chosen", "accepted": "chosen WHERE verdict"}
    return {name: db.count(rows) for name, rows in counts.items()}


def _write(file: Path, encoding: str, header: str, rows: Iterable[Iterable[Any]]) -> None:
    with smart_open.open(file, "w", encoding=encoding, newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(header.split())
        writer.writerows([str(cell).lower() if isinstance(cell, bool) else cell for cell in row] for row in rows)
