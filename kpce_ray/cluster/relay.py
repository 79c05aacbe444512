"""Carries progress from a worker to the driver's display."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Thread

from ray.util.queue import Queue

from kpce_ray.cluster.nodes import on_node
from kpce_ray.records import OnProgress

_INTERVAL_SECONDS = 0.5


@dataclass
class _Sender:
    queue: Queue
    sent_at: float = 0.0

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        if done == total or time.time() - self.sent_at > _INTERVAL_SECONDS:
            self.sent_at = time.time()
            self.queue.put((stage, done, total))


@contextmanager
def relay(on_progress: OnProgress) -> Iterator[OnProgress]:
    """Yield a callable that a worker can be given in place of `on_progress`."""
    queue = Queue(actor_options={"num_cpus": 0, "label_selector": on_node()})

    def forward() -> None:
        while event := queue.get():
            on_progress(*event)

    thread = Thread(target=forward, daemon=True)
    thread.start()
    try:
        yield _Sender(queue)
    finally:
        queue.put(None)
        thread.join()
        queue.shutdown(force=True)
