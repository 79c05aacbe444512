"""Chooses the class that a concept names, and says whether the graph already has the entity in that class."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from kpce_ray.languages.declared import own_rules
from kpce_ray.languages.nouns import AFTER_LANGUAGE, CandidateLanguages, heads, lemma_key, name_key
from kpce_ray.languages.text import WORD, concept_key
from kpce_ray.records import OTHER_TOPIC
from kpce_ray.tables.hierarchy import Class

_HUMAN, _HUMAN_KEYS = "Q5", frozenset(["q5", "human", "person", "人类", "人類"])
_ALIAS_WEIGHT = 0.2
_LEAST_FIT = 0.1
_TOPIC_WORD_FIT = 0.2
_CLEAR_LEAD = 2
_CACHED = 2**16
_LEAST_SUPPORT = 0.25
_OF_PEOPLE = "\0people"
"""A made-up ancestor of occupations and of the class of humans, since a hierarchy seldom joins them."""

Clues: TypeAlias = tuple[tuple[str, float], ...]
"""The ids or names of classes that an entity may be in, each with a weight. A type's weight is its score."""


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
def keys_of(concept: str, language: str | None = None) -> tuple[str, ...]:
    """A concept's key, then the keys of its ever shorter heads. Heads of one character say too little to count."""
    phrases = [concept, *(head for head in heads(concept, language) if len(head) > 1)]
    return tuple(dict.fromkeys(name_key(it, language) for it in phrases))


