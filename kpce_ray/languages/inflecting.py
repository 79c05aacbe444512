"""The languages whose base forms need more than a dictionary."""

import regex

from kpce_ray.languages.dictionary import is_word, lemma_of
from kpce_ray.languages.language import LETTERS, Language
from kpce_ray.languages.syntax import pattern_of

_HUSHING, _VELAR = "жшчщ", "гкх"
_NOMINATIVE = "ый", "ий", "ая", "яя", "ое", "ее"
_ARABIC_MARKS = regex.compile(r"(?:\u064b\u0627|\u0627\u064b)\b|[\u0640\u064b-\u065f\u0670]")
_ARABIC_CLITICS = "وال", "بال", "ال", "لل", "و"


class German(Language):
    def _base(self, word: str) -> str:
        """Only a noun has a capital, so a lemma without one is a verb or an adjective."""
        lemma = lemma_of(word.capitalize(), self.code) or ""
        if (
            not lemma[:1].isupper()
            or len(lemma) > len(word) + 1
            or _is_lemma(word.capitalize(), [f"{word}n"], self.code)
        ):
            return word
        return lemma.lower() if "ß" in word else lemma.lower().replace("ß", "ss")  # It has some old spellings.

    def is_base(self, concept: str) -> bool:
        return super().is_base(concept) and not concept[: self.syntax.head_of(concept)[0]].endswith(("en ", "em "))


class Russian(Language):
    def _base(self, word: str) -> str:
        word = word.replace("\u0301", "")
        lemma, stem = (lemma_of(word, self.code) or word).lower(), word[:-1]
        is_verb = lemma.endswith(("ть", "ться", "ти", "чь")) and not word.startswith(lemma[:-1])
        if is_verb or lemma.replace("ё", "е") == word.replace("ё", "е") or word.endswith(("ая", "яя", "ое")):
            return word
        if _is_lemma(word, [f"{word}м", f"{word}ом", f"{word[:-2]}{word[-1]}ов"], self.code):
            return word
        if word.endswith(("ой", "ую")) and lemma.endswith(("ый", "ий", "ой")):  # An adjective that serves as a noun.
            return word if word == lemma else f"{word[:-2]}ая"
        # Физика is physics as well as a form of физик, and the dictionary has only one lemma for each form.
        is_of_two_nouns = word[-1] in "аи" and all(is_word(stem + it, self.code) for it in ("ой", "ом"))
        return word if is_of_two_nouns and (word[-1] == "а" or lemma == f"{stem}а") else lemma

    def key(self, concept: str) -> str:
        return super().key(concept.replace("\u0301", "")).replace("ё", "е")

    def singular(self, concept: str) -> str:
        """Put the adjectives into the nominative too: "музыкальной группой" gives "музыкальная группа"."""
        start, end = self.syntax.head_of(concept)
        if " " in concept[start:end]:
            return concept
        noun = LETTERS.sub(lambda it: self.base(it[0]), concept[start:end])
        if not start:
            return noun + concept[end:]
        ending = pattern_of(self.syntax.agreement, "$", "")
        last = ending.search(concept[:start].rstrip().removesuffix("ся"))
        if noun == concept[start:end] or not last or last[0] in _NOMINATIVE or "чь" in concept[:start]:
            return concept
        if not (gender := _gender(noun.lower(), last[0])):
            return concept

        def agreeing(word: str) -> str:
            plain = word.removesuffix("ся")
            if not (found := ending.search(plain)) or found.start() < 2:
                return word
            stem = plain[: found.start()]
            own = (lemma_of(plain.lower(), self.code) or "").removeprefix(stem.lower())
            masculine = own if own in ("ый", "ий", "ой") else "ий" if stem[-1] in _HUSHING + _VELAR else "ый"
            is_soft = masculine == "ий" and stem[-1] not in _VELAR
            feminine = "яя" if is_soft and stem[-1] not in _HUSHING else "ая"
            return stem + {"m": masculine, "f": feminine, "n": "ее" if is_soft else "ое"}[gender] + word[len(plain) :]

        return " ".join([*map(agreeing, concept[:start].split()), noun]) + concept[end:]


def _is_lemma(word: str, forms: list[str], language: str) -> bool:
    """Whether a word is the lemma of one of these forms, though the dictionary may take it for a form of another."""
    cased = (it.capitalize() if word[0].isupper() else it for it in forms)
    return any(is_word(it, language) and lemma_of(it, language) == word for it in cased)


def _gender(noun: str, ending: str) -> str | None:
    """The gender of a Russian noun in the nominative, given the ending that its adjective had in the text."""
    stated = "f" if ending in ("ой", "ей", "ую", "юю") else None if ending[1:] in ("е", "х", "ми") else "m"
    if noun.endswith(("ы", "и", "ые", "у")):
        return None
    if noun.endswith(("о", "е", "ё", "мя")):
        return "n"
    if noun.endswith("ь"):
        return stated or ("f" if noun.endswith("сть") else "m" if noun.endswith(("тель", "арь")) else None)
    return stated or "f" if noun.endswith(("а", "я")) else "m"


class Arabic(Language):
    def _base(self, word: str) -> str:
        word = self._bare(word)
        # No plural begins with ا, and few end with ي.
        if word.endswith(("ة", "ي")) or word.startswith("ا") or not is_word(word, self.code):
            return word
        lemma = lemma_of(word, self.code) or word
        if word.startswith("م") and not lemma.startswith("م"):  # It is a participle, and the lemma is its verb.
            return word
        return f"{lemma}ة" if word == f"{lemma}ات" and lemma.endswith("ي") else lemma

    def _bare(self, word: str) -> str:
        """A word without its vowel marks, its article and the conjunction that is written on to it."""
        word = _ARABIC_MARKS.sub("", word)
        clitic = next((it for it in _ARABIC_CLITICS if word.startswith(it)), "")
        rest = word.removeprefix(clitic)
        if is_word(word, self.code):
            return word if (lemma_of(word, self.code) or "").replace("إ", "ا").startswith(clitic) else rest
        is_known = any(is_word(it, self.code) for it in (rest, rest.removesuffix("ة")))
        return rest if len(rest) > 2 and (is_known or len(clitic) > 1 or rest.endswith("ة")) else word

    def singular(self, concept: str) -> str:
        """The adjectives lose their article with the noun. A plural stays unless it is alone, as they agree with it."""
        first, space, rest = _ARABIC_MARKS.sub("", concept).partition(" ")
        if not rest:
            return self.base(first)
        if "ال" in first.removesuffix(self._bare(first)):
            adjectives = regex.match(r"(?:ال\S+ ?)*", rest)[0]
            rest = LETTERS.sub(lambda it: self._bare(it[0]), adjectives) + rest[len(adjectives) :]
        return self._bare(first) + space + rest
