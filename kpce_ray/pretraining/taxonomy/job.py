"""Scans a corpus and the dumps with Ray Data, for the edges of the entities that the corpus mentions."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc
import ray

from kpce_ray.cluster.datasets import map_chunks, map_each
from kpce_ray.errors import KpceError
from kpce_ray.outputs.tables import parquet_bytes
from kpce_ray.pretraining.corpus.folder import Corpus, CorpusFile
from kpce_ray.pretraining.taxonomy import isa
from kpce_ray.pretraining.taxonomy.folder import SCANNED_CONCEPTS, SCANNED_EDGES, ScanFolder
from kpce_ray.pretraining.taxonomy.plan import TaxonomyPlan
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import write_bytes
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.dumps.chunks import Chunk
from kpce_ray.tables.dumps.tally import Tally
from kpce_ray.tables.lookup import Lookup

_LEAST_MERGED_ROWS = 2**20
_SCANNING = "Scanning for edges"


def scan(plan: TaxonomyPlan, target: ScanFolder, on_progress: OnProgress, confirm: Confirm) -> None:
    target.begin()
    mentions, relations, language = _count_mentions(plan.corpus, on_progress), plan.relations, plan.language
    mentioned = ray.put(Lookup.of(mentions["entity"]))

    def work(chunk: Chunk) -> tuple[pa.Table, pa.Table, Tally]:
        target.check_visible()
        edges, notes, counts = isa.scan(chunk, relations, language, ray.get(mentioned))
        tally = Tally.of(chunk, target.staged)
        tally.counts.update(counts)
        return edges, notes, tally

    found, tally = [isa.FACTS.empty_table()], Tally()
    on_progress(_SCANNING, 0, None)
    # Which labels matter is known only at the end, and Wikidata's do not fit in memory. So they wait on disk.
    with TemporaryDirectory() as scratch:
        spool, options = str(Path(scratch) / "notes"), pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_stream(spool, isa.FACTS, options=options) as writer:
            for edges, notes, own in map_chunks(plan.inputs, work):
                found.append(edges)
                writer.write(notes)
                tally.add(vars(own))
                on_progress(_SCANNING, tally.records.total(), None)
        on_progress(_SCANNING, tally.records.total(), tally.records.total())
        tally.check(plan.settings.input.max_reject_rate, target.staged)
        edges = isa.distinct_edges(pa.concat_tables(found))
        if not len(edges):
            raise KpceError(
                f"None of {tally.counts['edges']:,} isA edges is from one of the corpus's {len(mentions):,} entities, "
                f"such as {mentions['entity'][0].as_py()!r}, and {tally.counts['other_relations']:,} more rows have a "
                "relation that taxonomy.relations lacks. For Wikidata's ids, give `kpce corpus` its --titles."
            )
        with pa.ipc.open_stream(pa.OSFile(spool)) as reader:
            concepts = isa.describe(sorted(edges["concept"].unique().to_pylist()), reader, language)
    counts = mentions["mentions"].take(pc.index_in(edges["entity"], mentions["entity"]))
    for name, table in {SCANNED_EDGES: edges.append_column("mentions", counts), SCANNED_CONCEPTS: concepts}.items():
        write_bytes(target.staged / name, parquet_bytes(table))
        tally.files[name] = {"rows": len(table)}
    tally.counts["mentioned_entities"] = len(mentions)
    target.publish(tally.report(), confirm)


def _count_mentions(corpus: Corpus, on_progress: OnProgress) -> pa.Table:
    """Each `entity` and its `mentions`. Counts are merged whenever they have doubled, which keeps the work linear."""
    parts, tables, rows, merged = corpus.parts, [], 0, _LEAST_MERGED_ROWS
    on_progress("Counting mentions", 0, len(parts))
    for done, table in enumerate(map_each(parts, CorpusFile.count_mentions), 1):
        tables.append(table)
        if (rows := rows + len(table)) > 2 * merged or done == len(parts):
            summed = pa.concat_tables(tables).group_by("entity").aggregate([("mentions", "sum")])
            tables = [summed.rename_columns(["entity", "mentions"])]
            rows = merged = len(summed)
        on_progress("Counting mentions", done, len(parts))
    return tables[0]
