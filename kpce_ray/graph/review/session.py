"""What the review page can ask for and save. An answer is stored only if its question still stands as it was shown."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from threading import Event, Lock
from typing import Any, Literal, TypeAlias

from kpce_ray.decisions import listing
from kpce_ray.decisions.discovery import GraphDecisions
from kpce_ray.decisions.listing import Decided
from kpce_ray.decisions.store import Decisions
from kpce_ray.errors import KpceError
from kpce_ray.graph.edges import apply_decisions
from kpce_ray.graph.review import items
from kpce_ray.graph.review.audit import Audit
from kpce_ray.graph.review.catalogue import Catalogue, catalogue
from kpce_ray.graph.review.class_names import find_class, shown_class, shown_id
from kpce_ray.graph.review.items import Item
from kpce_ray.graph.review.questions import QueryRow, Questions
from kpce_ray.graph.review.recording import record_class, record_verdict
from kpce_ray.graph.review.source import ReviewedOutput
from kpce_ray.graph.review.teaching import TEACHING_PREFIX
from kpce_ray.storage.files import fingerprint

ListName: TypeAlias = Literal["edges", "types", "concepts", "subclasses", "decisions"]
Listed: TypeAlias = tuple[list[tuple[Item, QueryRow]], str]
"""A list's items, each with the row that it shows, and a remark on the whole list."""

_PATIENCE_SECONDS = 1


@dataclass
class Answer:
    """An answer to an item. `token` is the one that came with the item.

    `text` is the id of the class that a "yes" saw, or the name of the one that "class" chooses.
    """

    action: Literal["yes", "no", "undo", "class"]
    token: str
    text: str = ""


