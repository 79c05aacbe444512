"""Turns a teacher's answers into labels, and weighs them against the concepts that the graph knows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kpce_ray.labelling.conventions import opening_words
from kpce_ray.labelling.labelled import LIKELY, Labelled
from kpce_ray.labelling.labeller import Labeller
from kpce_ray.labelling.placing import inside_words
from kpce_ray.labelling.stored import Excerpt, key_of
from kpce_ray.languages.text import concept_key, sentence_end
from kpce_ray.records import Entity, Span

_PLAUSIBLE = 0.2
_SECOND_BEST = 0.75


@dataclass(frozen=True)
class TaughtLabeller:
    """Puts a teacher's labels in the place of another labeller's, for the entities that the teacher has read.

    `conventions` are the keys of the words on which the graph overrules the teacher.
    """

    inner: Labeller
    excerpts: Mapping[str, Excerpt]
    conventions: frozenset[str] = frozenset()

    def label(self, entities: Sequence[Entity]) -> list[Labelled]:
        pairs = zip(map(self.excerpts.get, map(key_of, entities)), self.inner.label(entities), strict=True)
        return [
            self._by_convention(_taught(it, excerpt), excerpt) if excerpt and it.text.startswith(excerpt.text) else it
            for excerpt, it in pairs
        ]

    def insists_on(self, entity: Entity) -> bool:
        return key_of(entity) in self.excerpts or self.inner.insists_on(entity)

    def _by_convention(self, entity: Labelled, excerpt: Excerpt) -> Labelled:
        """Make such a word the best concept of an entity that holds it. The teacher's concepts stay, below it."""
        known = self.conventions.intersection(map(concept_key, entity.concepts))
        added = (
            {span for key, span in opening_words(excerpt, entity.language).items() if key in known} if known else set()
        )
        if added.issubset(entity.likely):
            return entity
        rated = {span: min(score, _SECOND_BEST) for span, score in entity.rated.items()}
        return replace(entity, spans=sorted({*entity.spans, *added}), rated=rated)


def _taught(entity: Labelled, excerpt: Excerpt) -> Labelled:
    """A known concept is right if the teacher finds it plausible, or stands in a definition that gave no other."""
    text, concepts = excerpt.text, excerpt.concepts or ()
    rated, unsure = {(it.start, it.end): it.score for it in concepts}, list[Span]()
    ends = {it.end: it.score for it in sorted(concepts, key=lambda it: it.score)}
    inside, in_name = inside_words(text, entity.language), len(entity.subject) * text.startswith(entity.subject)
    # A teacher gives each concept at one place only, which says nothing of its other places.
    for concept in concepts:
        places = (it.span() for it in re.finditer(re.escape(concept.concept), text, re.IGNORECASE))
        for place in filter(inside.isdisjoint, places):
            if place[1] in ends:
                rated.setdefault(place, min(concept.score, ends[place[1]]))
            elif place[1] > in_name and concept.score >= LIKELY:
                unsure.append(place)
    known = set(map(concept_key, entity.concepts))
    spans = {span for span, it in rated.items() if it >= _PLAUSIBLE and concept_key(text[slice(*span)]) in known}
    stated = {sentence_end(text, end, entity.language) for (_, end), it in rated.items() if it >= LIKELY}
    defined = (span for span in entity.spans if span[1] <= len(text) and concept_key(text[slice(*span)]) in known)
    spans |= {span for span in defined if sentence_end(text, span[1], entity.language) not in stated}
    counts = entity.counts | {"taught": 1}
    return replace(entity, spans=sorted(spans), rated=rated, unsure=unsure, counts=counts, checked=len(text))
