"""What the rest of the package needs to know of a language."""

from kpce_ray.languages.grammar import Grammar, Word
from kpce_ray.languages.text import WORD


class Language:
    """As it stands, this serves any language that has no class of its own: it knows words, and no grammar."""

    code = "und"
    cancelling_words: frozenset[str] = frozenset()
    """Modifiers, such as "fake", which say that something is not what its noun names."""

    def is_written_in(self, text: str) -> bool:
        return True

    def grammar(self, text: str, subject: str) -> Grammar:
        """An abstract as words and phrases, for labelling."""
        return Grammar(text, subject, [Word(match[0], *match.span()) for match in WORD.finditer(text)])

    def words(self, text: str) -> list[str]:
        return WORD.findall(text.lower())

    def singular(self, concept: str) -> str:
        return concept

    def heads(self, concept: str) -> list[str]:
        """The ever shorter phrases of which a concept is a kind: "American novelist" gives "novelist"."""
        return []

    def cancels(self, before: str) -> bool:
        """Whether the words just before a concept say that the entity is not one."""
        return False
