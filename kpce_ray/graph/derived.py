"""An output at another threshold, with its source's decisions, changes and links."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.decisions.discovery import GraphDecisions
from kpce_ray.errors import KpceError
from kpce_ray.graph.linking.links import Links, link_output
from kpce_ray.outputs.changes import Changes
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.folder import Output, shard_of
from kpce_ray.outputs.tables import ADDED, KEPT, REMOVED, SCHEMAS, Tables, edges_of, read_parquet, status_of
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import Location, fingerprint, in_parallel
from kpce_ray.storage.locks import exclusive
from kpce_ray.tables.scratch import Scratch, in_batches, keyed, scratch, with_keys

_SHARDS_AT_ONCE = 32


def rethreshold(
    source: FinishedOutput,
    threshold: float,
    out: Location,
    overwrite: bool = False,
    on_progress: OnProgress = lambda *_: None,
    decisions: Location | None = None,
) -> dict[str, Any]:
    """Write what `kpce complete` would at a threshold, from the stored candidates. Return its manifest."""
    manifest, links = _write(source, threshold, out, overwrite, on_progress, decisions), Links.find(source)
    derived = FinishedOutput(out, manifest)
    if links and not ((own := Links.find(derived)) and own.is_current):
        link_output(derived, links.classes(), on_progress, links.has_all_classes)
    return manifest


def _write(
    source: FinishedOutput,
    threshold: float,
    out: Location,
    overwrite: bool,
    on_progress: OnProgress,
    given: Location | None,
) -> dict[str, Any]:
    settings, counts = source.manifest["settings"], source.manifest["counts"]
    floor = min(settings["candidate_floor"], source.threshold)
    if not floor <= threshold <= 2:
        raise KpceError(f"{source.folder} keeps the scores from {floor:g} up, so it has no threshold {threshold:g}.")
    settings = settings | {"threshold": threshold}
    # It is not the refresh that `kpce complete --previous` would write, which keeps edges below its threshold too.
    renamed = {"kept" if key == "previous" else key: value for key, value in source.manifest["fingerprints"].items()}
    output = Output(out, renamed | {"settings": fingerprint(settings)})
    shards = defaultdict(list)
    for file, rows in source.manifest["files"].items():
        if rows and file.startswith(("entities/", "rejects/")):
            shards[shard_of(file)].append(file)
    decisions = GraphDecisions(source, given)
    with exclusive(out) as confirm:
        if manifest := output.begin(overwrite):
            return manifest
        decisions.secure()
        receipts = output.receipts(shards)
        for names in in_batches([name for name in shards if name not in receipts], _SHARDS_AT_ONCE):
            confirm()
            saved = in_parallel(lambda name: output.save(name, _tables(source, shards[name], threshold)), names)
            receipts.update(zip(names, saved, strict=True))
            on_progress("Applying the threshold", len(receipts), len(shards))
        if "added" in counts:
            with scratch() as db:
                changes = Changes(db, output, receipts.values(), _edges_before(db, source))
                changes.keep_ids(source)
                receipts[KEPT] = changes.save(least_kept=threshold)
        elif "kept" in counts:  # Format 2 kept no more than this of a refresh at another threshold.
            kept = (table.filter(pc.field("score") >= threshold) for table in source.table(KEPT))
            receipts[KEPT] = output.save_changes({KEPT: kept})
        fields = {"settings": settings, "origin": decisions.origin(out)}
        return output.publish(counts["entities"], counts["rejects"], receipts.values(), fields, confirm)


def _edges_before(db: Scratch, refresh: FinishedOutput) -> Iterator[pa.Table]:
    """The edges that stood before a refresh. Its changes at another threshold are counted from the same ones."""
    db.load("own", keyed(SCHEMAS["edges"]), map(with_keys, refresh.table("edges")))
    db.load("new", keyed(SCHEMAS["edges"]), map(with_keys, refresh.table(ADDED)))
    unchanged = db.tables("SELECT * EXCLUDE (key) FROM own ANTI JOIN new USING (entity_id, key)")
    return chain((it.cast(SCHEMAS["edges"]) for it in unchanged), refresh.table(REMOVED), refresh.table(KEPT))


def _tables(source: FinishedOutput, files: list[str], threshold: float) -> Tables:
    tables: Tables = {"edges": [], "entities": [], "rejects": []}
    for file in files:
        name = file.partition("/")[0]
        tables[name] = read_parquet(source.folder / file).to_pylist()
    for entity in tables["entities"]:
        edges = edges_of(entity, [found for found in entity["candidates"] if found["score"] >= threshold])
        tables["edges"] += edges
        entity["status"] = status_of(entity, bool(edges))
    return tables
