"""The classes that a model can predict: their names, their hierarchy, and which of them go together."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from kpce_ray.errors import RETRAIN, damage_in
from kpce_ray.languages.declared import own_rules
from kpce_ray.languages.nouns import label_key
from kpce_ray.languages.text import concept_key

CLASS_LIST = "classes.json"
_ROOT_SHARE = 0.9


class ModelClass(NamedTuple):
    """One class. `parents` and `companions` are places in the list, and `instances` counts the training entities.

    Companions are the classes that the graph gives to some entities together with this one.
    """

    id: str
    label: str
    aliases: Sequence[str] = ()
    parents: Sequence[int] = ()
    instances: int = 0
    companions: Sequence[int] = ()


class ClassIndex(list[ModelClass]):
    """The classes, each known by its place in this list."""

    def __init__(self, classes: Iterable[ModelClass] = ()) -> None:
        super().__init__(classes)
        self._lineages: dict[int, frozenset[int]] = {}

    @classmethod
    def read(cls, folder: Path) -> "ClassIndex":
        """Read a model's classes. A model with no concept head has none."""
        if not (folder / CLASS_LIST).is_file():
            return cls()
        with damage_in(folder / CLASS_LIST, RETRAIN):
            return cls(ModelClass(*fields) for fields in json.loads((folder / CLASS_LIST).read_bytes()))

    def save(self, folder: Path) -> None:
        (folder / CLASS_LIST).write_text(json.dumps(self, ensure_ascii=False), encoding="utf-8")

    @cached_property
    def places(self) -> dict[str, int]:
        return {it.id: place for place, it in enumerate(self)}

    @cached_property
    def named(self) -> dict[str, list[int]]:
        """The classes that go by each concept key. An alias counts only if it is no class's label."""
        labelled, aliased = defaultdict(list), defaultdict(list)
        for place, it in enumerate(self):
            labelled[concept_key(it.label)].append(place)
            for key in {*map(concept_key, it.aliases)}:
                aliased[key].append(place)
        return {**aliased, **labelled}

    def called(self, name: str, language: str | None) -> list[int]:
        """The classes that have this name in a language."""
        found = self.named.get(concept_key(name), [])
        if not found or not own_rules(language):
            return found
        key = label_key(name, language)
        return [
            it for it in found if any(label_key(own, language) == key for own in (self[it].label, *self[it].aliases))
        ]

    def lineage(self, place: int) -> frozenset[int]:
        """A class and all its ancestors."""
        if place not in self._lineages:
            seen, waiting = {place}, [place]
            while waiting:
                waiting += (parents := {*self[waiting.pop()].parents} - seen)
                seen |= parents
            self._lineages[place] = frozenset(seen)
        return self._lineages[place]

    def with_ancestors(self, places: Iterable[int]) -> frozenset[int]:
        return frozenset[int]().union(*map(self.lineage, places))

    def narrows(self, place: int) -> bool:
        """Whether a class says anything of an entity. A root such as *thing*, above the whole graph, does not."""
        return place not in self._roots

    @cached_property
    def _roots(self) -> set[int]:
        under = Counter[int]()
        for place, it in enumerate(self):
            under.update(dict.fromkeys(self.lineage(place), it.instances) if it.instances else ())
        everything = _ROOT_SHARE * sum(it.instances for it in self)
        return {place for place, count in under.items() if count >= everything}

    def of(self, concepts: Iterable[str], ids: Collection[str] = (), language: str | None = None) -> set[int]:
        """The classes that an entity's known concepts stand for. A concept is a class's id, label or alias.

        Of several classes with one name, `ids` say which is meant. Failing that it is the narrowest, if the others
        are its ancestors. A concept that is still ambiguous is left out.
        """
        found = set()
        for concept in concepts:
            named = [self.places[concept]] if concept in self.places else self.called(concept, language)
            if len(named) > 1:
                meant = [place for place in named if self[place].id in ids]
                named = meant or [place for place in named if self.lineage(place).issuperset(named)]
            found.update(named)
        return found

    def goes_with(self, place: int, held: Collection[int]) -> bool:
        """Whether a class fits an entity that is in the classes `held`: it is above, below or often beside one."""
        lineage = self.lineage(place)
        return any(
            it in lineage or place in self.lineage(it) or not lineage.isdisjoint(self[it].companions) for it in held
        )
