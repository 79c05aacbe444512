"""Finds the words that a graph uses as concepts although its teacher does not, such as *version* or *species*."""

from collections import Counter
from collections.abc import Iterable, Mapping

from kpce_ray.labelling.labelled import LIKELY
from kpce_ray.labelling.stored import Excerpt, key_of
from kpce_ray.languages.text import WORD, concept_key, sentence_end
from kpce_ray.records import Entity, Span

_LEAST_ENTITIES = 4
_LEAST_SHARE = 0.6


def opening_words(excerpt: Excerpt) -> dict[str, Span]:
    """The key of each word of the first sentence, after any name that opens it, and the word's first place."""
    text = excerpt.text
    words = WORD.finditer(text, len(excerpt.name) * text.startswith(excerpt.name), sentence_end(text, 0))
    return {concept_key(word[0]): word.span() for word in reversed([*words])}


def find_conventions(entities: Iterable[Entity], excerpts: Mapping[str, Excerpt]) -> frozenset[str]:
    """The words that most entities hold if their first sentence has them, but that the teacher mostly refuses."""
    seen, held, refused = Counter[str](), Counter[str](), Counter[str]()
    for entity in entities:
        if entity.concepts and (excerpt := excerpts.get(key_of(entity))):
            words, taught = opening_words(excerpt), {it.end for it in excerpt.concepts or () if it.score >= LIKELY}
            known = words.keys() & map(concept_key, entity.concepts)
            seen.update(words.keys())
            held.update(known)
            refused.update(key for key in known if words[key][1] not in taught)
    usual = (key for key, count in held.items() if count >= max(_LEAST_ENTITIES, _LEAST_SHARE * seen[key]))
    return frozenset(key for key in usual if 2 * refused[key] > held[key])
