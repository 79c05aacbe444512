"""What the benchmarks share."""

import gzip
import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from cpuinfo import get_cpu_info

SHARED = Path(__file__).resolve().parents[2] / "shared"
KPCE = [sys.executable, "-m", "kpce_ray"]
sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))  # For `helpers` and `servers`.


def dataset(name: str) -> Path:
    file = SHARED / "data" / "concepts" / f"{name}.jsonl.gz"
    if not file.exists():
        sys.exit(f"This benchmark needs {file}.")
    return file


def rows(name: str) -> list[dict[str, Any]]:
    with gzip.open(dataset(name), "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def write_rows(file: Path, values: list[dict[str, Any]]) -> Path:
    file.write_text("".join(json.dumps(value) + "\n" for value in values))
    return file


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
