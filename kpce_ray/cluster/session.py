"""Connects to the user's Ray, or starts a private one for the length of a command."""

import logging
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from kpce_ray.config import CompleteSettings, Device
from kpce_ray.errors import KpceError
from kpce_ray.records import OnProgress

_OBJECT_STORE_BYTES = 512 * 2**20
_MAX_FEEDERS = 16

# Label selectors that keep each job off the nodes that cluster.yaml has for the other. Nodes with no label take both.
TRAINING_NODES = {"kpce-role": "!complete"}
COMPLETION_NODES = {"kpce-role": "!train"}


def is_attached() -> bool:
    """Whether the user named a cluster, as `ray job submit` does too."""
    return os.environ.get("RAY_ADDRESS", "") not in ("", "local")


@contextmanager
def ray_session(on_progress: OnProgress = lambda *_: None) -> Iterator[None]:
    """Run a block on Ray. A user's error that a worker raised comes out as itself."""
    _prepare_environment()
    import ray

    started = not ray.is_initialized()
    if started:
        on_progress("Starting Ray", 0, 1)
        _start()
        on_progress("Starting Ray", 1, 1)
    try:
        yield
    except Exception as error:
        raise user_error(error) or error from None
    finally:
        if started:
            ray.shutdown()


def _start() -> None:
    import ray

    if is_attached():
        try:
            ray.init(logging_level=logging.ERROR, log_to_driver=False)
        except ConnectionError as error:
            raise KpceError(f"Cannot reach Ray at RAY_ADDRESS={os.environ['RAY_ADDRESS']}: {error}") from None
        return
    # Even with the dashboard and usage statistics off, this server asks cloud metadata addresses where it runs.
    with patch("ray._private.node.Node.start_api_server"):
        ray.init(
            "local",
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            # With no dashboard, nothing reads these, and they pile up for as long as a job runs.
            _system_config={"enable_metrics_collection": False, "task_events_report_interval_ms": 0},
            logging_level=logging.ERROR,
            log_to_driver=False,
        )


def _prepare_environment() -> None:
    """Set what Ray reads when it is first imported, so that a private Ray stays on this machine."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    if not is_attached():
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On every system, this binds Ray to 127.0.0.1.
        os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        # Threads that spin while they wait slow training badly once anything else wants a core.
        os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def use_gpus(device: Device, setting: str) -> bool:
    """Whether to ask Ray for GPUs. A cluster that has none now may be about to start some."""
    import ray

    present = ray.cluster_resources().get("GPU", 0) > 0
    if device == "gpu" and not present and not is_attached():
        raise KpceError(f"{setting} is gpu, but this machine has no GPU. Set it to cpu, or set RAY_ADDRESS.")
    return present if device == "auto" else device == "gpu"


def model_workers(settings: CompleteSettings, on_gpu: bool) -> tuple[int, int]:
    """How many copies of the model to start now, and how many may run once an autoscaler has added nodes."""
    import ray

    resources = ray.cluster_resources()
    fit = max(int(resources.get("GPU", 0) * settings.workers_per_gpu if on_gpu else resources.get("CPU", 0)), 1)
    return min(fit, settings.workers or fit), settings.workers or fit


def gpu_share(settings: CompleteSettings, on_gpu: bool) -> float:
    return math.floor(100 / settings.workers_per_gpu) / 100 if on_gpu else 0


def count_feeders(settings: CompleteSettings) -> int:
    """For a GPU worker: its share of its node's cores, but for the one that drives the GPU."""
    import ray

    if settings.feeders is not None:
        return settings.feeders
    here = ray.get_runtime_context().get_node_id()
    [resources] = (node["Resources"] for node in ray.nodes() if node["NodeID"] == here)
    cores = resources.get("CPU", 1) / (resources.get("GPU", 1) * settings.workers_per_gpu)
    return min(max(int(cores) - 1, 0), _MAX_FEEDERS)


def on_this_node() -> dict[str, str]:
    """A label selector that keeps an actor beside the driver, and so off spot nodes."""
    import ray

    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


def user_error(error: BaseException | None, depth: int = 8) -> KpceError | None:
    """The fault of the user's that lies behind one of Ray's errors, if any."""
    if error is None or not depth:
        return None
    causes = [getattr(error, "cause", None), error.__cause__, *getattr(error, "worker_failures", {}).values()]
    found = next(filter(None, (user_error(cause, depth - 1) for cause in causes)), None)
    return found or (error if isinstance(error, KpceError) else None)