def names(found: Class, read_in: CandidateLanguages, in_capitals: bool) -> Iterator[tuple[str, bool]]:
    """The keys that a class goes by, and whether each is only an alias. Its id is one, since concepts may be ids.

    `in_capitals` says that the whole table is in capitals, so that capitals do not mark an acronym.
    """
    keys: dict[str, bool] = {}
    for name, is_alias in [*((alias, True) for alias in found.aliases), (found.label, False), (found.id, False)]:
        if name:
            keys[name_key.__wrapped__(name, None)] = is_alias  # Each comes once, and would only crowd the cache.
            if in_capitals:
                keys[lemma_key(name)] = is_alias
            for language in read_in(name):
                keys[(lemma_key if in_capitals else name_key)(name, language)] = is_alias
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
        self._kin = lru_cache(_CACHED)(self._kindred)
        self._held = lru_cache(_CACHED)(self._holdings)
        # How often each topic uses each class or its descendants, counting only concepts that name one class.
        self._topics: dict[str | None, Counter[str | None]] = defaultdict(Counter)
        for topic, key, count in uses:
            if len(found := named.get(key, {})) == 1 and topic != OTHER_TOPIC:
                self._topics[topic].update(dict.fromkeys([None, *self._lineage(next(iter(found)))], count))

    def key_of(self, concept: str, language: str | None) -> str | None:
        """The key by which a concept is linked: its own, or that of its longest head that names a class."""
        return next((key for key in keys_of(concept, language) if key in self._named), None)

    def is_ambiguous(self, concept: str, language: str | None) -> bool:
        return len(self._named.get(self.key_of(concept, language) or "", ())) > 1

    def link(
        self,
        concept: str,
        language: str | None,
        type_id: str | None,
        topic: str | None,
        known: bool,
        concepts: Sequence[str],
        cancelled: bool,
        clues: Clues,
    ) -> ClassLink:
        """Link one edge. `concepts` are the entity's known concepts. An edge that is `cancelled` gets no class.

        A type keeps its class, unless `type_id` is only its name.
        """
        language = None if type_id else own_rules(language)  # A type has the name that the graph gave its class.
        own, lineage, broader = self._held(tuple(concepts), language, topic, clues)
        is_human = _HUMAN in own or not _HUMAN_KEYS.isdisjoint(map(concept_key, concepts))
        keys = keys_of(concept, language)
        if type_id not in (None, concept):
            status = "known" if type_id in own else "implied" if type_id in lineage else "known" if known else "new"
            given = self._classes.get(type_id)
            label, sure = given and given.label, [*self._named.get(keys[0], ())] == [type_id]
            return ClassLink(
                type_id, label or concept, "id", bool(given and given.occupation), is_human, status, status, sure
            )
        key = None if cancelled else self.key_of(concept, language)
        found, is_exact = self._choose(key, topic, clues) if key else None, key == keys[0]
        if is_exact and known and (held := own.intersection(self._named[keys[0]])):
            found = min(held)
        in_class = "known" if found in own else "implied" if found in lineage else "new"
        in_class = "known" if type_id and known and is_exact and in_class == "new" else in_class
        status = in_class if is_exact else "new"
        status = "known" if known else "implied" if status == "new" and keys[0] in broader else status
        if not key or not found:
            return ClassLink(None, None, "ambiguous" if key else "none", False, is_human, status, None, False)
        match = "head" if not is_exact else "alias" if self._named[key][found] else "label"
        its, sure = self._classes[found], match == "label" and len(self._named[key]) == 1
        return ClassLink(found, its.label, match, its.occupation, is_human, status, in_class, sure)

    def _holdings(
        self, concepts: tuple[str, ...], language: str | None, topic: str | None, clues: Clues
    ) -> tuple[set[str], set[str], set[str]]:
        """Three sets: an entity's classes, the same with their ancestors, and the keys of its concepts and heads."""
        named = (key if (key := name_key(it, None)) in self._named else name_key(it, language) for it in concepts)
        keys = [key for key in named if key in self._named]
        own = {found for key in keys if (found := self._choose(key, topic, clues))}
        lineage = {ancestor for found in own for ancestor in self._lineage(found)}
        return own, lineage, {key for concept in concepts for key in keys_of(concept, language)}

    def _best(self, key: str, topic: str | None, clues: Clues) -> str | None:
        """The class for a key. Of several, take the one that is well ahead by the first measure that has one.

        The measures are the clues at or below a class, the clues that are related to it, and the topic.
        """
        candidates = self._named[key]
        if len(candidates) == 1:
            return next(iter(candidates))
        weights = [(found, weight) for name, weight in clues if (found := self._sole(name, key))]
        support = self._support(candidates, weights)
        if max(support.values()) >= _LEAST_SUPPORT and (found := _well_ahead(support)):
            return found
        shared = frozenset.intersection(*map(self._kin, candidates))
        distinct = {it: self._kin(it) - shared for it in candidates}

        def rated(fit: Callable[[frozenset[str], str], float]) -> dict[str, float]:
            return {
                it: (fit(distinct[it], it) + _LEAST_FIT)
                * (1 + self._classes[it].instances)
                * (_ALIAS_WEIGHT if is_alias else 1)
                for it, is_alias in candidates.items()
            }

        def kinship(marks: frozenset[str], _: str) -> float:
            """The share of the ancestors that set a class apart which a clue has too, by the clue's weight."""
            return max(
                (weight * (_OF_PEOPLE in (common := marks & self._kin(it)) or len(common) / max(len(marks), 1)))
                for it, weight in weights
            )

        def topic_fit(marks: frozenset[str], candidate: str) -> float:
            about, words = self._topics[topic], _words(topic or "") - {*key.split(), OTHER_TOPIC}
            labels = [self._classes[it].label or "" for it in marks if it in self._classes]
            is_described = words & _words(" ".join([self._classes[candidate].description or "", *labels]))
            fit = max((about[it] for it in marks), default=0) / max(about[None], 1)
            return fit + _TOPIC_WORD_FIT * bool(is_described)

        is_related = bool(weights) and any(kinship(distinct[it], it) >= _LEAST_SUPPORT for it in candidates)
        return (_well_ahead(rated(kinship)) if is_related else None) or _well_ahead(rated(topic_fit))

    def _sole(self, name: str, asked: str) -> str | None:
        """The class that a clue stands for. The very name that is `asked` about says nothing, even if it is an id."""
        language = asked.rpartition(AFTER_LANGUAGE)[0] or None
        if (key := name_key(name, language)) == asked:
            return None
        named = self._named.get(name_key(name)) or self._named.get(key, {})
        return name if name in named else next(iter(named)) if len(named) == 1 else None

    def _support(self, candidates: Collection[str], weights: Sequence[tuple[str, float]]) -> dict[str, float]:
        """For each class, the weight of the best clue at or below it. A clue counts for the narrowest that it fits."""
        support = dict.fromkeys(candidates, 0.0)
        for clue, weight in weights:
            above = self._lineage(clue).intersection(candidates)
            for it in [clue] if clue in above else above:
                if it == clue or not any(other != it and it in self._lineage(other) for other in above):
                    support[it] = max(support[it], weight)
        return support

    def _kindred(self, start: str) -> frozenset[str]:
        found = self._classes[start]
        is_of_people = found.occupation or start == _HUMAN or concept_key(found.label or "") in _HUMAN_KEYS
        return self._lineage(start) | {_OF_PEOPLE} if is_of_people else self._lineage(start)

    def _climb(self, start: str) -> frozenset[str]:
        """A class and all its ancestors. This is safe on cycles, which real hierarchies have."""
        seen, waiting = {start}, [start]
        while waiting:
            parents = set(found.parents) - seen if (found := self._classes.get(waiting.pop())) else set()
            seen |= parents
            waiting += parents
        return frozenset(seen)


def _well_ahead(merits: Mapping[str, float]) -> str | None:
    (first, best), (second, _), *_ = sorted(((merit, it) for it, merit in merits.items()), reverse=True)
    return best if first >= _CLEAR_LEAD * second else None


def _words(text: str) -> set[str]:
    return {concept_key(word) for word in WORD.findall(text)}
