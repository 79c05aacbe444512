"""An output's edges and types in a scratch database, with their ids, their classes and what people decided."""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.decisions.store import CONCEPT_ID, EDGE_ID, Decisions
from kpce_ray.languages.codes import ENGLISH, UNKNOWN
from kpce_ray.languages.declared import own_rules
from kpce_ray.languages.nouns import (
    AFTER_LANGUAGE,
    CANCELLING_REACH,
    heads,
    is_cancelled,
    lemma_key,
    may_cancel,
    singular,
)
from kpce_ray.languages.registry import language_for
from kpce_ray.outputs.all_edges import edges_keyed, with_edge_keys
from kpce_ray.tables.scratch import Scratch

_TEXT, _FLAG = pa.string(), pa.bool_()
IS_OWN_LEMMA = f"contains(lemma, chr({ord(AFTER_LANGUAGE)}))"
_MAIN_SHARE = 0.85
PHRASES = pa.schema({"phrase": _TEXT, "lemma": _TEXT})


def load_stored(db: Scratch, tables: Iterable[pa.Table], schema: pa.Schema) -> None:
    """Make the tables `stored`, `spellings`, `concepts` and `languages`, and the view `spans` of what are not types.

    An edge's `key` is what its id is made from, and its `lemma` folds all inflection. A concept's `label` is its
    commonest spelling, and its `name` is that in the singular.
    """
    db.load(
        "stored", edges_keyed(schema).append(pa.field("lemma", _TEXT)), map(with_lemmas, map(with_edge_keys, tables))
    )
    db.run(f"""
        CREATE VIEW spans AS FROM stored WHERE type_id ISNULL;
        CREATE TABLE spellings AS SELECT concept_key AS key, concept, lemma, language, type_id NOTNULL AS is_type,
            count(*) AS uses, count_if(NOT known) AS fresh FROM stored GROUP BY ALL;
        CREATE TABLE languages AS SELECT DISTINCT language FROM spellings;
        CREATE TABLE concepts AS
        SELECT key, {CONCEPT_ID} AS concept_id, concept AS label, lemma, new_edges FROM (
            SELECT key, concept, lemma, sum(fresh) OVER (PARTITION BY key)::BIGINT AS new_edges,
                row_number() OVER (PARTITION BY key ORDER BY uses DESC, concept, lemma) AS place
            FROM (SELECT key, concept, lemma, sum(uses) AS uses, sum(fresh) AS fresh FROM spellings GROUP BY ALL)
        ) WHERE place = 1
    """)


def with_lemmas(table: pa.Table) -> pa.Table:
    phrases = table["concept"]
    if is_mixed := len(languages := table["language"].unique()) > 1:
        phrases = pc.binary_join_element_wise(table["language"].fill_null(""), phrases, AFTER_LANGUAGE)
    distinct = phrases.unique()
    codes = languages.to_pylist()
    pairs = (it.split(AFTER_LANGUAGE, 1) if is_mixed else (codes[0], it) for it in distinct.to_pylist())
    lemmas = pa.array([lemma_key(concept, own_rules(code or None)) for code, concept in pairs], _TEXT)
    return table.append_column("lemma", lemmas.take(pc.index_in(phrases, distinct)))


def own_languages(db: Scratch) -> list[str]:
    """The languages of the stored edges whose lemmas are their own, which are all but English and Chinese."""
    return [code for (code,) in db.run("FROM languages ORDER BY 1") if own_rules(code)]


def load_names(db: Scratch) -> None:
    """Make the table `names`, with each lemma's `name` and the id of its `node`.

    The id is made from the name alone in the main language, for a type's label and for a concept with no language.
    Any other id includes the language, so that the German *Gift* is not the English *gift*.
    """
    main = _main_language(db)
    labels = f"""
        SELECT lemma, arg_max(label, (new_edges, label)) AS label, bool_or(is_shared) AS is_shared FROM (
            SELECT lemma, first(concept ORDER BY uses DESC, concept) AS label, sum(fresh) AS new_edges,
                bool_or(is_shared) AS is_shared
            FROM (
                SELECT lemma, key, concept, sum(uses) AS uses, sum(fresh) AS fresh,
                    bool_or(is_type OR language ISNULL OR language = '{UNKNOWN}') AS is_shared
                FROM spellings WHERE NOT {IS_OWN_LEMMA} GROUP BY ALL
            ) GROUP BY lemma, key
        ) GROUP BY lemma
    """
    forms = f"""
        SELECT lemma, language, bool_and(is_type) AS is_type, bool_or(is_type) AS is_shared,
            list(concept ORDER BY is_type, uses DESC, concept) AS forms
        FROM spellings WHERE {IS_OWN_LEMMA} GROUP BY lemma, language
    """

    def by_script(lemma: str, label: str, is_shared: bool) -> tuple[str, str, str]:
        return lemma, singular(label), lemma if is_shared or not main else ENGLISH + AFTER_LANGUAGE + lemma

    def by_rules(lemma: str, language: str, is_type: bool, is_shared: bool, forms: list[str]) -> tuple[str, str, str]:
        name = _name(forms, language, is_type)
        return lemma, name, language_for(language).node_key(name) if is_shared or language == main else lemma

    named = chain((by_script(**it) for it in db.rows(labels)), (by_rules(**it) for it in db.rows(forms)))
    db.load_rows("singulars", pa.schema({"lemma": _TEXT, "name": _TEXT, "key": _TEXT}), named)
    db.run(f"CREATE VIEW names AS SELECT lemma, name, {CONCEPT_ID} AS node FROM singulars")


