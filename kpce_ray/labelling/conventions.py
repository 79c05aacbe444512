"""Finds the words that a graph uses as concepts although its teacher does not, such as *version* or *species*."""

from collections import Counter
from collections.abc import Iterable, Mapping

from kpce_ray.labelling.labelled import LIKELY
from kpce_ray.labelling.stored import Excerpt, key_of
from kpce_ray.languages.text import concept_key, sentence_end, word_pattern
from kpce_ray.records import Entity, Span

_LEAST_ENTITIES = 4
_LEAST_SHARE = 0.6


def opening_words(excerpt: Excerpt, language: str | None) -> dict[str, Span]:
    """The key and first place of each word of the first sentence, but for an opening name and a concept's modifiers."""
    text, likely = excerpt.text, [it for it in excerpt.concepts or () if it.score >= LIKELY]
    bounds = len(excerpt.name) * text.startswith(excerpt.name), sentence_end(text, 0, language)
    words = word_pattern(language).finditer(text, *bounds)
    free = [word for word in words if not any(it.start < word.end() < it.end for it in likely)]
    return {concept_key(word[0]): word.span() for word in reversed(free)}


def find_conventions(entities: Iterable[Entity], excerpts: Mapping[str, Excerpt]) -> frozenset[str]:
    """The words that most entities hold if their first sentence has them, but that the teacher mostly refuses."""
    seen, held, refused = Counter[str](), Counter[str](), Counter[str]()
    for entity in entities:
        if entity.concepts and (excerpt := excerpts.get(key_of(entity))):
            words = opening_words(excerpt, entity.language)
            taught = [it for it in excerpt.concepts or () if it.score >= LIKELY]
            known = words.keys() & map(concept_key, entity.concepts)
            seen.update(words.keys())
            held.update(known)
            refused.update(known - {word for it in taught for word in concept_key(it.concept).split()})
    usual = (key for key, count in held.items() if count >= max(_LEAST_ENTITIES, _LEAST_SHARE * seen[key]))
    return frozenset(key for key in usual if 2 * refused[key] > held[key])
