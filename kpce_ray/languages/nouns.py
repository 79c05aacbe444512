"""A concept's singular form, broader forms and matching keys, in any language."""

from functools import lru_cache

from kpce_ray.languages.registry import LANGUAGES, language_of_phrase
from kpce_ray.languages.text import concept_key, is_acronym, is_empty_head

MAY_CANCEL = "(?i)" + "|".join(sorted(word for language in LANGUAGES.values() for word in language.cancelling_words))
"""A fast prefilter for DuckDB: a pattern that matches at least every text for which `is_cancelled` is true."""
CANCELLING_REACH = 80


@lru_cache(maxsize=2**16)
def singular(concept: str) -> str:
    return language_of_phrase(concept).singular(concept)


@lru_cache(maxsize=2**16)
def lemma_key(concept: str) -> str:
    """Like `concept_key`, but irregular plurals are folded too. Edge ids keep using `concept_key`, to stay stable."""
    return concept_key(singular(concept))


@lru_cache(maxsize=2**16)
def name_key(name: str) -> str:
    """Return the key for matching a concept to a class's name. An acronym keeps its capitals: RAM is not *ram*."""
    return singular(name.strip()).replace(".", "") if is_acronym(name) else lemma_key(name)


def heads(concept: str) -> list[str]:
    """Return the broader concepts made by dropping modifiers, except those that say nothing, such as "type"."""
    found = dict.fromkeys(language_of_phrase(concept).heads(concept))
    return [head for head in found if head != concept and not is_empty_head(head)]


def is_cancelled(before: str) -> bool:
    """Whether the words before a concept, such as "is a fake", say that the entity is not one."""
    return any(language.cancels(before[-CANCELLING_REACH:]) for language in LANGUAGES.values())
