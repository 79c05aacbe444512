"""What a concept's words say, in whichever language: its singular, its heads, and the keys that it is matched by."""

from functools import lru_cache

from kpce_ray.languages.detection import LANGUAGES, language_of_phrase
from kpce_ray.languages.text import concept_key, is_acronym, is_empty_head

MAY_CANCEL = "(?i)" + "|".join(sorted(word for language in LANGUAGES for word in language.cancelling_words))
"""A quick pattern for DuckDB, which matches every text that `is_cancelled` holds for."""
CANCELLING_REACH = 80


@lru_cache(maxsize=2**16)
def singular(concept: str) -> str:
    return language_of_phrase(concept).singular(concept)


@lru_cache(maxsize=2**16)
def lemma_key(concept: str) -> str:
    """`concept_key`, with irregular plurals folded too. Edge ids were released with the plain key, and keep it."""
    return concept_key(singular(concept))


@lru_cache(maxsize=2**16)
def name_key(name: str) -> str:
    """The form in which a concept and a class's name must agree. An acronym keeps its capitals: RAM is not *ram*."""
    return singular(name.strip()).replace(".", "") if is_acronym(name) else lemma_key(name)


def heads(concept: str) -> list[str]:
    """The ever shorter phrases of which a concept is a kind, other than empty ones such as "type"."""
    found = dict.fromkeys(language_of_phrase(concept).heads(concept))
    return [head for head in found if head != concept and not is_empty_head(head)]


def is_cancelled(before: str) -> bool:
    """Whether the words before a concept, such as "is a fake", say that the entity is not one."""
    return any(language.cancels(before[-CANCELLING_REACH:]) for language in LANGUAGES)
