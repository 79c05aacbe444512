"""Adds to an output's report what comes after the run: its links, and the precision that an audit found."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.graph.hierarchy import load_ancestors
from kpce_ray.graph.linking.links import Links
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.report.findings import LISTED, Audited, LinkFindings, Subclass
from kpce_ray.outputs.report.tree import Node, Tree, clipped, count_concepts, grow
from kpce_ray.outputs.tables import files_of
from kpce_ray.tables.hierarchy import CLASSES
from kpce_ray.tables.parquet import read_parquet
from kpce_ray.tables.scratch import Scratch, scratch, with_keys

if TYPE_CHECKING:
    from kpce_ray.graph.review.audit import Precision
    from kpce_ray.graph.review.calibration import Calibration

_EXACT = pa.array(["label", "alias"])


def report_audit(output: FinishedOutput, precision: "Precision") -> None:
    audits = {
        kind: Audited(it.reviewed, it.precision, it.low, it.high)
        for kind, it in {"edges": precision, "types": precision.types}.items()
        if it and it.precision is not None
    }
    output.update_report(audits=audits)


def report_calibration(output: FinishedOutput, calibration: "Calibration") -> None:
    """Give an output that was written at calibrated thresholds the precision that was found for those."""
    audits = {
        kind: Audited(it.reviews, it.precision, calibration.target, it.high, calibration.confidence)
        for kind, part in calibration.parts.items()
        if (it := part.chosen)
    }
    output.update_report(audits=audits)


def report_links(output: FinishedOutput) -> None:
    """Show the output's links in its report, and put the new concepts under the classes that they were linked to."""
    if not (links := Links.find(output)) or not links.is_current or not output.findings:
        return
    own, pairs = links.manifest, next(_read(links, "subclasses"))
    with scratch() as db:
        db.load("classes", CLASSES, links.class_tables())
        tree, proposals = _tree(db, links), _proposals(db, links, pairs)
    commonest = [Subclass(clipped(a), clipped(b), n) for a, b, n in map(dict.values, pairs[:LISTED].to_pylist())]
    found = LinkFindings(own.classes, own.match, own.status, own.type_match, own.subclasses, commonest, proposals)
    output.update_report(tree=tree, links=found)


def _read(links: Links, table: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
    return (read_parquet(file, columns) for file in files_of(links.folder, links.manifest.files, table))


def _tree(db: Scratch, links: Links) -> Tree:
    edges = _read(links, "edges", ["concept", "language", "class_id", "match", "status"])
    new = (it.filter(pc.field("status") == "new") for it in edges)
    found, total = count_concepts(db, (it.append_column("is_class", pc.is_in(it["match"], _EXACT)) for it in new))
    query = """
        SELECT own.id, coalesce(min(own.label), own.id), string_agg(parent.label, ', ' ORDER BY parent.label)
        FROM (SELECT id, label, unnest([NULL] || parents) AS above FROM classes WHERE id = ANY(?::TEXT[])) own
        LEFT JOIN classes parent ON parent.id = above GROUP BY own.id
    """
    named = db.run(query, [it.class_id for it in found])
    return grow(found, total, {key: Node(clipped(label), True, 0, clipped(above or "")) for key, label, above in named})


def _proposals(db: Scratch, links: Links, pairs: pa.Table) -> list[Subclass]:
    """Those of the commonest subclass edges that lead from a class, unless the graph already relates the two."""
    named = (it.filter(pc.is_in(it["match"], _EXACT)) for it in _read(links, "edges", ["concept", "class_id", "match"]))
    exact = (with_keys(it.group_by(["concept", "class_id"]).aggregate([])) for it in named)
    db.load("exact", pa.schema(dict.fromkeys(["concept", "class_id", "key"], pa.string())), exact)
    pairs = with_keys(pairs).append_column("parent_key", with_keys(pa.table({"concept": pairs["parent"]}))["key"])
    db.load("pairs", pairs.schema, [pairs])
    db.run("""
        CREATE VIEW sole AS SELECT key, min(class_id) AS id FROM exact GROUP BY key HAVING count(DISTINCT class_id) = 1;
        CREATE TABLE lifted AS SELECT pairs.*, a.id AS node, b.id AS above
        FROM pairs JOIN sole a USING (key) LEFT JOIN sole b ON b.key = parent_key
    """)
    load_ancestors(db, "SELECT unnest([node, above]) AS id FROM lifted WHERE above NOTNULL")
    query = """
        SELECT concept, parent, entities FROM lifted
        ANTI JOIN ancestors up ON up.id = node AND up.ancestor = above
        ANTI JOIN ancestors down ON down.id = above AND down.ancestor = node
        ORDER BY entities DESC, concept, parent LIMIT ?
    """
    return [
        Subclass(clipped(concept), clipped(parent), entities) for concept, parent, entities in db.run(query, LISTED)
    ]
