"""`kpce link`: the classes of an output's edges and types, the subclass edges, and the classes that are missing."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import Any, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.errors import KpceError
from kpce_ray.graph.edges import IS_OWN_LEMMA, load_cancelled, load_names, load_nesting, load_stored
from kpce_ray.graph.linking.linker import Linker, keys_of, names
from kpce_ray.graph.linking.links import ALL_LINKED, CANDIDATES, FOLDER, LINK, LINKED, LinkFolder, LinksManifest
from kpce_ray.languages.declared import own_rules
from kpce_ray.languages.nouns import CandidateLanguages, name_key
from kpce_ray.outputs.all_edges import ALL_EDGES
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.heads import TYPE_COLUMNS
from kpce_ray.outputs.tables import select
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import write_bytes
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.dumps.wikidata import short_id
from kpce_ray.tables.hierarchy import CLASSES, Class
from kpce_ray.tables.parquet import conformed, parquet_bytes
from kpce_ray.tables.scratch import Scratch, at_least_one, scratch, table_of
from kpce_ray.tables.spreadsheets import to_csv

_SUBCLASSES = pa.schema({"concept": pa.string(), "parent": pa.string(), "entities": pa.int64()})
_MAX_CANDIDATES = 10_000
_PAIRS = """
    SELECT a.name AS concept, b.name AS parent, count(*) AS entities
    FROM nested JOIN names a ON a.lemma = narrow_lemma JOIN names b ON b.lemma = nested.lemma
    GROUP BY ALL ORDER BY entities DESC, 1, 2
"""
# Clues to each entity's classes. What the graph knows counts double, and a span half, as it may have another sense.
_CLUES = """
    CREATE VIEW clues AS
    SELECT entity_id, unnest(list_concat(concepts, concept_ids)) AS name, 2 AS weight FROM entities
    UNION ALL SELECT entity_id, it.class_id, it.score
        FROM (SELECT entity_id, unnest(list_concat(type_candidates, broader_types)) AS it FROM entities)
        WHERE NOT it.contradicted
    UNION ALL SELECT entity_id, coalesce(type_id, concept), least(score, 1) / if(type_id ISNULL, 2, 1)
        FROM stored ANTI JOIN cancelled USING (entity_id, key)
"""
Edges: TypeAlias = Callable[[str], Iterable[pa.Table]]
"""Gives the rows of ALL_LINKED that meet an SQL condition."""


def link_output(
    output: FinishedOutput,
    classes: Iterable[Class],
    on_progress: OnProgress,
    has_all_classes: bool = True,
    given: Edges | None = None,
) -> LinksManifest:
    """Write the output's links, in place of any earlier ones. `given` are edges that have their links already."""
    with scratch() as db:
        on_progress("Reading the classes", 0, 1)
        fingerprints = {"output": output.fingerprint, "classes": _load_classes(db, classes), "algorithm": "2"}
        target = LinkFolder(output.folder / FOLDER, fingerprints)
        on_progress("Reading the classes", 1, 1)

        def build(_: Confirm) -> LinksManifest:
            load_stored(db, output.standing_edges(), ALL_EDGES)
            for load in (load_names, load_cancelled, load_nesting):
                load(db)
            columns = ["entity_id", "topic", "concepts", "concept_ids", *TYPE_COLUMNS]
            db.load("entities", select("entities", columns), output.standing_entities(columns))
            edges = given or partial(_linked, db, _linker(db), has_all_classes)
            return _stage(db, target, edges, has_all_classes, on_progress)

        return target.ensure(build, overwrite=True)


def _load_classes(db: Scratch, classes: Iterable[Class]) -> str:
    """Make the table `classes`, and return its fingerprint."""
    digest = hashlib.sha256()

    def digested(found: Class) -> Class:
        digest.update(repr(found).encode())
        return found

    db.load_rows("classes", CLASSES, map(digested, classes))
    if not db.count("classes"):
        raise KpceError("The table of classes has no rows.")
    return digest.hexdigest()


