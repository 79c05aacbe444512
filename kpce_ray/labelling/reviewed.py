"""Applies reviewers' decisions to another labeller's labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from kpce_ray.decisions.store import Decisions
from kpce_ray.labelling.distant import hearst_concepts, places_of
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.labelling.labeller import Labeller
from kpce_ray.languages.text import concept_key
from kpce_ray.records import Entity, Span
from kpce_ray.tables.identity import is_row_id, text_id
from kpce_ray.tables.shards import text_digest


def ids_of(entity: Entity) -> list[str]:
    """Return the ids under which verdicts on an entity may be stored, with its current id first."""
    return [entity.id, *entity.former_ids, *([text_id(text_digest(entity))] if is_row_id(entity.id) else [])]


class ReviewedLabeller:
    """Corrects another labeller. An accepted edge becomes a label, and whatever was rejected is taught as wrong."""

    def __init__(self, inner: Labeller, decisions: Decisions) -> None:
        self._inner, self._decisions, self._edges = inner, decisions, defaultdict(list)
        for edge in decisions.edges.values():
            self._edges[edge.entity_id].append(edge)

    def label(self, entities: Sequence[Entity]) -> list[Labelled]:
        corrected = zip(entities, map(self._corrected, entities, self._inner.label(entities)), strict=True)
        return [replace(it, type_verdicts=self._decisions.type_verdicts(ids_of(entity))) for entity, it in corrected]

    def insists_on(self, entity: Entity) -> bool:
        ids = ids_of(entity)
        is_reviewed = any(name in self._edges for name in ids) or bool(self._decisions.type_verdicts(ids))
        return is_reviewed or self._inner.insists_on(entity)

    def _corrected(self, entity: Entity, found: Labelled) -> Labelled:
        ids = ids_of(entity)
        own = {concept_key(it.concept): it for name in reversed(ids) for it in self._edges.get(name, ())}.values()
        right, wrong = (places_of(found, [edge.concept for edge in own if edge.right is it]) for it in (True, False))

        def is_rejected(span: Span) -> bool:
            return self._decisions.verdict(ids, found.text[slice(*span)], found.language) is False

        # In a text that nobody has checked, patterns find where a rejected concept would be extracted.
        suspects = [
            *found.spans,
            *found.rated,
            *(hearst_concepts(found.text, found.subject) if found.checked == 0 else ()),
        ]
        refused = {*(span for spans in wrong for span in spans), *filter(is_rejected, suspects)}
        absent = (spans for spans in right if spans and set(spans).isdisjoint(found.spans))
        added = {max(spans, key=lambda span: found.rated.get(span, 0)) for spans in absent}
        if not refused and not added:
            return found
        ends = {end for _, end in refused | added}
        return replace(
            found,
            spans=sorted({*found.spans, *added} - refused),
            rated=found.rated | dict.fromkeys(sorted(refused), 0.0),
            unsure=[(start, end) for start, end in found.unsure if not any(start < it <= end for it in ends)],
            counts=found.counts | {"corrected": 1},
        )
