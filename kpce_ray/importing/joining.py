"""Joins the statements of all files on disk, and gathers those of each entity."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import itemgetter

import numpy as np
import pyarrow as pa

from kpce_ray.importing.entities import EntityMaker
from kpce_ray.importing.kinds import DISAMBIGUATION
from kpce_ray.languages.codes import language_code
from kpce_ray.records import Reject
from kpce_ray.tables.dumps.statements import LINKS, Field, main_language
from kpce_ray.tables.dumps.subjects import Subjects
from kpce_ray.tables.scratch import Scratch

_NAMED = "('concept', 'instance_of', 'subclass_of')"
# Each range of subjects is sorted alone, so that a kill costs no more than one. But each takes a pass over all ids.
_SORTED_SUBJECTS, _MAX_RANGES = 1_000_000, 32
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
_WRITTEN = """
    CREATE TABLE written AS SELECT id, row_number() OVER (ORDER BY id) - 1 AS place
    FROM (SELECT DISTINCT id FROM said WHERE field IN (?, 'definition'))
"""
_IN_RANGE = f"""
    SELECT place, id, field, value, rank, line, source, label, CASE WHEN field = 'abstract' THEN subject END AS page,
        has_language, id IN (SELECT id FROM classes WHERE id BETWEEN $1 AND $2) AS is_class
    FROM (FROM said WHERE id BETWEEN $1 AND $2) JOIN (FROM written WHERE id BETWEEN $1 AND $2) USING (id)
    LEFT JOIN (SELECT value AS class, label FROM labels) ON class = CASE WHEN field IN {LINKS} THEN value END
    WHERE field <> 'alias' ORDER BY place
"""


class JoinedStatements(Subjects):
    """If no file has any abstract, descriptions are used instead. A term with neither has its definition."""

    def __init__(self, db: Scratch, language: str) -> None:
        super().__init__(db)
        texts = Field.ABSTRACT, Field.DESCRIPTION, Field.DEFINITION
        self.text = next((it for it in texts if db.count(f"statements WHERE field = '{it}'")), Field.DESCRIPTION)
        if db.count("statements WHERE field IN ('ambiguous', 'doubted')"):
            db.run(_AMBIGUOUS)
            db.run(_SETTING_ASIDE)
        db.run(_WRITTEN, self.text.value)
        typed = f"SELECT DISTINCT id FROM said WHERE field IN {LINKS} OR field IN {_NAMED}"
        self.without_text = db.count(f"({typed}) ANTI JOIN written USING (id)")
        self.with_text = db.count("written")
        self.maker = EntityMaker(self.text, language_code(language) or language_code(main_language(language)))

    def left_out(self, skip: int) -> list[Reject]:
        """What the join itself has set aside, after the first `skip` rows."""
        rows = self._db.rows(f"FROM left_out ORDER BY subject OFFSET {skip:d}")
        return [Reject(row["source"], row["line"], row["reason"], row["subject"]) for row in rows]

    def statements(self, skip: int, size: int) -> Iterator[pa.Table]:
        """Yield tables for `maker`, each of `size` subjects with a text, in order and after the first `skip`."""

        def pieces() -> Iterator[tuple[int, pa.Table]]:
            ends = "SELECT min(id) AS low, max(id) AS high FROM written WHERE place >= ? AND place < ?"
            for start in range(skip, self.with_text, step := max(_SORTED_SUBJECTS, self.with_text // _MAX_RANGES + 1)):
                [found] = self._db.rows(ends, start, start + step)
                for table in self._db.tables(_IN_RANGE, found["low"], found["high"]):
                    numbers = (table["place"].to_numpy() - skip) // size
                    for first, stop in pairwise([*np.unique(numbers, return_index=True)[1], len(table)]):
                        yield numbers[first], table[first:stop].drop_columns("place")

        return (pa.concat_tables(it for _, it in own) for _, own in groupby(pieces(), itemgetter(0)))
