"""The driver's part of importing Wikipedia with all of Wikidata, on invented statements as many as the dumps give.

Each article has a real abstract. Each item has a label, a description and a type, and some have an alias or a parent.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from common import cores, machine, rows
from resuming import named

from kpce_ray.cluster.executor import RayExecutor
from kpce_ray.config import Settings
from kpce_ray.importing.folder import ImportFolder
from kpce_ray.importing.joining import JoinedStatements
from kpce_ray.tables.dumps.statements import STATEMENTS
from kpce_ray.tables.dumps.tally import Tally
from kpce_ray.tables.journal import JournalledScratch, journalled_scratch

ITEMS_PER_ARTICLE, ITEMS_PER_CLASS, ITEMS_PER_ALIAS = 17, 27, 4
PART_ROWS, BATCH_PARTS, SHUFFLE = 10_000, 32, 1_000_000_007


def said(subjects: pa.Array, field: str, values: pa.Array, source: str) -> pa.Table:
    count = len(subjects)
    own = [subjects, pa.repeat(field, count), values, pa.repeat(1, count), np.arange(count), pa.repeat(source, count)]
    return pa.table([*own, pa.repeat(True, count)], STATEMENTS.names).cast(STATEMENTS)


def parts(articles: int, has_wikipedia: bool) -> Iterator[pa.Table]:
    """What the workers would have read. As in the real dumps, the ids come in no order."""
    abstracts = pa.array(it["abstract"] for it in rows("en_wikipedia_unlabelled", "entities"))
    random, items = np.random.default_rng(0), articles * ITEMS_PER_ARTICLE
    for start in range(0, articles * has_wikipedia, PART_ROWS):
        numbers = np.arange(start, min(start + PART_ROWS, articles)) * SHUFFLE % articles
        texts = {"abstract": abstracts.take(numbers % len(abstracts)), "page": named("enwiki#", numbers)}
        texts["label"] = named("An article ", numbers)
        yield pa.concat_tables(said(named("enwiki:An article ", numbers), *it, "wiki") for it in texts.items())
    for start in range(0, items, PART_ROWS):
        numbers = np.arange(start, min(start + PART_ROWS, items)) * SHUFFLE % items
        linked, aliased = numbers[numbers % ITEMS_PER_ARTICLE == 0], numbers[numbers % ITEMS_PER_ALIAS == 0]
        classes = numbers[(numbers % ITEMS_PER_CLASS == 0) & (numbers > 0)]
        types = random.zipf(1.3, len(numbers)) % (items // ITEMS_PER_CLASS) * ITEMS_PER_CLASS
        facts = [
            (named("Q", numbers), "label", named("The label of the item with the number ", numbers)),
            (named("Q", numbers), "description", named("a description that others share ", numbers % 99_991)),
            (named("Q", numbers), "type", named("Q", types)),
            (named("Q", aliased), "alias", named("Another name of ", aliased)),
            (named("Q", classes), "parent", named("Q", classes // ITEMS_PER_CLASS // 8 * ITEMS_PER_CLASS)),
            (named("enwiki:An article ", linked // ITEMS_PER_ARTICLE), "item", named("Q", linked)),
        ]
        yield pa.concat_tables(said(*it, "wikidata") for it in facts)


class Watch:
    """Times the steps between the points from which a killed import would go on."""

    def __init__(self) -> None:
        self.last, self.steps, self.used = time.monotonic(), list[tuple[float, str]](), time.process_time()

    def note(self, step: str) -> None:
        self.steps.append(((now := time.monotonic()) - self.last, " ".join(step.split())[:70]))
        self.last = now

    def report(self, stage: str) -> float:
        seconds, peak = sum(it for it, _ in self.steps), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        used, self.used = time.process_time() - self.used, time.process_time()
        print(f"{stage}: {seconds:.0f} s. The driver used {used:.0f} s of CPU, and at most {peak:.2f} GiB so far.")
        print(*(f"  {it:5.1f} s  {step}" for it, step in sorted(self.steps)[:-5:-1]), sep="\n", flush=True)
        self.steps.clear()
        return seconds


def join(articles: int, has_wikipedia: bool, out: Path) -> None:
    watch, tables = Watch(), parts(articles, has_wikipedia)

    def batches() -> Iterator[list[pa.Table]]:
        while batch := [it for _, it in zip(range(BATCH_PARTS), tables, strict=False)]:
            watch.last = time.monotonic()  # Inventing them counts only towards the CPU time.
            yield batch
            watch.note("a batch")

    def run(db: JournalledScratch, query: str, *parameters: object) -> list[tuple[object, ...]]:
        for statement in filter(str.strip, query.split(";")):
            found = real(db, statement, *parameters)
            watch.note(statement)
        return found

    real, JournalledScratch.run = JournalledScratch.run, run
    with (executor := RayExecutor(Settings(), lambda *_: None)).session(), journalled_scratch(out, {}) as db:
        db.load_batches("statements", STATEMENTS, batches())
        db.make_room(count := db.count("statements"), cores())
        seconds = watch.report(f"Loading {count:,} statements")
        joined = JoinedStatements(db, "en")
        seconds += watch.report("Joining")
        target, confirm = ImportFolder(out, {"language": "en"}), lambda: watch.note(f"files, step {len(watch.steps)}")
        made = target.write(joined, Tally(), executor, confirm)
        seconds += watch.report(f"Writing {made.profile['rows']:,} entities and {made.classes:,} classes")
    print(f"In all: {seconds / 60:.1f} minutes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--articles", type=int, default=7_000_000)
    parser.add_argument("--wikidata-alone", action="store_true", help="Then every item is an entity.")
    arguments = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        join(arguments.articles, not arguments.wikidata_alone, Path(scratch))


if __name__ == "__main__":
    main()
