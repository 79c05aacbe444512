"""Joins the statements of all files into entities, on disk."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import regex

from kpce_ray.importing.kinds import DISAMBIGUATION, LIST, NOT_ARTICLE
from kpce_ray.languages.codes import language_code
from kpce_ray.records import Entity, Reject
from kpce_ray.tables.dumps.statements import LINKS, Field, main_language, page_url
from kpce_ray.tables.dumps.subjects import Subjects, Values, by_subject, first, own_label
from kpce_ray.tables.dumps.wikidata import is_item
from kpce_ray.tables.scratch import Scratch

_NAMED = "('concept', 'instance_of', 'subclass_of')"
_NO_ENTITIES = {"Q4167410": DISAMBIGUATION, "Q13406463": LIST, "Q4167836": NOT_ARTICLE, "Q11266439": NOT_ARTICLE}
_NO_ENTITIES |= dict.fromkeys(["Q15623926", "Q22808320"], DISAMBIGUATION)  # Set indexes, and lists of namesakes.
# A page is ambiguous if page_props says so, or if it looks so and page_props does not have it.
_AMBIGUOUS = """
    CREATE TABLE ambiguous AS
        SELECT subject FROM statements
        WHERE field = 'page' AND value IN (SELECT subject FROM statements WHERE field = 'ambiguous')
        UNION SELECT subject FROM statements WHERE field = 'doubted' AND subject NOT IN (
            SELECT page.subject FROM statements page JOIN statements item ON page.value = item.subject
            WHERE page.field = 'page' AND item.field = 'item'
        )
"""
_SETTING_ASIDE = f"""
    INSERT INTO left_out SELECT min(source), min(line), '{DISAMBIGUATION}', subject
        FROM statements SEMI JOIN ambiguous USING (subject) WHERE field = 'abstract' GROUP BY subject;
    DELETE FROM statements WHERE field = 'abstract' AND subject IN (FROM ambiguous)
"""


@dataclass
class JoinProgress:
    """How far a join has come: the rows set aside, the subjects written, and the types that had no label."""

    left_out: int = 0
    subjects: int = 0
    unlabelled_types: int = 0


class JoinedStatements(Subjects):
    """If no file has any abstract, descriptions are used instead. A term with neither has its definition."""

    def __init__(self, db: Scratch, language: str) -> None:
        super().__init__(db)
        self._language = language_code(language) or language_code(main_language(language))
        texts = Field.ABSTRACT, Field.DESCRIPTION, Field.DEFINITION
        self.text = next((it for it in texts if db.count(f"statements WHERE field = '{it}'")), Field.DESCRIPTION)
        if db.count("statements WHERE field IN ('ambiguous', 'doubted')"):
            db.run(_AMBIGUOUS)
            db.run(_SETTING_ASIDE)
        db.run("CREATE TABLE written AS SELECT DISTINCT id FROM said WHERE field IN (?, 'definition')", self.text.value)
        typed = f"SELECT DISTINCT id FROM said WHERE field IN {LINKS} OR field IN {_NAMED}"
        self.without_text = db.count(f"({typed}) ANTI JOIN written USING (id)")
        self.with_text = db.count("written")

    def entities(self, passed: JoinProgress, set_aside: Callable[[Reject], None]) -> Iterator[Entity]:
        """Yield the entities that follow those `passed`, in the order of their subjects, and keep counting there."""
        for row in self._db.rows(f"FROM left_out ORDER BY subject OFFSET {passed.left_out:d}"):
            passed.left_out += 1
            set_aside(Reject(row["source"], row["line"], row["reason"], row["subject"]))
        rows = f"""
            SELECT id, field, value, rank, line, source, label, CASE WHEN field = 'abstract' THEN subject END AS page,
                has_language, id IN (SELECT id FROM classes) AS is_class
            FROM said SEMI JOIN (FROM written ORDER BY id OFFSET {passed.subjects:d}) USING (id)
            LEFT JOIN (SELECT value AS class, label FROM labels) ON class = CASE WHEN field IN {LINKS} THEN value END
            WHERE field <> 'alias' ORDER BY id
        """
        for subject, values in by_subject(self._db.rows(rows)):
            passed.subjects += 1
            best, *others = values[self.text] or values[Field.DEFINITION]
            types = [*values[Field.TYPE], *values[Field.IS_A]]
            reason = next(filter(None, (_NO_ENTITIES.get(it["value"]) for it in types)), None)
            if reason or (self.text == Field.DESCRIPTION and regex.fullmatch(r"P\d+", subject)):
                set_aside(Reject(best["source"], best["line"], reason or "property", subject))
                continue
            for other in others:
                if other["rank"] == best["rank"] and other["value"] != best["value"]:
                    set_aside(Reject(other["source"], other["line"], "second text", f"{subject}\t{other['value']}"))
            yield self._entity(subject, best, values, passed)

    def _entity(self, subject: str, text: dict[str, Any], values: Values, passed: JoinProgress) -> Entity:
        def given(field: Field) -> list[str]:
            return [it["value"] for it in values.get(field, ())]

        def labels(field: Field) -> dict[str, str]:
            found = [(it["value"], it["label"] or own_label(it["value"])) for it in values.get(field, ())]
            passed.unlabelled_types += sum(label is None for _, label in found)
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
            language=self._language if text["has_language"] else None,
        )
