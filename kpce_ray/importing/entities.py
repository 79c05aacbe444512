"""Makes entities of their subjects' joined statements. Workers do this, each for one table of statements."""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import regex

from kpce_ray.importing.kinds import DISAMBIGUATION, LIST, NOT_ARTICLE
from kpce_ray.records import Entity, Reject
from kpce_ray.tables.dumps.statements import Field, page_url
from kpce_ray.tables.dumps.subjects import Values, by_subject, first, own_label
from kpce_ray.tables.dumps.wikidata import is_item
from kpce_ray.tables.scratch import rows_of

_NO_ENTITIES = {"Q4167410": DISAMBIGUATION, "Q13406463": LIST, "Q4167836": NOT_ARTICLE, "Q11266439": NOT_ARTICLE}
_NO_ENTITIES |= dict.fromkeys(["Q15623926", "Q22808320"], DISAMBIGUATION)  # Set indexes, and lists of namesakes.


@dataclass
class Made:
    """What became of some subjects, and how many of their types had no label."""

    subjects: int = 0
    unlabelled_types: int = 0
    entities: list[Entity] = field(default_factory=list)
    aside: list[Reject] = field(default_factory=list)


@dataclass(frozen=True)
class EntityMaker:
    """An entity's abstract is its best statement of the field `text` or, if it has none, its definition."""

    text: Field
    language: str | None

    def __call__(self, statements: pa.Table) -> Made:
        made = Made()
        for subject, values in by_subject(rows_of(statements)):
            made.subjects += 1
            best, *others = values[self.text] or values[Field.DEFINITION]
            types = [*values[Field.TYPE], *values[Field.IS_A]]
            reason = next(filter(None, (_NO_ENTITIES.get(it["value"]) for it in types)), None)
            if reason or (self.text == Field.DESCRIPTION and regex.fullmatch(r"P\d+", subject)):
                made.aside.append(Reject(best["source"], best["line"], reason or "property", subject))
                continue
            for other in others:
                if other["rank"] == best["rank"] and other["value"] != best["value"]:
                    made.aside.append(
                        Reject(other["source"], other["line"], "second text", f"{subject}\t{other['value']}")
                    )
            made.entities.append(self._entity(subject, best, values, made))
        return made

    def _entity(self, subject: str, text: dict[str, Any], values: Values, made: Made) -> Entity:
        def given(field: Field) -> list[str]:
            return [it["value"] for it in values[field]] if field in values else []

        def labels(field: Field) -> dict[str, str]:
            if field not in values:
                return {}
            found = [(it["value"], it["label"] or own_label(it["value"])) for it in values[field]]
            made.unlabelled_types += sum(label is None for _, label in found)
            return {class_id: label for class_id, label in found if label}

        types, parents, others = labels(Field.TYPE) | labels(Field.OCCUPATION), labels(Field.PARENT), labels(Field.IS_A)
        instance_of = [*given(Field.INSTANCE_OF), *types.values()]
        subclass_of = [*given(Field.SUBCLASS_OF), *parents.values()]
        concepts = [*given(Field.CONCEPT), *others.values(), *instance_of, *subclass_of]
        # An entity is a class if it has parents, or if others use it as a class and it has no occupation.
        is_class = bool(subclass_of) or (text["is_class"] and not values.get(Field.OCCUPATION)) or None
        return Entity(
            subject if is_item(subject) else first(values[Field.ADDRESS]) or subject,
            first(values[Field.LABEL]),
            text["value"],
            tuple(dict.fromkeys(concepts)),
            instance_of=tuple(dict.fromkeys(instance_of)),
            subclass_of=tuple(dict.fromkeys(subclass_of)),
            is_class="yes" in stated if (stated := given(Field.IS_CLASS)) else is_class,
            former_ids=tuple(given(Field.MERGED)),
            url=first(values[Field.URL]) or page_url(text["page"] or ""),
            concept_ids=tuple(dict.fromkeys([*given(Field.CONCEPT_ID), *others, *types, *parents])),
            language=self.language if text["has_language"] else None,
        )
