"""The commonest new concepts, as a tree under the graph's own classes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.languages.declared import own_rules
from kpce_ray.languages.nouns import CandidateLanguages, heads, lemma_key, name_key, singular
from kpce_ray.languages.text import concept_key
from kpce_ray.tables.parquet import conformed
from kpce_ray.tables.scratch import Scratch, keyed, scratch, with_keys

MAX_CONCEPTS = 500
MAX_NAME_CHARS = 80
_COUNTED = pa.schema(
    {"concept": pa.string(), "class_id": pa.string(), "is_class": pa.bool_(), "edges": pa.int64()}
).append(pa.field("language", pa.string()))


@dataclass
class Node:
    """A class of the graph or a concept that it lacks, with the number of new `edges` that name it.

    `parents` are the labels of the classes above a class, which are known once the output is linked.
    """

    name: str
    is_class: bool = False
    edges: int = 0
    parents: str = ""
    children: list["Node"] = field(default_factory=list)

    @property
    def below(self) -> int:
        return sum(1 + child.below for child in self.children)

    @property
    def weight(self) -> int:
        return self.edges + sum(child.weight for child in self.children)


@dataclass(frozen=True)
class Tree:
    """The `shown` commonest of the `concepts` that new edges have. A root that is not a class fits under none."""

    roots: list[Node]
    shown: int
    concepts: int


class Counted(NamedTuple):
    """A concept with its number of new edges. It names the class `class_id` if `is_class`, or else its head does."""

    concept: str
    class_id: str | None
    is_class: bool
    edges: int
    language: str | None

    @property
    def phrases(self) -> list[str]:
        """The concept and its heads. One that is too long to show has no heads, which also bounds the tree's depth."""
        return [self.concept, *(heads(self.concept, self.language) if len(self.concept) <= MAX_NAME_CHARS else ())]

    def key_of(self, phrase: str) -> str:
        return lemma_key(phrase, self.language) if own_rules(self.language) else concept_key(phrase)


def tree_by_names(edges: Iterable[pa.Table], class_names: Iterable[pa.Array]) -> Tree:
    """Build the tree of an output that is not linked, by matching concepts and their heads to the classes' names."""
    with scratch() as db:
        found, total = count_concepts(db, (it.filter(pc.invert(it["known"])) for it in edges))
    wanted = {it.key_of(phrase) for it in found for phrase in it.phrases}
    classes, places, read_in = dict[str, Node](), dict[str, str](), CandidateLanguages(wanted)
    for names in class_names:
        for name in names.drop_null().unique().to_pylist():
            for code in [None, *read_in(name)]:
                if (lemma_key(name, code) if code else concept_key(name)) in wanted:
                    place = places.setdefault(name_key(name, code), name_key(name))
                    classes.setdefault(place, Node(clipped(name), True))

    def placed(it: Counted) -> Counted:
        keys = [name_key(phrase, it.language) for phrase in it.phrases]
        return it._replace(class_id=next(filter(None, map(places.get, keys)), None), is_class=keys[0] in places)

    return grow([*map(placed, found)], total, classes)


def count_concepts(db: Scratch, edges: Iterable[pa.Table]) -> tuple[list[Counted], int]:
    """The commonest concepts of some edges in their commonest spellings, and the number of different concepts.

    If the edges have `class_id` and `is_class`, a homonym is counted under each of its classes.
    """

    def counted(table: pa.Table) -> pa.Table:
        names = [name for name in _COUNTED.names if name in table.column_names]
        table = table.group_by(names).aggregate([([], "count_all")]).rename_columns({"count_all": "edges"})
        return with_keys(conformed(table, _COUNTED))

    db.load("counted", keyed(_COUNTED), map(counted, edges))
    query = """
        SELECT DISTINCT ON (key, class_id) concept, class_id, is_class IS true, edges, language FROM (
            SELECT top.*, concept, is_class, language, sum(counted.edges) AS uses FROM counted JOIN (
                SELECT key, class_id, sum(edges)::BIGINT AS edges FROM counted
                GROUP BY key, class_id ORDER BY edges DESC, length(key), key, class_id LIMIT ?
            ) top ON top.key = counted.key AND top.class_id IS NOT DISTINCT FROM counted.class_id GROUP BY ALL
        ) ORDER BY key, class_id, uses DESC, concept, language
    """
    return [*map(Counted._make, db.run(query, MAX_CONCEPTS))], db.count("(SELECT DISTINCT key, class_id FROM counted)")


def grow(found: list[Counted], total: int, classes: Mapping[str, Node]) -> Tree:
    """Put each concept under its longest head among the others, or else under its class. `classes` are by their ids."""
    nodes = {
        (it.key_of(it.concept), it.class_id): Node(
            clipped(singular(it.concept, it.language) if own_rules(it.language) else it.concept)
        )
        for it in sorted(found, key=lambda it: it.edges)
        if not it.is_class
    }
    roots = [classes[key] for key in dict.fromkeys(it.class_id for it in found) if key is not None]
    for it in found:
        key, own = it.key_of(it.concept), None if it.class_id is None else classes[it.class_id]
        if own and it.is_class:
            own.edges += it.edges
        else:
            broader = ((head, it.class_id) for head in map(it.key_of, it.phrases) if len(head) < len(key))
            parent, node = next(filter(None, map(nodes.get, broader)), own), nodes[key, it.class_id]
            if not node.edges:  # Several inflections of a concept share a node.
                (parent.children if parent else roots).append(node)
            node.edges += it.edges
    return Tree(_in_order(roots), len(found), total)


def clipped(text: str, most: int = MAX_NAME_CHARS) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _in_order(nodes: list[Node]) -> list[Node]:
    for node in nodes:
        node.children = _in_order(node.children)
    return sorted(nodes, key=lambda node: (-node.weight, node.name))
