"""Settles what takes more than one statement to know of a term: its genus, text, name and former ids."""

from kpce_ray.tables.dumps.statements import LINKS
from kpce_ray.tables.ontologies.vocabulary import DBPEDIA
from kpce_ray.tables.scratch import Scratch

_GENERA = """
    INSERT INTO statements (subject, field, value, rank)
    WITH RECURSIVE steps AS (SELECT subject AS node, value AS next FROM statements WHERE field = 'step'),
        walks(subject, reached) AS (
            SELECT subject, next FROM terms JOIN steps ON node = subject
            UNION SELECT subject, next FROM walks JOIN steps ON node = reached WHERE starts_with(reached, '_:')
        )
    SELECT subject, 'parent', reached, 0 FROM walks WHERE NOT starts_with(reached, '_:')
"""
# An obsolete term stays if it has no replacement and is still in use. An id that a live term has is no former id.
_RETIRING = f"""
    CREATE TABLE obsolete AS SELECT subject, min(source) AS source, min(line) AS line
        FROM statements SEMI JOIN terms USING (subject) WHERE field = 'obsolete' GROUP BY subject;
    CREATE TABLE replaced AS SELECT subject, min(value) AS successor FROM statements SEMI JOIN obsolete USING (subject)
        WHERE field = 'replaced' GROUP BY subject HAVING count(DISTINCT value) = 1;
    INSERT INTO replaced SELECT value, min(subject) FROM statements SEMI JOIN terms USING (subject)
        WHERE field = 'former' AND value NOT IN (SELECT subject FROM replaced)
            AND value NOT IN (SELECT subject FROM terms ANTI JOIN obsolete USING (subject))
            AND subject NOT IN (SELECT subject FROM obsolete ANTI JOIN replaced USING (subject))
        GROUP BY value;
    INSERT INTO left_out SELECT source, line, 'obsolete term', subject FROM obsolete
        WHERE subject IN (SELECT subject FROM replaced)
            OR subject NOT IN (SELECT value FROM statements ANTI JOIN obsolete USING (subject) WHERE field IN {LINKS});
    DELETE FROM statements WHERE subject IN (SELECT subject FROM left_out);
    INSERT INTO statements (subject, field, value, rank) SELECT subject, 'merged', successor, 0 FROM replaced
"""
# A term with no label is named after its address or, if that ends in a code, by its label in another language.
_NAMING = rf"""
    INSERT INTO statements (subject, field, value, rank)
    SELECT subject, 'label', CASE WHEN regexp_matches(name, '\d$|\d.*\d.*\d') THEN other ELSE name END AS label, -50
    FROM terms ANTI JOIN left_out USING (subject) ANTI JOIN (FROM statements WHERE field = 'label') USING (subject)
    LEFT JOIN (
        SELECT subject, first(value ORDER BY rank DESC, value) AS other FROM statements WHERE field = 'other_label'
        GROUP BY subject
    ) USING (subject) WHERE label NOTNULL;
    UPDATE statements SET field = 'definition'
    WHERE (field = 'description' OR (field = 'abstract' AND rank < 0)) AND subject IN (SELECT subject FROM terms)
        AND NOT starts_with(subject, '{DBPEDIA}')
"""
_NO_TERMS = """
    CREATE TABLE no_terms AS SELECT subject, min(value) AS reason FROM statements ANTI JOIN terms USING (subject)
        WHERE field = 'no_term' GROUP BY subject;
    CREATE TABLE left_out AS SELECT min(source) AS source, min(line) AS line, reason, subject
        FROM statements JOIN no_terms USING (subject) WHERE field IN ('abstract', 'description', 'definition')
        GROUP BY subject, reason;
    DELETE FROM statements WHERE subject IN (SELECT subject FROM no_terms)
"""


def settle_terms(db: Scratch) -> None:
    """Rewrite the table `statements`, and make `left_out`, of obsolete terms and of texts that are not about a term."""
    db.run("CREATE TABLE terms AS SELECT subject, min(value) AS name FROM statements WHERE field = 'term' GROUP BY 1")
    db.run(_NO_TERMS)
    if db.count("terms"):
        for query in (_GENERA, _RETIRING, _NAMING):
            db.run(query)
    db.run("DELETE FROM statements WHERE field IN ('step', 'other_label', 'obsolete', 'replaced', 'former', 'no_term')")
