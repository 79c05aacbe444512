"""Finds where in an abstract the phrases stand that a teacher gave without their places."""

import re
import unicodedata
from collections.abc import Iterable

from kpce_ray.labelling.distant import defined_words, parse
from kpce_ray.languages.detection import language_of
from kpce_ray.languages.text import WORD, word_pattern
from kpce_ray.records import Concept, Span

_MAX_PHRASE_CHARS = 100
_QUOTES = " \"'“”‘’«»「」"


def place_phrases(phrases: Iterable[str], name: str, text: str) -> list[Concept]:
    """Keep the phrases that are whole words of the text, each where it best reads as saying what the entity is."""
    language = language_of(text)
    grammar, placed = parse(text, name, language), set[Span]()
    defined = defined_words(grammar.definitions())
    within_words = inside_words(text, language)
    named = _occurrences(name, text)[:1]

    def rank(span: Span) -> tuple[bool, ...]:
        last = grammar.between(*span).stop - 1
        is_head = grammar.ends_phrase(last)
        is_nested = any(_holds(longer, span) for longer in placed)
        in_name = any(_holds(it, span) for it in named)
        return last in defined and is_head, not in_name, is_nested, is_head, grammar.is_predicated(last)

    trimmed = {it.strip().strip(_QUOTES).rstrip(".,;。，") for it in phrases if len(it) <= _MAX_PHRASE_CHARS}
    for phrase in sorted(filter(WORD.search, trimmed), key=lambda it: (-len(it), it)):
        whole = [span for span in _occurrences(phrase, text) if within_words.isdisjoint(span)]
        if whole and placed.isdisjoint(whole):
            placed.add(max(whole, key=rank))
    return [Concept(text[start:end], start, end, 1.0) for start, end in sorted(placed)]


def inside_words(text: str, language: str | None) -> set[int]:
    """The offsets at which a span would cut a word."""
    words = word_pattern(language).finditer(text)
    return {offset for word in words for offset in range(word.start() + 1, word.end())}


def _occurrences(phrase: str, text: str) -> list[Span]:
    """A phrase may differ from the text in letter case, in its spaces, and in how Unicode encodes its accents."""
    forms = dict.fromkeys([phrase, unicodedata.normalize("NFC", phrase), unicodedata.normalize("NFD", phrase)])
    pattern = "|".join(r"\s+".join(map(re.escape, form.split())) for form in forms)
    return [it.span() for it in re.finditer(pattern, text, re.IGNORECASE)]


def _holds(outer: Span, inner: Span) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]
