"""`kpce review`: take verdicts, write sheets, serve the page, and say where the review stands."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from kpce_ray.decisions import listing
from kpce_ray.decisions.discovery import GraphDecisions
from kpce_ray.decisions.store import Decisions
from kpce_ray.errors import KpceError
from kpce_ray.graph.edges import apply_decisions
from kpce_ray.graph.reporting import report_audit
from kpce_ray.graph.review import sheets
from kpce_ray.graph.review.audit import Audit, Precision, audit
from kpce_ray.graph.review.catalogue import Catalogue, catalogue
from kpce_ray.graph.review.questions import Questions
from kpce_ray.graph.review.source import ReviewedOutput
from kpce_ray.graph.review.teaching import teaching_questions
from kpce_ray.languages.text import concept_key
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.records import Frame
from kpce_ray.storage.files import Location, is_stream, write_bytes
from kpce_ray.tables.frames import like
from kpce_ray.tables.sources import Readable
from kpce_ray.tables.workbooks import as_named

_OFFERED = pa.schema(dict.fromkeys(["edge_id", "entity_id", "entity_name", "concept", "sentence"], pa.string()))
_DECIDED = pa.schema(
    dict.fromkeys(["id", "kind", "verdict", "statement", "entity_id", "concept", "class_id"], pa.string())
    | {"teaching": pa.bool_()}
)


@dataclass(frozen=True)
class ReviewSummary:
    """Where a review stands. `decisions` is the verdicts' folder, and `undecided` has the sample's unreviewed edges.

    `decided_types` and `undecided_types` are the same for types, whose precision is `precision.types`.
    `taken` counts the rows of verdicts that this call took, `effects` says what it accepted, rejected and undid, and
    `sheets` has the number of rows in each sheet that it wrote. `decided` has every decision, if they were asked for.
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
    decided: Frame


class Reviewing(ExitStack):
    """A review of one output, for a `with` block. It offers `size` edges or concepts, and reads only what it needs.

    With `teach`, it offers the edges that would teach the model most, in place of the audit's.
    """

    def __init__(self, output: FinishedOutput, given: Location | None, size: int, teach: bool) -> None:
        super().__init__()
        self._source, self._store = ReviewedOutput.of(output), GraphDecisions(output, given)
        self._size, self._teach = size, teach
        self._taken, self._effects, self._sheets = 0, list[str](), dict[Location, int]()

    def decide(
        self,
        verdicts: Sequence[Readable],
        encoding: str,
        accept: Sequence[str],
        reject: Sequence[str],
        undo: Sequence[str],
    ) -> None:
        """Take back some decisions, and store tables of verdicts and verdicts on concepts. All is done, or nothing."""
        if {*map(concept_key, accept)} & {*map(concept_key, reject)}:
            raise KpceError("A concept cannot be both accepted and rejected.")
        if not (verdicts or accept or reject or undo):
            return
        rows, whole = sheets.read_verdicts(verdicts, encoding) if verdicts else {}, self._whole() if verdicts else None
        with self._store.editing() as made:
            for decided in listing.named(made.under_present_ids(), undo) if undo else ():
                listing.undo(made, decided)
                self._effects.append(f"Undid {decided.answer}: {decided.statement(None)}.")
            if whole:
                self._taken = sheets.take_verdicts(rows, self._source.output, whole, made, self._teach)
                if not self._taken:
                    files = ", ".join(map(str, verdicts))
                    raise KpceError(f"No row of {files} has a verdict. Write yes or no in that column.")
            for concept in [*accept, *reject]:
                made.set_concept(concept, concept in accept)
        if accept or reject:
            self._effects += self._whole().effects_of({it: it in accept for it in [*accept, *reject]})

    def write_sheets(
        self, edges: Location | None, concepts: Location | None, subclasses: Location | None, types: Location | None
    ) -> None:
        size, is_linked = self._size, self._source.links is not None
        if types:
            self._write(types, sheets.type_sheet(rows := self._questions.undecided(size, of_types=True)), len(rows))
        if edges:
            self._write(
                edges, sheets.edge_sheet(rows := self._questions.undecided(size), self._questions.is_linked), len(rows)
            )
        if concepts:
            self._write(
                concepts, sheets.concept_sheet(rows := self._whole().undecided_concepts(size), is_linked), len(rows)
            )
        if subclasses:
            rows = self._whole().proposals("accepted ISNULL", size)
            self._write(subclasses, sheets.subclass_sheet(rows), len(rows))

    @contextmanager
    def serving(self, port: int, restart: str) -> Iterator[str]:
        """Serve the page on 127.0.0.1 during a block, and yield its address. `restart` says how to serve it again."""
        from kpce_ray.graph.review.page import serving
        from kpce_ray.graph.review.session import ReviewSession

        session = ReviewSession(self._source, self._store, self._audit, self._questions, self._size)
        with session, serving(session, port, restart) as address:
            yield address

    def summary(self, kind: Frame, with_decisions: bool) -> ReviewSummary:
        """Summarise the review. Its tables are of the same kind as `kind`, or else Arrow tables."""
        made, undecided = self._store.read(), self._questions.undecided
        types = pa.Table.from_pylist(undecided(self._size, True), _OFFERED.append(pa.field("type_id", pa.string())))
        report_audit(self._source.output, precision := self._audit.precision(made))
        return ReviewSummary(
            precision=precision,
            decisions=self._store.folder,
            decided_edges=len(made.edges),
            decided_concepts=len(made.concepts),
            undecided=like(pa.Table.from_pylist(undecided(self._size), _OFFERED), kind),
            taken=self._taken,
            effects=self._effects,
            sheets=self._sheets,
            decided_types=len(made.types),
            undecided_types=like(types, kind),
            decided=like(self._listed(made), kind) if with_decisions else None,
        )

    @cached_property
    def _audit(self) -> Audit:
        with ThreadPoolExecutor(1) as pool:  # Verdicts from another month make this read every entity's ids.
            present = pool.submit(self._store.read)
            drawn = self.enter_context(audit(self._source, self._size, Decisions.read(self._store.folder)))
        drawn.refresh(present.result())
        return drawn

    @cached_property
    def _questions(self) -> Questions:
        if not self._teach:
            return self._audit
        chosen = self.enter_context(teaching_questions(self._source.output))
        chosen.draw(self._size, self._store.read(), self._source.output.threshold)
        return chosen

    @cached_property
    def _catalogue(self) -> Catalogue:
        return self.enter_context(catalogue(self._source))

    def _whole(self) -> Catalogue:
        apply_decisions(self._catalogue.db, self._store.read())
        return self._catalogue

    def _listed(self, made: Decisions) -> pa.Table:
        names = listing.entity_names(self._source.output, {it.entity_id for it in made.on_entities})
        rows = [
            it._asdict() | {"verdict": it.answer, "statement": it.statement(names.get(it.entity_id or ""))}
            for it in listing.listed(made).values()
        ]
        return pa.Table.from_pylist(rows, _DECIDED)

    def _write(self, file: Location, content: bytes, rows: int) -> None:
        content = as_named(file.name, content)
        if file.is_file() and not is_stream(file) and file.read_bytes() != content:
            raise KpceError(f"{file} may hold verdicts, so it is never written over. Choose another name.")
        write_bytes(file, content)
        self._sheets[file] = rows
