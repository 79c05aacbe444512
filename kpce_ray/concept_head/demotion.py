"""Demotes a span that names a class which the entity's types rule out, such as *film* for a television actor."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kpce_ray.concept_head.probabilities import Rated
from kpce_ray.concept_head.shortlist import ClassScorer
from kpce_ray.languages.declared import SYNTAX
from kpce_ray.records import Concept

_SURE = 0.75
_LEAST_ENTITIES = 5
_MOST_LIKENESS = 1 / 3
_FACTOR = 0.4


def demoted(
    concepts: Sequence[Concept], candidates: Sequence[Rated], scorer: ClassScorer, language: str | None = None
) -> Sequence[Concept]:
    """Lower the scores of the contradicted concepts and of the longer ones with the same head. The best stays first."""
    if not (sure := [it.place for it in candidates if it.score >= _SURE]):
        return concepts
    classes = scorer.classes

    def is_ruled_out(place: int) -> bool:
        """The graph knows the class well, never has it with these, and its entities are of quite another kind."""
        return (
            scorer.sizes[place] >= _LEAST_ENTITIES
            and not classes.goes_with(place, sure)
            and not any(map(classes.narrows, classes.lineage(place) & classes.with_ancestors(sure)))
            and (scorer.centres[sure].astype(np.float32) * scorer.centres[place]).sum(1).max() < _MOST_LIKENESS
        )

    def head_end(concept: Concept) -> int:
        syntax = SYNTAX.get(language or "")
        return concept.start + syntax.head_of(concept.concept)[1] if syntax else concept.end

    named = ((head_end(it), classes.called(it.concept, language)) for it in concepts)
    verdicts = [(end, all(map(is_ruled_out, places))) for end, places in named if places]
    ends = {end for end, is_out in verdicts if is_out} - {end for end, is_out in verdicts if not is_out}
    found = (replace(it, score=it.score * _FACTOR) if ends and head_end(it) in ends else it for it in concepts)
    return sorted(found, key=lambda it: -it.score)
