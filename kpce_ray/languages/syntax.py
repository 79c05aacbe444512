"""Finds a noun phrase's head and its broader phrases, by what `declared.py` says of its language."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import regex

from kpce_ray.records import Span

_MAX_WORDS = 16
_WORD = regex.compile(r"\S+")
CONJUNCTIONS = frozenset("und oder и или і й та y e ed i o u et ou que qui che dont".split())


@dataclass(frozen=True)
class Syntax:
    """One language's noun phrases. A text lists patterns, with spaces between them and _ for a space within one."""

    head: Literal["first", "middle", "last"] | None
    """Whether the noun's adjectives follow it, precede it while its genitives follow, or precede it like all else."""
    links: str = ""
    """Prepositions and the like, which begin a complement."""
    leading: str = ""
    """The words that stand before a head that is first or in the middle."""
    unsure: str = ""
    """Words that may be the head or stand before it, such as "nouvelle". They leave the head in doubt."""
    trailing: str = ""
    """Postpositions and conjunctions, with which no phrase begins."""
    agreement: str = ""
    """The endings by which the adjectives before a head in the middle agree with it."""
    cancelling: str = ""
    """Modifiers, such as "fake", which say that something is not what its noun names. DuckDB must read these too."""
    agents: str = ""
    """Words such as "by", before which a cancelling word is a verb."""
    participles: str = ""
    """The cancelling words that only tell what happened if they have a complement, as in "proposed in 1900"."""
    doubtful: str = ""
    """More modifiers that cannot be dropped, such as "former"."""
    fixed: str = ""
    """Terms that cannot be cut, such as "sea lion"."""
    empty: str = ""
    """Heads that say nothing alone, such as "type", in their base form."""
    ranks: str = ""
    """Plain words such as "species", of which a class is an instance and not a subclass."""
    plurals: str = ""
    """Plural endings, each with > and its singular, for a language whose nouns inflect only for number."""
    unchanging: str = ""
    """Nouns and terms that have no singular, or that the dictionary takes for forms of other words."""
    declines: bool = False
    """Whether simplemma's lemma is a noun's base form. In some languages it is a root that other nouns share."""

    def head_of(self, phrase: str) -> Span:
        """The head, or the whole phrase if its head is in doubt."""
        words = _words(phrase)
        head = self._sure_head(phrase, words) if 0 < len(words) <= _MAX_WORDS else None
        return (0, len(phrase)) if head is None else words[head]

    def broader(self, phrase: str) -> list[str]:
        """The phrases that are left when modifiers are dropped, the longest first."""
        if not self.doubtful or not 1 < len(words := _words(phrase)) <= _MAX_WORDS:
            return []
        if (head := self._sure_head(phrase, words)) is None:
            return []
        needed = [it.span() for it in pattern_of(f"{self.cancelling} {self.doubtful}").finditer(phrase)]
        terms = [it.span() for it in pattern_of(self.fixed).finditer(phrase)]
        starts = [start for start, end in words[: head + 1] if phrase[start:end] not in CONJUNCTIONS]
        starts = [start for start in starts if not pattern_of(self.trailing, " ").match(phrase, start)]
        ends = [end for start, end in words[head + 1 : -1] if not self._leads_on(phrase, start)]
        if self.head == "middle":  # A complement's own head may be its last word.
            ends = [end for end in ends if self.is_link(phrase, end + 1)]
        kept = [
            phrase[start:end]
            for start in starts
            for end in dict.fromkeys([words[-1][1], *ends, words[head][1]])
            if all(start <= a and b <= end for a, b in needed)
            and not any(a < start < b or a < end < b for a, b in terms)
        ]
        return sorted((it for it in kept if it != phrase), key=len, reverse=True)

    def cancels(self, before: str, after: str) -> bool:
        """Whether the words around a concept say that the entity is not one."""
        text, cancelling, participle = f"{before}X", pattern_of(self.cancelling), pattern_of(self.participles)
        for start, _ in reversed(_words(before)[-3:]):
            if self.is_link(text, start) or not self.is_leading(text, start):
                break
            if cancelling.match(text, start) and not (participle.match(text, start) and self._has_object(text[:start])):
                return True
        if self.head != "first" or not (found := cancelling.search(after)):
            return False
        between, rest = after[: found.start()], after[found.end() :]
        if not regex.fullmatch(r" (?:\w+ )?", between) or self.is_link(between, 1):
            return False
        goes_on = bool(regex.match(r" \w", rest))
        if goes_on and participle.match(after, found.start()):
            return False
        ends_phrase = not goes_on or self.is_link(rest, 1)
        return not pattern_of(self.agents).match(rest, 1) and (between == " " or ends_phrase)

    def is_unchanging(self, phrase: str) -> bool:
        return bool(pattern_of(self.unchanging, "$").match(phrase))

    def is_link(self, phrase: str, start: int) -> bool:
        return bool(pattern_of(self.links, r"(?![\w-])").match(phrase, start))

    def is_leading(self, phrase: str, start: int) -> bool:
        return bool(pattern_of(r"[\w-]+" if self.head == "last" else self.leading, " ").match(phrase, start))

    def fits(self, before: list[str], head: str, after: list[str]) -> bool:
        """Whether a word can be the head, given the words before it, and those after it up to the first link."""
        return True

    def _has_object(self, before: str) -> bool:
        """Whether a year or a noun stands before a participle, as in "eine 1900 vorgeschlagene"."""
        found = regex.search(r"(?<= )[\d\p{Lu}][\w-]* $", before)
        return bool(found) and not self.is_link(before, found.start())

    def _sure_head(self, phrase: str, words: list[Span]) -> int | None:
        head = self._place_of_head(phrase, words)
        if self.head not in ("first", "middle") or len(words) == 1:
            return head
        stop = next((it for it in range(head + 1, len(words)) if self.is_link(phrase, words[it][0])), len(words))
        texts = [phrase[start:end] for start, end in words[:stop]]
        is_unsure = any(map(pattern_of(self.unsure, "$").match, texts[: min(head + 1, stop - 1)]))
        if is_unsure or texts[head][0].isdigit() or not self.fits(texts[:head], texts[head], texts[head + 1 :]):
            return None
        return head

    def _leads_on(self, phrase: str, start: int) -> bool:
        is_elided = bool(regex.match(r"\w{1,4}['’]\w", phrase, pos=start))
        return not is_elided and (
            self.is_link(phrase, start) or (self.head != "last" and self.is_leading(phrase, start))
        )

    def _place_of_head(self, phrase: str, words: list[Span]) -> int:
        for place, (start, _) in enumerate(words):
            if place and self.is_link(phrase, start):
                return place - 1
            if self.head != "last" and not self.is_leading(phrase, start):
                return place
        return len(words) - 1


def alternatives(patterns: str) -> str:
    return "|".join(it.replace("_", " ") for it in patterns.split())


@cache
def pattern_of(patterns: str, then: str = r"\b", first: str = r"\b") -> Any:
    return regex.compile(rf"(?i){first}(?:{alternatives(patterns) or '(?!)'}){then}")


def _words(phrase: str) -> list[Span]:
    return [word.span() for word in _WORD.finditer(phrase)]
