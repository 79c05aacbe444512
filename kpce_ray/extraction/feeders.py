"""Keeps a GPU busy. Feeders tokenise, pad, decode and build rows, and this process only runs the networks for them.

Each feeder runs the ordinary `Extractor`, and sends its network calls through a pipe. It exits when the pipe closes.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from typing import Any, TypeAlias

import numpy as np

from kpce_ray.errors import KpceError
from kpce_ray.extraction.batched import BatchedRuntime, NetworkDevice, Padded, Spans
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.runtimes import Runtime
from kpce_ray.records import Entity, Result, collect_seldom

_DONE, _FAILED = "done", "failed"

Then: TypeAlias = Callable[[Sequence[Entity], list[Result]], Any]
"""What is made of a batch of entities and their results. It may be pickled."""


def results_alone(entities: Sequence[Entity], results: list[Result]) -> list[Result]:
    return results


class Feeders:
    """A pool of `count` feeder processes. With a `count` of 0, all the work is done in this process."""

    def __init__(
        self, device: NetworkDevice, load: Callable[[Runtime], Extractor], batch_tokens: int, count: int
    ) -> None:
        self._device, self._setup, self._count = device, (load, batch_tokens), count
        self._own = None if count else load(BatchedRuntime(device, batch_tokens))
        self._processes: dict[Any, subprocess.Popen[bytes]] = {}

    def extract(self, batches: Iterable[Sequence[Entity]], then: Then = results_alone) -> Iterator[Any]:
        """Yield, in order, what `then` makes of each batch and its results. It runs in the feeder."""
        if self._own:
            yield from (then(batch, self._own.extract_many(batch)) for batch in batches)
            return
        try:
            yield from self._share_out(batches, then)
        except BaseException as error:
            self.close()  # Some feeders are half-way through a batch.
            if isinstance(error, EOFError | ConnectionError):
                raise KpceError("A feeder died, perhaps for lack of memory. Lower complete.feeders.") from None
            raise

    def close(self) -> None:
        for pipe, process in self._processes.items():
            pipe.close()
            process.wait()
        self._processes = {}

    def _share_out(self, batches: Iterable[Sequence[Entity]], then: Then) -> Iterator[Any]:
        waiting, idle, due = enumerate(batches), self._start(), 0
        busy: dict[Any, int] = {}
        done: dict[int, Any] = {}
        while True:
            while idle and (batch := next(waiting, None)):
                busy[idle[-1]] = batch[0]
                idle.pop().send((batch[1], then))
            while due in done:
                yield done.pop(due)
                due += 1
            if not busy:
                return
            ready: list[Any] = wait(list(busy))
            for pipe in ready:
                kind, content = pipe.recv()
                if kind == _FAILED:
                    raise content
                if kind == _DONE:
                    done[busy.pop(pipe)] = content
                    idle.append(pipe)
                    continue
                try:
                    pipe.send(getattr(self._device, kind)(*content))
                except MemoryError:  # The feeder then sends half as much.
                    pipe.send(None)

    def _start(self) -> list[Any]:
        # A fork would copy the GPU's context, and a spawn would import the caller's main module again.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "TOKENIZERS_PARALLELISM": "false"}
        environment["OMP_NUM_THREADS"] = "1"
        while len(self._processes) < self._count:
            ours, theirs = Pipe()
            with theirs:
                command = [sys.executable, "-m", __name__, str(theirs.fileno())]
                self._processes[ours] = subprocess.Popen(command, pass_fds=[theirs.fileno()], env=environment)
            ours.send(self._setup)
        return list(self._processes)


class _Remote:
    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def topics(self, batches: list[Padded]) -> list[np.ndarray]:
        return self._call("topics", batches)

    def spans(self, batches: list[Padded], floor: float) -> list[Spans]:
        return self._call("spans", batches, floor)

    def _call(self, method: str, *arguments: Any) -> Any:
        self._pipe.send((method, arguments))
        if (answer := self._pipe.recv()) is None:
            raise MemoryError
        return answer


def _feed(pipe: Connection) -> None:
    (load, batch_tokens), extractor = pipe.recv(), None
    while True:
        entities, then = pipe.recv()
        try:
            extractor = extractor or load(BatchedRuntime(_Remote(pipe), batch_tokens))
            pipe.send((_DONE, then(entities, extractor.extract_many(entities))))
        except Exception as error:
            pipe.send((_FAILED, error))


if __name__ == "__main__":
    collect_seldom()
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        _feed(Connection(int(sys.argv[1])))
