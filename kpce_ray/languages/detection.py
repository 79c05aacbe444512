"""Detects which language a text is in."""

from kpce_ray.languages.chinese import Chinese
from kpce_ray.languages.english import English
from kpce_ray.languages.language import Language

LANGUAGES: list[Language] = [Chinese(), English()]
"""The supported languages, in the order tried. Those recognised by their script come first, and English is last."""


def language_of(text: str) -> Language:
    return next((language for language in LANGUAGES if language.is_written_in(text)), Language())


def language_of_phrase(phrase: str) -> Language:
    """Detect a short phrase's language by its script alone. English is assumed if no other language matches."""
    for language in LANGUAGES[:-1]:
        if language.is_written_in(phrase):
            return language
    return LANGUAGES[-1]
