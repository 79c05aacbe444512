"""Where a review reads edges from: an output's links if they are current, or else the output itself."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import pyarrow as pa

from kpce_ray.graph.linking.links import Links, load_linked
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.storage.files import Location
from kpce_ray.tables.hierarchy import CLASSES
from kpce_ray.tables.scratch import Scratch


@dataclass(frozen=True)
class ReviewedOutput:
    """The output that is being reviewed, with its links if they are up to date."""

    output: FinishedOutput
    links: Links | None

    @classmethod
    def of(cls, output: FinishedOutput) -> "ReviewedOutput":
        return cls(output, found if (found := Links.find(output)) and found.is_current else None)

    @property
    def folder(self) -> Location:
        return (self.links or self.output).folder

    def files(self, table: str) -> dict[str, int]:
        """The number of rows in each of a table's files."""
        files = (self.links or self.output).manifest.files
        return {name: rows for name, rows in files.items() if name.startswith(f"{table}/")}

    def only(self, names: Collection[str]) -> "ReviewedOutput":
        """The same source, with only some of its files."""
        files = dict.fromkeys(sorted(names), 0)
        if self.links:
            return replace(self, links=replace(self.links, manifest=replace(self.links.manifest, files=files)))
        return replace(self, output=FinishedOutput(self.output.folder, replace(self.output.manifest, files=files)))

    def edges(self) -> Iterator[pa.Table]:
        """All the edges and types, with those that a refresh only kept."""
        return chain(self.links.edges(), self.links.types()) if self.links else self.output.standing_edges()

    def load(self, db: Scratch, edges: Iterable[pa.Table]) -> None:
        """Make the tables `stored` and `concepts` from some of the edges, and `classes` from all the classes."""
        load_linked(db, None, edges)
        db.run("ALTER TABLE classes RENAME TO predicted_classes")
        db.load("classes", CLASSES, self.links.class_tables() if self.links else ())
        db.run("INSERT INTO classes FROM predicted_classes ANTI JOIN classes USING (id)")


def described(edges: str) -> str:
    """A query that adds `class_description` to some edges."""
    classes = "SELECT id AS class_id, description AS class_description FROM classes"
    return f"FROM (FROM {edges}) LEFT JOIN ({classes}) USING (class_id)"
