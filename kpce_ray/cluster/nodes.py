"""Which of a cluster's nodes take which work, and what a command shows while it waits for them."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from shutil import rmtree
from threading import Event, Thread
from typing import Any, Self

import ray

from kpce_ray.cluster.patches import free_resources
from kpce_ray.records import WAITING, OnProgress

_SWEEP_SECONDS = 5


@dataclass(frozen=True)
class Nodes:
    """All the nodes except those with one of the `avoided` labels."""

    avoided: dict[str, str]

    @property
    def selector(self) -> dict[str, str]:
        return {label: f"!{value}" for label, value in self.avoided.items()}

    def resources(self) -> dict[str, dict[str, float]]:
        """The resources of each of these nodes that is alive, by node id."""
        return {
            node["NodeID"]: node["Resources"]
            for node in ray.nodes()
            if node["Alive"] and self.avoided.items().isdisjoint(node["Labels"].items())
        }

    def total(self, resource: str) -> float:
        return sum(own.get(resource, 0) for own in self.resources().values())

    def have_room(self, resource: str, amount: float) -> bool:
        free = free_resources()
        return any(free.get(node, {}).get(resource, 0) >= amount for node in self.resources())


ANY_NODES = Nodes({})
# Training avoids the nodes that cluster.yaml labels for completion, and vice versa. Unlabelled nodes take both.
TRAINING_NODES = Nodes({"kpce-role": "complete"})
COMPLETION_NODES = Nodes({"kpce-role": "train"})
STEADY_NODES = Nodes({"kpce-role": "complete", "ray.io/market-type": "spot"})
"""The nodes that a cloud does not take back at short notice."""


def on_node(node: str | None = None) -> dict[str, str]:
    """A label selector for one node. By default it is the caller's own."""
    return {"ray.io/node-id": node or ray.get_runtime_context().get_node_id()}


class WaitLine:
    """The progress line that says what a command is waiting for."""

    def __init__(self, on_progress: OnProgress) -> None:
        self._on_progress, self._what = on_progress, ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        if kind is None:
            self.show(None)

    def show(self, what: str | None) -> None:
        """Show what the command is waiting for. None ends the wait."""
        if self._what and what != self._what:
            self._on_progress(f"{WAITING} {self._what}", 1, 1)
        if what:
            self._on_progress(f"{WAITING} {what}", 0, 1)
        self._what = what or ""


@contextmanager
def every_second(check: Callable[[], object], on_error: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Call `check` from another thread during a block. If it raises, call `on_error`, and raise afterwards."""
    over, errors = Event(), list[Exception]()

    def repeat() -> None:
        try:
            while not over.wait(1):
                check()
        except Exception as error:
            errors.append(error)
            on_error()

    thread = Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
    if errors:
        raise errors[0]


@contextmanager
def swept_scratch(name: str) -> Iterator[None]:
    """After the block, remove the folder of `use_scratch(name)` from every node, since a killed worker leaves it."""
    try:
        yield
    finally:
        sweep: Any = ray.remote(num_cpus=0, max_retries=0)(lambda: rmtree(_scratch(name), ignore_errors=True))
        with suppress(ray.exceptions.RayError):
            tasks = [sweep.options(label_selector=on_node(node)).remote() for node in ANY_NODES.resources()]
            ray.wait(tasks, num_returns=len(tasks), timeout=_SWEEP_SECONDS)


def use_scratch(name: str) -> None:
    """Keep this worker's scratch files in a folder that the driver will remove."""
    _scratch(name).mkdir(mode=0o700, exist_ok=True)
    tempfile.tempdir = str(_scratch(name))


def _scratch(name: str) -> Path:
    return Path(tempfile.gettempdir()) / f"kpce-{name}"
