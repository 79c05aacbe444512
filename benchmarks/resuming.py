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
from collections.abc import Callable
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from common import machine, rows
from openpyxl import Workbook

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


def write_files(folder: Path, count: int) -> int:
    """Write one table in each format, and return its size as JSON Lines."""
    real = rows("en_wikipedia_unlabelled", "entities")
    table = [{"id": f"x:{n}", "abstract": real[n % len(real)]["abstract"], "concepts": "thing"} for n in range(count)]
    lines = "".join(json.dumps(it) + "\n" for it in table).encode()
    (folder / "ordinary.jsonl.gz").write_bytes(packed := gzip.compress(lines, 1))
    (folder / "padded.jsonl.gz").write_bytes(packed + bytes(512))
    (folder / "one-block.jsonl.xz").write_bytes(lzma.compress(lines, preset=0))
    (folder / "blocks.jsonl.xz").write_bytes(subprocess.check_output(["xz", "-0", "-T2"], input=lines))
    (folder / "table.jsonl.zst").write_bytes(pa.Codec("zstd").compress(lines))
    (folder / "utf-16.jsonl").write_text(lines.decode(), "utf-16")
    (folder / "array.json").write_text(json.dumps(table))
    pq.write_table(pa.Table.from_pylist(table), folder / "table.parquet")
    pyarrow.csv.write_csv(pa.Table.from_pylist(table), folder / "table.csv")
    terms = (
        f'<rdfs:Class rdf:about="{it["id"]}">\n<rdfs:comment>{escape(it["abstract"])}</rdfs:comment>\n</rdfs:Class>\n'
        for it in table
    )
    (folder / "terms.owl").write_text(f'<rdf:RDF xmlns:rdf="{RDF}" xmlns:rdfs="{RDFS}">\n{"".join(terms)}</rdf:RDF>')
    sheet = (book := Workbook(write_only=True)).create_sheet()
    for row in [[*table[0]], *([*it.values()] for it in table)]:
        sheet.append(row)
    book.save(folder / "table.xlsx")
    return len(lines)


def files(count: int) -> None:
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as notes:
        print(f"{count:,} rows, or {write_files(Path(scratch), count) / 1e6:,.0f} MB as JSON Lines")

        def read(file: Path, finished: int) -> int:
            [dump] = find_dumps([file], InputSettings())
            bookmarks = Bookmarks(Path(notes) / file.name, dump, {*map(dump.chunk_name, range(finished))}, 0)
            return sum(1 for _ in parts_of(dump, bookmarks))

        for file in sorted(Path(scratch).iterdir()):
            parts, whole = timed(read, file, 0)
            print(f"{file.name:22} whole {whole:5.1f} s  going on {timed(read, file, parts - 1)[1]:5.1f} s", flush=True)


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
    arguments = parser.parse_args()
    print(machine())
    return files(arguments.rows) if arguments.part == "files" else steps()


if __name__ == "__main__":
    main()
