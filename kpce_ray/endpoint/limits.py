"""Limits on load and on request size. A request that exceeds them is refused at once."""

import asyncio
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

CLIENT_GONE = 499
_BODY_SECONDS = 30

Outcome = TypeVar("Outcome")


def unavailable(reason: str) -> HTTPException:
    return HTTPException(503, reason, headers={"Retry-After": "1"})


async def while_connected(request: Request, work: Awaitable[Outcome]) -> Outcome:
    """Do some work, and cancel it if the client hangs up. The request's body must have been read."""

    async def hang_up() -> None:
        while (await request.receive())["type"] != "http.disconnect":
            pass

    working, watching = asyncio.ensure_future(work), asyncio.ensure_future(hang_up())
    try:
        await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise HTTPException(CLIENT_GONE)
        return working.result()
    finally:
        working.cancel()
        watching.cancel()


class Capacity:
    """Limits the work in progress. One request takes at most a quarter of the places, so it cannot block others."""

    def __init__(self, size: int) -> None:
        self._size, self.used = size, 0

    @contextmanager
    def take(self, places: int) -> Iterator[None]:
        places = max(min(places, self._size // 4), 1)
        if self.used + places > self._size:
            raise unavailable("The server is overloaded. Try again shortly.")
        self.used += places
        try:
            yield
        finally:
            self.used -= places


class Uploads:
    """Reads up to `size` request bodies at once. One more aborts the oldest, so stalled uploads block nobody."""

    def __init__(self, size: int, max_bytes: int) -> None:
        self._size, self._max_bytes, self._deadlines = size, max_bytes, dict[asyncio.Timeout, None]()

    async def read(self, request: Request) -> bytes:
        too_large = HTTPException(413, f"A body holds at most {self._max_bytes:,} bytes (serve.max_body_bytes).")
        if int(request.headers.get("content-length", 0)) > self._max_bytes:
            raise too_large
        body, deadline = bytearray(), asyncio.timeout(_BODY_SECONDS)
        try:
            async with deadline:
                self._admit(deadline)
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > self._max_bytes:
                        raise too_large
        except TimeoutError:
            if deadline not in self._deadlines:
                raise unavailable("The server is overloaded. Try again shortly.") from None
            raise HTTPException(408, f"The body did not arrive within {_BODY_SECONDS} seconds.") from None
        except ClientDisconnect:
            raise HTTPException(CLIENT_GONE) from None
        finally:
            self._deadlines.pop(deadline, None)
        return bytes(body)

    def _admit(self, deadline: asyncio.Timeout) -> None:
        self._deadlines[deadline] = None
        if len(self._deadlines) > self._size:
            del self._deadlines[oldest := next(iter(self._deadlines))]
            if not oldest.expired():
                oldest.reschedule(0)
