"""How soon the review page opens and answers keys, in Chromium, for an invented output with millions of edges."""

import argparse
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
from common import KPCE, machine, memory, rows
from graph_helpers import shard_tables
from playwright.sync_api import Page, sync_playwright

from kpce_ray import Concept, Entity, Result
from kpce_ray.config import load_settings
from kpce_ray.decisions.discovery import GraphDecisions
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.folder import MANIFEST, OutputFolder
from kpce_ray.outputs.manifest import OutputManifest
from kpce_ray.storage.files import read_json, write_json
from kpce_ray.tables.parquet import parquet_bytes
from kpce_ray.tables.shards import Shard

KEYS = 50
# The milliseconds from a key until the next frame, and until the server has confirmed the verdict.
PRESS = """async () => {
    const frame = () => new Promise(requestAnimationFrame), started = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "n", bubbles: true }));
    await frame();
    const shown = performance.now();
    const last = document.getElementById("last");
    while (last.textContent.startsWith("Saving")) await new Promise((go) => setTimeout(go, 5));
    if (!/^(Saved|Rejected)/.test(last.textContent)) throw new Error("The verdict was not saved.");
    return [shown - started, performance.now() - started];
}"""


def write_output(out: Path, count: int) -> None:
    """Shards of the default size, with real sentences. The concepts follow Zipf's law, so many occur once."""
    texts = rows("en_wikipedia_unlabelled", "entities")[: load_settings().input.shard_rows]
    entities = [Entity(str(number), it["name"], it["abstract"]) for number, it in enumerate(texts)]
    found = tuple(Concept(f"concept {number}", number, number + 5, 0.9) for number in range(2))
    shard, random, files = (
        shard_tables(Shard("", entities, []), [Result("ok", "", found, found)] * len(texts), 0.5),
        np.random.default_rng(0),
        {},
    )
    size = len(shard["edges"])
    for number in range(count // size):
        concepts = pa.array(random.zipf(1.22, size)).cast(pa.string())
        columns = {
            "concept": pc.binary_join_element_wise("kind", concepts, "town", " "),
            "score": pa.array(random.uniform(0.5, 1, size), pa.float32()),
            "known": pa.array(random.random(size) < 0.1),
        }
        for name in ("edges", "entities"):
            table, file = shard[name], f"{name}/part-00000000-0-{number:06}.parquet"
            columns["entity_id"] = pc.binary_join_element_wise(f"Q{number}", table["entity_id"], "-")
            table = pa.table({it: columns.get(it, table[it]) for it in table.column_names})
            (out / name).mkdir(parents=True, exist_ok=True)
            (out / file).write_bytes(parquet_bytes(table))
            files[file] = len(table)
    manifest = OutputManifest(
        format_version=OutputFolder.version,
        fingerprints={"input": "invented", "model": "none"},
        settings={"threshold": 0.5, "candidate_floor": 0.05},
        counts={"edges": count},
        files=files,
    )
    write_json(out / MANIFEST, asdict(manifest))


@contextmanager
def opened(page: Page, out: Path, label: str) -> Iterator[None]:
    started = time.monotonic()
    with (
        TemporaryDirectory() as scratch,
        psutil.Popen(
            [*KPCE, "review", out], stdout=subprocess.PIPE, text=True, env=os.environ | {"TMPDIR": scratch}
        ) as server,
    ):
        try:
            page.goto(server.stdout.readline().split()[2])
            page.wait_for_selector("mark")
            print(
                f"{label}: {time.monotonic() - started:.1f} s, {sum(server.cpu_times()[:2]):.1f} s of CPU", flush=True
            )
            yield
            print(f"  {memory(server)[0] / 2**30:.2f} GiB at the end")
        finally:
            server.kill()


def press(page: Page, label: str, count: int = KEYS) -> None:
    shown, saved = np.array([page.evaluate(PRESS) for _ in range(count)]).T
    for name, times in {"shows the next": shown, "is saved": saved}.items():
        figures = f"{np.median(times):.0f} ms, the first in {times[0]:.0f}, and at worst in {times.max():.0f}"
        print(f"  A key on {label} {name} in {figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="A folder for the output, which a rerun reuses.")
    parser.add_argument("--edges", type=int, default=10_000_000)
    parser.add_argument("--concepts", action="store_true", help="Also wait for the list of concepts, and time it.")
    arguments = parser.parse_args()
    if not ((out := arguments.out / f"edges-{arguments.edges}") / MANIFEST).is_file():
        write_output(out, arguments.edges)
    shutil.rmtree(arguments.out / "kpce-decisions", ignore_errors=True)
    print(f"{arguments.edges:,} edges on {machine()}")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(900_000)
        with opened(page, out, "The first opening"):
            press(page, "an edge")
        with opened(page, out, "An opening with verdicts"):
            press(page, "an edge")
            if arguments.concepts:
                started = time.monotonic()
                page.keyboard.press("c")
                page.wait_for_selector("#effects")
                print(f"  The concepts come {time.monotonic() - started:.0f} s later")
                press(page, "a concept", 5)
        GraphDecisions(FinishedOutput.open(out)).secure()
        # The same files stand in for the next month's output, which is another run of the same graph.
        write_json(out / MANIFEST, read_json(out / MANIFEST) | {"fingerprints": {"input": str(time.time())}})
        with opened(page, out, "An opening with an earlier month's verdicts"):
            press(page, "an edge")


if __name__ == "__main__":
    main()
