"""Which language a text is in."""

from kpce_ray.languages.chinese import Chinese
from kpce_ray.languages.english import English
from kpce_ray.languages.language import Language

LANGUAGES: list[Language] = [Chinese(), English()]
"""They are asked in this order, so those that a script gives away come first. English is last."""


def language_of(text: str) -> Language:
    return next((language for language in LANGUAGES if language.is_written_in(text)), Language())


def language_of_phrase(phrase: str) -> Language:
    """A few words show only their script, so a phrase that no other language claims is taken for English."""
    return next((language for language in LANGUAGES[:-1] if language.is_written_in(phrase)), LANGUAGES[-1])
