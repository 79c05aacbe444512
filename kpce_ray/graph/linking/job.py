"""`kpce link`: an output's edges with their classes, the subclass edges, and the classes that the graph lacks."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.errors import KpceError
from kpce_ray.graph.edges import load_cancelled, load_names, load_nesting, load_stored
from kpce_ray.graph.linking.linker import Linker, keys_of, names
from kpce_ray.graph.linking.links import CANDIDATES, FOLDER, LINK, LINKED, LinkFolder, LinksManifest
from kpce_ray.languages.nouns import name_key
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.tables import SCHEMAS, select
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import write_bytes
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.hierarchy import CLASSES, Class
from kpce_ray.tables.parquet import parquet_bytes
from kpce_ray.tables.scratch import Scratch, at_least_one, scratch, table_of
from kpce_ray.tables.spreadsheets import to_csv

_SUBCLASSES = pa.schema({"concept": pa.string(), "parent": pa.string(), "entities": pa.int64()})
_MAX_CANDIDATES = 10_000
_PAIRS = """
    WITH named AS (SELECT key, name FROM concepts JOIN names USING (lemma))
    SELECT a.name AS concept, b.name AS parent, count(*) AS entities
    FROM nested JOIN named a ON a.key = narrow JOIN named b ON b.key = broad GROUP BY ALL ORDER BY entities DESC, 1, 2
"""


def link_output(
    output: FinishedOutput,
    classes: Iterable[Class],
    on_progress: OnProgress,
    has_all_classes: bool = True,
    given: Iterable[pa.Table] | None = None,
) -> LinksManifest:
    """Write the output's links, in place of any earlier ones. `given` are edges that have their links already."""
    with scratch() as db:
        on_progress("Reading the classes", 0, 1)
        target = LinkFolder(
            output.folder / FOLDER, {"output": output.fingerprint, "classes": _load_classes(db, classes)}
        )
        on_progress("Reading the classes", 1, 1)

        def build(_: Confirm) -> LinksManifest:
            load_stored(db, output.standing_edges(), SCHEMAS["edges"])
            for load in (load_names, load_cancelled, load_nesting):
                load(db)
            columns = ["entity_id", "topic", "concepts"]
            db.load("entities", select("entities", columns), output.standing_entities(columns))
            edges = _linked(db, _linker(db), has_all_classes) if given is None else given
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
    if repeated := db.run("SELECT id FROM classes GROUP BY id HAVING count(*) > 1 LIMIT 1"):
        raise KpceError(
            f"The class {repeated[0][0]!r} has several rows. Give it one, with | between its aliases or parents."
        )
    return digest.hexdigest()


def _stage(
    db: Scratch, target: LinkFolder, edges: Iterable[pa.Table], has_all_classes: bool, on_progress: OnProgress
) -> LinksManifest:
    files, counts = dict[str, int](), Counter[str]()

    def store(name: str, schema: pa.Schema, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
        for number, table in enumerate(at_least_one(tables, schema)):
            files[f"{name}/part-{number:05}.parquet"] = len(table)
            write_bytes(target.staged / f"{name}/part-{number:05}.parquet", parquet_bytes(table.cast(schema)))
            counts[name] += len(table)
            on_progress(f"Linking {name}", counts[name], None)
            yield table

    def count_by(column: str) -> dict[str, int]:
        return dict(db.run(f'SELECT "{column}", count(*) FROM links GROUP BY 1 ORDER BY 2 DESC, 1'))

    kept = pa.schema([LINKED.field(name) for name in ("concept", "class_label", "match", "status")])
    db.load("links", kept, (table.select(kept.names) for table in store("edges", LINKED, edges)))
    for _ in chain(
        store("subclasses", _SUBCLASSES, db.tables(_PAIRS)), store("classes", CLASSES, db.tables("FROM classes"))
    ):
        pass
    candidates = _candidates(db)
    write_bytes(target.staged / CANDIDATES, to_csv([("concept", "edges", "head_class"), *candidates]))
    return LinksManifest(
        match=count_by("match"),
        status=count_by("status"),
        edges=counts["edges"],
        subclasses=counts["subclasses"],
        classes=counts["classes"],
        has_all_classes=has_all_classes,
        top_candidates=[candidate[0] for candidate in candidates[:6]],
        files=files | {CANDIDATES: len(candidates)},
    )


def _linker(db: Scratch) -> Linker:
    """Build the linker. It holds in memory only the classes that some concept names, and their ancestors."""
    db.run("""
        CREATE TABLE uses AS SELECT topic, concept, count(*) AS uses FROM (
            SELECT topic, concept FROM stored UNION ALL SELECT topic, unnest(concepts) FROM entities
        ) GROUP BY ALL
    """)
    wanted = ([key] for row in db.rows("SELECT DISTINCT concept FROM uses") for key in keys_of(row["concept"]))
    db.load_rows("wanted", pa.schema({"key": pa.string()}), wanted)
    [(in_capitals,)] = db.run("SELECT bool_and(label = upper(label)) AND max(length(label)) > 6 FROM classes")
    every = ((row["id"], *name) for row in db.rows("FROM classes") for name in names(Class(**row), in_capitals))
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
    return Linker(
        classes, dict(named), ((it["topic"], name_key(it["concept"]), it["uses"]) for it in db.rows("FROM uses"))
    )


def _linked(db: Scratch, linker: Linker, has_all_classes: bool) -> Iterator[pa.Table]:
    query = """
        SELECT stored.* EXCLUDE (key, lemma), coalesce(entities.concepts, []) AS concepts,
            (entity_id, key) IN (SELECT (entity_id, key) FROM cancelled) AS cancelled
        FROM stored LEFT JOIN entities USING (entity_id) ORDER BY entity_id, key
    """
    for table in db.tables(query):
        columns = (table[name].to_pylist() for name in ("concept", "topic", "known", "concepts", "cancelled"))
        *links, sure = table_of([*map(linker.link, *columns)], LINK).columns
        own = table.select(SCHEMAS["edges"].names).columns
        yield pa.table([*own, *links, pc.and_(sure, has_all_classes)], names=LINKED.names)


def _candidates(db: Scratch) -> list[tuple[Any, ...]]:
    """The commonest concepts that name no class, each with the class of its head."""
    query = """
        SELECT name, count(*) AS edges, coalesce(min(class_label), '') FROM links
        JOIN (SELECT DISTINCT concept, lemma FROM stored) USING (concept) JOIN names USING (lemma)
        WHERE "match" IN ('none', 'head') GROUP BY name ORDER BY edges DESC, name LIMIT ?
    """
    return db.run(query, _MAX_CANDIDATES)
