"""Finds the rules of a language."""

from kpce_ray.languages.chinese import Chinese
from kpce_ray.languages.english import English
from kpce_ray.languages.language import Language
from kpce_ray.languages.text import is_chinese

LANGUAGES: dict[str, Language] = {language.code: language for language in (Chinese("zh"), English("en"))}


def language_for(code: str) -> Language:
    return LANGUAGES.get(code) or Language(code)


def language_of_phrase(phrase: str) -> Language:
    """Guess a short phrase's language by its script alone: Chinese, or else English."""
    return LANGUAGES["zh" if is_chinese(phrase) else "en"]
