"""Refuses at once what the server should not take on."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

CLIENT_GONE = 499
_BODY_SECONDS = 30


def unavailable(reason: str) -> HTTPException:
    return HTTPException(503, reason, headers={"Retry-After": "1"})


class Capacity:
    """Counts the work under way. No one request counts for more than a quarter, so none shuts the others out."""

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


async def read_body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"A body holds at most {limit:,} bytes (serve.max_body_bytes).")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
    except TimeoutError:
        raise HTTPException(408, f"The body did not arrive within {_BODY_SECONDS} seconds.") from None
    except ClientDisconnect:
        raise HTTPException(CLIENT_GONE) from None
    return bytes(body)
