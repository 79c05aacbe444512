"""Writes an output again at other thresholds, with the original's decisions, changes and links."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.decisions.discovery import GraphDecisions
from kpce_ray.errors import KpceError
from kpce_ray.graph.linking.job import link_output
from kpce_ray.graph.linking.links import Links
from kpce_ray.graph.reporting import report_links
from kpce_ray.outputs.all_edges import ALL_EDGES, edges_keyed, with_edge_keys
from kpce_ray.outputs.changes import Changes
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.folder import OutputFolder
from kpce_ray.outputs.manifest import OutputManifest, RunSettings, shard_of
from kpce_ray.outputs.report.findings import Provenance
from kpce_ray.outputs.tables import ADDED, KEPT, REMOVED, SCHEMAS, Tables, at_threshold
from kpce_ray.outputs.writer import OutputWriter, Receipt
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import Location, fingerprint, in_parallel
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.parquet import conformed, read_parquet
from kpce_ray.tables.scratch import Scratch, in_batches, scratch

_SHARDS_AT_ONCE = 32


def derive_output(
    source: FinishedOutput,
    threshold: float | None,
    type_threshold: float | None,
    out: Location,
    given: Location | None,
    overwrite: bool,
    on_progress: OnProgress,
) -> FinishedOutput:
    """Apply thresholds to an output's stored candidates, and write a new output. `given` is a folder of decisions."""
    if threshold is None and type_threshold is None:
        raise KpceError("Give --threshold, --type-threshold or both.")
    threshold = source.threshold if threshold is None else threshold
    floor = min(source.manifest.settings["candidate_floor"], source.threshold)
    if not floor <= threshold <= 2:
        raise KpceError(f"{source.folder} keeps the scores from {floor:g} up, so it has no threshold {threshold:g}.")
    settings = source.manifest.settings | {"threshold": threshold}
    if type_threshold is not None:
        if source.type_threshold is None:
            raise KpceError(f"{source.folder} is from a model that predicts no types, so it has no type threshold.")
        if not 0 < type_threshold <= 2:
            raise KpceError(f"A type's score is a probability above 0, so there is no threshold {type_threshold:g}.")
        settings["type_threshold"] = type_threshold
    expected = source.manifest.types if type_threshold in (None, source.type_threshold) else None
    # The key differs from a true refresh's, since `kpce complete --previous` also keeps edges below its threshold.
    renamed = {"kept" if key == "previous" else key: value for key, value in source.manifest.fingerprints.items()}
    made = found.provenance if (found := source.findings) else Provenance()
    made = made if threshold == source.threshold else replace(made, agreement=None)
    target = OutputFolder(out, renamed | {"settings": fingerprint(settings)}, made)
    decisions = GraphDecisions(source, given)

    def build(confirm: Confirm) -> OutputManifest:
        decisions.secure()
        output, counts = OutputWriter(target), source.manifest.counts
        receipts = _write(source, settings, output, on_progress, confirm)
        origin = decisions.origin(out)
        return output.manifest(counts["entities"], counts["rejects"], receipts, settings, origin, expected)

    derived, links = FinishedOutput(out, target.ensure(build, overwrite)), Links.find(source)
    if links and not ((own := Links.find(derived)) and own.is_current):
        link_output(derived, links.classes(), on_progress, links.manifest.has_all_classes)
        report_links(derived)
    return derived


def _write(
    source: FinishedOutput, settings: RunSettings, output: OutputWriter, on_progress: OnProgress, confirm: Confirm
) -> list[Receipt]:
    shards, threshold = defaultdict(list), settings["threshold"]
    for file, rows in source.manifest.files.items():
        if rows and file.startswith(("entities/", "rejects/")):
            shards[shard_of(file)].append(file)
    receipts = output.receipts(shards)
    for names in in_batches([name for name in shards if name not in receipts], _SHARDS_AT_ONCE):
        confirm()
        saved = in_parallel(lambda name: output.save(name, _tables(source, shards[name], settings)), names)
        receipts.update(zip(names, saved, strict=True))
        on_progress("Applying the threshold", len(receipts), len(shards))
    if "added" in source.manifest.counts:
        with scratch() as db:
            changes = Changes(db, output, receipts.values(), _edges_before(db, source))
            changes.keep_ids(source)
            receipts[KEPT] = changes.save(threshold, settings.get("type_threshold", 0))
    elif "kept" in source.manifest.counts:  # A derived output of format 2 has no changes but its kept edges.
        kept = (table.filter(pc.field("score") >= threshold) for table in source.table(KEPT))
        receipts[KEPT] = output.save_changes({KEPT: kept})
    return list(receipts.values())


def _edges_before(db: Scratch, refresh: FinishedOutput) -> Iterator[pa.Table]:
    """Rebuild the edges and types that stood before a refresh, against which its changes are counted again."""
    db.load("own", edges_keyed(), map(with_edge_keys, refresh.all_edges("edges")))
    db.load("new", edges_keyed(), map(with_edge_keys, refresh.all_edges(ADDED)))
    unchanged = db.tables("FROM own ANTI JOIN new USING (entity_id, key)")
    return chain((conformed(it, ALL_EDGES) for it in unchanged), refresh.all_edges(REMOVED), refresh.all_edges(KEPT))


def _tables(source: FinishedOutput, files: list[str], settings: RunSettings) -> Tables:
    tables = {name: schema.empty_table() for name, schema in SCHEMAS.items()}
    for file in files:
        name = file.partition("/")[0]
        tables[name] = conformed(read_parquet(source.folder / file), SCHEMAS[name])
    return tables | at_threshold(tables["entities"], settings["threshold"], settings.get("type_threshold"))