class ReviewSession(ExitStack):
    """Serves any number of tabs during a `with` block. `version` rises whenever anyone changes the decisions.

    The samples are ready at once. A thread of its own reads the entities, by which the decisions will know their graph,
    and then loads and queries the catalogue. A verdict on an edge waits for neither.
    """

    def __init__(
        self, source: ReviewedOutput, store: GraphDecisions, audit: Audit, questions: Questions, size: int
    ) -> None:
        super().__init__()
        self._source, self._store, self._audit, self._questions, self._size = source, store, audit, questions, size
        self._decisions, self._version = store.read(), 0
        self._rows, self._names = dict[str, QueryRow](), dict[str, str | None]()
        self._storing, self._sampling, self._closing = Lock(), Lock(), Event()
        self._asked: dict[Any, Future[Listed]] = {}
        self._opened, self._worker = self.enter_context(ExitStack()), ThreadPoolExecutor(1)
        self._is_prepared = self._is_hasty = False
        self.callback(self._record_graph)
        self.callback(self._worker.shutdown, cancel_futures=True)
        self.callback(self._closing.set)

    @cached_property
    def _loading(self) -> Future[Catalogue]:
        self._worker.submit(self._prepare)
        return self._worker.submit(
            self._opened.enter_context, catalogue(self._source, lambda: not self._closing.is_set())
        )

    def _prepare(self) -> None:
        self._store.prepare()
        self._is_prepared = True
        self._record_graph()

    def _record_graph(self) -> None:
        """Store what the saves that were made in haste have left out."""
        with self._storing:
            if self._is_hasty:
                with self._store.editing():
                    pass
            self._is_hasty = False

    def state(self) -> dict[str, Any]:
        """Where the review stands. The first call, which the page makes once it shows an edge, starts the loading."""
        _ = self._loading
        return self._state(*self._latest())

    def items(self, name: ListName, find: str, pages: int) -> dict[str, Any]:
        """The first `pages` of a list, narrowed to `find`. Its `items` are None if the page must ask again."""
        (decisions, version), find, size = self._latest(), find.strip(), self._size * pages
        decided, found = listing.listed(decisions), None
        if name == "decisions":
            found = self._decided(decided, find, size)
        elif name in ("edges", "types"):
            found = self._sampled(decisions, name == "types")
        elif name == "subclasses":
            found = self._when_ready((name, size), partial(self._proposals, size), decisions)
        else:
            found = self._when_ready((name, size, find, version), partial(self._concepts, find, size), decisions)
        if not found:
            return self._state(decisions, version) | {"items": None}
        rows, remark = found
        self._rows |= {item.id: row for item, row in rows if row}
        shown = [vars(item) | self._standing(item.id, decisions, decided) for item, _ in rows]
        has_more = len(rows) == size and name not in ("edges", "types")
        return self._state(decisions, version) | {"items": shown, "remark": remark, "more": has_more}

    def save(self, key: str, answer: Answer) -> dict[str, Any]:
        """Store an answer. `before` is the version that it was added to, and `done` says what a concept's has done."""
        with self._storing:
            with self._store.editing(in_haste := not self._is_prepared) as made:
                before = self._notice(present := made.under_present_ids())
                decided = listing.listed(present)
                standing, parts = self._standing(key, present, decided), 1 if answer.action == "undo" else 2
                if standing["token"].split()[:parts] != answer.token.split()[:parts]:
                    verdict = standing["verdict"] or "undecided"
                    raise KpceError(
                        f"Another tab or reviewer has just changed it or its class. It stands as {verdict}."
                    )
                if answer.action != "undo":
                    self._record(made, key, answer)
                elif earlier := decided.get(_decision_id(key)):
                    listing.undo(made, earlier)
            self._is_hasty |= in_haste
            version = self._notice(decisions := made.under_present_ids())
        done = ""
        if key[0] == "c" and answer.action in ("yes", "no"):
            verdicts = {self._rows[key]["label"]: answer.action == "yes"}
            [done] = self._in_catalogue(lambda whole: whole.effects_of(verdicts), decisions).result()
        standing = self._standing(key, decisions, listing.listed(decisions))
        return self._state(decisions, version) | {"before": before, "done": done, "item": standing}

    def _record(self, decisions: Decisions, key: str, answer: Answer) -> None:
        if not (row := self._rows.get(key)):
            raise KpceError("The page has not offered that.")
        output, right, is_class = self._source.output, answer.action == "yes", answer.action == "class"
        if key[0] == "s":
            if not is_class:
                decisions.set_subclass(row["node"], row["parent"], right)
            return
        class_id = answer.text if right and answer.text else None
        if is_class:
            with self._sampling:
                class_id = find_class(self._audit.db, answer.text, row["class_id"])
        elif key[0] == "c":
            decisions.set_concept(row["label"], right)
        else:
            record_verdict(decisions, output, row, right, teaching=key[0] == TEACHING_PREFIX)
        if class_id is not None and key[0] == "c":
            decisions.set_concept_link(row["label"], class_id, chosen=is_class)
        elif class_id is not None:
            record_class(decisions, output, row, class_id)

    def _standing(self, key: str, decisions: Decisions, decided: dict[str, Decided]) -> dict[str, Any]:
        """An item's verdict, and a token whose two parts change with its own decision and with its class."""
        own = decided.get(_decision_id(key))
        links: list[Any] = []
        if key[0] in ("e", "c") and (row := self._rows.get(key)):
            of_concept = decisions.concept_links.get(row["concept_key"])
            links = [of_concept if of_concept and of_concept.chosen else None]
            links += [decisions.edge_links.get((row["entity_id"], row["concept_key"]))] if key[0] == "e" else []
        is_open = not own or own.verdict is None or (own.teaching and key[0] != TEACHING_PREFIX)
        return {
            "verdict": own.answer if own and not is_open else "",
            "answer": own.answer if own else "",
            "token": f"{fingerprint(own)[:16]} {fingerprint(links)[:16]}",
        }

    def _state(self, decisions: Decisions, version: int) -> dict[str, Any]:
        teaching = "You are teaching the model. These verdicts stay out of the precision."
        return {
            "version": version,
            "precision": str(self._audit.precision(decisions)) if self._questions is self._audit else teaching,
        }

    def _latest(self) -> tuple[Decisions, int]:
        with self._storing:
            return (decisions := self._store.read()), self._notice(decisions)

    def _notice(self, decisions: Decisions) -> int:
        self._version += decisions != self._decisions
        self._decisions = decisions
        return self._version

    def _sampled(self, decisions: Decisions, of_types: bool) -> Listed:
        questions, teaching = self._questions, self._questions is not self._audit
        with self._sampling:
            questions.refresh(decisions)
        return [
            (items.of_edge(it, questions.is_linked, teaching), it) for it in questions.sample(self._size, of_types)
        ], ""

    def _decided(self, decided: dict[str, Decided], find: str, size: int) -> Listed:
        self._names |= {it["entity_id"]: it["entity_name"] for it in [*self._rows.values()] if "entity_id" in it}
        unnamed = {it.entity_id or "" for it in decided.values() if it.kind in ("edge", "type")} - self._names.keys()
        self._names |= listing.entity_names(self._source.output, unnamed)
        every = (items.of_decided(it, self._names.get(it.entity_id or "")) for it in decided.values())
        found = [it for it in every if find.casefold() in f"{it.statement} {it.id}".casefold()]
        return [(it, {}) for it in found[:size]], f"{self._store.folder} holds {len(decided):,} in all."

    def _concepts(self, find: str, size: int, whole: Catalogue) -> Listed:
        query = "SELECT label, id, description, parents FROM classes WHERE id = ?"
        remark = ""
        if named := whole.db.run(query, shown_id(find)):
            [(label, class_id, about, parents)] = named
            above = whole.db.run("SELECT id, label FROM classes WHERE list_contains(?, id) ORDER BY id", parents)
            remark = f"These concepts lead to the class {shown_class(class_id, label)}" + f" ({about})" * bool(about)
            remark += f", which is under {', '.join(shown_class(*it) for it in above)}." if above else "."
            rows = whole.concepts_of(class_id, size)
        else:
            rows = whole.search(find, size) if find else whole.concepts("new_edges > 0", size=size)
        reaches = whole.reaches([it["label"] for it in rows])
        return [(items.of_concept(*it, whole.is_linked), it[0]) for it in zip(rows, reaches, strict=True)], remark

    def _proposals(self, size: int, whole: Catalogue) -> Listed:
        remark = "" if whole.is_linked else "Subclass edges are proposed once `kpce link` has run."
        return [(items.of_proposal(it), it) for it in whole.proposals(size=size)], remark

    def _when_ready(self, question: Any, work: Callable[[Catalogue], Listed], decisions: Decisions) -> Listed | None:
        """The answer to a question for the catalogue, or None if it takes a while. It is kept for the next request."""
        future = self._asked.get(question) or self._asked.setdefault(question, self._in_catalogue(work, decisions))
        if not wait([future], _PATIENCE_SECONDS).done:
            return None
        self._asked.pop(question, None)
        return future.result()

    def _in_catalogue(self, work: Callable[[Catalogue], Any], decisions: Decisions) -> Future[Any]:
        loading = self._loading

        def applied() -> Any:
            apply_decisions((whole := loading.result()).db, decisions)
            return work(whole)

        return self._worker.submit(applied)


def _decision_id(key: str) -> str:
    return f"e{key[1:]}" if key[0] == TEACHING_PREFIX else key