def _stage(
    db: Scratch, target: LinkFolder, edges: Edges, has_all_classes: bool, on_progress: OnProgress
) -> LinksManifest:
    files, counts = dict[str, int](), Counter[str]()

    def store(name: str, schema: pa.Schema, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for number, table in enumerate(at_least_one(tables, schema)):
            files[f"{name}/part-{number:05}.parquet"] = len(table)
            write_bytes(target.staged / f"{name}/part-{number:05}.parquet", parquet_bytes(conformed(table, schema)))
            counts[name] += len(table)
            on_progress(f"Linking {name}", counts[name], None)
            yield table

    def count_by(column: str, table: str = "links") -> dict[str, int]:
        return dict(db.run(f'SELECT "{column}", count(*) FROM {table} GROUP BY 1 ORDER BY 2 DESC, 1'))

    kept = pa.schema([LINKED.field(name) for name in ("concept", "language", "class_label", "match", "status")])
    for name, linked in {
        "links": store("edges", LINKED, edges("type_id ISNULL")),
        "type_links": store("types", ALL_LINKED, edges("type_id NOTNULL")),
    }.items():
        db.load(name, kept, (table.select(kept.names) for table in linked))
    for _ in chain(
        store("subclasses", _SUBCLASSES, db.tables(_PAIRS)), store("classes", CLASSES, db.tables("FROM classes"))
    ):
        pass
    candidates = _candidates(db)
    write_bytes(target.staged / CANDIDATES, to_csv([("concept", "edges", "head_class"), *candidates]))
    return LinksManifest(
        match=count_by("match"),
        status=count_by("status"),
        type_match=count_by("match", "type_links"),
        edges=counts["edges"],
        subclasses=counts["subclasses"],
        classes=counts["classes"],
        has_all_classes=has_all_classes,
        top_candidates=[candidate[0] for candidate in candidates[:6]],
        files=files | {CANDIDATES: len(candidates)},
    )


def _linker(db: Scratch) -> Linker:
    """Build the linker. It holds in memory only the classes that some concept or clue names, and their ancestors."""
    db.run(_CLUES)
    db.run(f"""
        CREATE TABLE uses AS SELECT topic, concept, language, count(*) AS uses FROM (
            SELECT topic, concept, language FROM spans UNION ALL SELECT topic, unnest(concepts), NULL FROM entities
        ) GROUP BY ALL;
        CREATE TABLE asked AS SELECT concept, if(is_type OR NOT {IS_OWN_LEMMA}, NULL, language) AS language
            FROM spellings UNION SELECT concept, NULL FROM uses WHERE language ISNULL
    """)
    clues = db.rows("SELECT name FROM clues EXCEPT SELECT concept FROM asked WHERE language ISNULL")
    wanted = chain(
        ([key] for row in db.rows("FROM asked") for key in keys_of(*row.values())),
        ([name_key(short_id(row["name"]))] for row in clues),
    )
    db.load_rows("wanted", pa.schema({"key": pa.string()}), wanted)
    [(in_capitals,)] = db.run("SELECT bool_and(label = upper(label)) AND max(length(label)) > 6 FROM classes")
    read_in = CandidateLanguages(row["lemma"] for row in db.rows(f"FROM wanted AS it(lemma) WHERE {IS_OWN_LEMMA}"))
    every = ((row["id"], *it) for row in db.rows("FROM classes") for it in names(Class(**row), read_in, in_capitals))
    db.load_rows("class_names", pa.schema({"id": pa.string(), "key": pa.string(), "is_alias": pa.bool_()}), every)
    named: dict[str, dict[str, bool]] = defaultdict(dict)
    for row in db.rows("FROM class_names SEMI JOIN wanted USING (key)"):
        named[row["key"]][row["id"]] = row["is_alias"]
    lineages = """
        WITH RECURSIVE needed(id) AS (
            SELECT id FROM class_names SEMI JOIN wanted USING (key)
            UNION SELECT unnest(parents) FROM classes SEMI JOIN needed USING (id)
        ) FROM classes SEMI JOIN needed USING (id)
    """
    classes = {row["id"]: Class(**row)._replace(aliases=[]) for row in db.rows(lineages)}
    linker = Linker(
        classes,
        dict(named),
        ((it["topic"], name_key(it["concept"], own_rules(it["language"])), it["uses"]) for it in db.rows("FROM uses")),
    )
    ambiguous = ([row["concept"]] for row in db.rows("FROM asked") if linker.is_ambiguous(*row.values()))
    db.load_rows("ambiguous", pa.schema({"name": pa.string()}), ambiguous)
    db.run("""
        CREATE TABLE needed_clues AS SELECT entity_id, list(name ORDER BY name, weight) AS names,
            list(weight::DOUBLE ORDER BY name, weight) AS weights
        FROM clues WHERE entity_id IN (
            SELECT entity_id FROM clues SEMI JOIN ambiguous USING (name)
            UNION SELECT entity_id FROM stored SEMI JOIN ambiguous ON name = concept
        ) GROUP BY entity_id
    """)
    return linker


def _linked(db: Scratch, linker: Linker, has_all_classes: bool, condition: str) -> Iterator[pa.Table]:
    query = f"""
        SELECT stored.*, coalesce(stored.topic, entities.topic) AS about, coalesce(entities.concepts, []) AS concepts,
            (entity_id, key) IN (SELECT (entity_id, key) FROM cancelled) AS cancelled, names, weights
        FROM stored LEFT JOIN entities USING (entity_id) LEFT JOIN needed_clues USING (entity_id)
        WHERE {condition} ORDER BY entity_id, key
    """
    for table in db.tables(query):
        asked = "concept", "language", "type_id", "about", "known", "concepts", "cancelled", "names", "weights"
        *columns, named, weights = (table[name].to_pylist() for name in asked)
        clues = ((*zip(map(short_id, a), b, strict=True),) if a else () for a, b in zip(named, weights, strict=True))
        *links, sure = table_of([*map(linker.link, *columns, clues)], LINK).columns
        own = table.select(ALL_EDGES.names).columns
        yield pa.table([*own, *links, pc.and_(sure, has_all_classes)], names=ALL_LINKED.names)


def _candidates(db: Scratch) -> list[tuple[Any, ...]]:
    """The commonest concepts that name no class, each with the class of its head."""
    query = """
        SELECT name, count(*) AS edges, coalesce(min(class_label), '') FROM links
        JOIN (SELECT DISTINCT concept, language, lemma FROM spellings) own
            ON own.concept = links.concept AND own.language IS NOT DISTINCT FROM links.language
        JOIN names USING (lemma)
        WHERE "match" IN ('none', 'head') GROUP BY name ORDER BY edges DESC, name LIMIT ?
    """
    return db.run(query, _MAX_CANDIDATES)
