"""Groups the statements of all files by their subject's last id, on disk, and finds the classes among them."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any, TypeAlias

import regex

from kpce_ray.tables.dumps.statements import LINKS, Field
from kpce_ray.tables.hierarchy import Class, check_hierarchy
from kpce_ray.tables.ontologies.addresses import local_name
from kpce_ray.tables.ontologies.terms import settle_terms
from kpce_ray.tables.scratch import Scratch

Values: TypeAlias = dict[str, list[dict[str, Any]]]
"""One subject's statements by field, the best first."""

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
    UPDATE statements SET value = id FROM merges
        WHERE value = former AND (field IN {LINKS} OR field IN ('item', 'concept_id'));
    INSERT INTO statements (subject, field, value, rank) SELECT id, 'merged', former, 0 FROM merges
"""
# Only a page gets another id. Wikidata's own items, which most statements are about, are kept out of that join.
_IS_ITEM = "subject >= 'Q0' AND subject < 'Q:'"
_PREPARATION = f"""
    CREATE TABLE items AS SELECT subject, min(item) AS item FROM (
        SELECT subject, value AS item FROM statements WHERE field = 'item'
        UNION ALL
        SELECT page.subject, item.value FROM statements page JOIN statements item ON page.value = item.subject
        WHERE page.field = 'page' AND item.field = 'item'
    ) GROUP BY subject;
    CREATE VIEW said AS FROM (
        SELECT subject AS id, * FROM statements WHERE {_IS_ITEM}
        UNION ALL SELECT coalesce(item, subject), statements.* FROM statements LEFT JOIN items USING (subject)
        WHERE NOT ({_IS_ITEM})
    ) WHERE field NOT IN ('item', 'page');
    CREATE TABLE classes AS
        SELECT id, sum((field IN ('type', 'is_a'))::INT)::BIGINT AS typed,
            sum((field = 'occupation')::INT)::BIGINT AS occupied
        FROM (
            SELECT value AS id, field FROM statements WHERE field IN {LINKS}
            UNION ALL SELECT id, field FROM said WHERE field IN ('parent', 'term')
        ) GROUP BY id;
    CREATE TABLE of_classes AS SELECT id, field, value, rank FROM said SEMI JOIN classes USING (id)
        WHERE field IN ('label', 'alias', 'description', 'definition', 'parent', 'merged');
    CREATE TABLE labels AS SELECT DISTINCT ON (id) id AS value, value AS label
        FROM of_classes WHERE field = 'label' ORDER BY id, rank DESC, label
"""


class Subjects:
    """Makes `said`, `classes`, `labels` and `left_out` from the table `statements`."""

    def __init__(self, db: Scratch) -> None:
        settle_terms(db)
        if db.count("statements WHERE field = 'merged'"):
            db.run(_MERGING)
        db.run(_PREPARATION)
        self._db = db

    def classes(self, skip: int = 0) -> Iterator[Class]:
        """Yield the classes after the first `skip`. A parent that no file describes is one too, with a warning."""
        described = """
            SELECT DISTINCT id, CASE field WHEN 'parent' THEN value END AS parent FROM of_classes
            WHERE field IN ('label', 'description', 'definition', 'parent') ORDER BY ALL
        """
        check_hierarchy(
            Class(subject, None, [], [it["parent"] for it in own if it["parent"]], None, False, 0)
            for subject, own in groupby(self._db.rows(described), itemgetter("id"))
        )
        rows = f"""
            SELECT id, field, value, rank, typed, occupied FROM (FROM classes ORDER BY id OFFSET {skip:d})
            LEFT JOIN of_classes USING (id) ORDER BY id
        """
        for subject, values in by_subject(self._db.rows(rows)):
            [row, *_], label = next(iter(values.values())), first(values[Field.LABEL]) or own_label(subject)
            names = {it["value"] for field in (Field.ALIAS, Field.LABEL, Field.MERGED) for it in values[field]}
            parents = sorted({it["value"] for it in values[Field.PARENT]})
            description = first(values[Field.DEFINITION] or values[Field.DESCRIPTION])
            is_occupation, instances = row["occupied"] > row["typed"], row["occupied"] + row["typed"]
            yield Class(subject, label, sorted(names - {label}), parents, description, is_occupation, instances)


def by_subject(rows: Iterator[dict[str, Any]]) -> Iterator[tuple[str, Values]]:
    for subject, own in groupby(rows, itemgetter("id")):
        values: Values = defaultdict(list)
        for row in own:
            values[row["field"]].append(row)
        for rivals in values.values():
            if len(rivals) > 1:
                rivals.sort(key=lambda it: (-(it["rank"] or 0), -len(it["value"] or ""), it["value"] or ""))
        yield subject, values


def first(values: list[dict[str, Any]]) -> str | None:
    return values[0]["value"] if values else None


def own_label(identifier: str) -> str | None:
    """Make a label from an id. An address gives its last part in words, and a Wikidata id gives None."""
    label = local_name(identifier) if "://" in identifier else identifier
    return None if regex.search(r"\bQ\d+$", label) else label
