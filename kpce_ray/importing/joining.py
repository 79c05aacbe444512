"""Joins the statements of all files into entities and classes, on disk."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeAlias

import regex

from kpce_ray.importing.articles import DISAMBIGUATION, LIST, NOT_ARTICLE
from kpce_ray.importing.statements import Field, page_url
from kpce_ray.records import Entity, Reject
from kpce_ray.tables.classes import Class
from kpce_ray.tables.dumps.wikidata import is_item
from kpce_ray.tables.scratch import Scratch

Values: TypeAlias = dict[str, list[dict[str, Any]]]
"""One subject's statements by field, the best first."""

_LINKS = "('type', 'occupation', 'parent', 'is_a')"
_NAMED = "('concept', 'instance_of', 'subclass_of')"
_NO_ENTITIES = {"Q4167410": DISAMBIGUATION, "Q13406463": LIST, "Q4167836": NOT_ARTICLE, "Q11266439": NOT_ARTICLE}
_MAX_MERGES = 8
# Moves every statement to the last id of its chain of merges. A circular chain changes nothing.
_MERGING = f"""
    CREATE TABLE merges AS WITH RECURSIVE
        steps AS (SELECT subject AS former, min(value) AS id FROM statements WHERE field = 'merged' GROUP BY subject),
        chains(former, id, length) AS (
            SELECT former, id, 1 FROM steps
            UNION ALL SELECT chains.former, steps.id, length + 1 FROM chains JOIN steps ON chains.id = steps.former
            WHERE length < {_MAX_MERGES}
        )
    SELECT former, id FROM chains WHERE id NOT IN (SELECT former FROM steps);
    DELETE FROM statements WHERE field = 'merged';
    UPDATE statements SET subject = id, rank = rank - 100 FROM merges WHERE subject = former;
    UPDATE statements SET value = id FROM merges WHERE value = former AND (field IN {_LINKS} OR field = 'item');
    INSERT INTO statements (subject, field, value, rank) SELECT id, 'merged', former, 0 FROM merges
"""
_PREPARATION = f"""
    CREATE TABLE items AS SELECT subject, min(item) AS item FROM (
        SELECT subject, value AS item FROM statements WHERE field = 'item'
        UNION ALL
        SELECT page.subject, item.value FROM statements page JOIN statements item ON page.value = item.subject
        WHERE page.field = 'page' AND item.field = 'item'
    ) GROUP BY subject;
    CREATE VIEW said AS SELECT coalesce(item, subject) AS id, statements.*
        FROM statements LEFT JOIN items USING (subject) WHERE field NOT IN ('item', 'page');
    CREATE TABLE classes AS
        SELECT id, sum((field IN ('type', 'is_a'))::INT)::BIGINT AS typed,
            sum((field = 'occupation')::INT)::BIGINT AS occupied
        FROM (
            SELECT value AS id, field FROM statements WHERE field IN {_LINKS}
            UNION ALL SELECT id, field FROM said WHERE field = 'parent'
        ) GROUP BY id;
    CREATE TABLE labels AS SELECT DISTINCT ON (id) id AS value, value AS label
        FROM said SEMI JOIN classes USING (id) WHERE field = 'label' ORDER BY id, rank DESC, label
"""


