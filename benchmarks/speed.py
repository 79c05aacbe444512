"""Times models beside two BERT-base baselines, on the same cores and abstracts, and scores each one."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import cycle, islice
from pathlib import Path

import psutil
from baselines import batches_rate, on_each_core, peak, reference_rate
from common import KPCE, cores, dataset, judged_scores, machine, memory, rows, steady_rate, write_rows
from graph_helpers import shard_tables

from kpce_ray.config import InputSettings
from kpce_ray.extraction.batched import BatchedRuntime
from kpce_ray.extraction.card import ENCODER, read_card
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.runtimes import OnnxRuntime
from kpce_ray.outputs.folder import OutputFolder
from kpce_ray.outputs.writer import OutputWriter
from kpce_ray.records import Entity
from kpce_ray.tables.readers import read_records
from kpce_ray.tables.scratch import in_batches
from kpce_ray.tables.shards import Shard
from kpce_ray.tables.sources import find_sources

STAGES = "read", "tokenise", "classify", "encode", "decode", "write"
MIN_SHARDS = 12


class Timed(OnnxRuntime):
    """Counts the seconds of each stage, apart from those within it, and the encoder's operations."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, threads=1)
        self.spent, self.shape = Counter(), json.loads((folder / ENCODER / "config.json").read_text())

    def time(self, stage, work, *arguments):
        started, inner = time.perf_counter(), sum(self.spent[it] for it in STAGES)
        result = work(*arguments)
        self.spent[stage] += time.perf_counter() - started - (sum(self.spent[it] for it in STAGES) - inner)
        return result

    def topics(self, rows):
        return self.time("classify", super().topics, rows)

    def scores(self, rows, floor=0):
        width, inner, layers = (self.shape[it] for it in ("hidden_size", "intermediate_size", "num_hidden_layers"))
        for tokens in (len(row.ids) for row in rows):
            self.spent["tokens"] += tokens
            self.spent["operations"] += 2 * layers * tokens * width * (4 * width + 2 * inner + 2 * tokens)
        return self.time("encode", super().scores, rows, floor)


def profile(folder: Path, seconds: float) -> Counter:
    """What a worker does, in one process and without Ray."""
    runtime, settings = Timed(folder), InputSettings()
    extractor, [source] = Extractor(folder, runtime), find_sources(dataset("en-train"), settings)
    shards = in_batches((record for _ in cycle([0]) for record in read_records(source, settings)), settings.shard_rows)
    with tempfile.TemporaryDirectory() as scratch:
        while runtime.spent["encode"] < seconds:
            entities, results = runtime.time("read", next, shards), []
            for batch in in_batches(entities, 64):
                if runtime.spent["encode"] < seconds:
                    results += runtime.time(
                        "decode", extractor.finish, runtime.time("tokenise", extractor.reader.read, batch)
                    )
            tables = runtime.time(
                "write", shard_tables, Shard("", entities[: len(results)]), results, extractor.threshold
            )
            runtime.time("write", OutputWriter(OutputFolder(Path(scratch), {})).save, "0", tables)
            runtime.spent["entities"] += len(results)
    return runtime.spent


def complete(folder: Path, abstracts: list[str], count: int) -> tuple[float, float, float]:
    """Entities a second in steady state and with start-up, and the peak memory in GiB."""
    shard_rows = min(InputSettings().shard_rows, count // (MIN_SHARDS * cores() // 2))
    count -= count % shard_rows
    with tempfile.TemporaryDirectory() as scratch:
        table = [{"abstract": abstract} for abstract in islice(cycle(abstracts), count)]
        entities, out = write_rows(Path(scratch) / "entities.jsonl", table), Path(scratch) / "out"
        command = [*KPCE, "complete", entities, "--model", folder, "--out", out, f"--set=input.shard_rows={shard_rows}"]
        started, sizes = time.monotonic(), []
        with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None:
                sizes += [memory(process)[0]] if int(time.monotonic() - started) % 10 == 9 else []
                time.sleep(1)
        if process.returncode:
            sys.exit("kpce complete failed.")
        return steady_rate(out, shard_rows), count / (time.monotonic() - started), max(sizes) / 2**30


def quality(folder: Path, precision: str) -> str:
    """New concepts and the floor on the judged entities, as the model is stored or in torch's fp32."""
    from kpce_ray.extraction.torch_runtime import TorchDevice

    extractor = Extractor(
        folder, BatchedRuntime(TorchDevice(folder, "cpu", "fp32"), 2048) if precision == "fp32" else None
    )
    entities = [Entity(row["id"], None, row["abstract"]) for row in rows("en-judged")]
    results = zip(entities, extractor.extract_many(entities), strict=True)
    edges = [{"entity_id": it.id, "concept": found.concept} for it, result in results for found in result.concepts]
    with tempfile.TemporaryDirectory() as scratch:
        found = judged_scores("en-judged", write_rows(Path(scratch) / "edges.jsonl", edges))["EDGES"]
    return f"{found['new']} new at a floor of {found['floor']}"


def latency(*arguments) -> float:
    def once() -> float:
        started = time.monotonic()
        subprocess.run([*KPCE, *arguments], check=True, capture_output=True)
        return time.monotonic() - started

    return statistics.median(once() for _ in range(5))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help="English model folders.")
    parser.add_argument("--seconds", type=float, default=60, help="About how long each completion runs.")
    arguments, abstracts = parser.parse_args(), [row["abstract"] for row in rows("en-train")]
    peaks = {precision: sum(on_each_core(peak, precision)) for precision in ("fp32", "int8")}
    reference, batches = reference_rate(abstracts), batches_rate(abstracts)

    def line(name: str, rate: float, more: str = "") -> None:
        print(f"{name:38}{rate:9.2f}/s {rate / reference:7.1f} times  {more}", flush=True)

    print(f"{machine()}; peaks of {peaks['fp32'] / 1e9:.0f} GFLOP/s in fp32 and {peaks['int8'] / 1e9:.0f} in int8")
    line("Reference loop", reference)
    line("BERT-base batches under map_batches", batches)
    for folder in arguments.models:
        spent = sum(on_each_core(profile, folder, arguments.seconds / 4), Counter())
        precision, total = read_card(folder).training["validation"]["cpu_precision"], sum(spent[it] for it in STAGES)
        bare, used = (cores() * spent[it] / spent["encode"] for it in ("entities", "operations"))
        steady, whole, size = complete(
            folder, abstracts, round(arguments.seconds * cores() * spent["entities"] / total)
        )
        print(f"\n{folder}: {quality(folder, 'stored')} in {precision}, and {quality(folder, 'fp32')} in fp32")
        tokens = spent["tokens"] / spent["entities"]
        line("  The bare encoder", bare, f"{used / peaks[precision]:.0%} of the peak, {tokens:.0f} tokens an entity")
        line("  kpce complete, in steady state", steady, f"{1 - steady / bare:.1%} outside the encoder")
        line("  kpce complete, with start-up", whole, f"{size:.2f} GiB")
        print("  A worker's time: " + ", ".join(f"{stage} {spent[stage] / total:.1%}" for stage in STAGES))
        print(f"  kpce extract: {latency('extract', '--model', folder, abstracts[0]):.2f} s")
    print(f"\nkpce --help: {latency('--help'):.2f} s")


if __name__ == "__main__":
    main()
