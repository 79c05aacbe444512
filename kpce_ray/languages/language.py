"""The base class for supporting a language."""

from kpce_ray.languages.grammar import Grammar, Word
from kpce_ray.languages.text import WORD, word_pattern


class Language:
    """A language's rules. This base class serves any language with no subclass: it splits words, and no more."""

    cancelling_words: frozenset[str] = frozenset()
    """Modifiers, such as "fake", which say that something is not what its noun names."""

    def __init__(self, code: str) -> None:
        self.code = code

    def grammar(self, text: str, subject: str) -> Grammar:
        """Parse an abstract into words and phrases, for labelling."""
        return Grammar(
            text, subject, [Word(match[0], *match.span()) for match in word_pattern(self.code).finditer(text)]
        )

    def words(self, text: str) -> list[str]:
        return WORD.findall(text.lower())

    def singular(self, concept: str) -> str:
        return concept

    def heads(self, concept: str) -> list[str]:
        """Return the broader concepts made by dropping modifiers: "American novelist" gives "novelist"."""
        return []

    def cancels(self, before: str) -> bool:
        """Whether the words just before a concept say that the entity is not one."""
        return False
