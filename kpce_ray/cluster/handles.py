"""Calls the deployments in turn, for the endpoint and for the completion job alike."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from ray.exceptions import RayError, RayTaskError, TaskCancelledError
from ray.serve.exceptions import RayServeException
from ray.serve.handle import DeploymentHandle

from kpce_ray.errors import UnavailableError
from kpce_ray.records import Entity, Result

_BATCHES_IN_FLIGHT = 3


@dataclass(frozen=True)
class Handles:
    """The classifier's handle and then the extractor's, or only that of extractors which classify too."""

    stages: Sequence[DeploymentHandle]
    retries: int

    async def extract(self, entities: Sequence[Entity]) -> list[Result]:
        items: Any = entities
        for stage in self.stages:
            items = await self._call(stage, items)
        return items

    def extract_batches(self, batches: Iterable[Sequence[Entity]]) -> Iterator[list[Result]]:
        """Yield each batch's results. A few batches run at once, which keeps replicas busy and limits the queue."""
        with ThreadPoolExecutor(_BATCHES_IN_FLIGHT) as pool:
            yield from pool.map(lambda batch: asyncio.run(self.extract(batch)), batches)

    async def _call(self, handle: DeploymentHandle, items: Sequence[Any]) -> list[Any]:
        """Send a request, and retry if its replica dies. An error that the replica raised is not retried."""
        for attempt in range(self.retries + 1):
            try:
                response: Any = handle.remote(items)
                return await response
            except (RayTaskError, TaskCancelledError):
                raise
            except (RayError, RayServeException) as error:
                fault = error
                await asyncio.sleep(min(0.1 * 2**attempt, 10))
        raise UnavailableError(f"No {handle.deployment_name} replica answered: {type(fault).__name__}.")
