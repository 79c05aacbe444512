"""`kpce taxonomy`: scan a corpus and the dumps for the edges of the entities that the corpus mentions."""

from collections import Counter
from collections.abc import Callable, Iterator

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.errors import KpceError
from kpce_ray.execution.executor import Executor
from kpce_ray.execution.folding import Folds
from kpce_ray.execution.scan import ChunkRows, Scan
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
from kpce_ray.tables.dumps.chunks import Chunk
from kpce_ray.tables.dumps.tally import Tally, TallyManifest
from kpce_ray.tables.dumps.wikidata import sieve_for
from kpce_ray.tables.lookup import Lookup
from kpce_ray.tables.parquet import parquet_bytes
from kpce_ray.tables.shards import CHANGED

_COUNTING, _SCANNING = "Counting mentions", "Scanning for edges"


def make_taxonomy(
    plan: TaxonomyPlan, out: Location, given: Location | None, executor: Executor, overwrite: bool
) -> Taxonomy:
    """Scan the dumps unless that has been done, and choose the concepts. `given` is a file of decisions."""
    scanned, chosen, encoding = ScanFolder(out, plan.fingerprints()), TaxonomyFolder(out), plan.settings.input.encoding

    def scan(confirm: Confirm) -> TallyManifest:
        with executor.session():
            return _scan(plan, scanned, executor, confirm)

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


def _scan(plan: TaxonomyPlan, target: ScanFolder, executor: Executor, confirm: Confirm) -> TallyManifest:
    folds = Folds(target.work, plan.settings.recovery.save_seconds / 2, confirm)
    mentions = _count_mentions(plan.corpus, executor, folds)
    relations, language = plan.relations, plan.language
    example, advice = mentions["entity"][0].as_py(), "For Wikidata's ids, give `kpce corpus` its --titles."
    if not pc.any(pc.match_substring_regex(mentions["entity"], r"^[QPL]\d+$")).as_py() and plan.is_all_wikidata():
        raise KpceError(
            f"The edges name entities by Wikidata's ids, and the corpus by names like {example!r}. {advice}"
        )
    mentioned = executor.share(Lookup.of(mentions["entity"]))

    def read(chunk: Chunk) -> ChunkRows:
        edges, notes, counts = isa.scan(chunk, relations, language, mentioned())
        return ChunkRows(pa.concat_tables([edges, notes]), Tally(counts=Counter(counts))).counting(chunk)

    scan = Scan("edges", _SCANNING, plan.inputs, read, sieve_for(isa.keys_for(relations, language)))
    tally = (scanned := scan.run(target, target.staged, executor, confirm)).tally
    if plan.fingerprints() != target.fingerprints:
        raise KpceError(CHANGED)
    tally.check(plan.settings.input.max_reject_rate, target.staged)

    def gathered(name: str, choose: Callable[[pa.Table], pa.Table]) -> pa.Table:
        def work(batches: dict[int, Iterator[pa.Table]]) -> Iterator[tuple[int, pa.Table]]:
            return ((it, choose(pa.concat_tables([isa.FACTS.empty_table(), *own]))) for it, own in batches.items())

        return folds.fold(name, scanned.batches() or [iter([])], work)

    edges = isa.distinct_edges(gathered("edges", lambda facts: facts.filter(pc.invert(isa.is_note(facts)))))
    if not len(edges):
        raise KpceError(
            f"None of {tally.counts['edges']:,} isA edges is from one of the corpus's {len(mentions):,} entities, "
            f"such as {example!r}, and {tally.counts['other_relations']:,} more rows have a "
            f"relation that taxonomy.relations lacks. {advice}"
        )
    # Which labels matter is known only now, and Wikidata's do not fit in memory. So the parts are read once more.
    wanted = edges["concept"].unique()
    notes = gathered(
        "notes", lambda facts: facts.filter(pc.and_(isa.is_note(facts), pc.is_in(facts["entity"], wanted)))
    )
    concepts = isa.describe(sorted(wanted.to_pylist()), notes, language)
    counts = mentions["mentions"].take(pc.index_in(edges["entity"], mentions["entity"]))
    for name, table in {SCANNED_EDGES: edges.append_column("mentions", counts), SCANNED_CONCEPTS: concepts}.items():
        write_bytes(target.staged / name, parquet_bytes(table))
        tally.files[name] = {"rows": len(table)}
    tally.counts["mentioned_entities"] = len(mentions)
    return TallyManifest(**tally.report())


def _count_mentions(corpus: Corpus, executor: Executor, folds: Folds) -> pa.Table:
    """Each `entity` and its `mentions`."""
    total = len(corpus.parts)

    def work(parts: dict[int, CorpusFile]) -> Iterator[tuple[int, pa.Table]]:
        executor.on_progress(_COUNTING, total - len(parts), total)
        counted = executor.map(parts.items(), lambda it: (it[0], it[1].count_mentions()))
        for done, found in enumerate(counted, total - len(parts) + 1):
            yield found
            executor.on_progress(_COUNTING, done, total)

    def summed(counts: pa.Table) -> pa.Table:
        return counts.group_by("entity").aggregate([("mentions", "sum")]).rename_columns(["entity", "mentions"])

    return folds.fold("mentions", corpus.parts, work, summed)
