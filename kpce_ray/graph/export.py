"""`kpce export`: chooses the edges, works out the nodes that they lead to, and hands them to a format."""

import hashlib
from collections.abc import Collection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from kpce_ray.config import ExportSettings
from kpce_ray.data.finished import Finished
from kpce_ray.data.review_store import Decisions
from kpce_ray.data.scratch import Scratch, keyed, scratch, with_keys
from kpce_ray.data.tables import ADDED, REMOVED, SCHEMAS, conformed, select
from kpce_ray.errors import KpceError
from kpce_ray.graph import flat, rdf
from kpce_ray.graph.edges import load_edges, nesting
from kpce_ray.graph.links import LINKED, linked_edges
from kpce_ray.storage.files import Location, copy, is_within

_FILTERS = {
    "new": "NOT known AND coalesce(status, 'new') = 'new'",
    "accepted": "verdict",
    "added": "(entity_id, key) IN (SELECT (entity_id, key) FROM added)",
    "removed": "true",
}
# A concept that names a class is that class. Any other is a node of its own, under the class of its head.
_GRAPH = f"""
    CREATE VIEW placed AS SELECT chosen.*, concepts.label, coalesce("match" IN ('label', 'alias'), false) AS is_class,
        CASE WHEN is_class THEN class_id ELSE concept_id END AS node
    FROM chosen JOIN concepts USING (key, concept_id);
    CREATE TABLE nodes AS SELECT node, bool_or(is_class) AS is_class, min(label) AS label FROM (
        SELECT node, is_class, CASE WHEN is_class THEN coalesce(class_label, label) ELSE label END AS label FROM placed
        UNION SELECT class_id, true, coalesce(class_label, class_id) FROM placed WHERE "match" = 'head'
    ) GROUP BY node;
    CREATE TABLE spans AS SELECT entity_id, node, key, start, "end" FROM placed;
    CREATE TABLE subclasses AS SELECT DISTINCT * FROM (
        SELECT narrow AS node, broad AS parent FROM ({nesting("spans", "node")})
        UNION SELECT node, class_id FROM placed WHERE "match" = 'head'
    ) WHERE node <> parent;
    CREATE VIEW entities AS SELECT DISTINCT entity_id, entity_name FROM chosen
"""


def export(
    output: Finished,
    form: str,
    out: Location,
    only: Collection[str],
    decisions: Decisions,
    settings: ExportSettings,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write the edges that nobody rejected and that pass every filter in `only`. Return the counts."""
    if {"added", "removed"}.intersection(only) and "added" not in output.manifest["counts"]:
        raise KpceError(f"{output.folder} has no added or removed edges. `kpce complete --previous` writes them.")
    if "removed" in only and (form != "csv" or len(set(only)) > 1):
        raise KpceError("Removed edges are a list to act on: use --format csv, and no other --only.")
    if any(is_within(out, output.folder / name) for name in (*SCHEMAS, "changes", "links", "manifest.json")):
        raise KpceError(f"{out} is part of the output. Choose another --out.")
    if form != "neo4j" and not out.is_file() and out.is_dir():
        raise KpceError(f"{out} is a folder. For {form}, --out names a file.")
    linked = None if "removed" in only else linked_edges(output)
    tables = linked or (output.table(REMOVED) if "removed" in only else output.standing_edges())
    with scratch() as db, TemporaryDirectory() as folder:
        load_edges(db, (conformed(table, LINKED) for table in tables), LINKED, decisions)
        columns = ["entity_id", "concept"]
        db.load("added", keyed(select("edges", columns)), map(with_keys, output.table(ADDED, columns)))
        wanted = " AND ".join(["true", *(_FILTERS[name] for name in only)])
        standing = "true" if "removed" in only else "verdict IS DISTINCT FROM false"
        db.run(f"CREATE TABLE chosen AS FROM edges WHERE {wanted} AND {standing}; {_GRAPH}")
        counts = {"linked": linked is not None, "rejected": db.count(f"edges WHERE {wanted}") - db.count("chosen")}
        local = Path(folder) / out.name
        counts |= _write(db, form, local, output, settings)
        _install({out / it.name: it for it in local.iterdir()} if local.is_dir() else {out: local}, overwrite)
    return counts


def _write(db: Scratch, form: str, file: Path, output: Finished, settings: ExportSettings) -> dict[str, Any]:
    if form == "quickstatements":
        return flat.write_quickstatements(db, file, settings)
    if form == "csv":
        flat.write_csv(db, file)
        return {"edges": db.count("chosen")}
    if form == "neo4j":
        flat.write_neo4j(db, file)
    else:
        rdf.write_rdf(db, file, settings, output if form == "nquads" else None)
    return {"edges": db.count("chosen"), "subclasses": db.count("subclasses")}


def _install(files: dict[Location, Path], overwrite: bool) -> None:
    def digest(file: Location) -> bytes:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").digest()  # type: ignore[call-overload]

    for target, file in files.items():
        if not overwrite and target.is_file() and digest(target) != digest(file):
            raise KpceError(f"{target} holds something else. Choose another --out, or pass --overwrite.")
    for target, file in files.items():
        copy(file, target)
