"""How the `edges` argument of `link`, `review` and `export` becomes an output."""

import shutil
import tempfile
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from kpce_ray.api.options import Options, Table, is_path, place, progress_of, readable, settings_of
from kpce_ray.completion.model import Completed
from kpce_ray.graph.edge_table import EDGES_LAYOUT, store_edges
from kpce_ray.graph.linking.links import LINKED, Links, LinksManifest
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.folder import MANIFEST
from kpce_ray.outputs.tables import GRAPH_COLUMNS
from kpce_ray.storage.files import WORK, Location, check_outside, list_files
from kpce_ray.tables.fields import Layout
from kpce_ray.tables.frames import Frame, MemoryFile, like, to_arrow

_FACTS = Layout({name: (name,) for name in GRAPH_COLUMNS}, ("entity_id",), lambda *_: None)


@dataclass(frozen=True)
class Linked:
    """Edges with their classes. `review` and `export` take this in place of the edges."""

    output: FinishedOutput
    manifest: LinksManifest
    _kind: Frame = field(default=None, repr=False, compare=False)

    @property
    def edges(self) -> Frame:
        """Every edge with its class, as the kind of table that was linked, or as Arrow if that was a path."""
        links = Links.find(self.output)
        return like(pa.concat_tables(links.edges()) if links else LINKED.empty_table(), self._kind)


Edges: TypeAlias = Table | Completed | Linked
"""An output's folder, the result of `Model.complete` or `link`, or any table with `entity_id` and `concept`."""


def as_output(edges: Edges, options: Options, out: Location | None = None) -> FinishedOutput:
    """A table is stored in `out` or, without that, in a scratch folder that lasts as long as the result."""
    if is_output(edges):
        return edges.output if isinstance(edges, Linked) else FinishedOutput.open(place(edges))
    facts = None
    if isinstance(edges, Completed):
        edges, facts = edges.edges, to_arrow(edges.entities, _FACTS)
    table, encoding = readable(edges, EDGES_LAYOUT), settings_of(options).input.encoding
    if out:
        check_outside(out, *([] if isinstance(table, MemoryFile) else [table]))
        return store_edges(table, facts, out, encoding, options.get("overwrite", False), progress_of(options))
    scratch = Path(tempfile.mkdtemp(prefix="kpce-edges-"))
    try:
        output = store_edges(table, facts, scratch / "edges", encoding, False, progress_of(options))
    except BaseException:
        shutil.rmtree(scratch, ignore_errors=True)
        raise
    weakref.finalize(output, shutil.rmtree, scratch, ignore_errors=True)
    return output


def is_output(edges: Edges) -> bool:
    """A path that holds nothing counts as one, so that the error says what is missing."""
    if isinstance(edges, Linked) or not is_path(edges):
        return isinstance(edges, Linked)
    path = place(edges)
    return not path.is_file() and ((path / MANIFEST).is_file() or (path / WORK).is_dir() or not any(list_files(path)))


def kind_of(edges: Edges) -> Frame:
    """A table of the kind that the caller works with, for `like`."""
    return edges._kind if isinstance(edges, Linked) else edges.edges if isinstance(edges, Completed) else edges
