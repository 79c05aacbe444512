"""The CPU time that a killed `import`, `corpus` or `taxonomy` spends on work that it had already done.

`files` reads real abstracts, repeated, in each format, and then goes on from the last part but one. `steps` times the
steps that start again whole, on invented tables as large as those of English Wikipedia.
"""

import argparse
import gzip
import json
import lzma
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Callable
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import xlsxwriter
from common import machine, rows

from kpce_ray.config import InputSettings, TaxonomySettings
from kpce_ray.importing.scanning import find_dumps
from kpce_ray.pretraining.taxonomy import isa, selection
from kpce_ray.tables.dumps import titles
from kpce_ray.tables.dumps.bookmarks import Bookmarks
from kpce_ray.tables.dumps.parts import parts_of
from kpce_ray.tables.dumps.rdf import RDF, RDFS
from kpce_ray.tables.parquet import parquet_bytes

ARTICLES, REDIRECTS, EDGES, CONCEPTS = 7_000_000, 11_000_000, 12_000_000, 100_000


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.process_time()
    return work(*arguments), time.process_time() - started


def write_workbook(file: Path, table: list[dict[str, str]]) -> None:
    """As Excel saves it, with all its text in one table of strings."""
    with xlsxwriter.Workbook(file, {"strings_to_urls": False, "strings_to_formulas": False}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([[*table[0]], *(it.values() for it in table)]):
            sheet.write_row(number, 0, row)


def write_zip(file: Path, lines: bytes) -> None:
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("table.jsonl", lines)


def as_owl(table: list[dict[str, str]]) -> str:
    terms = (
        f'<rdfs:Class rdf:about="{it["id"]}">\n<rdfs:comment>{escape(it["abstract"])}</rdfs:comment>\n</rdfs:Class>\n'
        for it in table
    )
    return f'<rdf:RDF xmlns:rdf="{RDF}" xmlns:rdfs="{RDFS}">\n{"".join(terms)}</rdf:RDF>'


def writers(table: list[dict[str, str]], lines: bytes) -> dict[str, Callable[[Path], object]]:
    """For each file's name, a function that writes the table to it."""
    pack, half = partial(gzip.compress, compresslevel=1), len(lines) // 2
    return {
        "table.parquet": lambda it: pq.write_table(pa.Table.from_pylist(table), it),
        "table.csv": lambda it: pyarrow.csv.write_csv(pa.Table.from_pylist(table), it),
        "utf-16.jsonl": lambda it: it.write_text(lines.decode(), "utf-16"),
        "ordinary.jsonl.gz": lambda it: it.write_bytes(pack(lines)),
        "joined-padded.jsonl.gz": lambda it: it.write_bytes(pack(lines[:half]) + pack(lines[half:]) + bytes(512)),
        "table.zip": lambda it: write_zip(it, lines),
        "blocks.jsonl.xz": lambda it: it.write_bytes(subprocess.check_output(["xz", "-0", "-T2"], input=lines)),
        "one-block.jsonl.xz": lambda it: it.write_bytes(lzma.compress(lines, preset=0)),
        "table.jsonl.zst": lambda it: it.write_bytes(pa.Codec("zstd").compress(lines)),
        "array.json": lambda it: it.write_text(json.dumps(table)),
        "table.xlsx": lambda it: write_workbook(it, table),
        "terms.owl": lambda it: it.write_text(as_owl(table)),
    }


def files(count: int, only: str) -> None:
    real = rows("en_wikipedia_unlabelled", "entities")
    texts = (f"{real[n % len(real)]['abstract']} ({n})" for n in range(count))
    table = [{"id": f"x:{n}", "abstract": text, "concepts": "thing"} for n, text in enumerate(texts)]
    lines = "".join(json.dumps(it) + "\n" for it in table).encode()
    print(f"{count:,} rows, or {len(lines) / 1e6:,.0f} MB as JSON Lines")

    def read(file: Path, finished: int) -> int:
        [dump] = find_dumps([file], InputSettings())
        bookmarks = Bookmarks(file.parent / "notes", dump, {*map(dump.chunk_name, range(finished))}, 0)
        return sum(1 for _ in parts_of(dump, bookmarks))

    for name, write in writers(table, lines).items():
        if only in name:
            with tempfile.TemporaryDirectory() as scratch:
                write(file := Path(scratch) / name)
                parts, whole = timed(read, file, 0)
                print(f"{name:24} whole {whole:5.1f} s  going on {timed(read, file, parts - 1)[1]:5.1f} s", flush=True)


def named(prefix: str, numbers: np.ndarray) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "").cast(pa.large_string())


def steps() -> None:
    random, title = np.random.default_rng(0), "A page with the title "
    pages, articles = random.permutation(ARTICLES + REDIRECTS), random.permutation(ARTICLES)
    facts = [
        {"page": named("", pages), "title": named(title, pages)},
        {"page": named("", articles), "entity": named("Q", articles)},
        {
            "page": named("", ARTICLES + np.arange(REDIRECTS)),
            "target": named(title, random.choice(articles, REDIRECTS)),
        },
    ]
    found = pa.concat_tables([titles.PAGE_FACTS.empty_table(), *map(pa.table, facts)], promote_options="default")
    resolved, seconds = timed(titles.resolve, found, True)
    print(f"Resolving and storing {len(resolved):,} titles: {seconds + timed(parquet_bytes, resolved)[1]:.0f} s")
    print(f"Indexing them: {timed(titles.Titles.of, resolved, True)[1]:.0f} s")
    del facts, found, resolved
    ends = named("Q", random.choice(articles, EDGES)), named("Q", random.zipf(1.2, EDGES) % CONCEPTS)
    edges, seconds = timed(isa.distinct_edges, pa.table([ends[0], named("P", np.full(EDGES, 31)), ends[1]], isa.FACTS))
    print(f"Sorting {len(edges):,} edges: {seconds:.0f} s")
    concepts = isa.describe(edges["concept"].unique().to_pylist(), isa.FACTS.empty_table(), "en")
    edges = edges.append_column("mentions", pa.array(np.ones(len(edges), np.int64)))
    _, seconds = timed(selection.select, edges, concepts, len(edges), [], bool, TaxonomySettings(single_word=False))
    print(f"Choosing among {len(concepts):,} concepts: {seconds:.0f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["files", "steps"])
    parser.add_argument("--rows", type=int, default=300_000)
    parser.add_argument("--only", default="", help="Read only the files that have this in their names.")
    arguments = parser.parse_args()
    print(machine())
    return files(arguments.rows, arguments.only) if arguments.part == "files" else steps()


if __name__ == "__main__":
    main()
