"""Finds the rules of a language."""

from functools import lru_cache

from kpce_ray.languages.chinese import Chinese
from kpce_ray.languages.codes import CHINESE, ENGLISH, JAPANESE
from kpce_ray.languages.declared import own_rules
from kpce_ray.languages.english import English
from kpce_ray.languages.inflecting import Arabic, German, Russian
from kpce_ray.languages.japanese import Japanese
from kpce_ray.languages.language import Language
from kpce_ray.languages.text import is_chinese

_CLASSES = {ENGLISH: English, CHINESE: Chinese, JAPANESE: Japanese, "ar": Arabic, "de": German, "ru": Russian}


@lru_cache(maxsize=2**10)
def language_for(code: str) -> Language:
    return _CLASSES.get(code, Language)(code)


def language_of_phrase(phrase: str, code: str | None = None) -> Language:
    """A phrase's language. With no code, or in English or Chinese text, its script says which of those two it is."""
    return language_for(own_rules(code) or (CHINESE if is_chinese(phrase) else ENGLISH))
