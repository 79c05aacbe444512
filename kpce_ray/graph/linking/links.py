"""`kpce link`: an output's edges with their classes, the subclass edges, and the classes that the graph lacks."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.errors import KpceError
from kpce_ray.graph.edges import load_cancelled, load_names, load_nesting, load_stored
from kpce_ray.graph.linking.linker import ClassLink, Linker, keys_of, names
from kpce_ray.languages.nouns import name_key
from kpce_ray.languages.text import RUN, concept_key
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.tables import SCHEMAS, conformed, files_of, parquet_bytes, read_parquet, select
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import Location, write_bytes
from kpce_ray.storage.locks import exclusive
from kpce_ray.storage.results import ResultFolder
from kpce_ray.tables.classes import CLASSES, Class
from kpce_ray.tables.scratch import Scratch, at_least_one, scratch, table_of
from kpce_ray.tables.spreadsheets import to_csv

FOLDER, CANDIDATES = "links", "candidates.csv"
LINK = pa.schema(
    {name: pa.bool_() if name in ("occupation", "human", "sure") else pa.string() for name in ClassLink._fields}
)
LINKED = pa.schema([*SCHEMAS["edges"], *LINK])

_SUBCLASSES = pa.schema({"concept": pa.string(), "parent": pa.string(), "entities": pa.int64()})
_MAX_CANDIDATES = 10_000


class LinkFolder(ResultFolder):
    card, kind, command, version = "links.json", "a links", "link", 2
    owned = r"(edges|subclasses|classes)/part-\d+\.parquet|candidates\.csv"


@dataclass(frozen=True)
class Links:
    """What `kpce link` wrote. It is not `is_current` if its output has been replaced since."""

    folder: Location
    card: dict[str, Any]
    is_current: bool

    @classmethod
    def find(cls, output: FinishedOutput) -> "Links | None":
        folder = output.folder / FOLDER
        if not (folder / LinkFolder.card).is_file():
            return None
        card = LinkFolder.read(folder)
        return cls(folder, card, card["fingerprints"]["output"] == output.fingerprint)

    @property
    def has_all_classes(self) -> bool:
        return self.card.get("has_all_classes", False)

    def edges(self) -> Iterator[pa.Table]:
        tables = (conformed(table, LINKED) for table in self._tables("edges"))
        return tables if self.card["format_version"] > 1 else map(_rechecked, tables)

    def class_tables(self) -> Iterator[pa.Table]:
        """Format 1 tells only of the classes that its edges are linked to."""
        if self.card["format_version"] > 1:
            return self._tables("classes")
        found: dict[str, Class] = {}
        for table in self.edges():
            for it in (
                table.group_by(["class_id", "class_label", "occupation", "match", "concept"]).aggregate([]).to_pylist()
            ):
                if it["class_id"]:
                    new = Class(it["class_id"], it["class_label"], [], [], None, it["occupation"], 0)
                    aliases = found.setdefault(new.id, new).aliases
                    aliases += [it["concept"]] if it["match"] == "alias" and it["concept"] not in aliases else []
        return iter([table_of([*found.values()], CLASSES)])

    def classes(self) -> Iterator[Class]:
        return (Class(**row) for table in self.class_tables() for row in table.to_pylist())

    def _tables(self, name: str) -> Iterator[pa.Table]:
        return map(read_parquet, files_of(self.folder, self.card["files"], name))


def load_linked(db: Scratch, links: Links | None, unlinked: Iterable[pa.Table]) -> None:
    """Make the tables `stored`, `concepts` and `classes`. Without links, the edges' columns for those are null."""
    load_stored(db, links.edges() if links else (conformed(table, LINKED) for table in unlinked), LINKED)
    db.load("classes", CLASSES, links.class_tables() if links else ())


def _rechecked(edges: pa.Table) -> pa.Table:
    """Format 1 took *ram* for RAM, and *fake diamond* for a diamond. Nor does it say which of its links are sure."""

    def holds(concept: str, label: str | None, match: str) -> bool:
        keys, initials = keys_of(concept), "".join(word[0] for word in RUN.findall(label or "")).lower()
        if match == "head":
            return name_key(label or "") in keys or (
                len(keys) > 1 and not concept_key(concept).endswith(concept_key(label or ""))
            )
        is_named = name_key(label or "") == keys[0]
        return is_named if match == "label" else keys[0] != initials

    links = zip(*(edges[name].to_pylist() for name in ("concept", "class_label", "match")), strict=True)
    stands = pa.array(
        [match in ("none", "ambiguous") or holds(concept, label, match) for concept, label, match in links], pa.bool_()
    )
    for name, otherwise in {"class_id": None, "class_label": None, "class_status": None, "match": "none"}.items():
        column = pc.if_else(stands, edges[name], pa.scalar(otherwise, pa.string()))
        edges = edges.set_column(LINKED.get_field_index(name), name, column)
    return edges.set_column(LINKED.get_field_index("sure"), "sure", pa.array([False] * len(edges), pa.bool_()))


def link_output(
    output: FinishedOutput, classes: Iterable[Class], on_progress: OnProgress, has_all_classes: bool = True
) -> dict[str, Any]:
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
        load_stored(db, output.standing_edges(), SCHEMAS["edges"])
        for load in (load_names, load_cancelled, load_nesting):
            load(db)
        columns = ["entity_id", "topic", "concepts"]
        db.load("entities", select("entities", columns), output.standing_entities(columns))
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
        db.load(
            "links",
            kept,
            (it.select(kept.names) for it in store("edges", LINKED, _linked(db, linker, has_all_classes))),
        )
        named = "(SELECT key, name FROM concepts JOIN names USING (lemma))"
        pairs = f"""
            SELECT a.name AS concept, b.name AS parent, count(*) AS entities FROM nested
            JOIN {named} a ON a.key = narrow JOIN {named} b ON b.key = broad GROUP BY ALL ORDER BY entities DESC, 1, 2
        """
        for _ in chain(
            store("subclasses", _SUBCLASSES, db.tables(pairs)), store("classes", CLASSES, db.tables("FROM classes"))
        ):
            pass
        candidates = _candidates(db)
        write_bytes(target.staged / CANDIDATES, to_csv([("concept", "edges", "head_class"), *candidates]))
        fields: dict[str, Any] = {
            it: dict(db.run(f'SELECT "{it}", count(*) FROM links GROUP BY 1 ORDER BY 2 DESC, 1'))
            for it in ("match", "status")
        }
        fields |= {**counts, "has_all_classes": has_all_classes, "top_candidates": [it[0] for it in candidates[:6]]}
        return target.publish(fields | {"files": files | {CANDIDATES: len(candidates)}}, confirm)


def _linker(db: Scratch) -> Linker:
    """Only the classes that some concept names, and their ancestors, come into memory."""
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
