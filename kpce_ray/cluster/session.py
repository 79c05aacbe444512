"""Connects to the user's Ray, or starts a private one for the length of a command."""

import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from threading import Event

from kpce_ray.config import Settings
from kpce_ray.errors import KpceError, full_disk, is_foreseen
from kpce_ray.execution.machine import let_threads_sleep
from kpce_ray.records import OnProgress
from kpce_ray.stopping import postponed, requested
from kpce_ray.storage.cache import cache_folder

_OBJECT_STORE_BYTES = 512 * 2**20
_MAX_TEMP_CHARS = 26  # Ray's sockets lie in its folder, and a socket's path has room for about 100 bytes.

logger = logging.getLogger(__name__)
_is_private = Event()


def is_attached() -> bool:
    """Whether the user named a cluster, as `ray job submit` does too."""
    return os.environ.get("RAY_ADDRESS", "") not in ("", "local")


def is_running() -> bool:
    """Whether this process is connected to a Ray already. If Ray has not been imported, it stays so."""
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


def can_grow() -> bool:
    """Whether nodes may join the running Ray. They cannot if this process started a private Ray."""
    return not _is_private.is_set()


@contextmanager
def ray_session(settings: Settings, on_progress: OnProgress = lambda *_: None) -> Iterator[None]:
    """Connect to Ray or start it for a block. A KpceError from a worker is raised without Ray's wrapping."""
    _prepare_environment()
    import ray

    with ExitStack() as stack:
        if not ray.is_initialized():
            on_progress("Starting Ray", 0, 1)
            stack.enter_context(_attached(on_progress) if is_attached() else _private(settings))
            on_progress("Starting Ray", 1, 1)
        try:
            yield
        except Exception as error:
            raise user_error(error) or error from None


@contextmanager
def _attached(on_progress: OnProgress) -> Iterator[None]:
    import ray

    from kpce_ray.cluster.nodes import ANY_NODES, WaitLine, every_second
    from kpce_ray.cluster.patches import starting_ray

    try:
        with starting_ray():
            ray.init(logging_level=logging.ERROR, log_to_driver=False)
    except ConnectionError as error:
        raise KpceError(f"Cannot reach Ray at RAY_ADDRESS={os.environ['RAY_ADDRESS']}: {error}") from None
    try:
        with (
            WaitLine(on_progress) as line,
            every_second(lambda: line.show(None if ANY_NODES.total("CPU") else "a node with CPUs to join")),
        ):
            yield
    finally:
        with postponed():
            ray.shutdown()


@contextmanager
def _private(settings: Settings) -> Iterator[None]:
    """Run a private Ray during a block. Its logs are kept only after an unforeseen error."""
    import psutil
    import ray

    from kpce_ray.cluster.patches import starting_ray

    parent = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp"
    folders, processes, others = list[str](), set[psutil.Process](), set(psutil.Process().children())
    try:
        with postponed():
            folders.append(scratch := tempfile.mkdtemp())
            folders.append(tempfile.mkdtemp(prefix="kpce", dir=parent if len(parent) <= _MAX_TEMP_CHARS else "/tmp"))
            gpus = settings.train.workers if settings.gpu.rehearse else None
            # Ray refuses more GPUs than CUDA_VISIBLE_DEVICES lists.
            visible = {"CUDA_VISIBLE_DEVICES": ",".join(map(str, range(gpus)))} if gpus else {}
            with starting_ray(), _for_children(TMPDIR=scratch, **visible):
                ray.init(
                    "local",
                    num_gpus=gpus,
                    include_dashboard=False,
                    object_store_memory=_OBJECT_STORE_BYTES,
                    _temp_dir=folders[-1],
                    # With no dashboard, nothing reads metrics or task events, and they would pile up.
                    _system_config={"enable_metrics_collection": False, "task_events_report_interval_ms": 0},
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                )
            processes = set(psutil.Process().children()) - others
            _is_private.set()
        yield
    except Exception as error:
        if processes and not is_foreseen(error) and not requested.is_set():
            logger.warning("Ray's logs are in %s.", folders.pop())
        raise
    finally:
        with postponed():
            _is_private.clear()
            for process in list(processes):
                with suppress(psutil.NoSuchProcess):
                    processes.update(process.children(recursive=True))
            ray.shutdown()
            for process in processes:  # Workers and agents would notice only seconds later.
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            for folder in folders:
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _for_children(**variables: str) -> Iterator[None]:
    """Set environment variables during a block, for the processes that it starts. Only these are restored after."""
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _prepare_environment() -> None:
    """Set what Ray reads when it is first imported, so that a private Ray stays on this machine."""
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", f"{cache_folder()}-compiled")
    if not is_attached():
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On every system, this binds Ray to 127.0.0.1.
        os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        os.environ["RAY_TRAIN_ENABLE_PREEMPTION_WATCHER"] = "0"  # No cloud takes this node, so that process would idle.
        let_threads_sleep()


def user_error(error: BaseException | None, depth: int = 8) -> KpceError | None:
    """The KpceError or full disk that caused one of Ray's errors, or None if there is none."""
    if error is None or not depth:
        return None
    causes = [getattr(error, "cause", None), error.__cause__, *getattr(error, "worker_failures", {}).values()]
    found = next(filter(None, (user_error(cause, depth - 1) for cause in causes)), None)
    return found or (error if isinstance(error, KpceError) else full_disk(error))
