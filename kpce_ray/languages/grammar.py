"""The grammatical analysis of an abstract that labelling needs."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from kpce_ray.languages.text import is_empty_head
from kpce_ray.records import Span


class Word(NamedTuple):
    text: str
    start: int
    end: int
    kind: str = "noun"


class Phrase(NamedTuple):
    """The words `first` to `last` inclusive. If `sure` is false, it is uncertain whether they hold a concept."""

    first: int
    last: int
    sure: bool = True


class Grammar:
    """One abstract, split into words. This base class serves the languages that have no patterns."""

    nesting = 3
    """How many of the shortest concepts nested in a phrase are labelled, besides the whole phrase."""

    def __init__(self, text: str, subject: str, words: list[Word]) -> None:
        self.text, self.subject, self.words = text, subject, words
        self._starts = [word.start for word in words]

    def definitions(self) -> Iterator[Phrase]:
        """Yield the noun phrases that state what the entity is, according to Hearst patterns."""
        return iter(())

    def ends_phrase(self, index: int) -> bool:
        """Whether a word is a phrase's head, and not a modifier of the next word."""
        return True

    def is_predicated(self, index: int) -> bool:
        """Whether the phrase that ends at a word reads as a statement of what something is."""
        return False

    def is_empty(self, index: int) -> bool:
        return is_empty_head(self.word(index))

    def phrase_around(self, first: int, last: int) -> Phrase:
        """Extend the words `first` to `last` leftwards over the modifiers that surely belong to them."""
        return Phrase(first, last)

    def narrower_starts(self, phrase: Phrase) -> list[int]:
        """The words at which a concept with this phrase's head can start, from the head leftwards."""
        return [phrase.first]

    def completed(self, phrase: Phrase) -> Phrase | None:
        """Extend a head such as "species" over the concept after it, as in "species of frog", or return None."""
        return None

    def word(self, index: int) -> str:
        return self.words[index].text if 0 <= index < len(self.words) else ""

    def kind(self, index: int) -> str:
        return self.words[index].kind if 0 <= index < len(self.words) else "punctuation"

    def between(self, start: int, end: int) -> range:
        """The indices of the words that start within a range of characters."""
        return range(bisect_left(self._starts, start), bisect_left(self._starts, end))

    def span(self, first: int, last: int) -> Span:
        return self.words[first].start, self.words[last].end
