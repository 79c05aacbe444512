"""The bodies of requests and responses."""

import codecs
from typing import Any

from fastapi import HTTPException
from pydantic import BaseModel, ConfigDict, Field, StrictInt, StrictStr, ValidationError

from kpce_ray.records import Concept, Entity, Result, Status
from kpce_ray.tables.fields import as_language

_FAULTS_SHOWN = 20


class EntityIn(BaseModel):
    id: StrictStr | StrictInt | None = Field(default=None, description="Without one, the entity's place from 0.")
    name: StrictStr | None = None
    abstract: StrictStr | None
    language: StrictStr | None = Field(default=None, description="A code, such as de. Without one, it is detected.")

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"id": "1", "name": "Porto", "abstract": "Porto is a coastal city."}]}
    )


class _Body(BaseModel):
    entities: list[Any]


class TypeOut(BaseModel):
    class_id: str
    class_label: str
    score: float
    start: int
    end: int


class EntityOut(BaseModel):
    id: str
    topic: str | None
    concepts: list[Concept] = Field(description="Best first. Each stands at `abstract[start:end]`, in code points.")
    types: list[TypeOut] = Field(description="The graph's classes, best first. `abstract[start:end]` supports each.")
    status: Status
    truncated: bool
    chars_read: int
    language: str | None = Field(description="The code of the abstract's language. It is null if there is no text.")

    @classmethod
    def of(cls, entity: Entity, result: Result) -> "EntityOut":
        return cls(
            id=entity.id,
            topic=result.topic,
            concepts=list(result.concepts),
            types=[TypeOut.model_validate(it, from_attributes=True) for it in result.types],
            status=result.status,
            truncated=result.truncated,
            chars_read=result.chars_read,
            language=result.language,
        )


class ConceptsResponse(BaseModel):
    results: list[EntityOut]
    threshold: float | None = Field(description="The score that a concept must reach.")
    type_threshold: float | None = Field(description="The same for a type. It is null if the model predicts none.")


def request_schema(max_entities: int) -> dict[str, Any]:
    entities = {"type": "array", "items": EntityIn.model_json_schema(), "maxItems": max_entities}
    schema = {"type": "object", "required": ["entities"], "properties": {"entities": entities}}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def parse(body: bytes, max_entities: int) -> list[Entity]:
    """Parse a request body into entities. Errors say where the fault is, and never quote the text."""
    try:
        rows = _Body.model_validate_json(body.removeprefix(codecs.BOM_UTF8)).entities
    except ValidationError as error:
        raise HTTPException(422, _faults(error)) from None
    if len(rows) > max_entities:
        raise HTTPException(413, f"A request holds at most {max_entities:,} entities (serve.max_entities).")
    entities, faults = [], []
    for place, row in enumerate(rows):
        try:
            given = EntityIn.model_validate(row)
            own_id = str(place if given.id is None else given.id)
            entities.append(Entity(own_id, given.name, given.abstract, language=as_language(given.language)))
        except ValidationError as error:
            faults += _faults(error, "entities", place)
    if faults:
        raise HTTPException(422, faults[:_FAULTS_SHOWN])
    return entities


def _faults(error: ValidationError, *place: str | int) -> list[dict[str, Any]]:
    return [{"loc": ["body", *place, *e["loc"]], "msg": e["msg"], "type": e["type"]} for e in error.errors()]
