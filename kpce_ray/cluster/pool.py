"""Plans how many workers run a completion and what each claims, and notices when the plan no longer fits."""

import time
from dataclasses import dataclass, field

from kpce_ray.cluster.gpus import GpuRequest
from kpce_ray.cluster.nodes import COMPLETION_NODES, WaitLine, on_node
from kpce_ray.cluster.session import can_grow
from kpce_ray.config import CompleteSettings, Settings

# Workers that claimed whole CPUs would starve the readers that feed them.
_WORKER_CPUS = 0.8
_MAX_FEEDERS = 16
_HEADROOM = 2
_GPUS_GONE_SECONDS = 20


@dataclass(frozen=True)
class Pool:
    """A plan for a pool of workers. `first` fit now, and up to `most` start as an autoscaler adds nodes."""

    settings: Settings
    on_gpu: bool
    first: int
    most: int

    @classmethod
    def plan(cls, settings: Settings, on_gpu: bool, shards: int | None = None) -> "Pool":
        """Size the pool for the live nodes. It never has more workers than there are `shards`."""
        own = settings.complete
        fit = max(_fit(own, on_gpu), own.workers_per_gpu if on_gpu and can_grow() else 1)
        most = own.workers or fit * (_HEADROOM if own.device == "gpu" else 1)
        most = min(most, shards or most, most if can_grow() else fit)
        return cls(settings, on_gpu, min(fit, most), most)

    @property
    def claim(self) -> dict[str, float]:
        """The resources that one worker claims. A GPU worker claims no CPU, so that busy CPUs cannot block it."""
        if self.on_gpu:
            return {"num_cpus": 0, "num_gpus": GpuRequest.to_complete(self.settings).share}
        return {"num_cpus": _WORKER_CPUS}


@dataclass
class PoolWatch:
    """Shows what a running pool is waiting for, and notices when it is outdated. The caller updates `shards_left`."""

    pool: Pool
    line: WaitLine
    shards_left: int
    is_outdated: bool = False
    _seen_at: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        is_busy = not self.pool.on_gpu and not COMPLETION_NODES.have_room("CPU", _WORKER_CPUS)
        self._blocked_at = self.shards_left if is_busy else None

    def __call__(self) -> bool:
        """Whether to plan again: under `auto` the GPUs have gone, or more nodes have come than the pool can use."""
        pool, own = self.pool, self.pool.settings.complete
        if fit := _fit(own, pool.on_gpu):
            self._seen_at = time.monotonic()
            self.line.show("other work to free a CPU" if self.shards_left == self._blocked_at else None)
        else:
            self.line.show("a GPU node to join" if pool.on_gpu else "a node that may complete to join")
        has_lost_gpus = pool.on_gpu and own.device == "auto" and time.monotonic() - self._seen_at > _GPUS_GONE_SECONDS
        # Each worker holds two shards, so a larger pool helps only if more than those are left.
        is_outgrown = not own.workers and fit > pool.most and self.shards_left > 2 * pool.most
        self.is_outdated = has_lost_gpus or is_outgrown
        return self.is_outdated


def count_feeders(settings: CompleteSettings) -> int:
    """How many feeders a GPU worker starts. By default, it is its share of the node's cores, less one for itself."""
    if settings.feeders is not None:
        return settings.feeders
    [here] = on_node().values()
    resources = COMPLETION_NODES.resources()[here]
    cores = resources.get("CPU", 1) / (resources.get("GPU", 1) * settings.workers_per_gpu)
    return min(max(int(cores) - 1, 0), _MAX_FEEDERS)


def _fit(settings: CompleteSettings, on_gpu: bool) -> int:
    """How many workers the live nodes can hold. No node gets more of them than it has cores."""
    nodes = COMPLETION_NODES.resources().values()
    if on_gpu:
        return sum(int(min(it.get("GPU", 0) * settings.workers_per_gpu, it.get("CPU") or 1)) for it in nodes)
    return sum(int(it.get("CPU", 0)) for it in nodes)
