"""Times the work around the networks. Each part takes a minute or so."""

import argparse
import pickle
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
from common import KPCE, machine, rows, write_rows

import kpce_ray
from kpce_ray.completion.shard import ShardCompleter
from kpce_ray.config import CompleteSettings, InputSettings
from kpce_ray.execution.models import on_feeders
from kpce_ray.extraction.batched import Padded, Spans
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.feeders import Feeders
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.extraction.runtimes import OnnxRuntime
from kpce_ray.extraction.windows import Row
from kpce_ray.outputs.folder import OutputFolder
from kpce_ray.outputs.writer import OutputWriter
from kpce_ray.tables.shards import read_shards
from kpce_ray.tables.sources import Source

WARMING_ROWS, GPU_SHARD_ROWS, GPU_BATCH, GPU_CORES = 1200, 2000, 500, 16


def table(count: int, start: int = 0) -> list[dict]:
    real = islice(cycle(rows("en-train")), start, start + count)
    return [
        {"id": str(n), **{key: it.get(key) for key in ("name", "abstract", "concepts")}} for n, it in enumerate(real)
    ]


def timed(*arguments: object) -> tuple[float, float]:
    """A command's seconds, on the clock and on the CPUs."""
    started, before = time.monotonic(), psutil.Process().cpu_times()
    subprocess.run([*KPCE, *map(str, arguments)], check=True, capture_output=True)
    return time.monotonic() - started, sum(psutil.Process().cpu_times()[2:4]) - sum(before[2:4])


def small(folder: Path, model: Path) -> None:
    """`kpce complete` on 100 rows, in the process and on Ray."""
    entities = write_rows(folder / "a.jsonl", table(100))
    for executor in ("auto", "ray"):
        options = "--model", model, f"--set=execution.executor={executor}"
        times = [timed("complete", entities, "--out", folder / f"{executor}{n}", *options)[0] for n in range(3)]
        print(f"execution.executor={executor}: {statistics.median(times):.1f} s")


def in_memory(folder: Path, model: Path) -> None:
    """`model.complete(table)` beside the command, both with loading."""
    entities, started = table(3000), time.monotonic()
    kpce_ray.load(model).complete(pa.Table.from_pylist(entities))
    print(f"model.complete: {len(entities) / (time.monotonic() - started):.0f} entities a second")
    seconds, _ = timed("complete", write_rows(folder / "a.jsonl", entities), "--model", model, "--out", folder / "out")
    print(f"kpce complete: {len(entities) / seconds:.0f} entities a second")


class Replay:
    """Stands in for a GPU. It runs the real networks once for each different row, and counts its own `seconds`."""

    def __init__(self, model: Path) -> None:
        runtime, self.seconds = OnnxRuntime(model, threads=1), 0.0
        self._topics = cache(lambda ids: runtime.topics([np.array(ids)])[0])
        self._scores = cache(lambda ids, roles: runtime.scores([Row(np.array(ids), np.array(roles), 0, len(ids))])[0])

    def topics(self, batches: list[Padded]) -> list[np.ndarray]:
        self.seconds -= time.process_time()
        found = [np.stack([*map(self._topics, self._rows(it.ids, it))]) for it in batches]
        self.seconds += time.process_time()
        return found

    def spans(self, batches: list[Padded], floor: float) -> list[Spans]:
        self.seconds -= time.process_time()
        found = [self._spans(it, floor) for it in batches]
        self.seconds += time.process_time()
        return found

    def _spans(self, batch: Padded, floor: float) -> Spans:
        scored = [*map(self._scores, self._rows(batch.ids, batch), self._rows(batch.roles, batch))]
        scores = np.zeros((*batch.ids.shape, scored[0].spans.shape[1]), np.float32)
        for own, it in zip(scores, scored, strict=True):
            own[: len(it.spans)] = it.spans
        summaries = None if scored[0].summary is None else np.stack([it.summary for it in scored])
        return Spans(scores.shape, places := np.flatnonzero(scores >= floor), scores.flat[places], summaries)

    @staticmethod
    def _rows(values: np.ndarray, batch: Padded) -> list[tuple[int, ...]]:
        return [tuple(row[:length].tolist()) for row, length in zip(values, batch.lengths, strict=True)]


