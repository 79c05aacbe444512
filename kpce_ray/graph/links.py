"""`kpce link`: an output's edges with their classes, the subclass edges, and the classes that the graph lacks."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from kpce_ray.data.classes import CLASSES, Class
from kpce_ray.data.finished import Finished
from kpce_ray.data.review_store import Decisions
from kpce_ray.data.scratch import Scratch, at_least_one, scratch, table_of
from kpce_ray.data.spreadsheets import to_csv
from kpce_ray.data.tables import SCHEMAS, parquet_bytes, read_parquet, select
from kpce_ray.errors import KpceError
from kpce_ray.graph.edges import load_edges, nesting
from kpce_ray.graph.linker import Link, Linker, heads, names
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import write_bytes
from kpce_ray.storage.locks import exclusive
from kpce_ray.storage.results import ResultFolder

FOLDER, CANDIDATES = "links", "candidates.csv"
LINK = pa.schema({name: pa.bool_() if name in ("occupation", "human") else pa.string() for name in Link._fields})
LINKED = pa.schema([*SCHEMAS["edges"], *LINK])

_SUBCLASSES = pa.schema({"concept": pa.string(), "parent": pa.string(), "entities": pa.int64()})
_MAX_CANDIDATES = 10_000


class LinkFolder(ResultFolder):
    card, kind, command, version = "links.json", "a links", "link", 1
    owned = ("edges/", "subclasses/")


def linked_edges(output: Finished) -> Iterator[pa.Table] | None:
    """Those that `kpce link` wrote, if it has run."""
    folder = output.folder / FOLDER
    if not (folder / LinkFolder.card).is_file():
        return None
    card = LinkFolder.read(folder)
    if card["fingerprints"]["output"] != output.fingerprint:
        raise KpceError(f"{folder} is from an earlier output in that folder. Run `kpce link` again.")
    return (read_parquet(folder / file) for file in card["files"] if file.startswith("edges/"))


def link_output(output: Finished, classes: Iterable[Class], on_progress: OnProgress) -> dict[str, Any]:
    """Write the output's links, in place of any earlier ones, and return their card."""
    with scratch() as db, exclusive(output.folder / FOLDER) as confirm:
        on_progress("Reading the classes", 0, 1)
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
        target = LinkFolder(output.folder / FOLDER, {"output": output.fingerprint, "classes": digest.hexdigest()})
        if not target.is_due(overwrite=True):
            return target.read(target.folder)
        target.begin()
        load_edges(db, output.standing_edges(), SCHEMAS["edges"], Decisions())
        columns = ["entity_id", "topic", "concepts"]
        db.load("entities", select("entities", columns), output.table("entities", columns))
        linker = _linker(db)
        on_progress("Reading the classes", 1, 1)
        files, counts = dict[str, int](), Counter[str]()

        def store(name: str, schema: pa.Schema, tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
            for number, table in enumerate(at_least_one(tables, schema)):
                files[f"{name}/part-{number:05}.parquet"] = len(table)
                write_bytes(target.staged / f"{name}/part-{number:05}.parquet", parquet_bytes(table.cast(schema)))
                counts[name] += len(table)
                on_progress(f"Linking {name}", counts[name], None)
                yield table

        kept = pa.schema([LINKED.field(name) for name in ("concept", "class_label", "match", "status")])
        db.load("links", kept, (it.select(kept.names) for it in store("edges", LINKED, _linked(db, linker))))
        pairs = f"""
            SELECT a.label AS concept, b.label AS parent, entities FROM ({nesting("stored", "key")})
            JOIN concepts a ON a.key = narrow JOIN concepts b ON b.key = broad ORDER BY entities DESC, narrow, broad
        """
        for _ in store("subclasses", _SUBCLASSES, db.tables(pairs)):
            pass
        candidates = _candidates(db)
        write_bytes(target.staged / CANDIDATES, to_csv([("concept", "edges", "head_class"), *candidates]))
        fields: dict[str, Any] = {
            it: dict(db.run(f'SELECT "{it}", count(*) FROM links GROUP BY 1 ORDER BY 2 DESC, 1'))
            for it in ("match", "status")
        }
        fields |= {"classes": db.count("classes"), **counts, "top_candidates": [it[0] for it in candidates[:6]]}
        return target.publish(fields | {"files": files | {CANDIDATES: len(candidates)}}, confirm)


def _linker(db: Scratch) -> Linker:
    """Only the classes that some concept names, and their ancestors, come into memory."""
    db.run("""
        CREATE TABLE uses AS SELECT topic, concept, count(*) AS uses FROM (
            SELECT topic, concept FROM stored UNION ALL SELECT topic, unnest(concepts) FROM entities
        ) GROUP BY ALL
    """)
    wanted = ([key] for row in db.rows("SELECT DISTINCT concept FROM uses") for key in heads(row["concept"]))
    db.load_rows("wanted", pa.schema({"key": pa.string()}), wanted)
    every = ((row["id"], *name) for row in db.rows("FROM classes") for name in names(Class(**row)))
    db.load_rows("names", pa.schema({"id": pa.string(), "key": pa.string(), "is_alias": pa.bool_()}), every)
    named: dict[str, dict[str, bool]] = defaultdict(dict)
    for row in db.rows("FROM names SEMI JOIN wanted USING (key)"):
        named[row["key"]][row["id"]] = row["is_alias"]
    lineages = """
        WITH RECURSIVE needed(id) AS (
            SELECT id FROM names SEMI JOIN wanted USING (key)
            UNION SELECT unnest(parents) FROM classes SEMI JOIN needed USING (id)
        ) FROM classes SEMI JOIN needed USING (id)
    """
    classes = {row["id"]: Class(**row)._replace(aliases=[]) for row in db.rows(lineages)}
    return Linker(
        classes, dict(named), ((it["topic"], heads(it["concept"])[0], it["uses"]) for it in db.rows("FROM uses"))
    )


def _linked(db: Scratch, linker: Linker) -> Iterator[pa.Table]:
    query = """
        SELECT stored.* EXCLUDE (key), coalesce(entities.concepts, []) AS concepts
        FROM stored LEFT JOIN entities USING (entity_id) ORDER BY entity_id, key
    """
    for table in db.tables(query):
        columns = (table[name].to_pylist() for name in ("concept", "topic", "known", "concepts"))
        links = table_of([*map(linker.link, *columns)], LINK)
        yield pa.table([*table.drop_columns("concepts").columns, *links.columns], names=LINKED.names)


def _candidates(db: Scratch) -> list[tuple[Any, ...]]:
    """The commonest concepts that name no class, each with the class of its head."""
    query = """
        SELECT label, count(*) AS edges, coalesce(min(class_label), '') FROM links
        JOIN (SELECT DISTINCT concept, key FROM stored) USING (concept) JOIN concepts USING (key)
        WHERE "match" IN ('none', 'head') GROUP BY label ORDER BY edges DESC, label LIMIT ?
    """
    return db.run(query, _MAX_CANDIDATES)
