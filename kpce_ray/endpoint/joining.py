"""Joins small batches into one call to the models, since a call through Ray Serve costs as much as an abstract."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from itertools import islice
from typing import TypeAlias

from kpce_ray.errors import UnavailableError
from kpce_ray.nn.batching import entity_batches
from kpce_ray.records import Entity, Result

Extract: TypeAlias = Callable[[Sequence[Entity]], Awaitable[list[Result]]]
_Asked: TypeAlias = dict[asyncio.Future[list[Result]], Sequence[Entity]]

BATCH_ENTITIES = 16


class Joiner:
    """Sends a batch at once while fewer than `lanes` small calls are under way. Otherwise it waits to be joined.

    A full call takes no lane and waits for none, so large requests do not hold up small ones.
    """

    def __init__(self, extract: Extract, lanes: int) -> None:
        self._extract, self._lanes = extract, lanes
        self._waiting: _Asked = {}
        self._in_lanes: dict[asyncio.Task[None], int] = {}

    async def extract(self, batch: Sequence[Entity]) -> list[Result]:
        if _is_full(batch):
            return await self._extract(batch)
        self._waiting[answer := asyncio.get_running_loop().create_future()] = batch
        self._send()
        try:
            return await answer
        finally:
            self._waiting.pop(answer, None)

    def _send(self) -> None:
        while self._waiting and len(self._in_lanes) < self._lanes:
            # Calls of an equal size keep the replicas equally busy.
            self._start(math.ceil((len(self._waiting) + sum(self._in_lanes.values())) / self._lanes), in_lane=True)
        if _is_full(_joined(self._waiting)):
            self._start(len(self._waiting), in_lane=False)

    def _start(self, most: int, in_lane: bool) -> None:
        asked: _Asked = {}
        while self._waiting and len(asked) < most and not _is_full(_joined(asked)):
            oldest = next(iter(self._waiting))
            asked[oldest] = self._waiting.pop(oldest)
        call = asyncio.create_task(self._answer(asked))
        for answer in asked:
            answer.add_done_callback(lambda _: all(it.done() for it in asked) and call.cancel())
        if in_lane:
            self._in_lanes[call] = len(asked)
            call.add_done_callback(self._free)

    def _free(self, call: asyncio.Task[None]) -> None:
        del self._in_lanes[call]
        self._send()

    async def _answer(self, asked: _Asked) -> None:
        """Make one call. If it fails, each batch is sent alone, so that one's fault does not fail the others."""
        try:
            results = iter(await self._extract(_joined(asked)))
        except Exception as error:
            wanted = {answer: batch for answer, batch in asked.items() if not answer.done()}
            if len(asked) > 1 and not isinstance(error, UnavailableError):
                await asyncio.gather(*(self._answer({answer: batch}) for answer, batch in wanted.items()))
            else:
                for answer in wanted:
                    answer.set_exception(error)
            return
        for answer, batch in asked.items():
            own = [*islice(results, len(batch))]
            if not answer.done():
                answer.set_result(own)


def _joined(asked: _Asked) -> list[Entity]:
    return [entity for batch in asked.values() for entity in batch]


def _is_full(batch: Sequence[Entity]) -> bool:
    """Whether one more entity would start another batch."""
    return len(next(entity_batches([*batch, Entity("", None, None)], BATCH_ENTITIES))) <= len(batch)
