"""The topic classifier and the extractor as Ray Serve deployments. A request to either is a list of entities."""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from ray import serve
from ray.serve import Application

from kpce_ray.cluster.nodes import COMPLETION_NODES
from kpce_ray.cluster.patches import listen_on_the_nodes_address
from kpce_ray.cluster.pool import Pool
from kpce_ray.config import DeploymentSettings
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.records import collect_seldom

# With the claims of a job's senders and readers, these CPU claims leave room for one extractor on each core.
_EXTRACTOR_CPUS = 0.7
_CLASSIFIER_CPUS = 0.1
_CPU_EXTRACTORS_PER_CLASSIFIER = 8
_REQUESTS_PER_REPLICA = 32
_STUCK_SECONDS = 600


class BatchingReplica:
    """Runs a function over all the waiting requests as one batch. One request's error does not fail the others."""

    def __init__(self, load: Callable[[], Callable[[Sequence[Any]], list[Any]]], entities: int, wait: float) -> None:
        listen_on_the_nodes_address()
        self._run = load()
        collect_seldom()
        self._busy_since: float | None = None

        @serve.batch(
            max_batch_size=entities,
            batch_wait_timeout_s=wait,
            # Serve refuses a request that counts for more than a whole batch.
            batch_size_fn=lambda requests: sum(min(max(len(request), 1), entities) for request in requests),
        )
        async def batched(requests: list[Sequence[Any]]) -> list[list[Any] | Exception]:
            self._busy_since = time.monotonic()
            try:
                return await asyncio.to_thread(run_together, self._run, requests)
            finally:
                self._busy_since = None

        self._batched: Any = batched

    async def __call__(self, items: Sequence[Any]) -> list[Any]:
        outcome = await self._batched(items)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def check_health(self) -> None:
        """Fail if a batch is stuck, and hang if the batcher has died. Either makes Serve replace the replica."""
        if self._busy_since is None:
            await self([])
        elif time.monotonic() - self._busy_since > _STUCK_SECONDS:
            raise TimeoutError("A batch is stuck.")


def run_together(
    run: Callable[[Sequence[Any]], list[Any]], requests: Sequence[Sequence[Any]]
) -> list[list[Any] | Exception]:
    """Run the requests as one batch, and return each one's results or error. After an error, each is run alone."""
    try:
        results = iter(run([item for request in requests for item in request]))
    except Exception as error:
        return [error] if len(requests) == 1 else [run_together(run, [request])[0] for request in requests]
    return [list(islice(results, len(request))) for request in requests]


def busy_calls(pool: Pool) -> int:
    """How many calls must be under way for autoscaling to start every extractor, and for none to wait for work."""
    own = pool.settings.serve.extractor
    return math.ceil(max(own.target_requests, 2) * _most_replicas(own, pool.most))


def _most_replicas(own: DeploymentSettings, fitting: float) -> int:
    return own.max_replicas or max(math.ceil(fitting), own.min_replicas or 1)


def bind_stages(
    model: PinnedModel, pool: Pool, first: int, *, for_job: bool, is_joined: bool = False
) -> list[Application]:
    """The classifier's and the extractor's deployments, which start with `first` extractors.

    If they are joined, there is only the extractor's, whose replicas classify too.
    """
    settings = pool.settings.serve

    def bind(name: str, load: Any, own: DeploymentSettings, share: float, resources: dict[str, float]) -> Application:
        upper = _most_replicas(own, pool.most * share)
        initial = min(max(math.ceil(first * share), own.min_replicas or 1), upper)
        deployment = serve.deployment(
            BatchingReplica,
            name=name,
            ray_actor_options={**resources, "label_selector": COMPLETION_NODES.selector},
            max_ongoing_requests=max(_REQUESTS_PER_REPLICA, math.ceil(2 * own.target_requests)),
            autoscaling_config={
                # Serve outlives a killed driver, so a job's replicas must scale to zero to free their GPUs.
                "min_replicas": 0 if for_job else own.min_replicas or 1,
                "initial_replicas": initial,
                "max_replicas": upper,
                "target_ongoing_requests": own.target_requests,
                "upscale_delay_s": 10,
                "downscale_delay_s": 300,
                "downscale_to_zero_delay_s": 10,
            },
            graceful_shutdown_wait_loop_s=0.2,
            logging_config={"enable_access_log": False},
        )
        return deployment.bind(load, own.batch_entities or model.batch_entities, own.batch_wait_ms / 1000)

    share = 1 if model.on_gpu else 1 / _CPU_EXTRACTORS_PER_CLASSIFIER
    extractor = pool.claim if pool.on_gpu else {"num_cpus": _EXTRACTOR_CPUS}
    if is_joined:
        return [bind("extractor", lambda: model.extractor().extract_many, settings.extractor, 1, extractor)]
    return [
        bind("classifier", lambda: model.reader().read, settings.classifier, share, {"num_cpus": _CLASSIFIER_CPUS}),
        bind("extractor", lambda: model.extractor().finish, settings.extractor, 1, extractor),
    ]
