"""A graph's classes, and the check of their parents."""

import logging
from array import array
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kpce_ray.errors import KpceError

logger = logging.getLogger(__name__)

_SHOWN = 5


class Class(NamedTuple):
    id: str
    label: str | None
    aliases: list[str]
    parents: list[str]
    description: str | None
    occupation: bool
    instances: int


_TEXTS = pa.list_(pa.string())
CLASSES = pa.schema(
    zip(Class._fields, [pa.string(), pa.string(), _TEXTS, _TEXTS, pa.string(), pa.bool_(), pa.int64()], strict=True)
)


def check_hierarchy(classes: Iterable[Class]) -> None:
    """Log a warning that names the missing parents, and one that names the cycles.

    Neither is an error. An ontology's parents may be in those that it imports, OWL takes the classes of a cycle to be
    equivalent, and Wikidata has both.
    """
    deque(checked(classes), maxlen=0)


def checked(classes: Iterable[Class], once_each: bool = False) -> Iterator[Class]:
    """Yield the classes, and check them after the last one. Only their ids are held in memory.

    With `once_each`, a repeated id is an error.
    """
    places, given, children, parents = dict[str, int](), array("i"), array("i"), array("i")
    for it in classes:
        given.append(places.setdefault(it.id, len(places)))
        for parent in it.parents:
            children.append(given[-1])
            parents.append(places.setdefault(parent, len(places)))
        yield it
    if once_each and (repeated := np.flatnonzero(np.bincount(np.asarray(given)) > 1)).size:
        first = [*places][repeated[0]]
        raise KpceError(f"The class {first!r} has several rows. Give it one, with | between its aliases or parents.")
    if parents:
        ids, edges = [*places], (np.asarray(children), np.asarray(parents))
        _warn_of_missing(ids, np.asarray(given), *edges)
        _warn_of_cycles(ids, *edges)


def _warn_of_missing(ids: list[str], given: np.ndarray, children: np.ndarray, parents: np.ndarray) -> None:
    dangling = np.flatnonzero(~np.isin(parents, given, kind="table"))
    if firsts := [*dangling[np.unique(parents[dangling], return_index=True)[1]]]:
        shown = (f"{ids[parents[edge]]} (a parent of {ids[children[edge]]})" for edge in firsts[:_SHOWN])
        logger.warning(
            "Some parents are missing from the classes: %s. Their edges are kept, but nothing is known above them. "
            "If they are in another file, such as an imported ontology, give that file too.",
            _listed(shown, len(firsts), ", "),
        )


def _warn_of_cycles(ids: list[str], children: np.ndarray, parents: np.ndarray) -> None:
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    graph = csr_array((np.ones(len(parents), bool), (children, parents)), shape=(len(ids), len(ids)))
    groups = connected_components(graph, connection="strong")[1]
    circular = np.unique(groups[children][groups[children] == groups[parents]])
    if len(circular):
        members = (np.flatnonzero(groups == group) for group in circular[:_SHOWN])
        shown = (_listed((ids[place] for place in places[: 2 * _SHOWN]), len(places), ", ") for places in members)
        logger.warning(
            "Some classes are their own ancestors, in a cycle: %s. Their edges are kept, so the classes of a cycle "
            "imply each other. If they are not equivalent, remove one of their parents.",
            _listed(shown, len(circular), "; "),
        )


def _listed(shown: Iterable[str], count: int, separator: str) -> str:
    some = [*shown]
    return separator.join(some + [f"and {count - len(some):,} more"] * (count > len(some)))
