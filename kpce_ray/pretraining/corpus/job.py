"""`kpce corpus`: one pass for titles and redirects, and one for the text."""

import pyarrow as pa

from kpce_ray.errors import KpceError
from kpce_ray.execution.executor import Executor
from kpce_ray.execution.scan import ChunkRows, Scan
from kpce_ray.pretraining.corpus.chunk import write_chunk
from kpce_ray.pretraining.corpus.folder import TOKENIZER, Corpus, CorpusFolder, CorpusManifest
from kpce_ray.pretraining.corpus.plan import TITLES, CorpusPlan
from kpce_ray.storage.files import Location, check_outside, read_json, write_bytes, write_json
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.dumps import titles
from kpce_ray.tables.dumps.chunks import Chunk
from kpce_ray.tables.dumps.forms import DumpFormat
from kpce_ray.tables.dumps.pages import wiki_of
from kpce_ray.tables.dumps.tally import Tally
from kpce_ray.tables.parquet import parquet_bytes, read_parquet
from kpce_ray.tables.shards import CHANGED

_LINKING, _READING = "Linking and packing", "Reading titles"


def make_corpus(
    texts: list[Location], title_files: list[Location], out: Location, executor: Executor, overwrite: bool
) -> Corpus:
    """Write a corpus to `out`, unless one made from the same input and settings is already there."""
    plan = CorpusPlan.of(texts, title_files, executor.settings)
    check_outside(out, *texts, *title_files)
    target = CorpusFolder(out, plan.fingerprints())

    def build(confirm: Confirm) -> CorpusManifest:
        with executor.session():
            return _build(plan, target, executor, confirm)

    return Corpus(out, target.ensure(build, overwrite))


def _build(plan: CorpusPlan, target: CorpusFolder, executor: Executor, confirm: Confirm) -> CorpusManifest:
    """Write the rows of every part of the text that is not finished yet, and return the manifest."""
    settings, (resolved, tally) = plan.settings, _titles(plan, target, executor, confirm)
    shared = executor.share((titles.Titles.of(resolved, bool(plan.titles)), plan.tokenizer))

    def link(chunk: Chunk) -> ChunkRows:
        return write_chunk(chunk, *shared(), settings, target.staged)

    tally.add(vars(Scan("text", _LINKING, plan.texts, link).run(target, target.staged, executor, confirm).tally))
    if plan.fingerprints() != target.fingerprints:
        raise KpceError(CHANGED)
    tally.check(settings.input.max_reject_rate, target.staged)
    write_bytes(target.staged / TOKENIZER, plan.tokenizer.encode())
    tally.files[TOKENIZER] = {}
    return plan.manifest(tally)


def _titles(plan: CorpusPlan, target: CorpusFolder, executor: Executor, confirm: Confirm) -> tuple[pa.Table, Tally]:
    """Resolve each title to its entity. The result is stored, so that a resumed job does not repeat the work."""
    table, receipt, tally = target.work / "titles.parquet", target.work / "titles.json", Tally()
    wiki, is_guessed = plan.wiki, plan.settings.corpus.wiki is None

    def has_titles(chunk: Chunk) -> bool:
        return chunk.role == TITLES or chunk.form != DumpFormat.TABLE

    def read(chunk: Chunk) -> ChunkRows:
        if is_guessed:
            titles.check_wiki(chunk.source, wiki_of(chunk), wiki)
        found = ChunkRows(titles.page_facts(chunk, wiki))
        return found.counting(chunk) if chunk.role == TITLES else found  # The text is counted when it is linked.

    if not receipt.is_file():
        scan = Scan("titles", _READING, [*plan.texts, *plan.titles], read, wanted=has_titles)
        scanned = scan.run(target, target.staged, executor, confirm)
        page_facts = pa.concat_tables([titles.PAGE_FACTS.empty_table(), *scanned.tables()])
        write_bytes(table, parquet_bytes(titles.resolve(page_facts, bool(plan.titles))))
        write_json(receipt, vars(scanned.tally))
    tally.add(read_json(receipt))
    tally.check(plan.settings.input.max_reject_rate, target.staged)
    return read_parquet(table), tally
