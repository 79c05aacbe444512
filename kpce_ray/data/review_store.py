"""The folder of what people decided about edges and concepts. No run owns it, so it outlives them all."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from kpce_ray.data.reviews import MAX_REVIEWS, EdgeKey, edge_key
from kpce_ray.errors import KpceError
from kpce_ray.storage.files import Location, fingerprint, locate, write_json
from kpce_ray.storage.locks import exclusive
from kpce_ray.storage.results import read_versioned
from kpce_ray.text import concept_key

FORMAT_VERSION = 1
FILE, USUAL_FOLDER = "decisions.json", "kpce-decisions"

# The same ids, for a table with `entity_id` and `key`. A spreadsheet takes neither for a number.
EDGE_ID = "'e' || left(sha256(key || chr(10) || entity_id), 24)"
CONCEPT_ID = "'c' || left(sha256(key), 24)"


def edge_id(entity: str, concept: str) -> str:
    return "e" + hashlib.sha256(f"{concept_key(concept)}\n{entity}".encode()).hexdigest()[:24]


class EdgeDecision(NamedTuple):
    """`run` names the output that was under review."""

    entity_id: str
    concept: str
    right: bool
    run: str


class ConceptDecision(NamedTuple):
    concept: str
    right: bool


@dataclass
class Decisions:
    edges: dict[EdgeKey, EdgeDecision] = field(default_factory=dict)
    concepts: dict[str, ConceptDecision] = field(default_factory=dict)

    @classmethod
    def read(cls, folder: Location, must_exist: bool = False) -> "Decisions":
        if not must_exist and not (folder / FILE).is_file():
            return cls()
        stored = read_versioned(folder, FILE, "a decisions", "review", FORMAT_VERSION)
        try:
            edges, concepts = (
                [EdgeDecision(**it) for it in stored["edges"]],
                [ConceptDecision(**it) for it in stored["concepts"]],
            )
            return cls({edge_key(*it[:2]): it for it in edges}, {concept_key(it.concept): it for it in concepts})
        except (KeyError, TypeError) as error:
            raise KpceError(f"{folder / FILE} is damaged: {error!r}") from None

    @property
    def fingerprint(self) -> str:
        return fingerprint(
            [sorted((key, it.right) for key, it in each.items()) for each in (self.edges, self.concepts)]
        )

    def verdict(self, entity: str, concept: str) -> bool | None:
        """A decision on an edge goes before one on its concept."""
        found = self.edges.get(edge_key(entity, concept)) or self.concepts.get(concept_key(concept))
        return found.right if found else None

    def set_edge(self, entity: str, concept: str, right: bool | None, run: str) -> None:
        self.edges.pop(edge_key(entity, concept), None)
        if right is not None:
            self.edges[edge_key(entity, concept)] = EdgeDecision(entity, concept, right, run)

    def set_concept(self, concept: str, right: bool | None) -> None:
        self.concepts.pop(concept_key(concept), None)
        if right is not None:
            self.concepts[concept_key(concept)] = ConceptDecision(concept, right)


@contextmanager
def editing(folder: Location) -> Iterator[Decisions]:
    """The latest decisions, which are stored if the block ends well. So two people can review at once."""
    with exclusive(folder) as confirm:
        yield (decisions := Decisions.read(folder))
        if len(decisions.edges) + len(decisions.concepts) > MAX_REVIEWS:
            raise KpceError(f"{folder} would hold more than {MAX_REVIEWS:,} decisions.")
        stored = {name: [it._asdict() for it in each.values()] for name, each in vars(decisions).items()}
        confirm()
        write_json(folder / FILE, {"format_version": FORMAT_VERSION, **stored})


def decisions_folder(output: Location, given: str | None) -> Location:
    """Unless one is given, it is beside the output, where next month's output finds it too."""
    if given:
        return locate(given)
    if isinstance(output, Path):
        return output.parent / USUAL_FOLDER
    return replace(output, key=output.key.rpartition("/")[0]) / USUAL_FOLDER
