"""The review page's server. Its address holds a secret, so no other web page or local user can give verdicts."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.responses import JSONResponse

from kpce_ray.errors import KpceError
from kpce_ray.execution.listening import listening
from kpce_ray.graph.review.session import Answer, ListName, ReviewSession
from kpce_ray.loopback import refuse_other_sites

_FILES = {"": ("review.html", "text/html"), "review.js": ("review.js", "text/javascript")}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
}


@contextmanager
def serving(session: ReviewSession, port: int, restart: str) -> Iterator[str]:
    """Serve the page on 127.0.0.1 during a block, and yield its address."""
    secret = f"/{secrets.token_urlsafe(16)}"
    with listening(_app(session, secret, restart), port=port) as port:
        yield f"http://127.0.0.1:{port}{secret}/"


def _app(session: ReviewSession, secret: str, restart: str) -> FastAPI:
    routes = APIRouter(prefix=secret)

    @routes.get("/state")
    def state() -> dict[str, Any]:
        return session.state()

    @routes.get("/items")
    def items(name: ListName = "edges", find: str = "", pages: Annotated[int, Query(ge=1)] = 1) -> dict[str, Any]:
        return session.items(name, find, pages) | {"restart": restart}

    @routes.put("/items/{key}")
    def save(key: str, answer: Answer) -> dict[str, Any]:
        return session.save(key, answer)

    for path, (name, media_type) in _FILES.items():
        routes.get(f"/{path}")(_file(name, media_type))
    app = FastAPI(openapi_url=None, dependencies=[Depends(refuse_other_sites)])
    for kind in (KpceError, OSError):
        app.add_exception_handler(kind, _refusal)
    app.include_router(routes)
    return app


def _refusal(_: Request, error: Exception) -> Response:
    return JSONResponse({"detail": str(error)}, 409)


def _file(name: str, media_type: str) -> Callable[[], Response]:
    return lambda: Response((files(__package__) / name).read_bytes(), media_type=media_type, headers=_HEADERS)
