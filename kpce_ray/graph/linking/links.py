"""The folder that `kpce link` writes within an output."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.graph.edges import load_stored
from kpce_ray.graph.linking.linker import ClassLink, keys_of
from kpce_ray.languages.nouns import name_key
from kpce_ray.languages.text import RUN, concept_key
from kpce_ray.outputs.all_edges import ALL_EDGES
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.tables import SCHEMAS, files_of
from kpce_ray.storage.files import Location
from kpce_ray.storage.manifests import Manifest
from kpce_ray.storage.results import ResultFolder
from kpce_ray.tables.hierarchy import CLASSES, Class
from kpce_ray.tables.parquet import conformed, read_parquet
from kpce_ray.tables.scratch import Scratch, table_of

FOLDER, CANDIDATES = "links", "candidates.csv"
LINK = pa.schema(
    {name: pa.bool_() if name in ("occupation", "human", "sure") else pa.string() for name in ClassLink._fields}
)
LINKED = pa.schema([*SCHEMAS["edges"], *LINK])
ALL_LINKED = pa.schema([*ALL_EDGES, *LINK])


@dataclass(frozen=True, kw_only=True)
class LinksManifest(Manifest):
    """Describes the links. `match` and `status` count edges by those columns. `top_candidates` are missing classes.

    `type_match` counts the types by `match`.
    """

    match: dict[str, int]
    status: dict[str, int]
    type_match: dict[str, int] = field(default_factory=dict)
    edges: int
    subclasses: int
    classes: int
    has_all_classes: bool = False
    top_candidates: list[str]
    files: dict[str, int]


class LinkFolder(ResultFolder[LinksManifest]):
    manifest, manifest_type, kind, command, version = "links.json", LinksManifest, "a links", "link", 4
    owned = r"(edges|types|subclasses|classes)/part-\d+\.parquet|candidates\.csv"


@dataclass(frozen=True)
class Links:
    """The links that `kpce link` wrote. `is_current` is false if their output has been replaced since."""

    folder: Location
    manifest: LinksManifest
    is_current: bool

    @classmethod
    def find(cls, output: FinishedOutput) -> "Links | None":
        folder = output.folder / FOLDER
        if not (folder / LinkFolder.manifest).is_file():
            return None
        manifest = LinkFolder.read(folder)
        return cls(folder, manifest, manifest.fingerprints["output"] == output.fingerprint)

    def edges(self) -> Iterator[pa.Table]:
        tables = (conformed(table, LINKED) for table in self._tables("edges"))
        return tables if self.manifest.format_version > 1 else map(_rechecked, tables)

    def types(self) -> Iterator[pa.Table]:
        return (conformed(table, ALL_LINKED) for table in self._tables("types"))

    def class_tables(self) -> Iterator[pa.Table]:
        """The classes that were linked against. Format 1 stored none, so they are rebuilt from its linked edges."""
        if self.manifest.format_version > 1:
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
        return map(read_parquet, files_of(self.folder, self.manifest.files, name))


def load_linked(db: Scratch, links: Links | None, unlinked: Iterable[pa.Table]) -> None:
    """Make the tables `stored`, `concepts` and `classes`. With no `links`, load `unlinked` with null link columns.

    A type that has its class's id leads to that class, linked or not.
    """
    tables = chain(links.edges(), links.types()) if links else unlinked
    load_stored(db, (conformed(table, ALL_LINKED) for table in tables), ALL_LINKED)
    db.load("classes", CLASSES, links.class_tables() if links else ())
    db.run("""
        UPDATE stored SET class_id = type_id, class_label = concept, "match" = 'id', occupation = false, sure = false,
            status = if(known, 'known', 'new'), class_status = if(known, 'known', 'new'), human = human IS true
        WHERE type_id <> concept AND class_id ISNULL;
        INSERT INTO classes SELECT class_id, min(class_label), [], [], NULL, false, 0
        FROM stored ANTI JOIN classes ON id = class_id WHERE "match" = 'id' GROUP BY class_id
    """)


def _rechecked(edges: pa.Table) -> pa.Table:
    """Drop the links that format 1 got wrong, such as *ram* to RAM, and mark the rest as not sure."""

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
