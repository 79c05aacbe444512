"""`kpce corpus`: one pass for titles and redirects, and one for the text."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any

import pyarrow as pa

from kpce_ray.errors import KpceError
from kpce_ray.execution.executor import Executor
from kpce_ray.pretraining.corpus.chunk import write_chunk
from kpce_ray.pretraining.corpus.folder import TOKENIZER, Corpus, CorpusFolder, CorpusManifest
from kpce_ray.pretraining.corpus.plan import TEXT, TITLES, CorpusPlan
from kpce_ray.storage.files import Location, check_outside, in_parallel, list_files, read_json, write_bytes, write_json
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.dumps import titles
from kpce_ray.tables.dumps.chunks import CHUNK_CHARS, Chunk, InputFile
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
    """Write every chunk that has no receipt (a record that it is finished) yet, and return the manifest."""
    on_progress = executor.on_progress
    settings, receipts = plan.settings, target.work / f"receipts-{CHUNK_CHARS}"
    resolved, tally = _titles(plan, target, executor)
    shared = executor.share((titles.Titles.of(resolved, bool(plan.titles)), plan.tokenizer))
    finished = {name for name in list_files(receipts) if not name.startswith(".")}
    for receipt in in_parallel(lambda name: read_json(receipts / name), finished):
        tally.add(receipt)

    def pending(file: InputFile) -> Iterable[Chunk]:
        return (chunk for chunk in file.chunks() if chunk.name not in finished)

    def work(chunk: Chunk) -> dict[str, Any]:
        target.check_visible()
        known, tokenizer = shared()
        receipt = vars(write_chunk(chunk, known, tokenizer, settings, target.staged))
        write_json(receipts / chunk.name, receipt)
        return receipt

    on_progress(_LINKING, tally.records[TEXT], None)
    for receipt in executor.map_parts(plan.texts, pending, work, CHUNK_CHARS):
        confirm()
        tally.add(receipt)
        on_progress(_LINKING, tally.records[TEXT], None)
    on_progress(_LINKING, tally.records[TEXT], tally.records[TEXT])
    if plan.fingerprints() != target.fingerprints:
        raise KpceError(CHANGED)
    tally.check(settings.input.max_reject_rate, target.staged)
    write_bytes(target.staged / TOKENIZER, plan.tokenizer.encode())
    tally.files[TOKENIZER] = {}
    return plan.manifest(tally)


def _titles(plan: CorpusPlan, target: CorpusFolder, executor: Executor) -> tuple[pa.Table, Tally]:
    """Resolve each title to its entity. The result is stored, so that a resumed job does not repeat the work."""
    table, receipt, tally = target.work / "titles.parquet", target.work / "titles.json", Tally()
    wiki, is_guessed, on_progress = plan.wiki, plan.settings.corpus.wiki is None, executor.on_progress

    def cut(file: InputFile) -> Iterable[Chunk]:
        return takewhile(lambda chunk: chunk.role == TITLES or chunk.form != DumpFormat.TABLE, file.chunks())

    def work(chunk: Chunk) -> tuple[str, pa.Table, int, Tally]:
        target.check_visible()
        if is_guessed:
            titles.check_wiki(chunk.source, wiki_of(chunk), wiki)
        page_facts = titles.page_facts(chunk, wiki)
        # The text's own rejects come up again when it is linked.
        return chunk.name, page_facts, chunk.count, Tally.of(chunk, target.staged) if chunk.role == TITLES else Tally()

    if not receipt.is_file():
        found, read, done = {"": titles.PAGE_FACTS.empty_table()}, Tally(), 0
        on_progress(_READING, done, None)
        for name, page_facts, count, own in executor.map_parts([*plan.texts, *plan.titles], cut, work, CHUNK_CHARS):
            found[name], done = page_facts, done + count
            read.add(vars(own))
            on_progress(_READING, done, None)
        on_progress(_READING, done, done)
        page_facts = pa.concat_tables(found[name] for name in sorted(found))
        write_bytes(table, parquet_bytes(titles.resolve(page_facts, bool(plan.titles))))
        write_json(receipt, vars(read))
    tally.add(read_json(receipt))
    tally.check(plan.settings.input.max_reject_rate, target.staged)
    return read_parquet(table), tally