def _main_language(db: Scratch) -> str | None:
    """The language of nearly all edges. It is None if that is English or Chinese, or if no language has so many."""
    uses = dict(db.run("SELECT language, sum(uses) FROM spellings WHERE language <> ? GROUP BY 1", UNKNOWN))
    return next((own_rules(code) for code, count in uses.items() if count >= _MAIN_SHARE * sum(uses.values())), None)


def _name(forms: list[str], language: str, is_type: bool) -> str:
    """The commonest spelling that has a base form. A type's label may be in any language."""
    names = [singular(it, None if is_type else language) for it in forms]
    return next(filter(language_for(language).is_base, names), names[0])


def apply_decisions(db: Scratch, decisions: Decisions) -> None:
    """Make or remake the view `edges`: the `stored` edges with the decisions applied. It needs the table `classes`.

    `verdict` is the edge's own or else its concept's. `seen` says whether a person has seen or chosen its class.
    A decision on "bacterium" holds for "bacteria" too, unless that has its own. A type that has its class's id takes
    no other class, and a verdict on it shows that its class was seen.
    """
    codes, spoken = own_languages(db), dict[str, str]()
    if codes and (ids := {it.entity_id for it in decisions.on_entities}):
        db.run("DROP TABLE IF EXISTS decided")
        db.load_rows("decided", pa.schema({"entity_id": _TEXT}), zip(ids))
        spoken |= db.run("SELECT entity_id, min(language) FROM stored SEMI JOIN decided USING (entity_id) GROUP BY 1")
    given = {
        "on_edges": (
            {"entity_id": _TEXT, "key": _TEXT, "lemma": _TEXT, "on_edge": _FLAG},
            ((*key, lemma_key(it.concept, spoken.get(key[0])), it.right) for key, it in decisions.edges.items()),
        ),
        "on_types": (
            {"entity_id": _TEXT, "key": _TEXT, "type_id": _TEXT, "has_id": _FLAG, "lemma": _TEXT, "on_type": _FLAG},
            (
                (*key, it.class_id, it.class_id != it.concept, lemma_key(it.concept, spoken.get(key[0])), it.right)
                for key, it in decisions.types.items()
            ),
        ),
        "on_concepts": (
            {"key": _TEXT, "lemma": _TEXT, "on_concept": _FLAG},
            (
                (key, lemma_key(it.concept, code), it.right)
                for key, it in decisions.concepts.items()
                for code in [None, *codes]
            ),
        ),
        "edge_links": (
            {"entity_id": _TEXT, "concept_key": _TEXT, "for_edge": _TEXT},
            ((*key, it.class_id) for key, it in decisions.edge_links.items()),
        ),
        "concept_links": (
            {"key": _TEXT, "for_concept": _TEXT, "chosen": _FLAG},
            ((key, it.class_id, it.chosen) for key, it in decisions.concept_links.items()),
        ),
        "lemma_links": (
            {"lemma": _TEXT, "for_lemma": _TEXT, "chosen_for_lemma": _FLAG},
            {
                (lemma := lemma_key(it.concept, code)): (lemma, it.class_id, it.chosen)
                for it in sorted(decisions.concept_links.values(), key=lambda it: it.chosen)
                for code in codes
            }.values(),
        ),
        "on_subclasses": ({"node": _TEXT, "parent": _TEXT, "accepted": _FLAG}, decisions.subclasses.values()),
    }
    for name, (columns, rows) in given.items():
        db.run(f"DROP TABLE IF EXISTS {name}")
        db.load_rows(name, pa.schema(columns), rows)
    # The id of a class that has since been merged is found among the aliases of the class that absorbed it.
    db.run(f"""
        CREATE OR REPLACE TABLE picked AS
        SELECT DISTINCT ON (given) given, coalesce(id, given) AS id, label, occupation
        FROM (SELECT for_edge AS given FROM edge_links UNION SELECT for_concept FROM concept_links)
        LEFT JOIN (SELECT id, label, occupation, unnest([id] || aliases) AS given FROM classes) USING (given)
        ORDER BY given, id <> given, id;
        CREATE OR REPLACE VIEW edges AS
        SELECT * EXCLUDE (pick, pick_label, pick_occupation, is_changed) REPLACE (
            CASE WHEN is_changed THEN nullif(pick, '') ELSE class_id END AS class_id,
            CASE WHEN is_changed THEN pick_label ELSE class_label END AS class_label,
            CASE WHEN is_changed THEN CASE pick WHEN '' THEN 'none' ELSE 'decided' END ELSE "match" END AS "match",
            CASE WHEN is_changed THEN coalesce(pick_occupation, false) ELSE occupation END AS occupation,
            CASE WHEN is_changed AND NOT known THEN 'new' ELSE status END AS status,
            CASE WHEN is_changed THEN CASE WHEN known THEN 'known' ELSE 'new' END ELSE class_status END AS class_status
        ) FROM (
            SELECT stored.*, {EDGE_ID} AS edge_id,
                if(type_id ISNULL, coalesce(on_edge, on_edges_lemma), on_type) AS own_verdict,
                coalesce(own_verdict, on_concept, on_lemma) AS verdict,
                picked.id AS pick, picked.label AS pick_label, picked.occupation AS pick_occupation,
                CASE "match" WHEN 'id' THEN on_type NOTNULL OR pick = class_id
                    ELSE pick NOTNULL AND (for_edge NOTNULL OR coalesce(chosen, chosen_for_lemma) OR pick = class_id)
                END IS TRUE AS seen,
                seen AND "match" IS DISTINCT FROM 'id' AND pick <> coalesce(class_id, '') AS is_changed
            FROM stored
            LEFT JOIN (SELECT entity_id, key, on_edge FROM on_edges) USING (entity_id, key)
            LEFT JOIN (SELECT entity_id, lemma, bool_and(on_edge) AS on_edges_lemma FROM on_edges GROUP BY ALL)
                USING (entity_id, lemma)
            LEFT JOIN (SELECT entity_id, key, on_type FROM on_types) USING (entity_id, key)
            LEFT JOIN (SELECT DISTINCT key AS concept_key, on_concept FROM on_concepts) USING (concept_key)
            LEFT JOIN (SELECT lemma, bool_and(on_concept) AS on_lemma FROM on_concepts GROUP BY ALL) USING (lemma)
            LEFT JOIN edge_links USING (entity_id, concept_key)
            LEFT JOIN (SELECT key AS concept_key, for_concept, chosen FROM concept_links) USING (concept_key)
            LEFT JOIN lemma_links USING (lemma)
            LEFT JOIN picked ON given = coalesce(for_edge, for_concept, for_lemma)
        )
    """)


