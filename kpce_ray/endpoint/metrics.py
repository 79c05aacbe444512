"""Prometheus metrics of the endpoint."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fastapi import HTTPException
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from kpce_ray.endpoint.limits import CLIENT_GONE, Capacity
from kpce_ray.records import Result


class Metrics:
    def __init__(self, capacity: Capacity) -> None:
        self._registry = registry = CollectorRegistry()
        self._requests = Counter("kpce_requests", "Requests for concepts", ["code"], registry=registry)
        self._seconds = Histogram("kpce_request_seconds", "Time to a successful answer", registry=registry)
        self._entities = Counter("kpce_entities", "Entities answered", ["status"], registry=registry)
        self._concepts = Counter("kpce_concepts", "Concepts returned", registry=registry)
        Gauge("kpce_load", "Places taken of serve.max_requests", registry=registry).set_function(lambda: capacity.used)

    @contextmanager
    def request(self) -> Iterator[None]:
        code, clock = 500, asyncio.get_running_loop().time
        started = clock()
        try:
            yield
            code = 200
            self._seconds.observe(clock() - started)
        except HTTPException as error:
            code = error.status_code
            raise
        except asyncio.CancelledError:
            code = CLIENT_GONE
            raise
        finally:
            self._requests.labels(code).inc()

    def count(self, results: Sequence[Result]) -> None:
        for result in results:
            self._entities.labels(result.status).inc()
            self._concepts.inc(len(result.concepts))

    def text(self) -> bytes:
        return generate_latest(self._registry)
