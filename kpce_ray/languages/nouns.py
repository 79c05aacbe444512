"""A concept's singular form, broader forms and matching keys, given the code of its language or None."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

from kpce_ray.languages.codes import CHINESE, ENGLISH
from kpce_ray.languages.declared import own_rules
from kpce_ray.languages.registry import language_for, language_of_phrase
from kpce_ray.languages.text import concept_key, is_acronym, is_empty_head

CANCELLING_REACH = 80
AFTER_LANGUAGE = "\t"
"""A key that a language's own rules made begins with its code and this, so that it matches no other language's."""
_OPENING_LETTERS = 3


@lru_cache(maxsize=2**16)
def singular(concept: str, language: str | None = None) -> str:
    rules = language_of_phrase(concept, language)
    is_term = rules.syntax.unchanging and any(map(rules.syntax.is_unchanging, _parts(concept)))
    return concept if is_term else rules.singular(concept)


def _parts(concept: str) -> list[str]:
    """Each two neighbouring words, and the whole."""
    return [concept, *map(" ".join, pairwise(concept.split()))]


@lru_cache(maxsize=2**16)
def lemma_key(concept: str, language: str | None = None) -> str:
    """Like `concept_key`, but all inflection is folded. Edge ids keep using `concept_key`, to stay stable."""
    if code := own_rules(language):
        return code + AFTER_LANGUAGE + language_for(code).key(concept)
    return concept_key(singular(concept, None))


@lru_cache(maxsize=2**16)
def name_key(name: str, language: str | None = None) -> str:
    """Return the key for matching a concept to a class's name. An acronym keeps its capitals: RAM is not *ram*."""
    return singular(name.strip()).replace(".", "") if is_acronym(name) else lemma_key(name, language)


@lru_cache(maxsize=2**16)
def label_key(label: str, language: str | None = None) -> str:
    """Like `concept_key`, but a word of the language is not taken for an English plural: *cours* is not *cour*."""
    return language_for(code).node_key(label) if (code := own_rules(language)) else concept_key(label)


def heads(concept: str, language: str | None = None) -> list[str]:
    """Return the broader concepts made by dropping modifiers, except those that say nothing, such as "type"."""
    rules = language_of_phrase(concept, language)
    is_empty = rules.is_empty if own_rules(language) else is_empty_head
    return [head for head in dict.fromkeys(rules.heads(concept)) if head != concept and not is_empty(head)]


def may_cancel(language: str | None) -> str:
    """A fast prefilter for DuckDB: a pattern that matches at least every text for which `is_cancelled` is true."""
    return "(?i)" + "|".join(language_for(code).cancelling() for code in _cancelling(language))


def is_cancelled(before: str, after: str = "", language: str | None = None) -> bool:
    """Whether the words around a concept, such as "is a fake", say that the entity is not one."""
    around = before[-CANCELLING_REACH:], after[:CANCELLING_REACH]
    return any(language_for(code).cancels(*around) for code in _cancelling(language))


def _cancelling(language: str | None) -> list[str]:
    return [code] if (code := own_rules(language)) else [ENGLISH, CHINESE]


class CandidateLanguages:
    """Finds the languages in which a class's name is worth looking up, to see if it has one of the `wanted` keys.

    It goes by the first letters, so that few of a graph's millions of names are looked up in each dictionary.
    """

    def __init__(self, wanted: Iterable[str]) -> None:
        self._languages = defaultdict[str, set[str]](set)
        for code, found, key in (it.partition(AFTER_LANGUAGE) for it in wanted):
            if found:
                self._languages[_opening(key)].add(code)

    def __call__(self, name: str) -> Iterable[str]:
        return self._languages.get(_opening(name), ()) if self._languages else ()


def _opening(name: str) -> str:
    plain = unicodedata.normalize("NFKD", name.lstrip()[:9].casefold().replace("ı", "i"))
    letters = "".join(it if it.isalnum() else " " for it in plain if not unicodedata.combining(it))
    is_arabic = "\u0600" <= letters[:1] <= "\u06ff"  # Its articles and plurals change the beginning of a word.
    return "\u0600" if is_arabic else letters[:_OPENING_LETTERS].partition(" ")[0]
