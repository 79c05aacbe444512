"""The FastAPI application and its routes."""

from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from prometheus_client import CONTENT_TYPE_LATEST

from kpce_ray.config import ServeSettings
from kpce_ray.endpoint.joining import BATCH_ENTITIES, Extract
from kpce_ray.endpoint.limits import Capacity, Uploads, unavailable, while_connected
from kpce_ray.endpoint.metrics import Metrics
from kpce_ray.endpoint.models import ModelClient
from kpce_ray.endpoint.schemas import ConceptsResponse, EntityOut, parse, request_schema
from kpce_ray.endpoint.tokens import matches
from kpce_ray.loopback import is_loopback, refuse_other_sites
from kpce_ray.nn.batching import entity_batches

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]

_PAGE = {
    "/": ("page.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
_REFUSALS = {
    401: "The bearer token is missing or wrong",
    403: "There is no token, and the request is not from this machine or is from another site's page",
    413: "The body is too large, or has too many entities",
    422: "The body is malformed",
    503: "The server is overloaded, or the models do not answer",
}


def create_app(
    extract: Extract,
    settings: ServeSettings,
    digest: str | None,
    threshold: float | None = None,
    type_threshold: float | None = None,
    lanes: int = 2,
) -> FastAPI:
    """Build the app. `digest` is the SHA-256 of the bearer token. If it is None, only loopback callers are served.

    Small requests are joined once `lanes` small calls of `extract` are under way.
    """
    app = FastAPI(title="kpce-ray", summary="What an entity is, from its abstract.", version="1")
    models, capacity = ModelClient(extract, lanes), Capacity(settings.max_requests)
    metrics, uploads = Metrics(capacity), Uploads(settings.max_requests, settings.max_body_bytes)

    def authorize(request: Request, bearer: Bearer) -> None:
        if digest is None:
            # Check the address that the connection arrived at, which no proxy setting can change.
            if not is_loopback((request.scope.get("server") or [""])[0]):
                raise HTTPException(403, "This server has no token, so it answers on a loopback address only.")
            refuse_other_sites(request)
        elif bearer is None or not matches(bearer.credentials, digest):
            raise HTTPException(401, f"{_REFUSALS[401]}.", headers={"WWW-Authenticate": "Bearer"})

    @app.post(
        "/v1/concepts",
        openapi_extra=request_schema(settings.max_entities),
        responses={code: {"description": meaning} for code, meaning in _REFUSALS.items()},
    )
    async def concepts(request: Request, bearer: Bearer) -> ConceptsResponse:
        """Return the topic, concepts and types of each entity, in the order of the request."""
        with metrics.request():
            authorize(request, bearer)
            entities = parse(await uploads.read(request), settings.max_entities)
            batches = list(entity_batches(entities, BATCH_ENTITIES))
            with capacity.take(len(batches)):
                results = await while_connected(request, models.extract(batches))
            metrics.count(results)
            found = list(map(EntityOut.of, entities, results))
            return ConceptsResponse(results=found, threshold=threshold, type_threshold=type_threshold)

    @app.get("/healthz", responses={503: {"description": "The models do not answer"}})
    async def health() -> dict[str, str]:
        """Return status 200 if both models (the topic classifier and the extractor) answer, and 503 if not."""
        if not await models.are_healthy():
            raise unavailable("The models do not answer.")
        return {"status": "ok"}

    @app.get("/metrics", response_class=Response)
    async def prometheus(request: Request, bearer: Bearer) -> Response:
        """Return request counts and latencies in the Prometheus text format."""
        authorize(request, bearer)
        return Response(metrics.text(), media_type=CONTENT_TYPE_LATEST)

    page = APIRouter(dependencies=[] if digest else [Depends(refuse_other_sites)])
    for path, (name, media_type) in _PAGE.items():
        _add_file(page, path, (files(__package__) / name).read_bytes(), media_type)
    app.include_router(page)
    return app


def _add_file(page: APIRouter, path: str, content: bytes, media_type: str) -> None:
    @page.get(path, include_in_schema=False)
    async def file() -> Response:
        return Response(content, media_type=media_type, headers=_PAGE_HEADERS)
