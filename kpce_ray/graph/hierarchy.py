"""The nodes that edges lead to, the subclass edges between them, and the edges that would imply a rejected one."""

from kpce_ray.graph.edges import IS_OWN_LEMMA, PHRASES, heads_of
from kpce_ray.languages.nouns import lemma_key
from kpce_ray.tables.scratch import Scratch

# Gives each edge its node: the class that its concept names, or else a new node for the concept. The language of a
# class's label is known only if a span states that label.
PLACED = """
    SELECT edges.*, name, coalesce("match" IN ('id', 'label', 'alias', 'decided'), false) AS is_class,
        CASE WHEN is_class THEN class_id ELSE names.node END AS node,
        if(type_id ISNULL AND ("match" = 'label' OR NOT is_class), language, NULL) AS label_language
    FROM edges JOIN names USING (lemma)
"""
# In German all nouns have capitals. Where the head comes first, the names follow it, as in "vache de Jersey".
_WITH_NAMES = rf"""CASE WHEN NOT {IS_OWN_LEMMA} THEN regexp_matches(concept, '^(\p{{Lu}}\S* )+[^ ]+$')
    ELSE language <> 'de' AND regexp_matches(concept, '^\S+( \p{{Ll}}{{1,3}})?( \p{{Lu}}\S*)+$') END"""


def suggest_subclasses(db: Scratch, edges: str, only_reviewed: bool = False) -> None:
    """Make the table `suggested`, of subclass edges. It needs `nested`, and `edges` names a table of PLACED rows.

    A concept goes under its head where an entity has both. Otherwise it goes under its head's class only if a person
    saw that link, or if its other words are names: a "sea cow" is not a cow, but a "Jersey cow" is.
    """
    named = "false" if only_reviewed else _WITH_NAMES
    db.run(f"""
        CREATE OR REPLACE TABLE suggested AS
        SELECT node, parent, bool_or(is_class) AS is_class, bool_or(parent_is_class) AS parent_is_class,
            min(label) AS label, min(parent_label) AS parent_label, min(phrase) AS phrase,
            arg_min_null(language, phrase) AS language,
            count(DISTINCT entity_id) AS entities
        FROM (
            SELECT a.entity_id, a.node, a.is_class, a.concept AS phrase, a.language,
                b.node AS parent, b.is_class AS parent_is_class, {_label("a")} AS label, {_label("b")} AS parent_label
            FROM nested
            JOIN {edges} a ON a.entity_id = nested.entity_id AND a.key = narrow
            JOIN {edges} b ON b.entity_id = nested.entity_id AND b.key = broad
            UNION ALL
            SELECT entity_id, node, false, concept, language, class_id, true, name, coalesce(class_label, class_id)
            FROM {edges} WHERE "match" = 'head' AND type_id ISNULL AND (seen OR {named})
        ) WHERE node <> parent GROUP BY node, parent
    """)
    load_ancestors(db, "SELECT unnest([node, parent]) AS id FROM suggested WHERE is_class AND parent_is_class")
    db.run("""
        CREATE OR REPLACE VIEW proposals AS
        SELECT *, 's' || left(sha256(node || chr(10) || parent), 24) AS subclass_id
        FROM suggested LEFT JOIN on_subclasses USING (node, parent)
        WHERE is_class AND (node, parent) NOT IN (SELECT (id, ancestor) FROM ancestors)
            AND (parent, node) NOT IN (SELECT (id, ancestor) FROM ancestors)
    """)


def choose_subclasses(db: Scratch, edges: str, only_reviewed: bool) -> None:
    """Make the table `subclasses` for an export. An existing class gets a new parent only if a person accepted it."""
    suggest_subclasses(db, edges, only_reviewed)
    db.run("""
        CREATE OR REPLACE TABLE subclasses AS
        FROM suggested WHERE NOT is_class
        UNION ALL BY NAME SELECT * EXCLUDE (accepted, subclass_id) FROM proposals WHERE accepted
    """)
    if db.count("on_concepts WHERE NOT on_concept"):  # No subclass edge may lead to a concept rejected everywhere.
        db.run("DROP TABLE IF EXISTS above")
        db.load_rows("above", PHRASES, heads_of(db, "FROM subclasses WHERE NOT is_class"))
        db.run("""
            DELETE FROM subclasses WHERE NOT is_class
            AND phrase IN (SELECT phrase FROM above SEMI JOIN (FROM on_concepts WHERE NOT on_concept) USING (lemma))
        """)


def uphold_rejections(db: Scratch, only_reviewed: bool) -> int:
    """Remove from `chosen` the edges that would imply a rejected one, and count them. Also make `subclasses`.

    An edge that was itself accepted stays and loses its subclass edges instead, unless the graph's own classes make the
    inference. Where a span and a type of one node have opposite verdicts, the rejection wins.
    `placed` must hold all the output's edges.
    """
    before = db.count("chosen")
    if db.count("on_concepts WHERE NOT on_concept"):
        _drop_synonyms(db)
    choose_subclasses(db, "chosen", only_reviewed)
    if db.count("on_edges WHERE NOT on_edge") or db.count("on_types WHERE NOT on_type"):
        _find_conflicts(db)
        db.run("""
            DELETE FROM chosen
            WHERE edge_id IN (SELECT edge_id FROM conflicts WHERE is_class OR is_same OR own_verdict IS NOT true)
        """)
        choose_subclasses(db, "chosen", only_reviewed)
        db.run("""
            DELETE FROM subclasses WHERE NOT is_class AND (node, parent) IN (
                SELECT (node, step) FROM conflicts SEMI JOIN chosen USING (edge_id) WHERE step NOTNULL
            )
        """)
    return before - db.count("chosen")


