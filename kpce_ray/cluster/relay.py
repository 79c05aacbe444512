"""Carries progress from a worker to the driver's display."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

from ray.util.queue import Queue

from kpce_ray.cluster.nodes import on_node
from kpce_ray.records import OnProgress

_INTERVAL_SECONDS = 0.5


@contextmanager
def relay(on_progress: OnProgress) -> Iterator[OnProgress]:
    """Yield a callable that a worker can be given in place of `on_progress`."""
    queue = Queue(actor_options={"num_cpus": 0, "label_selector": on_node()})
    sent_at = 0.0

    def send(stage: str, done: int, total: int | None) -> None:
        nonlocal sent_at
        if done == total or time.time() - sent_at > _INTERVAL_SECONDS:
            sent_at = time.time()
            queue.put((stage, done, total))

    def forward() -> None:
        while event := queue.get():
            on_progress(*event)

    thread = Thread(target=forward, daemon=True)
    thread.start()
    try:
        yield send
    finally:
        queue.put(None)
        thread.join()
        queue.shutdown(force=True)
