"""The base class for supporting a language."""

from kpce_ray.languages.grammar import Grammar, Word
from kpce_ray.languages.text import WORD


class Language:
    """A language's rules. This base class serves any language with no subclass: it splits words, and no more."""

    code = "und"
    cancelling_words: frozenset[str] = frozenset()
    """Modifiers, such as "fake", which say that something is not what its noun names."""

    def is_written_in(self, text: str) -> bool:
        return True

    def grammar(self, text: str, subject: str) -> Grammar:
        """Parse an abstract into words and phrases, for labelling."""
        return Grammar(text, subject, [Word(match[0], *match.span()) for match in WORD.finditer(text)])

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
