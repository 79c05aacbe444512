"""The review page's server. Its address holds a secret, so no other web page or local user can give verdicts."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from threading import Lock
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Response

from kpce_ray.decisions.discovery import GraphDecisions
from kpce_ray.decisions.store import Decisions
from kpce_ray.errors import KpceError
from kpce_ray.graph.review.audit import Audit
from kpce_ray.graph.review.class_names import find_class, shown_class
from kpce_ray.graph.review.sheets import proposal_names
from kpce_ray.loopback import refuse_other_sites
from kpce_ray.outputs.tables import evidence

_FILES = {"": ("review.html", "text/html"), "review.js": ("review.js", "text/javascript")}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
}
_VERDICTS = {"yes": True, "no": False, "none": None}


def review_app(audit: Audit, size: int, store: GraphDecisions) -> tuple[FastAPI, str]:
    """Build the review page's application, and return it with the page's secret path."""
    edges = {edge["edge_id"]: edge for it in (audit, audit.types) if it for edge in it.sample(size)}
    concepts = {concept["concept_id"]: concept for concept in audit.concepts(size=size)}
    proposals = {proposal["subclass_id"]: proposal for proposal in audit.proposals(size=size)}
    routes, saving = APIRouter(prefix=f"/{secrets.token_urlsafe(16)}"), Lock()

    @contextmanager
    def editing() -> Iterator[Decisions]:
        try:
            with saving, store.editing() as decisions:
                yield decisions
        except (KpceError, OSError) as error:
            raise HTTPException(503, str(error)) from None

    @routes.get("/items")
    def items() -> dict[str, Any]:
        decisions = store.read()
        decided = {**decisions.edges, **decisions.types}
        sampled = [
            (it["type_id"], _item(key, it, decided.get((it["entity_id"], it["key"])))) for key, it in edges.items()
        ]
        return {
            "edges": [item for is_type, item in sampled if not is_type],
            "types": [item for is_type, item in sampled if is_type],
            "concepts": [_item(key, it, decisions.concepts.get(it["concept_key"])) for key, it in concepts.items()],
            "subclasses": [
                _proposal(it, decisions.subclasses.get((it["node"], it["parent"]))) for it in proposals.values()
            ],
            "linked": audit.is_linked,
            "precision": str(audit.precision(decisions)),
        }

    @routes.put("/items/{key}/{verdict}")
    def decide(key: str, verdict: str) -> dict[str, str]:
        """Store a verdict. A yes also confirms the class that the page shows."""
        if verdict not in _VERDICTS or not (item := edges.get(key) or concepts.get(key) or proposals.get(key)):
            raise HTTPException(404)
        right = _VERDICTS[verdict]
        with editing() as decisions:
            if key in edges:
                audit.decide(decisions, item, right)
                if right and item["class_id"]:
                    audit.link(decisions, item, item["class_id"])
            elif key in concepts:
                decisions.set_concept(item["label"], right)
                if right and item["class_id"]:
                    decisions.set_concept_link(item["label"], item["class_id"], chosen=False)
            else:
                decisions.set_subclass(item["node"], item["parent"], right)
        return {"precision": str(audit.precision(decisions.under_present_ids()))}

    @routes.put("/classes/{key}")
    def correct(key: str, name: str) -> dict[str, str]:
        if not (item := edges.get(key) or concepts.get(key)):
            raise HTTPException(404)
        with editing() as decisions:
            class_id = find_class(audit.db, name, item["class_id"])
            if key in edges:
                audit.link(decisions, item, class_id)
            else:
                decisions.set_concept_link(item["label"], class_id, chosen=True)
            [(label, about)] = audit.db.run("SELECT min(label), min(description) FROM classes WHERE id = ?", class_id)
        named = [it for it in edges.values() if it["concept_key"] == item["concept_key"]]
        alike = [it for it in named if (not it["seen"] if key in concepts else it["entity_id"] == item["entity_id"])]
        for changed in (it for it in [item, *alike] if it["match"] != "id"):
            changed.update(class_id=class_id, class_label=label, class_description=about, match="decided")
        item["seen"] = True
        return {"precision": str(audit.precision(decisions.under_present_ids()))}

    for path, (name, media_type) in _FILES.items():
        routes.get(f"/{path}")(_file(name, media_type))
    app = FastAPI(openapi_url=None, dependencies=[Depends(refuse_other_sites)])
    app.include_router(routes)
    return app, f"{routes.prefix}/"


def _file(name: str, media_type: str) -> Callable[[], Response]:
    return lambda: Response((files(__package__) / name).read_bytes(), media_type=media_type, headers=_HEADERS)


def _item(key: str, edge: dict[str, Any], decided: Any) -> dict[str, Any]:
    """An edge or concept as the page shows it. Its score is left out, since that would sway the verdict."""
    return {
        "id": key,
        "name": edge["entity_name"] or edge["entity_id"],
        "concept": edge.get("label") or edge["concept"],
        "edges": edge.get("new_edges"),
        "evidence": evidence(edge),
        "class": shown_class(edge["class_id"], edge["class_label"]),
        "description": edge["class_description"],
        "isHead": edge["match"] == "head",
        "isFixed": edge["match"] == "id",
        "verdict": _verdict(decided),
    }


def _proposal(proposal: dict[str, Any], decided: Any) -> dict[str, Any]:
    name, parent = proposal_names(proposal)
    evidence = [f"Found for {proposal['entities']:,} entities, as in “", proposal["phrase"], "”."]
    return {
        "id": proposal["subclass_id"],
        "name": name,
        "concept": parent,
        "evidence": evidence,
        "verdict": _verdict(decided),
    }


def _verdict(decided: Any) -> str:
    return "none" if decided is None else "yes" if decided.right else "no"