def load_cancelled(db: Scratch) -> None:
    """Make the table `cancelled`, of edges that their own sentence negates, like *diamond* in "a fake diamond"."""
    around = f"""
        SELECT entity_id, key, language, right(left(sentence, start - sentence_start), {CANCELLING_REACH}) AS before,
            substr(sentence, start - sentence_start + length(concept) + 1, {CANCELLING_REACH}) AS after FROM spans
    """
    by_script = f"{around} WHERE NOT {IS_OWN_LEMMA} AND regexp_matches(before, ?)"
    own = f"{around} WHERE language = ? AND regexp_matches(before || after, ?)"
    codes = (code for code in own_languages(db) if language_for(code).cancelling())
    rows = chain(db.rows(by_script, may_cancel(None)), *(db.rows(own, code, may_cancel(code)) for code in codes))
    found = ((it["entity_id"], it["key"]) for it in rows if is_cancelled(it["before"], it["after"], it["language"]))
    db.load_rows("cancelled", pa.schema({"entity_id": _TEXT, "key": _TEXT}), found)


def load_nesting(db: Scratch) -> None:
    """Make the table `nested`: each entity's pairs of edges in which the `broad` one is the head of the `narrow` one.

    *Novelist* is the head of *American novelist*, and *species*, not *frog*, of *species of frog*.
    """
    db.run("""
        CREATE TABLE within AS SELECT entity_id, a.key AS narrow, b.key AS broad, a.concept AS phrase, b.lemma,
            a.lemma AS narrow_lemma, a.language
        FROM spans a JOIN spans b USING (entity_id)
        WHERE (a.start <= b.start AND b."end" <= a."end") IS NOT false AND a.lemma <> b.lemma
    """)
    db.load_rows("heads", PHRASES, heads_of(db, "FROM within"))
    db.run("CREATE VIEW nested AS FROM within SEMI JOIN heads USING (phrase, lemma)")


def heads_of(db: Scratch, phrases: str) -> Iterator[tuple[str, str]]:
    """Yield each `phrase` that an SQL query selects with its `language`, with the lemma of each of its heads."""
    rows = db.rows(f"SELECT DISTINCT phrase, language FROM ({phrases})")
    for phrase, code in ((it["phrase"], own_rules(it["language"])) for it in rows):
        yield from ((phrase, lemma) for lemma in {lemma_key(head, code) for head in heads(phrase, code)})
