"""How the ingress joins small requests, with a model that answers when it is told to."""

import asyncio
import socket

import pytest
from servers import wait_for

from kpce_ray.config import ServeSettings
from kpce_ray.endpoint.app import create_app
from kpce_ray.endpoint.joining import Joiner
from kpce_ray.errors import UnavailableError
from kpce_ray.execution.listening import listening
from kpce_ray.records import Entity, Result


class Models:
    def __init__(self):
        self.calls, self.cancelled, self.may_answer = [], [], asyncio.Event()

    async def extract(self, entities):
        self.calls.append(ids := [it.id for it in entities])
        try:
            await self.may_answer.wait()
        except asyncio.CancelledError:
            self.cancelled.append(ids)
            raise
        if fault := {"bad": ValueError, "lost": UnavailableError}.get(ids[-1]):
            raise fault(ids[-1])
        return [Result("ok", it) for it in ids]


async def settled():
    for _ in range(10):
        await asyncio.sleep(0)


def run(batches, lanes, hang_up=()):
    """Send the batches, cancel some, and let the models answer. Return the models, the first calls and the answers."""

    async def main():
        joiner = Joiner((models := Models()).extract, lanes)
        tasks = [asyncio.create_task(joiner.extract([Entity(it, None, "A town.") for it in ids])) for ids in batches]
        await settled()
        for number in hang_up:
            tasks[number].cancel()
        await settled()
        first = [*models.calls]
        models.may_answer.set()
        found = await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), 10)
        return models, first, [[it.topic for it in own] if isinstance(own, list) else type(own) for own in found]

    return asyncio.run(main())


def test_requests_wait_only_while_the_lanes_are_taken_and_each_gets_its_own_results():
    models, first, answers = run(batches := [*"ab", "cd", *"efghi"], lanes=2)
    assert (first, answers) == ([["a"], ["b"]], [[*it] for it in batches])
    assert models.calls[2] == [*"cdefg"] and len(models.calls) == 4


def test_a_full_call_neither_waits_for_a_lane_nor_takes_one():
    full, singles = [*map(str, range(16))], [*"abcdefghijklmnopqr"]
    _, first, answers = run([full, *singles], lanes=1)
    assert (first, answers) == ([full, ["a"], singles[1:17]], [full, *map(list, singles)])


def test_one_requests_fault_fails_no_other():
    assert run(["a", "b", "c", ["bad"]], lanes=1)[2] == [["a"], ["b"], ["c"], ValueError]
    models, _, answers = run(["a", "b", ["lost"]], lanes=1)
    assert (answers, len(models.calls)) == ([["a"], UnavailableError, UnavailableError], 2)


@pytest.mark.parametrize(("hang_up", "cancelled"), [([0, 1], [["a"]]), ([1], [])])
def test_work_is_dropped_once_nobody_waits_for_it(hang_up, cancelled):
    models, _, answers = run("abc", lanes=1, hang_up=hang_up)
    assert (models.calls, models.cancelled, answers[2]) == ([["a"], ["c"]], cancelled, ["c"])


def test_a_client_that_hangs_up_has_its_work_cancelled():
    body = b'{"entities": [{"id": "a", "abstract": "A town."}]}'
    with listening(create_app((models := Models()).extract, ServeSettings(), None)) as port:
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(b"POST /v1/concepts HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(body))
            client.sendall(body)
            wait_for(lambda: models.calls, 10)
        wait_for(lambda: models.cancelled == [["a"]], 10)
