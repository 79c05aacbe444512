"""`kpce taxonomy`: scan a corpus and the dumps for the edges of the entities that the corpus mentions."""

from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.errors import KpceError
from kpce_ray.execution.executor import Executor
from kpce_ray.pretraining.corpus.folder import Corpus, CorpusFile
from kpce_ray.pretraining.taxonomy import decisions, isa
from kpce_ray.pretraining.taxonomy.decisions import TaxonomyDecision
from kpce_ray.pretraining.taxonomy.folder import (
    CARD,
    SCANNED_CONCEPTS,
    SCANNED_EDGES,
    ScanFolder,
    Taxonomy,
    TaxonomyFolder,
    TaxonomyManifest,
)
from kpce_ray.pretraining.taxonomy.plan import TaxonomyPlan
from kpce_ray.storage.files import Location, write_bytes
from kpce_ray.storage.locks import Confirm, exclusive
from kpce_ray.tables.dumps.chunks import CHUNK_CHARS, Chunk, InputFile
from kpce_ray.tables.dumps.tally import Tally, TallyManifest
from kpce_ray.tables.lookup import Lookup
from kpce_ray.tables.parquet import parquet_bytes

_LEAST_MERGED_ROWS = 2**20
_SCANNING = "Scanning for edges"


def make_taxonomy(
    plan: TaxonomyPlan, out: Location, given: Location | None, executor: Executor, overwrite: bool
) -> Taxonomy:
    """Scan the dumps unless that has been done, and choose the concepts. `given` is a file of decisions."""
    scanned, chosen, encoding = ScanFolder(out, plan.fingerprints()), TaxonomyFolder(out), plan.settings.input.encoding

    def scan(_: Confirm) -> TallyManifest:
        with executor.session():
            return _scan(plan, scanned, executor)

    def choose(_: Confirm) -> TaxonomyManifest:
        made = _read_decisions(out, given, encoding)
        if not given and not (out / decisions.FILE).is_file():
            write_bytes(out / decisions.FILE, decisions.EMPTY)
        return chosen.stage_selection(plan.choose(out, made), scanned.read(out), plan.corpus, plan.settings.taxonomy)

    with exclusive(out) as lock:
        _read_decisions(out, given, encoding)  # Report a fault in the decisions before the hours of a scan.
        scanned.ensure(scan, overwrite or not (out / CARD).is_file(), lock)  # A scan alone may be replaced.
        return Taxonomy(out, chosen.ensure(choose, overwrite, lock))


def _read_decisions(out: Location, given: Location | None, encoding: str) -> list[TaxonomyDecision]:
    own = out / decisions.FILE
    # The file that a build leaves is ASCII, whatever the other inputs are in.
    is_edited = own.is_file() and own.read_bytes() != decisions.EMPTY
    made = decisions.read_decisions(own, encoding) if is_edited else []
    if given and made and str(given) != str(own):
        raise KpceError(f"{own} holds decisions too. Move them to {given}, or leave out --decisions.")
    return decisions.read_decisions(given, encoding) if given else made


def _scan(plan: TaxonomyPlan, target: ScanFolder, executor: Executor) -> TallyManifest:
    on_progress = executor.on_progress
    mentions, relations, language = _count_mentions(plan.corpus, executor), plan.relations, plan.language
    mentioned = executor.share(Lookup.of(mentions["entity"]))

    def work(chunk: Chunk) -> tuple[pa.Table, pa.Table, Tally]:
        target.check_visible()
        edges, notes, counts = isa.scan(chunk, relations, language, mentioned())
        tally = Tally.of(chunk, target.staged)
        tally.counts.update(counts)
        return edges, notes, tally

    found, tally = [isa.FACTS.empty_table()], Tally()
    on_progress(_SCANNING, 0, None)
    # Which labels matter is known only at the end, and Wikidata's do not fit in memory. So they wait on disk.
    with TemporaryDirectory() as scratch:
        spool, options = str(Path(scratch) / "notes"), pa.ipc.IpcWriteOptions(compression="zstd")
        with pa.ipc.new_stream(spool, isa.FACTS, options=options) as writer:
            for edges, notes, own in executor.map_parts(plan.inputs, InputFile.chunks, work, CHUNK_CHARS):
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
    return TallyManifest(**tally.report())


def _count_mentions(corpus: Corpus, executor: Executor) -> pa.Table:
    """Each `entity` and its `mentions`. Counts are merged whenever they have doubled, which keeps the work linear."""
    parts, tables, rows, merged = corpus.parts, [], 0, _LEAST_MERGED_ROWS
    executor.on_progress("Counting mentions", 0, len(parts))
    for done, table in enumerate(executor.map(parts, CorpusFile.count_mentions), 1):
        tables.append(table)
        if (rows := rows + len(table)) > 2 * merged or done == len(parts):
            summed = pa.concat_tables(tables).group_by("entity").aggregate([("mentions", "sum")])
            tables = [summed.rename_columns(["entity", "mentions"])]
            rows = merged = len(summed)
        executor.on_progress("Counting mentions", done, len(parts))
    return tables[0]
