"""Whether an edge makes its entity an instance of the concept or a subclass of it."""

import pyarrow as pa

from kpce_ray.graph.edges import IS_OWN_LEMMA, own_languages
from kpce_ray.languages.nouns import lemma_key
from kpce_ray.languages.registry import language_for
from kpce_ray.languages.wording import wording_of
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.tables import GRAPH_COLUMNS, select
from kpce_ray.tables.scratch import Scratch

_CLEAR_SHARE = 0.9
# A class is an instance of these concepts, not a subclass: the lion is a species, but no single lion is a species.
_RANKS = "species subspecies genus breed cultivar taxon clade genre subgenre occupation profession".split()
# A class may be an instance of these ("The oak is a family ...") or a subclass ("A nuclear family is a family ...").
_GROUPINGS = (
    "family subfamily superfamily order suborder phylum tribe class group type kind category variety style form brand "
    "model series line term word name concept title rank unit element field branch discipline"
).split()


def load_relations(db: Scratch, output: FinishedOutput) -> None:
    """Make the tables `entities` and `relations`, from `stored` and `classes`.

    A `relation` is instance, subclass or unclear. What the graph says decides it first, then the sentence's wording,
    and then how the output's other entities use the same head. A type follows the graph's other edges to its class,
    if those agree, since the sentence need not state it.
    """
    columns = [*GRAPH_COLUMNS, "language"]
    db.load("facts", select("entities", columns), output.standing_entities(columns))
    firsts = """
        SELECT entity_id, any_value(entity_name) AS name,
            coalesce(arg_min(sentence, start) FILTER (type_id ISNULL), arg_min(sentence, start)) AS text,
            any_value(language) AS language
        FROM stored GROUP BY 1
    """
    wordings = (
        pa.table(
            {
                "entity_id": table["entity_id"],
                "wording": [*map(_wording, *(it.to_pylist() for it in table.columns[1:]))],
            }
        )
        for table in db.tables(firsts)
    )
    db.load("wordings", pa.schema({"entity_id": pa.string(), "wording": pa.string()}), wordings)
    held = map(dict.values, db.rows("SELECT DISTINCT unnest(concepts), coalesce(language, 'und') FROM facts"))
    schema = pa.schema(dict.fromkeys(["concept", "code", "lemma", "plain"], pa.string()))
    db.load_rows("held_lemmas", schema, ((it, code, lemma_key(it, code), lemma_key(it)) for it, code in held))
    own = db.rows(f"SELECT lemma, language, min(concept) FROM spellings WHERE {IS_OWN_LEMMA} GROUP BY ALL")
    found = ((lemma, _head(concept, code)) for lemma, code, concept in map(dict.values, own))
    db.load_rows("own_heads", pa.schema({"lemma": pa.string(), "own_head": pa.string()}), found)
    ranks = [lemma_key(it, code) for code in own_languages(db) for it in language_for(code).syntax.ranks.split()]
    db.run(r"""
        CREATE TABLE held AS SELECT entity_id, concept, lemma, plain,
            list_contains(instance_of, concept) AS as_instance, list_contains(subclass_of, concept) AS as_subclass
        FROM (
            SELECT entity_id, instance_of, subclass_of, unnest(concepts) AS concept, coalesce(language, 'und') AS code
            FROM facts
        ) JOIN held_lemmas USING (concept, code);
        CREATE TABLE entities AS SELECT entity_id, url, wording, len(concepts) > 0 IS true AS is_typed,
            human NOTNULL AS is_human,
            coalesce(is_class, len(subclass_of) > 0 OR label = entity_name OR is_shared) IS true AS is_known_class,
            NOT is_known_class AND (NOT is_class OR len(instance_of) > 0 OR is_human) IS true AS is_known_instance,
            CASE WHEN is_known_class THEN 'subclass'
                WHEN NOT is_class OR (is_human AND wording <> 'class') THEN 'instance'
                WHEN len(instance_of) > 0 THEN CASE wording WHEN 'class' THEN 'unclear' ELSE 'instance' END
                ELSE CASE wording WHEN 'class' THEN 'subclass' WHEN 'unclear' THEN NULL ELSE 'instance' END
            END AS kind
        FROM wordings LEFT JOIN facts USING (entity_id)
        LEFT JOIN (SELECT DISTINCT entity_id AS human FROM held WHERE plain IN ('human', 'q5')) ON human = entity_id
        LEFT JOIN (SELECT id, label, regexp_full_match(id, 'Q\d+|https?://.*') AS is_shared FROM classes)
            ON id = entity_id;
        CREATE TABLE kinds AS SELECT entity_id, key, lemma, kind, lower(entity_name) AS name,
            type_id NOTNULL AS is_type, is_known_class, is_known_instance,
            coalesce(own_head, split_part(split_part(lemma, ' of ', 1), ' ', -1)) AS head
        FROM stored JOIN entities USING (entity_id) LEFT JOIN own_heads USING (lemma)
    """)
    db.run(
        f"""
        CREATE TABLE relations AS SELECT entity_id, key, CASE
            WHEN is_type AND as_instance ISNULL AND NOT is_known_instance AND subclasses >= {_CLEAR_SHARE}
                THEN 'subclass'
            WHEN is_type AND as_subclass ISNULL AND NOT is_known_class AND kind IS DISTINCT FROM 'subclass'
                AND subclasses <= 1 - {_CLEAR_SHARE} THEN 'instance'
            WHEN kind = 'instance' OR as_instance THEN 'instance'
            WHEN as_subclass THEN 'subclass'
            WHEN list_contains(?, head) THEN 'instance'
            WHEN kind ISNULL AND instances >= {_CLEAR_SHARE} THEN 'instance'
            WHEN kind = 'unclear' OR (kind ISNULL AND coalesce(instances, 1) > 1 - {_CLEAR_SHARE}) THEN 'unclear'
            WHEN ends_with(name, ' ' || head) THEN 'subclass'
            WHEN is_metaclass THEN 'instance'
            WHEN is_metaclass ISNULL AND list_contains(?, head) THEN 'unclear'
            ELSE 'subclass' END AS relation
        FROM kinds
        LEFT JOIN (
            SELECT entity_id, lemma, bool_or(as_instance) AS as_instance, bool_or(as_subclass) AS as_subclass
            FROM held GROUP BY ALL
        ) USING (entity_id, lemma)
        LEFT JOIN (
            SELECT head, avg((kind = 'instance')::INT) AS instances FROM kinds WHERE kind <> 'unclear' GROUP BY head
        ) USING (head)
        LEFT JOIN (
            SELECT lemma, avg(as_subclass::INT) AS subclasses FROM held WHERE as_instance OR as_subclass GROUP BY lemma
        ) USING (lemma)
        LEFT JOIN (
            SELECT lemma, count_if(as_instance) > count_if(as_subclass) AS is_metaclass
            FROM held SEMI JOIN (FROM entities WHERE is_known_class) USING (entity_id)
            WHERE as_instance OR as_subclass GROUP BY lemma
        ) USING (lemma)
        """,
        [*map(lemma_key, _RANKS), *ranks],
        [*map(lemma_key, _GROUPINGS)],
    )


def _head(concept: str, language: str) -> str:
    syntax = language_for(language).syntax
    return lemma_key(concept[slice(*syntax.head_of(concept))] if syntax.head else concept, language)


def _wording(name: str | None, sentence: str | None, language: str | None) -> str:
    return wording_of(name, sentence or "", language)
