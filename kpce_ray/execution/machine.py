"""What this process may use of its machine, found without importing torch or Ray."""

import ctypes
import math
import os
from contextlib import suppress
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
_QUOTA_FILES = ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]


def count_cores(cgroup: Path = _CGROUP) -> int:
    """The cores that this process may run on, or fewer if its container has a quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        with suppress(OSError, ValueError):  # With no quota, the first word is "max" or -1.
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in names).split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def let_threads_sleep() -> None:
    """Call this before torch is imported. Threads that spin while they wait slow training badly on a busy machine."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def may_have_gpu() -> bool:
    """Whether NVIDIA's driver is installed, and torch is not a build for CPUs only."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    from importlib.metadata import version

    return not version("torch").endswith("+cpu")
