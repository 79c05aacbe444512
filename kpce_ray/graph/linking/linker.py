"""Chooses the class that a concept names, and says whether the graph already has the entity in that class."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from kpce_ray.languages.nouns import heads, lemma_key, name_key
from kpce_ray.languages.text import WORD, concept_key
from kpce_ray.tables.hierarchy import Class

_HUMAN, _HUMAN_KEYS = "Q5", frozenset(["q5", "human", "person", "人类", "人類"])
_ALIAS_WEIGHT = 0.2
_LEAST_FIT = 0.1
_TOPIC_WORD_FIT = 0.2
_CLEAR_LEAD = 2
_CACHED = 2**16


class ClassLink(NamedTuple):
    """An edge's link. `status` is the concept's, and `class_status` the class's. They differ for a match by head.

    `occupation` says that the class is an occupation, and `human` that the entity is a person. A link is `sure` if the
    concept is the class's own label, and no other class goes by that name.
    """

    class_id: str | None
    class_label: str | None
    match: str
    occupation: bool
    human: bool
    status: str
    class_status: str | None
    sure: bool


@lru_cache(maxsize=2**16)
def keys_of(concept: str) -> tuple[str, ...]:
    """A concept's key, then the keys of its ever shorter heads. Heads of one character say too little to count."""
    return tuple(dict.fromkeys(map(name_key, [concept, *(head for head in heads(concept) if len(head) > 1)])))


def names(found: Class, in_capitals: bool = False) -> Iterator[tuple[str, bool]]:
    """The keys that a class goes by, and whether each is only an alias. Its id is one, since concepts may be ids.

    `in_capitals` says that the whole table is in capitals, so that capitals do not mark an acronym.
    """
    keys: dict[str, bool] = {}
    for name, is_alias in [*((alias, True) for alias in found.aliases), (found.label, False), (found.id, False)]:
        if name:
            keys[name_key.__wrapped__(name)] = is_alias  # Each comes once, and would only crowd the cache.
            if in_capitals:
                keys[lemma_key(name)] = is_alias
    return iter(keys.items())


class Linker:
    """Links concepts to classes. `classes` holds all in `named` and their ancestors. `uses` counts keys by topic."""

    def __init__(
        self,
        classes: Mapping[str, Class],
        named: Mapping[str, Mapping[str, bool]],
        uses: Iterable[tuple[str | None, str, int]],
    ) -> None:
        self._classes, self._named = classes, named
        self._lineage = lru_cache(_CACHED)(self._climb)
        self._choose = lru_cache(_CACHED)(self._best)
        self._held = lru_cache(_CACHED)(self._holdings)
        # How often each topic uses each class or its descendants, counting only concepts that name one class.
        self._topics: dict[str | None, Counter[str | None]] = defaultdict(Counter)
        for topic, key, count in uses:
            if len(found := named.get(key, {})) == 1:
                self._topics[topic].update(dict.fromkeys([None, *self._lineage(next(iter(found)))], count))

    def link(self, concept: str, topic: str | None, known: bool, concepts: Sequence[str], cancelled: bool) -> ClassLink:
        """Link one edge. `concepts` are the entity's known concepts. An edge that is `cancelled` gets no class."""
        own, lineage, broader = self._held(tuple(concepts), topic)
        keys = keys_of(concept)
        key = next((key for key in keys if key in self._named and not cancelled), None)
        found, is_exact = self._choose(key, topic) if key else None, key == keys[0]
        if is_exact and known and (held := own.intersection(self._named[keys[0]])):
            found = min(held)
        in_class = "known" if found in own else "implied" if found in lineage else "new"
        status = in_class if is_exact else "new"
        status = "known" if known else "implied" if status == "new" and keys[0] in broader else status
        is_human = _HUMAN in own or not _HUMAN_KEYS.isdisjoint(map(concept_key, concepts))
        if not key or not found:
            return ClassLink(None, None, "ambiguous" if key else "none", False, is_human, status, None, False)
        match = "head" if not is_exact else "alias" if self._named[key][found] else "label"
        its, sure = self._classes[found], match == "label" and len(self._named[key]) == 1
        return ClassLink(found, its.label, match, its.occupation, is_human, status, in_class, sure)

    def _holdings(self, concepts: tuple[str, ...], topic: str | None) -> tuple[set[str], set[str], set[str]]:
        """Three sets: an entity's classes, the same with their ancestors, and the keys of its concepts and heads."""
        keys = [key for concept in concepts if (key := name_key(concept)) in self._named]
        own = {found for key in keys if (found := self._choose(key, topic))}
        lineage = {ancestor for found in own for ancestor in self._lineage(found)}
        return own, lineage, {key for concept in concepts for key in keys_of(concept)}

    def _best(self, key: str, topic: str | None) -> str | None:
        """The class for a key. Of several, take the best by topic and instances, or None if it is not well ahead."""
        candidates, about = self._named[key], self._topics[topic]
        if len(candidates) == 1:
            return next(iter(candidates))
        shared = frozenset.intersection(*map(self._lineage, candidates))
        words = _words(topic or "") - set(key.split())

        def merit(candidate: str) -> float:
            lineage, found = self._lineage(candidate), self._classes[candidate]
            fit = max((about[it] for it in lineage - shared), default=0) / max(about[None], 1)
            labels = [self._classes[it].label or "" for it in lineage - shared if it in self._classes]
            fit += _TOPIC_WORD_FIT * bool(words & _words(" ".join([found.description or "", *labels])))
            return (fit + _LEAST_FIT) * (1 + found.instances) * (_ALIAS_WEIGHT if candidates[candidate] else 1)

        (first, best), (second, _), *_ = sorted(((merit(it), it) for it in candidates), reverse=True)
        return best if first >= _CLEAR_LEAD * second else None

    def _climb(self, start: str) -> frozenset[str]:
        """A class and all its ancestors. This is safe on cycles, which real hierarchies have."""
        seen, waiting = {start}, [start]
        while waiting:
            parents = set(found.parents) - seen if (found := self._classes.get(waiting.pop())) else set()
            seen |= parents
            waiting += parents
        return frozenset(seen)


def _words(text: str) -> set[str]:
    return {concept_key(word) for word in WORD.findall(text)}
