"""The review page's server. Its address holds a secret, so no other page or user of this machine can decide."""

import secrets
from collections.abc import Callable
from importlib.resources import files
from threading import Lock
from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException, Response

from kpce_ray.data.review_store import Decisions, editing
from kpce_ray.data.tables import evidence
from kpce_ray.errors import KpceError
from kpce_ray.graph.audit import Audit
from kpce_ray.storage.files import Location

_FILES = {"": ("review.html", "text/html"), "review.js": ("review.js", "text/javascript")}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
}
_VERDICTS = {"yes": True, "no": False, "none": None}


def review_app(audit: Audit, size: int, folder: Location) -> tuple[FastAPI, str]:
    """The application, and the path of its page."""
    edges = {edge["edge_id"]: edge for edge in audit.sample(size)}
    concepts = {concept["concept_id"]: concept for concept in audit.concepts(size)}
    routes, saving = APIRouter(prefix=f"/{secrets.token_urlsafe(16)}"), Lock()

    @routes.get("/items")
    def items() -> dict[str, Any]:
        decisions = Decisions.read(folder)
        return {
            "edges": [_item(key, it, decisions.edges.get((it["entity_id"], it["key"]))) for key, it in edges.items()],
            "concepts": [_item(key, it, decisions.concepts.get(it["key"])) for key, it in concepts.items()],
            "precision": str(audit.precision(decisions)),
        }

    @routes.put("/items/{key}/{verdict}")
    def decide(key: str, verdict: str) -> dict[str, str]:
        if verdict not in _VERDICTS or (key not in edges and key not in concepts):
            raise HTTPException(404)
        try:
            with saving, editing(folder) as decisions:
                if key in edges:
                    decisions.set_edge(edges[key]["entity_id"], edges[key]["concept"], _VERDICTS[verdict], audit.run)
                else:
                    decisions.set_concept(concepts[key]["label"], _VERDICTS[verdict])
        except (KpceError, OSError) as error:
            raise HTTPException(503, str(error)) from None
        return {"precision": str(audit.precision(decisions))}

    for path, (name, media_type) in _FILES.items():
        routes.get(f"/{path}")(_file(name, media_type))
    app = FastAPI(openapi_url=None)
    app.include_router(routes)
    return app, f"{routes.prefix}/"


def _file(name: str, media_type: str) -> Callable[[], Response]:
    return lambda: Response((files(__package__) / name).read_bytes(), media_type=media_type, headers=_HEADERS)


def _item(key: str, edge: dict[str, Any], decided: Any) -> dict[str, Any]:
    """No score, which would sway the verdict."""
    return {
        "id": key,
        "name": edge["entity_name"] or edge["entity_id"],
        "concept": edge.get("label") or edge["concept"],
        "edges": edge.get("new_edges"),
        "evidence": evidence(edge),
        "verdict": "none" if decided is None else "yes" if decided.right else "no",
    }
