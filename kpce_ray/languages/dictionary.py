"""simplemma's dictionaries, in the form that needs little memory. Each is loaded when its first word is asked for."""

from functools import cache, lru_cache
from typing import Any

_MAX_WORD_CHARS = 60


@lru_cache(maxsize=2**17)
def lemma_of(word: str, language: str) -> str | None:
    """The lemma of a word, or None. That of a compound or of a word with a clitic comes from its parts."""
    return _strategy(language).get_lemma(word, language) if 0 < len(word) <= _MAX_WORD_CHARS else None


@lru_cache(maxsize=2**17)
def is_word(word: str, language: str) -> bool:
    """Whether the dictionary has this very form."""
    return _strategy(language).is_dictionary_member(word, language)


@cache
def _strategy(language: str) -> Any:
    """Each language has a factory of its own, since one factory keeps only a few dictionaries."""
    from simplemma.strategies import DefaultStrategy, StreamDictionaryFactory

    return DefaultStrategy(dictionary_factory=StreamDictionaryFactory())
