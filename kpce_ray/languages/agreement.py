"""The languages in which only a dictionary tells the adjectives before a head from the head itself.

Extraction has no dictionaries, so it goes by the endings in `declared.py` alone.
"""

from dataclasses import dataclass

import regex

from kpce_ray.languages.dictionary import is_word, lemma_of
from kpce_ray.languages.syntax import CONJUNCTIONS, Syntax

_WORD_AT = regex.compile(r"(\S+) ")
_GERMAN_PLACE = regex.compile(
    r"(?:\S+(?:burg|heim|dorf|furt|tirol)|Schweiz|Wien|Berlin|Köln|Münche?n|Brem|Dresdn|Leipzig|Stuttgart|Zürch|Basl"
    r"|Bern|Paris|London)er"
)
_GERMAN_ENDING = regex.compile(r"e[mnrs]?")
_GERMAN_SUFFIXES = "sch", "lich", "ig", "al", "iv", "är", "iert", "frei", "los", "bar", "sam", "haft", "ell", "ös"
_GERMAN_GENITIVE = regex.compile(
    r"\p{Ll}\S*e[rn] .*|(?:und|oder) \S+"
    r"|(?:\S*(?:ien|land|reich|stan|rika)|Europa|Ägypten|Polen|China|Japan|Schweden|Norwegen|Bayern|Sachsen)s"
)
_ADJECTIVE, _VERB = ("ый", "ий", "ой", "ій"), ("ть", "ти", "чь", "ся")
_NOUN_AFTER = {
    **dict.fromkeys(["ый", "ий"], regex.compile(r"(?<![аеиоуыюяії]|[ое][мвй]|[ая][мх])$")),
    **dict.fromkeys(["ая", "яя"], regex.compile(r"[аяь]$")),
    **dict.fromkeys(["ое", "ее"], regex.compile(r"(?:[оеё]|мя)$")),
}
"""How a noun ends that agrees with an adjective in the nominative."""
_GOVERNING = "командующ", "главнокомандующ", "заведующ", "ведущ", "управляющ", "уполномоченн"


class GermanSyntax(Syntax):
    def is_leading(self, phrase: str, start: int) -> bool:
        """A word with a capital is an adjective if it is a form of one, and is not a plain noun too, like *Wüste*."""
        if not (found := _WORD_AT.match(phrase, start)):
            return False
        last = found[1].rpartition("-")[2]
        if not last[:1].isupper() or _GERMAN_PLACE.fullmatch(last):
            return True
        word = last.lower()
        lemma = lemma_of(word, "de") or word
        if not word.startswith(lemma) or not _GERMAN_ENDING.fullmatch(word, len(lemma)):
            return False
        return lemma.endswith(_GERMAN_SUFFIXES) or lemma_of(word.capitalize(), "de") == lemma

    def fits(self, before: list[str], head: str, after: list[str]) -> bool:
        """Nouns in a row may be a loose compound, such as *Heavy Metal Band*, or a noun and a name."""
        return not after or bool(_GERMAN_GENITIVE.fullmatch(" ".join(after)))


@dataclass(frozen=True)
class SlavicSyntax(Syntax):
    code: str = "ru"

    def is_leading(self, phrase: str, start: int) -> bool:
        if not (found := _WORD_AT.match(phrase, start)):
            return False
        lemma = self._lemma(word := found[1].lower())
        if super().is_leading(phrase, start):  # Оружие and стая only look like adjectives.
            return word in CONJUNCTIONS or lemma is None or lemma.endswith(_ADJECTIVE + _VERB) or not word.isalpha()
        return bool(lemma and lemma.endswith("ой") and self._is_adjective(lemma))

    def fits(self, before: list[str], head: str, after: list[str]) -> bool:
        """The adjectives must agree with the head, and what follows must not be a noun that the head describes."""
        if not self._is_base(head := head.lower()) and self._lemma(head):
            for word in map(str.lower, before):
                ending = _NOUN_AFTER.get(word.removesuffix("ся")[-2:])
                if word.startswith(_GOVERNING) or (ending and not ending.search(head) and head[-2:] != word[-2:]):
                    return False
        if not after or after[0] in CONJUNCTIONS:
            return True
        lemma = self._lemma(head) or head
        if self._is_adjective(lemma) or (lemma != head and lemma.endswith(("ая", "ое"))):
            return False
        following = after[0]
        is_adjective = following.endswith(("а", "я", "е")) and self._is_adjective(self._lemma(following) or "")
        return following[0].isupper() or not (is_adjective or self._is_base(following))

    def _lemma(self, word: str) -> str | None:
        """A word's lemma, unless the dictionary has none or gives quite another word."""
        word = word.replace("\u0301", "").rpartition("-")[2]
        lemma = (lemma_of(word, self.code) or "").lower()
        return lemma if lemma and lemma[0] == word[0] and lemma[1:2] in (word[1:2], "е", "ё", "о") else None

    def _is_base(self, word: str) -> bool:
        plain = word.replace("\u0301", "").rpartition("-")[2].replace("ё", "е")
        return (self._lemma(word) or "").replace("ё", "е") == plain

    def _is_adjective(self, lemma: str) -> bool:
        """Злой has the form злого, and герой has no such form."""
        forms = (lemma[:-2] + it for it in ("ого", "его", "ьего", "ього"))
        return lemma.endswith(_ADJECTIVE) and any(is_word(it, self.code) for it in forms)


def with_dictionary(syntax: Syntax, code: str) -> Syntax:
    """A language's syntax, made to ask its dictionary if its head is in the middle."""
    if syntax.head != "middle":
        return syntax
    return GermanSyntax(**vars(syntax)) if code == "de" else SlavicSyntax(**vars(syntax), code=code)