def gpu(folder: Path, model: Path) -> None:
    """The CPU time of each process beside a GPU, from a file of text to the written tables."""
    device, spent = Replay(model), Counter[str]()
    output = OutputWriter(OutputFolder(folder / "out", {}))
    complete = ShardCompleter(output, PinnedModel.pin(model, CompleteSettings()), 3600, on_gpu=True)
    # The first shard records the networks' answers. A new feeder then warms up on other texts, and is timed on those.
    first, second = (Feeders(device, partial(Extractor, model), 65_536, 1) for _ in range(2))
    turns = [(first, GPU_SHARD_ROWS, 0), (second, WARMING_ROWS, GPU_SHARD_ROWS), (second, GPU_SHARD_ROWS, 0)]
    for number, (feeders, count, start) in enumerate(turns):
        source = Source(write_rows(folder / "a.jsonl", table(count, start)), "a.jsonl")
        started = time.process_time()
        [shard] = read_shards(number, source, InputSettings(shard_rows=count))
        sent, _ = pickle.dumps(shard), shard.digest()
        spent["reader"], device.seconds = time.process_time() - started, 0
        started, fed = time.process_time(), feeder_seconds()
        complete(pickle.loads(sent), on_feeders(GPU_BATCH, feeders.extract))
        spent["worker"], spent["feeders"] = time.process_time() - started - device.seconds, feeder_seconds() - fed
    first.close()
    second.close()
    each = {name: seconds / GPU_SHARD_ROWS for name, seconds in spent.items()}
    for name, seconds in each.items():
        print(f"{name:8}{seconds * 1e6:6.0f} microseconds an entity, or {1 / seconds:,.0f} a second on one core")
    for workers in (1, 4):  # This assumes that a worker's feeders rest while it works, and that the GPU takes no time.
        rate = min(workers / (each["worker"] + each["feeders"] / (GPU_CORES / workers - 1)), 1 / each["reader"])
        print(f"Projection, not measured: {rate:,.0f} a second on {GPU_CORES} cores with workers_per_gpu={workers}")


def feeder_seconds() -> float:
    return sum(sum(it.cpu_times()[:2]) for it in psutil.Process().children())


def publish(folder: Path, model: Path, shards: int) -> None:
    """Complete one-row shards to SeaweedFS, and time the last stage. Reaching that stage takes several minutes."""
    from helpers import IN_PROCESS, items
    from servers import S3Server

    requests, began = Counter[str](), []

    def on_progress(stage: str, done: int, total: int | None) -> None:
        if stage == "Publishing" and not done:
            began[:] = time.monotonic(), time.process_time()
            requests.clear()

    with S3Server(folder) as server:
        out, entities = server.new_folder(), write_rows(folder / "a.jsonl", items(shards))
        out.client.meta.events.register("before-call.s3", lambda model, **_: requests.update([model.name]))
        kpce_ray.complete(entities, model, out, settings=[IN_PROCESS, "input.shard_rows=1"], on_progress=on_progress)
        seconds, own = time.monotonic() - began[0], time.process_time() - began[1]
    print(f"Publishing {shards:,} shards took {seconds:.1f} s, and {own:.1f} s of the driver's CPU: {dict(requests)}")


def main() -> None:
    parts = {"small": small, "python": in_memory, "gpu": gpu, "publish": publish}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--shards", type=int, default=12_000, help="For `publish`.")
    arguments = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        more = [arguments.shards] if arguments.part == "publish" else []
        parts[arguments.part](Path(scratch), arguments.model.resolve(), *more)


if __name__ == "__main__":
    main()
