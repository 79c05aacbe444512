"""A corpus as a streaming Ray Data job: one pass for titles and redirects, and one for the text."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any

import pyarrow as pa
import ray

from kpce_ray.cluster.datasets import map_chunks
from kpce_ray.errors import KpceError
from kpce_ray.outputs.tables import parquet_bytes, read_parquet
from kpce_ray.pretraining.corpus.chunk import write_chunk
from kpce_ray.pretraining.corpus.folder import TOKENIZER, CorpusFolder
from kpce_ray.pretraining.corpus.plan import TEXT, TITLES, CorpusPlan
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import in_parallel, list_files, read_json, write_bytes, write_json
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.dumps import titles
from kpce_ray.tables.dumps.chunks import CHUNK_CHARS, Chunk, InputFile
from kpce_ray.tables.dumps.forms import DumpFormat
from kpce_ray.tables.dumps.pages import wiki_of
from kpce_ray.tables.dumps.tally import Tally

_LINKING, _READING = "Linking and packing", "Reading titles"


def build_corpus(plan: CorpusPlan, target: CorpusFolder, on_progress: OnProgress, confirm: Confirm) -> dict[str, Any]:
    """Write every chunk that has no receipt yet, and return the manifest."""
    target.begin()
    settings, receipts = plan.settings, target.work / f"receipts-{CHUNK_CHARS}"
    resolved, tally = _titles(plan, target, on_progress)
    shared = ray.put((titles.Titles.of(resolved, bool(plan.titles)), plan.tokenizer))
    finished = {name for name in list_files(receipts) if not name.startswith(".")}
    for receipt in in_parallel(lambda name: read_json(receipts / name), finished):
        tally.add(receipt)

    def work(chunk: Chunk) -> dict[str, Any]:
        target.check_visible()
        known, tokenizer = ray.get(shared)
        receipt = vars(write_chunk(chunk, known, tokenizer, settings, target.staged))
        write_json(receipts / chunk.name, receipt)
        return receipt

    on_progress(_LINKING, tally.records[TEXT], None)
    for receipt in map_chunks(plan.texts, work, lambda file: (it for it in file.chunks() if it.name not in finished)):
        confirm()
        tally.add(receipt)
        on_progress(_LINKING, tally.records[TEXT], None)
    on_progress(_LINKING, tally.records[TEXT], tally.records[TEXT])
    if plan.fingerprints() != target.fingerprints:
        raise KpceError("The input changed while it was being read. Run again when nothing is writing to it.")
    tally.check(settings.input.max_reject_rate, target.staged)
    write_bytes(target.staged / TOKENIZER, plan.tokenizer.encode())
    tally.files[TOKENIZER] = {}
    return target.publish(plan.manifest(tally), confirm)


def _titles(plan: CorpusPlan, target: CorpusFolder, on_progress: OnProgress) -> tuple[pa.Table, Tally]:
    """Each title's entity, which is kept for a job that resumes."""
    table, receipt, tally = target.work / "titles.parquet", target.work / "titles.json", Tally()
    wiki, is_guessed = plan.wiki, plan.settings.corpus.wiki is None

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
        for name, page_facts, count, own in map_chunks([*plan.texts, *plan.titles], work, cut):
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
