"""Concept bias (section 3.2): how often entities of one concept are mistakenly given another."""

from collections import Counter, defaultdict

from kpce_ray.evaluation.judges import EdgeJudge
from kpce_ray.evaluation.results import BiasRates
from kpce_ray.evaluation.runs import FoundEdge, SystemRun
from kpce_ray.languages.text import concept_key, is_empty_head
from kpce_ray.topics.topics import Topics


def bias_rates(run: SystemRun, judge: EdgeJudge, topics: Topics) -> BiasRates:
    """Return bias rates. The rate from A to B is the share of A's entities wrongly given B or a narrower concept.

    A is a typical concept (one listed in a topic). If there are reviews, they say what is wrong, and only reviewed
    entities count. Otherwise B is wrong if it is typical, in none of the entity's topics, and shares no entity with A.
    """
    names = {concept_key(concept): concept for topic in topics.topics for concept in topic.concepts}
    reviewed = {entity for entity, _ in judge.reviews}

    def typical_of(concept: str, place: int) -> str | None:
        key = topics.typical(concept, judge.entities[place].language)
        return None if key and is_empty_head(key) else key  # "Form of dance" is not a narrower "form".

    own = {
        place: keys
        for place, entity in enumerate(judge.entities)
        if (not reviewed or entity.id in reviewed)
        and (keys := {key for it in entity.concepts if (key := typical_of(it, place))})
    }
    together = {(a, b) for keys in own.values() for a in keys for b in keys}

    def mistaken(edge: FoundEdge) -> str | None:
        typical, keys = typical_of(edge.concept, edge.entity), own[edge.entity]
        if reviewed:
            if judge.verdict(edge) is not False or typical in keys:
                return None
            key = typical or edge.key
            names.setdefault(key, edge.concept)
            return key
        if not typical or any((key, typical) in together or topics.of([key]) == topics.of([typical]) for key in keys):
            return None
        return typical

    errors = defaultdict(set)
    for edge in run.edges:
        if edge.entity in own and (other := mistaken(edge)):
            errors[edge.entity].add(other)
    sizes = Counter(key for keys in own.values() for key in keys)
    pairs = Counter((key, other) for place, others in errors.items() for key in own[place] for other in others)
    return {
        "name": run.name,
        "entities": len(own),
        "biased": len(errors),
        "pairs": [
            {"from": names[a], "to": names[b], "topic": topics.of([a]), "entities": n, "rate": n / sizes[a]}
            for (a, b), n in sorted(pairs.items(), key=lambda pair: (-pair[1], pair[0]))
        ],
    }
