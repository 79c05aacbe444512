"""A language's rules, which follow from what `declared.py` says of it."""

import unicodedata

import regex

from kpce_ray.languages.agreement import with_dictionary
from kpce_ray.languages.declared import SYNTAX
from kpce_ray.languages.dictionary import is_word, lemma_of
from kpce_ray.languages.grammar import Grammar, Word
from kpce_ray.languages.syntax import CONJUNCTIONS, Syntax, alternatives, pattern_of
from kpce_ray.languages.text import WORD, concept_key, is_acronym, word_pattern

LETTERS = regex.compile(r"[\p{L}\p{M}]+")
_PLURAL = regex.compile(r"..[aeo]s$")
_FOLDED_LETTERS = dict.fromkeys(["az", "tr"], str.maketrans("İI", "iı")) | {"ar": str.maketrans("أإآ", "ااا")}
_GAP = regex.compile(r"[\s_‐-]+")


class Language:
    """A language that is not declared has its words split and their case folded, and no more."""

    def __init__(self, code: str) -> None:
        self.code, self.syntax = code, with_dictionary(SYNTAX.get(code, Syntax(None)), code)
        self._plurals = [pair.split(">") for pair in self.syntax.plurals.split()]

    def grammar(self, text: str, subject: str) -> Grammar:
        """Parse an abstract into words and phrases, for labelling."""
        return Grammar(
            text, subject, [Word(match[0], *match.span()) for match in word_pattern(self.code).finditer(text)]
        )

    def words(self, text: str) -> list[str]:
        return WORD.findall(text.lower())

    def base(self, word: str) -> str:
        """A word in the singular and in its basic case. Its gender stays, since *física* is not *físico*."""
        lower = word.lower()
        if len(word) < 3 or is_acronym(word) or self.syntax.is_unchanging(word):
            return word
        found = self._base(lower)
        return word if found == lower else found.capitalize() if word[0].isupper() else found

    def _base(self, word: str) -> str:
        if self.syntax.declines:  # A lemma that is longer is a verb, and one with another stem is another noun.
            found = (lemma_of(word, self.code) or word).lower()
            return found if len(found) <= len(word) and word.startswith(found[:-2]) else word
        # The Italian "conte" is a plural of "conta", but it has a plural of its own.
        plurals = (word.removesuffix(one) + many for many, one in self._plurals if one and word.endswith(one))
        return word if self._singulars(word) and any(map(self._is_word, plurals)) else self._of_plural(word)

    def _of_plural(self, word: str) -> str:
        """The singular of a word that is taken for a plural. The lemma may have another gender, or be a verb."""
        if not (singulars := self._singulars(word)) or (lemma := lemma_of(word, self.code)) in (None, word):
            return word
        if lemma in singulars:
            return lemma
        known = [it for it in singulars if self._is_word(it)]
        if any(lemma_of(it, self.code) == it for it in known):
            return word
        akin = (it for it in known if lemma_of(it, self.code) == lemma)
        return next((it for it in akin if not any(map(self._is_word, self._singulars(it)))), word)

    def _is_word(self, word: str) -> bool:
        return is_word(word, self.code)

    def _singulars(self, word: str) -> list[str]:
        return [word.removesuffix(many) + one for many, one in self._plurals if word.endswith(many)]

    def key(self, concept: str) -> str:
        """A key that is equal for all spellings and inflections of a concept. It need not be a phrase."""
        concept = self.singular(_plain(concept))
        start, end = self.syntax.head_of(concept) if self.syntax.head == "middle" else (0, len(concept))
        before = pattern_of(self.syntax.agreement, r"\b", r"(?<=\w\w)").sub("", concept[:start])
        words = before + LETTERS.sub(lambda it: self.base(it[0]), concept[start:end]) + concept[end:]
        return _GAP.sub(" ", words.translate(_FOLDED_LETTERS.get(self.code, {})).casefold()).strip()

    def node_key(self, name: str) -> str:
        """What the id of a concept's node is made from: `concept_key`, unless that takes *Kurs* for *Kur*."""
        start, end = self.syntax.head_of(name)
        head, stem = name[start:end], concept_key(name[start:end])
        can_tell = (self.syntax.declines or self._plurals) and stem != head.casefold() and self.base(head) == head
        if can_tell and is_word(stem.capitalize() if head[0].isupper() else stem, self.code):
            return self.key(name)
        return concept_key(name)

    def singular(self, concept: str) -> str:
        """A concept in its base form, or as it is if its words could not be made to agree."""
        start, end = self.syntax.head_of(concept)
        if " " in concept[start:end]:
            return concept
        if self._plurals:
            return self._without_plurals(concept, start, end)
        if start or (self.syntax.head == "first" and end < len(concept)):
            return concept
        rest, hyphen, noun = concept[:end].rpartition("-")
        return rest + hyphen + self.base(noun) + concept[end:]

    def is_base(self, concept: str) -> bool:
        head = concept[slice(*self.syntax.head_of(concept))]
        return self.singular(head) == head

    def _without_plurals(self, concept: str, start: int, end: int) -> str:
        def agreeing(word: str) -> str | None:
            """The dictionary lacks some adjectives, and takes the plurals of others for their lemmas."""
            own = self._of_plural(word) if word.islower() and len(word) > 2 else self.base(word)
            if own != word or word[0].isupper():
                return own
            if not _PLURAL.search(word):
                return None if self._singulars(word) and word.endswith(("e", "i")) else word
            return next((it for it in self._singulars(word) if is_word(it, self.code)), None)

        links = (it.start() for it in LETTERS.finditer(concept, end) if self.syntax.is_link(concept, it.start()))
        stop, noun = next(links, len(concept)), LETTERS.search(concept, start)
        rest = LETTERS.findall(concept, stop)
        if (
            not noun
            or self.base(noun[0]) == noun[0]
            or not all(map(agreeing, LETTERS.findall(concept[start:stop])))
            or (rest and rest[0] in CONJUNCTIONS)
            or any(agreeing(it) != it for it in rest[2:])  # It may agree with the head, or with the complement.
        ):
            return concept
        before = LETTERS.sub(lambda it: self.base(it[0]), concept[:start])
        found = before + LETTERS.sub(lambda it: agreeing(it[0]), concept[start:stop]) + concept[stop:]
        return found if self.syntax.head_of(found)[0] == len(before) else concept  # "Grandes" is not "grande".

    def heads(self, concept: str) -> list[str]:
        """Return the broader concepts made by dropping modifiers: "écrivain français" gives "écrivain"."""
        return self.syntax.broader(concept)

    def is_empty(self, head: str) -> bool:
        """Whether a head, such as "type", says nothing of an entity when it stands alone."""
        return bool(pattern_of(self.syntax.empty, "$").match(self.singular(head)))

    def cancelling(self) -> str:
        """A pattern of the modifiers, such as "fake", which say that something is not what its noun names."""
        return alternatives(self.syntax.cancelling)

    def cancels(self, before: str, after: str) -> bool:
        """Whether the words around a concept say that the entity is not one."""
        return self.syntax.cancels(before, after)


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).replace("’", "'").rstrip(". ").strip()