def drop_circular(db: Scratch) -> int:
    """Remove from `chosen` the edges that would make a class a subclass of itself, and count them.

    A type may also be a class below the entity, since their texts are alike.
    """
    below = "SELECT node AS id FROM chosen WHERE type_id NOTNULL AND entity_id IN (SELECT id FROM classes)"
    load_ancestors(db, below)
    return db.run("""
        DELETE FROM chosen WHERE is_class AND (
            (class_id = entity_id AND relation = 'subclass')
            OR (type_id NOTNULL AND (class_id, entity_id) IN (SELECT (id, ancestor) FROM ancestors))
        )
    """)[0][0]


def _drop_synonyms(db: Scratch) -> None:
    """Drop unreviewed edges to a class whose label is rejected, such as *author* linked to a rejected *writer*."""
    labels = db.rows("SELECT DISTINCT class_label, language FROM chosen WHERE is_class AND class_label NOTNULL")
    db.load_rows("labels", PHRASES, ((label, lemma_key(label, code)) for label, code in map(dict.values, labels)))
    db.run("""
        DELETE FROM chosen WHERE is_class AND verdict ISNULL AND class_label IN (
            SELECT phrase FROM labels SEMI JOIN (FROM on_concepts WHERE NOT on_concept) USING (lemma)
        )
    """)


def _find_conflicts(db: Scratch) -> None:
    """Make the table `conflicts`, of chosen edges that imply a rejected edge. `step` is the first parent on the way.

    A rejected type bars its class. It also bars its label, unless the entity has that name as another class.
    """
    db.run("""
        CREATE TABLE wrong_types AS SELECT entity_id, lemma, if(has_id, type_id, NULL) AS node FROM on_types
            WHERE NOT on_type;
        CREATE TABLE rejected AS SELECT entity_id, lemma FROM on_edges WHERE NOT on_edge
            UNION SELECT entity_id, lemma FROM wrong_types a ANTI JOIN placed b
                ON a.entity_id = b.entity_id AND a.lemma = b.lemma AND is_class AND a.node <> b.node;
        CREATE TABLE suspects AS SELECT edge_id, entity_id, concept, language, node, is_class, class_id, own_verdict,
                type_id NOTNULL OR (entity_id, lemma) IN (SELECT (entity_id, lemma) FROM wrong_types) AS is_typed
            FROM chosen WHERE entity_id IN (SELECT entity_id FROM rejected UNION SELECT entity_id FROM wrong_types);
        CREATE TABLE barred AS
            SELECT entity_id, node FROM rejected JOIN names USING (lemma)
            UNION SELECT entity_id, node FROM wrong_types
            UNION SELECT entity_id, node FROM rejected JOIN placed USING (entity_id, lemma)
                WHERE NOT ("match" = 'id' AND own_verdict) IS true
            UNION SELECT entity_id, node
                FROM (FROM rejected ANTI JOIN placed USING (entity_id, lemma))
                JOIN (SELECT DISTINCT lemma, node FROM placed) USING (lemma)
    """)
    db.load_rows("suspect_heads", PHRASES, heads_of(db, "SELECT concept AS phrase, language FROM suspects"))
    db.run("""
        CREATE TABLE upward AS SELECT node, parent FROM subclasses
            UNION SELECT id, unnest(parents) FROM classes
            UNION SELECT entity_id, node FROM chosen WHERE relation = 'subclass';
        CREATE TABLE reached AS WITH RECURSIVE reach(node, step, ancestor) AS (
            SELECT node, parent, parent FROM upward SEMI JOIN suspects USING (node)
            UNION SELECT reach.node, step, parent FROM reach JOIN upward ON upward.node = ancestor
        ) FROM reach UNION SELECT node, NULL, node FROM suspects;
        CREATE TABLE conflicts AS
            SELECT edge_id, suspects.node, is_class, step ISNULL AND is_typed AS is_same, own_verdict, step
            FROM suspects JOIN reached USING (node)
            SEMI JOIN barred ON barred.entity_id = suspects.entity_id AND barred.node = ancestor
            UNION ALL
            SELECT edge_id, suspects.node, false, false, own_verdict, parent
            FROM suspects JOIN suspect_heads ON phrase = concept SEMI JOIN rejected USING (entity_id, lemma)
            LEFT JOIN subclasses USING (node)
    """)


def load_ancestors(db: Scratch, classes: str) -> None:
    db.run(f"""
        CREATE OR REPLACE TABLE ancestors AS WITH RECURSIVE climb(id, ancestor) AS (
            SELECT id, id FROM ({classes})
            UNION SELECT climb.id, unnest(parents) FROM climb JOIN classes ON classes.id = ancestor
        ) FROM climb
    """)


def _label(edge: str) -> str:
    return f"CASE WHEN {edge}.is_class THEN coalesce({edge}.class_label, {edge}.name) ELSE {edge}.name END"
