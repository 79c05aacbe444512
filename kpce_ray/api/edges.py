"""Converts the `edges` argument of `link`, `review` and `export` into an output."""

import shutil
import tempfile
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from kpce_ray.api.options import Options, Table, is_path, place, progress_of, settings_of
from kpce_ray.api.work import readable
from kpce_ray.completion.model import Completed
from kpce_ray.graph.edge_table import EDGES_LAYOUT, FACT_COLUMNS, store_edges
from kpce_ray.graph.linking.links import ALL_LINKED, LINKED, Links, LinksManifest
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.folder import MANIFEST
from kpce_ray.records import Frame
from kpce_ray.storage.files import WORK, Location, check_outside, list_files
from kpce_ray.tables.fields import Layout
from kpce_ray.tables.frames import MemoryFile, like, to_arrow

_FACTS = Layout({name: (name,) for name in FACT_COLUMNS}, ("entity_id",), lambda *_: None)


@dataclass(frozen=True)
class Linked:
    """The result of `link`: edges with their classes. You can pass it to `review` and `export` as their `edges`."""

    output: FinishedOutput
    manifest: LinksManifest
    _kind: Frame = field(default=None, repr=False, compare=False)

    @property
    def edges(self) -> Frame:
        """Every edge with its class, in the same kind of table as `link` was given, or in Arrow for a path."""
        links = Links.find(self.output)
        return like(pa.concat_tables(links.edges()) if links else LINKED.empty_table(), self._kind)

    @property
    def types(self) -> Frame:
        """Every type with its class, in the columns of `edges`. `concept` and `type_id` are what the model gave."""
        links = Links.find(self.output)
        return like(pa.concat_tables([ALL_LINKED.empty_table(), *(links.types() if links else ())]), self._kind)


Edges: TypeAlias = Table | Completed | Linked
"""An output's folder, the result of `Model.complete` or `link`, or any table of edges or types."""


def as_output(edges: Edges, options: Options, out: Location | None = None) -> FinishedOutput:
    """Open the edges as an output. A table is first stored in `out`, or else in a temporary folder."""
    if is_output(edges):
        return edges.output if isinstance(edges, Linked) else FinishedOutput.open(place(edges))
    given, facts = [edges], None
    if isinstance(edges, Completed):
        given, facts = [edges.edges, edges.types], to_arrow(edges.entities, _FACTS)
    tables, encoding = [readable(it, EDGES_LAYOUT) for it in given], settings_of(options).input.encoding
    if out:
        check_outside(out, *(it for it in tables if not isinstance(it, MemoryFile)))
        return store_edges(tables, facts, out, encoding, options.get("overwrite", False), progress_of(options))
    scratch = Path(tempfile.mkdtemp(prefix="kpce-edges-"))
    try:
        output = store_edges(tables, facts, scratch / "edges", encoding, False, progress_of(options))
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    weakref.finalize(output, shutil.rmtree, scratch, ignore_errors=True)
    return output


def is_output(edges: Edges) -> bool:
    """Whether the edges are an output, not a table. A path with no files counts as one, which gives a clearer error."""
    if isinstance(edges, Linked) or not is_path(edges):
        return isinstance(edges, Linked)
    path = place(edges)
    return not path.is_file() and ((path / MANIFEST).is_file() or (path / WORK).is_dir() or not any(list_files(path)))


def kind_of(edges: Edges) -> Frame:
    """The caller's own table, from which `like` learns whether to return pandas, Polars or Arrow."""
    return edges._kind if isinstance(edges, Linked) else edges.edges if isinstance(edges, Completed) else edges
