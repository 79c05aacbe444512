"""`kpce review`: take verdicts, write sheets, serve the page, and say where the review stands."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Thread
from typing import Any

import pyarrow as pa

from kpce_ray.decisions.discovery import GraphDecisions
from kpce_ray.errors import KpceError
from kpce_ray.graph.review import sheets
from kpce_ray.graph.review.audit import Audit, Precision, audit
from kpce_ray.languages.text import concept_key
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.records import Frame
from kpce_ray.storage.files import Location, is_stream, write_bytes
from kpce_ray.tables.frames import like
from kpce_ray.tables.sources import Readable
from kpce_ray.tables.workbooks import as_named

_OFFERED = "edge_id", "entity_id", "entity_name", "concept", "sentence"


@dataclass(frozen=True)
class ReviewSummary:
    """Where a review stands. `decisions` is the verdicts' folder, and `undecided` has the sample's unreviewed edges.

    `decided_types` and `undecided_types` are the same for types, whose precision is `precision.types`.
    `taken` counts the rows of verdicts that this call took, `effects` says what its verdicts on concepts did, and
    `sheets` has the number of rows in each sheet that it wrote.
    """

    precision: Precision
    decisions: Location
    decided_edges: int
    decided_concepts: int
    undecided: Frame
    taken: int
    effects: list[str]
    sheets: dict[Location, int]
    decided_types: int
    undecided_types: Frame


class Reviewing:
    """A review of one output. `size` is the number of edges, or of concepts, that it offers."""

    def __init__(self, drawn: Audit, store: GraphDecisions, size: int) -> None:
        self._audit, self._store, self._size = drawn, store, size
        self._taken, self._effects, self._sheets = 0, list[str](), dict[Location, int]()

    def decide(self, verdicts: Sequence[Readable], encoding: str, accept: Sequence[str], reject: Sequence[str]) -> None:
        """Store some tables' verdicts, and verdicts on whole concepts. Either all are stored or none is."""
        if {*map(concept_key, accept)} & {*map(concept_key, reject)}:
            raise KpceError("A concept cannot be both accepted and rejected.")
        if verdicts or accept or reject:
            with self._store.editing() as made:
                self._taken = sheets.take_verdicts(verdicts, encoding, self._audit, made) if verdicts else 0
                for concept in [*accept, *reject]:
                    made.set_concept(concept, concept in accept)
        self._audit.draw(self._size, self._store.read())
        self._effects = [self._audit.effect_of(concept, concept in accept) for concept in [*accept, *reject]]

    def write_sheets(
        self, edges: Location | None, concepts: Location | None, subclasses: Location | None, types: Location | None
    ) -> None:
        drawn, size = self._audit, self._size
        if types:
            self._write(types, sheets.type_sheet(rows := self._undecided_types()), len(rows))
        if edges:
            self._write(edges, sheets.edge_sheet(rows := drawn.undecided_edges(size), drawn.is_linked), len(rows))
        if concepts:
            self._write(
                concepts, sheets.concept_sheet(rows := drawn.undecided_concepts(size), drawn.is_linked), len(rows)
            )
        if subclasses:
            self._write(subclasses, sheets.subclass_sheet(rows := drawn.proposals("accepted ISNULL", size)), len(rows))

    @contextmanager
    def serving(self, port: int) -> Iterator[str]:
        """Serve the review page on 127.0.0.1 during a block, and yield its address."""
        import uvicorn

        from kpce_ray.graph.review.page import review_app

        self._audit.draw(self._size, self._store.read())
        application, path = review_app(self._audit, self._size, self._store)
        server = uvicorn.Server(
            uvicorn.Config(application, log_config=None, access_log=False, timeout_graceful_shutdown=5)
        )
        with socket.create_server(("127.0.0.1", port)) as listener:
            (thread := Thread(target=server.run, args=[[listener]], daemon=True)).start()
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}{path}"
            finally:
                server.should_exit = True
                thread.join()

    def summary(self, kind: Frame = None) -> ReviewSummary:
        """Summarise the review. Its `undecided` table is of the same kind as `kind`, or else an Arrow table."""
        made, schema = self._store.read(), pa.schema(dict.fromkeys(_OFFERED, pa.string()))
        undecided = like(pa.Table.from_pylist(self._audit.undecided_edges(self._size), schema), kind)
        types = pa.Table.from_pylist(self._undecided_types(), schema.append(pa.field("type_id", pa.string())))
        counts = len(made.edges), len(made.concepts)
        return ReviewSummary(
            self._audit.precision(made),
            self._store.folder,
            *counts,
            undecided,
            self._taken,
            self._effects,
            self._sheets,
            len(made.types),
            like(types, kind),
        )

    def _undecided_types(self) -> list[dict[str, Any]]:
        return self._audit.types.undecided_edges(self._size) if self._audit.types else []

    def _write(self, file: Location, content: bytes, rows: int) -> None:
        content = as_named(file.name, content)
        if file.is_file() and not is_stream(file) and file.read_bytes() != content:
            raise KpceError(f"{file} may hold verdicts, so it is never written over. Choose another name.")
        write_bytes(file, content)
        self._sheets[file] = rows


@contextmanager
def reviewing(output: FinishedOutput, given: Location | None, size: int) -> Iterator[Reviewing]:
    store = GraphDecisions(output, given)
    with audit(output, store.read()) as drawn:
        yield Reviewing(drawn, store, size)
