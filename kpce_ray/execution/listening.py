"""Runs a web application in a thread of this process."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Thread

import uvicorn
from starlette.types import ASGIApp

_KEEP_ALIVE_SECONDS = 90  # Longer than a load balancer's usual minute, so that it never sends on a closed connection.


@contextmanager
def listening(app: ASGIApp, host: str = "127.0.0.1", port: int = 0) -> Iterator[int]:
    """Serve an application during a block, and yield its port. Port 0 picks a free one."""
    server = uvicorn.Server(
        uvicorn.Config(
            app, log_config=None, access_log=False, timeout_keep_alive=_KEEP_ALIVE_SECONDS, timeout_graceful_shutdown=5
        )
    )
    with socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Without it, each answer waits 40 ms.
        port = listener.getsockname()[1]
        (thread := Thread(target=server.run, args=[[listener]], daemon=True)).start()
        try:
            yield port
        finally:
            server.should_exit = True
            thread.join()
