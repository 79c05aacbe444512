"""The endpoint's client for the models. It shares them fairly, sets deadlines and checks their health."""

import asyncio
import math
import time
from collections.abc import Sequence

from kpce_ray.endpoint.joining import Extract, Joiner
from kpce_ray.endpoint.limits import unavailable
from kpce_ray.errors import UnavailableError
from kpce_ray.records import Entity, Result

_BATCHES_IN_FLIGHT = 4
_BATCH_SECONDS = 120
_HEALTH_SECONDS = 5
_FRESH_SECONDS = 1
_PROBE = Entity("", "Porto", "Porto is a city.")


class ModelClient:
    def __init__(self, extract: Extract, lanes: int) -> None:
        self._extract, self._answered_at = Joiner(extract, lanes).extract, -math.inf
        self._probe: asyncio.Task[bool] | None = None

    async def extract(self, batches: Sequence[Sequence[Entity]]) -> list[Result]:
        """Run a request's batches a few at a time, so that small requests need not wait for a large one."""
        turns = asyncio.Semaphore(_BATCHES_IN_FLIGHT)

        async def run(batch: Sequence[Entity]) -> list[Result]:
            async with turns:
                return await self._ask(batch, _BATCH_SECONDS)

        tasks = [asyncio.create_task(run(batch)) for batch in batches]
        try:
            return [result for results in await asyncio.gather(*tasks) for result in results]
        except (TimeoutError, UnavailableError):
            raise unavailable("The models do not answer. Try again shortly.") from None
        finally:
            for task in tasks:
                task.cancel()

    async def are_healthy(self) -> bool:
        """Whether the models answer. To add little load, a recent answer counts, and callers share one probe."""
        if time.monotonic() - self._answered_at < _FRESH_SECONDS:
            return True
        if self._probe is None or self._probe.done():
            self._probe = asyncio.create_task(self._answers())
        return await asyncio.shield(self._probe)

    async def _answers(self) -> bool:
        asked_at = time.monotonic()
        try:
            await self._ask([_PROBE], _HEALTH_SECONDS)
        except Exception:
            return self._answered_at > asked_at  # The probe may only have been queueing.
        return True

    async def _ask(self, batch: Sequence[Entity], seconds: float) -> list[Result]:
        results = await asyncio.wait_for(self._extract(batch), seconds)
        self._answered_at = time.monotonic()
        return results
