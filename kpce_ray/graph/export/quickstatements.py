"""Commands for Wikidata's QuickStatements. A statement is written only if its class and its property are both sure."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import smart_open

from kpce_ray.config import ExportSettings
from kpce_ray.languages.detection import language_of
from kpce_ray.outputs.tables import evidence
from kpce_ray.tables.scratch import Scratch

LEFT_OUT = {
    "no_ids": "the entity or its class has no Wikidata id",
    "not_new": "the graph has the class already",
    "unseen_link": "nobody has seen the class, and it is in doubt",
    "unsure_property": "the property is not sure",
}
_MAX_QUOTATION = 1500
_WIKIPEDIA = re.compile(r"https?://([a-z-]+)\.wikipedia\.org/")
# What QuickStatements would take for the end of a value, a command or the start of a comment.
_SYNTAX = re.compile(r'["|\x00-\x1f\x7f-\x9f\u2028\u2029]|/\*|\*/')

# In Wikidata a person is an instance only of human, and what they do is their occupation (P106).
# So "instance of" (P31) is written only if there is a reason to think that the entity is not a person.
_CANDIDATES = r"""
    CREATE TABLE humans AS SELECT entity_id FROM entities WHERE is_human UNION SELECT entity_id FROM stored WHERE human;
    CREATE TABLE personal AS WITH RECURSIVE
        climb(id, ancestor) AS (
            SELECT class_id, class_id FROM placed SEMI JOIN (FROM chosen WHERE verdict) USING (entity_id)
            UNION SELECT climb.id, unnest(parents) FROM climb JOIN classes ON classes.id = ancestor
        )
    SELECT climb.id FROM climb JOIN classes ON classes.id = ancestor
    WHERE occupation OR lower(label) IN ('human', 'person', 'occupation', 'profession', 'position')
    UNION SELECT class_id FROM placed JOIN entities USING (entity_id)
        WHERE class_id NOTNULL AND verdict IS NOT false
        GROUP BY class_id HAVING avg((human OR is_human OR wording = 'person')::INT) >= 0.5;
    CREATE TABLE of_people AS SELECT DISTINCT lemma FROM held SEMI JOIN humans USING (entity_id)
        UNION SELECT lemma FROM placed WHERE class_id IN (FROM personal)
        UNION SELECT lower(label) FROM classes WHERE occupation
        UNION SELECT lemma FROM held WHERE lower(concept) IN (SELECT lower(label) FROM classes WHERE occupation);
    CREATE TABLE things AS SELECT entity_id FROM held ANTI JOIN humans USING (entity_id)
        GROUP BY entity_id HAVING NOT bool_or(lemma IN (FROM of_people));
    CREATE TABLE impersonal AS SELECT id FROM classes WHERE instances > 0
        UNION SELECT class_id FROM placed SEMI JOIN things USING (entity_id) WHERE class_status = 'known'
        UNION SELECT class_id FROM placed SEMI JOIN (FROM held SEMI JOIN things USING (entity_id)) USING (lemma)
            WHERE is_class;
    CREATE TABLE candidates AS SELECT chosen.*, url, CASE
        WHEN relation = 'subclass' AND is_known_class THEN 'P279'
        WHEN relation <> 'instance' THEN NULL
        WHEN entity_id IN (FROM humans) THEN CASE WHEN occupation THEN 'P106' END
        WHEN class_id IN (FROM personal) OR wording = 'person' THEN NULL
        WHEN entity_id IN (FROM things) THEN 'P31'
        WHEN NOT is_typed AND class_id IN (FROM impersonal)
            AND entity_id NOT IN (SELECT entity_id FROM placed WHERE class_id IN (FROM personal)) THEN 'P31'
    END AS property
    FROM chosen JOIN entities USING (entity_id) WHERE verdict;
    CREATE OR REPLACE TABLE candidates AS SELECT *, CASE
        WHEN NOT (regexp_full_match(entity_id, 'Q[1-9]\d*') AND regexp_full_match(class_id, 'Q[1-9]\d*')) IS true
            THEN 'no_ids'
        WHEN class_status <> 'new' THEN 'not_new'
        WHEN NOT (seen OR sure) THEN 'unseen_link'
        WHEN property ISNULL THEN 'unsure_property'
    END AS left_out FROM candidates
"""


def write_quickstatements(db: Scratch, file: Path, settings: ExportSettings) -> dict[str, Any]:
    db.run(_CANDIDATES)
    if not settings.wikidata_ids:
        db.run("UPDATE candidates SET left_out = 'no_ids'")
    statement = "entity_id, property, class_id"
    order = f"{statement}, type_id NOTNULL, start, key"
    query = f"SELECT DISTINCT ON ({statement}) * FROM candidates WHERE left_out ISNULL ORDER BY {order}"
    statements = 0
    with smart_open.open(file, "w", encoding="utf-8", newline="\n") as stream:
        for edge in db.rows(query):
            stream.write("\t".join([edge["entity_id"], edge["property"], edge["class_id"], *_reference(edge)]) + "\n")
            statements += 1
    left_out = dict(db.run("SELECT left_out, count(*) FROM candidates WHERE left_out NOTNULL GROUP BY 1 ORDER BY 1"))
    return {"statements": statements, "accepted": db.count("candidates"), "left_out": left_out}


def _reference(edge: dict[str, Any]) -> list[str]:
    """A statement's reference: the URL of the abstract's page, if known, and a quotation of the evidence."""
    url, before, concept, after = edge["url"] or "", *evidence(edge)
    wiki, parts = _WIKIPEDIA.match(url), []
    if edge["type_id"]:  # "Based on heuristic": "machine learning".
        parts += ["S887", "Q2539"]
    if url:  # "Wikimedia import URL", or "reference URL".
        parts += ["S4656" if wiki else "S854", f'"{quote(url, safe="%/:?#[]@!$&()+,;=~")}"']
    # The quotation stays verbatim, so it ends where the text has something that a command cannot hold.
    text = _SYNTAX.split(before)[-1] + _SYNTAX.split(concept + after)[0]
    if quotation := text.strip()[:_MAX_QUOTATION] or _SYNTAX.sub(" ", concept).strip():
        of_wiki = wiki and wiki[1].replace("simple", "en")
        language = edge["language"] or of_wiki or language_of(before + concept + after)
        parts += ["S1683", f'{language}:"{quotation}"']
    return parts
