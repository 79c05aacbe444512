"""What the benchmarks share."""

import gzip
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil
from cpuinfo import get_cpu_info

from kpce_ray.records import Entity

if TYPE_CHECKING:  # Release 0.4.0 imports this file too, and keeps the class elsewhere.
    from kpce_ray.extraction.extractor import Extractor

SHARED = Path(__file__).resolve().parents[2] / "shared"
KPCE = [sys.executable, "-m", "kpce_ray"]
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))  # For `helpers` and `servers`.


def dataset(name: str, folder: str = "concepts") -> Path:
    file = SHARED / "data" / folder / f"{name}.jsonl.gz"
    if not file.exists():
        sys.exit(f"This benchmark needs {file}.")
    return file


def rows(name: str, folder: str = "concepts") -> list[dict[str, Any]]:
    with gzip.open(dataset(name, folder), "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def write_rows(file: Path, values: list[dict[str, Any]]) -> Path:
    file.write_text("".join(json.dumps(value) + "\n" for value in values))
    return file


def entities(name: str, folder: str) -> list[Entity]:
    return [
        Entity(it["id"], it.get("name"), it["abstract"], tuple(it.get("concepts", ()))) for it in rows(name, folder)
    ]


def edges(model: "Extractor", table: list[Entity], file: Path) -> Path:
    pairs = zip(table, model.extract_many(table), strict=True)
    return write_rows(file, [{"entity_id": it.id, "concept": c.concept} for it, found in pairs for c in found.concepts])


def strict_scores(model: "Extractor", scratch: Path) -> dict[str, float]:
    file = edges(model, entities("en", "strict"), scratch)
    command = [sys.executable, SHARED / "bin/score-strict", dataset("en", "strict"), file, "--json"]
    return json.loads(subprocess.check_output(command))["all"]


def judged_scores(judged: str, edges: Path) -> dict[str, dict[str, float]]:
    command = [sys.executable, SHARED / "bin" / "score-concepts", dataset(judged), edges, "--json"]
    return json.loads(subprocess.check_output(command))


def cores() -> int:
    return len(os.sched_getaffinity(0))


def machine() -> str:
    info = get_cpu_info()
    flags = [flag for flag in ("avx2", "avx512_vnni", "avx512_bf16", "amx_bf16") if flag in info["flags"]]
    return f"{cores()} cores of {info['brand_raw']} ({', '.join(flags)})"


def steady_rate(out: Path, shard_rows: int) -> float:
    """Entities a second, from when every worker has written a shard until each has one left to write."""
    written = sorted(file.stat().st_mtime for file in out.glob("entities/*.parquet"))
    steady = written[cores() - 1 : -cores()]
    return (len(steady) - 1) * shard_rows / (steady[-1] - steady[0])


def memory(process: psutil.Process) -> tuple[int, int]:
    """The proportional and the resident size of a process and its descendants, Ray included."""
    proportional = resident = 0
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                sizes = member.memory_full_info()
                proportional, resident = proportional + sizes.pss, resident + sizes.rss
    return proportional, resident


def measure(label: str, command: str, *arguments: object) -> float:
    """Run a command, print its time and peak memory, and return its seconds."""
    started, peak = time.monotonic(), 0
    process = psutil.Popen([*KPCE, command, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, memory(process)[0])
        with suppress(psutil.TimeoutExpired):
            process.wait(2)
    if process.returncode:
        sys.exit(f"kpce {command} failed.")
    seconds = time.monotonic() - started
    print(f"{command:9}{label:>24} {seconds:5.0f} s {peak / 2**30:5.2f} GiB", flush=True)
    return seconds