class JoinedStatements:
    """Groups the table `statements` by subject. If no file has any abstract, descriptions are used instead."""

    def __init__(self, db: Scratch) -> None:
        if db.count("statements WHERE field = 'merged'"):
            db.run(_MERGING)
        db.run(_PREPARATION)
        self._db, self.unlabelled_types = db, 0
        self.text = Field.ABSTRACT if db.count("statements WHERE field = 'abstract'") else Field.DESCRIPTION
        db.run("CREATE TABLE written AS SELECT DISTINCT id FROM said WHERE field = ?", self.text.value)
        typed = f"SELECT DISTINCT id FROM said WHERE field IN {_LINKS} OR field IN {_NAMED}"
        self.without_text = db.count(f"({typed}) ANTI JOIN written USING (id)")

    def entities(self, set_aside: Callable[[Reject], None]) -> Iterator[Entity]:
        rows = f"""
            SELECT id, field, value, rank, line, source, label, CASE WHEN field = 'abstract' THEN subject END AS page,
                id IN (SELECT id FROM classes) AS is_class
            FROM said SEMI JOIN written USING (id)
            LEFT JOIN (SELECT value AS class, label FROM labels) ON class = CASE WHEN field IN {_LINKS} THEN value END
            WHERE field <> 'alias' ORDER BY id
        """
        for subject, values in _by_subject(self._db.rows(rows)):
            best, *others = values[self.text]
            types = [*values[Field.TYPE], *values[Field.IS_A]]
            reason = next(filter(None, (_NO_ENTITIES.get(it["value"]) for it in types)), None)
            if reason or (self.text == Field.DESCRIPTION and regex.fullmatch(r"P\d+", subject)):
                set_aside(Reject(best["source"], best["line"], reason or "property", subject))
                continue
            for other in others:
                if other["rank"] == best["rank"] and other["value"] != best["value"]:
                    set_aside(Reject(other["source"], other["line"], "second text", f"{subject}\t{other['value']}"))
            yield self._entity(subject, best, values)

    def _entity(self, subject: str, text: dict[str, Any], values: Values) -> Entity:
        def given(field: Field) -> list[str]:
            return [it["value"] for it in values.get(field, ())]

        def labels(field: Field) -> list[str]:
            found = [it["label"] or _own_label(it["value"]) for it in values.get(field, ())]
            self.unlabelled_types += found.count(None)
            return [label for label in found if label]

        instance_of = [*given(Field.INSTANCE_OF), *labels(Field.TYPE), *labels(Field.OCCUPATION)]
        subclass_of = [*given(Field.SUBCLASS_OF), *labels(Field.PARENT)]
        concepts = [*given(Field.CONCEPT), *labels(Field.IS_A), *instance_of, *subclass_of]
        # An entity is a class if it has parents, or if others use it as a class and it has no occupation.
        is_class = bool(subclass_of) or (text["is_class"] and not values.get(Field.OCCUPATION)) or None
        return Entity(
            subject if is_item(subject) else _first(values[Field.ADDRESS]) or subject,
            _first(values[Field.LABEL]),
            text["value"],
            tuple(dict.fromkeys(concepts)),
            instance_of=tuple(dict.fromkeys(instance_of)),
            subclass_of=tuple(dict.fromkeys(subclass_of)),
            is_class="yes" in stated if (stated := given(Field.IS_CLASS)) else is_class,
            former_ids=tuple(given(Field.MERGED)),
            url=_first(values[Field.URL]) or page_url(text["page"] or ""),
        )

    def classes(self) -> Iterator[Class]:
        rows = """
            SELECT id, field, value, rank, typed, occupied FROM classes
            LEFT JOIN (FROM said WHERE field IN ('label', 'alias', 'description', 'parent', 'merged')) USING (id)
            ORDER BY id
        """
        for subject, values in _by_subject(self._db.rows(rows)):
            [first, *_], label = next(iter(values.values())), _first(values[Field.LABEL]) or _own_label(subject)
            aliases = {it["value"] for it in [*values[Field.ALIAS], *values[Field.LABEL], *values[Field.MERGED]]} - {
                label
            }
            parents = sorted({it["value"] for it in values[Field.PARENT]})
            is_occupation, instances = first["occupied"] > first["typed"], first["occupied"] + first["typed"]
            yield Class(
                subject, label, sorted(aliases), parents, _first(values[Field.DESCRIPTION]), is_occupation, instances
            )


def _by_subject(rows: Iterator[dict[str, Any]]) -> Iterator[tuple[str, Values]]:
    for subject, own in groupby(rows, itemgetter("id")):
        values: Values = defaultdict(list)
        for row in sorted(own, key=lambda it: (-(it["rank"] or 0), -len(it["value"] or ""), it["value"] or "")):
            values[row["field"]].append(row)
        yield subject, values


def _first(values: list[dict[str, Any]]) -> str | None:
    return values[0]["value"] if values else None


def _own_label(identifier: str) -> str | None:
    """Make a label from an id: `.../ontology/MusicalWork` gives `musical work`, and a Wikidata id gives None."""
    if "://" in identifier:
        name = regex.split(r"[/#]", identifier.rstrip("/"))[-1]
        identifier = name if is_item(name) else regex.sub(r"(?<=\p{Ll})(?=\p{Lu})|_", " ", name).lower()
    return None if regex.search(r"\bQ\d+$", identifier) else identifier
