"""Chooses the classes that a model will predict, and the typed entities that are held out to measure it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import permutations

from kpce_ray.concept_head.classes import ClassIndex, ModelClass
from kpce_ray.config import Settings
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.languages.nouns import label_key
from kpce_ray.tables.hierarchy import Class
from kpce_ray.training.splits import draw

MIN_ENTITIES = 200
_HELD_OUT_SHARE, _HELD_OUT_LEAST, _HELD_OUT_MOST = 0.2, 80, 1500
_MAX_COMPANIONS = 30
_WORD_JOINS = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])|_")


@dataclass(frozen=True)
class TypePlan:
    """The `classes`, each with a text that names it. A typed entity whose draw is under `share` is held out."""

    classes: ClassIndex
    texts: list[str]
    share: float
    seed: int

    def classes_of(self, entity: Labelled) -> list[int]:
        """An entity's classes: those that the graph gives it, corrected by any verdicts on its types."""
        places, verdicts = self.classes.places, entity.type_verdicts.items()
        right, wrong = ({places[key] for key, said in verdicts if said is it and key in places} for it in (True, False))
        held = self.classes.of(entity.concepts, entity.concept_ids, entity.language)
        return sorted((held | (right - self.classes.with_ancestors(held))) - wrong)

    def typed(self, entities: Iterable[Labelled]) -> list[tuple[Labelled, list[int]]]:
        """The entities that are in some class, each with its classes."""
        return [(entity, classes) for entity in entities if (classes := self.classes_of(entity))]

    def holds_out(self, entity: Labelled) -> bool:
        return draw(entity.text, "validation", self.seed) < self.share


def plan_types(sample: Sequence[Labelled], given: Sequence[Class] | None, settings: Settings) -> TypePlan | str:
    """Plan the concept head from a sample and any `given` classes. If there can be none, return the reason."""
    if not settings.types.enabled:
        return "types.enabled is false"
    if settings.extractor.head == "softmax":
        return "extractor.head is the paper's, and KPCE as published has no concept head"
    classes = _classes_in(sample) if given is None else given
    plan = TypePlan(_indexed(classes), [], 0, settings.train.seed)
    if len(classes) > settings.types.max_classes:
        classes = _most_useful(classes, plan, sample, settings.types.max_classes)
        plan = TypePlan(_indexed(classes), [], 0, plan.seed)
    pairs = plan.typed(sample)
    typed = [found for _, found in pairs]
    if (distinct := len({entity.text for entity, _ in pairs})) < MIN_ENTITIES:
        with_concepts = sum(bool(entity.concepts) for entity in sample)
        unmatched = f" ({with_concepts:,} have concepts, but those must be the classes' ids, labels or aliases)"
        unmatched *= with_concepts > len(typed)
        return (
            f"only {distinct:,} entities with an abstract of their own are in a class{unmatched}, "
            f"and it takes {MIN_ENTITIES} to learn types and measure their precision"
        )
    if len({place for found in typed for place in found}) == 1:
        return "all the typed entities are in the same one class, so nothing shows what lies outside it"
    held_out = min(max(_HELD_OUT_SHARE * len(typed), _HELD_OUT_LEAST), _HELD_OUT_MOST)
    texts = [_text(it) for it in classes]
    return TypePlan(_with_counts(plan.classes, typed), texts, held_out / len(typed), plan.seed)


def _classes_in(sample: Sequence[Labelled]) -> list[Class]:
    """The entities' concepts as classes. Each has its commonest spelling as both its id and its label."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for entity in sample:
        for concept in entity.concepts:
            spellings[label_key(concept, entity.language)][concept] += 1
    labels = sorted({found.most_common(1)[0][0] for found in spellings.values()})
    return [Class(label, label, [], [], None, False, 0) for label in labels]


def _indexed(classes: Sequence[Class]) -> ClassIndex:
    places = {it.id: place for place, it in enumerate(classes)}
    return ClassIndex(
        ModelClass(it.id, it.label or it.id, it.aliases, [places[key] for key in it.parents if key in places])
        for it in classes
    )


def _most_useful(classes: Sequence[Class], plan: TypePlan, sample: Sequence[Labelled], most: int) -> list[Class]:
    """Keep the classes with the most sampled entities in or under them, and then those with the most instances."""
    under = Counter(place for entity in sample for place in plan.classes.with_ancestors(plan.classes_of(entity)))
    order = sorted(range(len(classes)), key=lambda place: (-under[place], -classes[place].instances))
    return [classes[place] for place in sorted(order[:most])]


def _with_counts(classes: ClassIndex, typed: Iterable[list[int]]) -> ClassIndex:
    instances, pairs, companions = Counter[int](), Counter[tuple[int, int]](), defaultdict(list)
    for found in typed:
        instances.update(found)
        pairs.update(permutations(found[:_MAX_COMPANIONS], 2))
    for first, second in sorted(pair for pair, count in pairs.items() if count > 1):
        companions[first].append(second)
    return ClassIndex(it._replace(instances=instances[n], companions=companions[n]) for n, it in enumerate(classes))


def _text(found: Class) -> str:
    """What the encoder reads of a class. A name such as `SportsTeam` is split into its words."""
    name = _WORD_JOINS.sub(" ", found.label or re.split("[/#]", found.id)[-1])
    return f"{name}, {found.description}" if found.description else name
