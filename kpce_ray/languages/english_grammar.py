"""Hearst patterns and noun phrases for English."""

from collections.abc import Iterator

import regex
from textblob.en import lexicon, parser

from kpce_ray.languages.grammar import Grammar, Phrase, Word
from kpce_ray.languages.text import WORD, sentence_end, sentences

_TOKEN = regex.compile(rf"{WORD.pattern}|\S", regex.V1)
_ASIDE = regex.compile(r"\([^()]{0,300}\)")
_KINDS = {
    **dict.fromkeys(["NN", "NNS", "FW", "VB", "VBP", "UH", "SYM"], "noun"),
    **dict.fromkeys(["NNP", "NNPS"], "name"),
    **dict.fromkeys(["VBD", "VBG", "VBN"], "participle"),
    **dict.fromkeys(["RB", "RBR", "RBS", "JJR", "JJS", "CD"], "degree"),
    "JJ": "adjective",
    "VBZ": "verb",
}
_CONTENT = {"noun", "name", "adjective", "participle", "degree"}

_COPULAS = {"is", "was", "are", "were", "remains", "denotes", "describes"}
_ARTICLES = {"a", "an", "the", "any"}
_PRONOUNS = {"it", "he", "she", "they"}
_DENIALS = set("not never no neither nor hardly rarely seldom wrongly mistakenly".split())
_FUNCTION_WORDS = _COPULAS | _DENIALS | {"be", "been", "being", "has", "have", "had", "such", "including"}
_FUNCTION_WORDS |= {"due", "other", "own", "same", "next", "near", "like", "located", "situated", "one"}
_EITHER = {"both", "either"}
_LINKS = {",", "and", "or"}
_JOINS_MODIFIERS = _LINKS | {"but", "yet", "to"}
_USED_AS = {"defined", "classified", "regarded", "used"}
# Adjectives that follow their noun: "a shrub native to Peru". Any other after a noun may be the head: "ocean current".
_POSTPOSED = set(
    "native endemic indigenous similar responsible capable available common present able equivalent equal close "
    "famous popular suitable essential typical unique rich useful important notable active best".split()
)

# The concept of "a type of fish" follows the "of".
_TRANSPARENT = set("type kind form sort variety class subtype subclass example piece category subcategory set".split())
# Head nouns that are concepts themselves, and are followed by another concept: "a species of frog".
_RANKS = set("species subspecies genus family order breed brand style genre subgenre group line series".split())
# Modifiers that rank, count or praise, and so do not make a narrower concept.
_OPINIONS = set(
    "first second third fourth fifth sixth seventh eighth ninth tenth last only main major popular common "
    "famous well-known notable important significant leading prominent current particular specific "
    "certain typical various many several numerous upcoming debut".split()
)


def _kind(word: str, tag: str) -> str:
    if not WORD.match(word):
        return "punctuation"
    if word in _FUNCTION_WORDS:
        return "function"
    if word.isupper() and len(word) > 1:
        return "name"
    return _KINDS.get(tag.partition("|")[0], "function")


def _kinds(words: list[str]) -> list[str]:
    kinds = [_kind(word, tag) for word, (_, tag) in zip(words, parser.find_tags(words), strict=True)]
    # The tagger takes any hyphenated word that it does not know for an adjective, even "singer-songwriter".
    for index, (word, following) in enumerate(zip(words, [*kinds[1:], "punctuation"], strict=False)):
        if "-" in word.strip("-") and word not in lexicon and following not in ("noun", "adjective", "name"):
            [(_, tag)] = parser.find_tags([word.strip("-").rpartition("-")[2]])
            kinds[index] = "noun" if tag in ("NN", "NNS") else kinds[index]
    return kinds


class EnglishGrammar(Grammar):
    def __init__(self, text: str, subject: str) -> None:
        matches = list(_TOKEN.finditer(text))
        kinds = _kinds([match[0] for match in matches])
        words = [Word(match[0], match.start(), match.end(), kind) for match, kind in zip(matches, kinds, strict=True)]
        super().__init__(text, subject, words)
        self._names = {word.casefold() for word in WORD.findall(subject)} - _ARTICLES
        self._asides = {index for aside in _ASIDE.finditer(text) for index in self.between(*aside.span())}
        self._first_end = sentence_end(text, 0)

    def definitions(self) -> Iterator[Phrase]:
        for number, (start, end) in enumerate(sentences(self.text)):
            indices = self.between(start, end)
            if indices and self._lower(indices[0]) == "as" and self._lower(indices[0] + 1) in ("a", "an"):
                yield from self._role(indices[0] + 2)
            copula = next((i for i in indices if i not in self._asides and self._is_copula(i)), None)
            if copula is not None and (number == 0 or self._names_entity(indices[0], copula)):
                yield from self._complement(copula)

    def ends_phrase(self, index: int) -> bool:
        following = self.word(index + 1)
        return self.kind(index + 1) not in ("noun", "name") or following.isupper()  # Capitals mean an abbreviation.

    def is_predicated(self, index: int) -> bool:
        first = self._phrase_start(index)
        before, article = self._lower(first - 2), self._lower(first - 1)
        if first == (self._lower(0) in _ARTICLES):  # A gloss opens with its concept, and an abstract with its name.
            return self._lower(index) not in self._names
        if before == "and":
            return article in ("a", "an") and self.words[index].end <= self._first_end
        return article in ("a", "an") and before in {*_COPULAS, "as"} and self._lower(first - 3) != "such"

    def narrower_starts(self, phrase: Phrase) -> list[int]:
        starts = [phrase.last]
        if self.is_empty(phrase.last):  # "A mountain range" is a concept, and "a wide range of" is not.
            if self.kind(phrase.last - 1) != "noun" and self._lower(phrase.last + 1) in ("of", "for"):
                return []
            starts = []
        for index in range(phrase.last - 1, phrase.first - 1, -1):
            if self.kind(index) not in _CONTENT - {"degree"} or self._lower(index) in _OPINIONS or self._owns(index):
                break
            inside_name = index > phrase.first and self._capital(index) and self._capital(index - 1)
            after_adverb = index > phrase.first and self._lower(index - 1).endswith("ly")
            if not inside_name and not after_adverb:
                starts.append(index)
        return starts

    def completed(self, phrase: Phrase) -> Phrase | None:
        head = self._lower(phrase.last)
        if self._lower(phrase.last + 1) == "of" and head in _TRANSPARENT | _RANKS:
            rest = self._noun_phrase(phrase.last + 2)
            if rest and self.kind(rest.first) != "degree" and self.word(rest.last + 1) not in ("of", "/"):
                return Phrase(phrase.last, rest.last, rest.sure and self._lower(rest.last + 1) not in ("and", "or"))
        return None

    def _owns(self, index: int) -> bool:
        return self.word(index).endswith(("'s", "’s"))

    def _lower(self, index: int) -> str:
        return self.word(index).lower()

    def _capital(self, index: int) -> bool:
        return self.word(index).istitle() and not self.word(index).isupper()

    def _is_copula(self, index: int) -> bool:
        word = self._lower(index)
        defines = word in _COPULAS or (word in ("refers", "refer") and self._lower(index + 1) == "to")
        return defines and self._lower(index - 1) not in ("which", "that", "who", "there", "name")

    def _names_entity(self, first: int, copula: int) -> bool:
        """Whether the words before a later sentence's verb are the entity or its pronoun."""
        words = {self._lower(i) for i in range(first, copula)} - _ARTICLES - {"also"}
        return bool(words) and words <= self._names | _PRONOUNS

    def _role(self, index: int) -> Iterator[Phrase]:
        """Yield Y from the pattern "As a Y, X ..."."""
        phrase = self._noun_phrase(index)
        if phrase and self.word(phrase.last + 1) == "," and self._names_entity(phrase.last + 2, phrase.last + 3):
            yield phrase

    def _complement(self, copula: int) -> Iterator[Phrase]:
        """Yield Y from the patterns "X is a Y", "X is one of the Y", "X is used as a Y" and "X refers to Y"."""
        index = copula + (2 if self._lower(copula).startswith("refer") else 1)
        while (self.kind(index) == "degree" and not self.word(index)[0].isdigit()) or self._lower(index) in _EITHER:
            index += 1
        if self._lower(index) in _USED_AS and self._lower(index + 1) == "as":
            index += 2
        if self._lower(index) in ("one", "any") and self._lower(index + 1) == "of":
            yield from self._phrases(index + 2)
        elif self._lower(index) in _ARTICLES:
            yield from self._phrases(index)
        elif self.kind(index) in ("noun", "adjective", "name") and (phrase := self._noun_phrase(index)):
            # Without an article, the word may be a mistagged adjective or verb, unless it is a plural.
            yield phrase._replace(sure=phrase.sure and self.word(phrase.last).endswith("s"))

    def _phrases(self, index: int) -> Iterator[Phrase]:
        """Yield the noun phrase at a word, and those joined to it by "and", a comma, "type of" or "used as"."""
        listed = False
        while True:
            phrase = self._noun_phrase(index + (self._lower(index) in _ARTICLES))
            if phrase is None or self._owns(phrase.last):
                return
            head, link, then = (self._lower(phrase.last + step) for step in range(3))
            is_modifier = self.kind(phrase.last) in ("adjective", "name", "participle") and link in _JOINS_MODIFIERS
            if not is_modifier:
                # After a comma, a phrase that is not clearly part of a list often starts a new clause.
                yield phrase._replace(sure=phrase.sure and not (listed and link not in {*_LINKS, ".", ""}))
                listed = link == ","
            index = phrase.last + 2
            restates = (link in _USED_AS and then == "as") or (link in ("which", "that") and then in ("is", "was"))
            if link == "," and then in ("and", "or"):
                index, listed = index + 1, False
            elif restates and self._lower(index + 1) in ("a", "an"):
                index += 1
            elif link == "of" and (head in _RANKS or head.removesuffix("s") in _TRANSPARENT):
                if then == "the":
                    return
            elif not (link in _LINKS or is_modifier or (head in ("name", "term") and link in ("of", "for"))):
                return
            # "is a drug and works by ..." goes on with a verb, not with another phrase.
            is_verb = self.kind(index) in ("participle", "degree", "verb")
            is_verb |= self.word(index).endswith("s") and not head.endswith("s") and self.ends_phrase(index)
            if is_verb and link in _LINKS and not is_modifier:
                return

    def _noun_phrase(self, first: int) -> Phrase | None:
        """Return the noun phrase (modifiers and head) that starts at the word `first`, if there is one."""
        first += self.word(first) in ('"', "“")
        last, after_noun = None, False
        index = first
        while self.kind(index) in _CONTENT or (self.kind(index) == "verb" and self.kind(index + 1) == "function"):
            kind = self.kind(index)
            if after_noun and kind != "noun":
                # "antibody targeting CD20" ends here; "image processing software" does not.
                is_participle = kind == "participle" or self.word(index).endswith("ed")
                if is_participle and self.kind(index + 1) in ("noun", "adjective"):
                    return Phrase(first, self._run_end(index), sure=False)
                if is_participle or kind == "degree" or self._lower(index) in _POSTPOSED:
                    break
                if self.kind(index + 1) not in ("noun", "adjective"):
                    if kind == "name":
                        break
                    return Phrase(first, index, sure=self._lower(index + 1) not in ("to", "in", "for", "with", "than"))
            last, after_noun = index, kind == "noun" and not self._owns(index)
            index += 1
        while last is not None and last > first and self.kind(last) in ("participle", "degree"):
            if self.word(last).endswith("ing") and self.kind(last - 1) == "adjective":
                break
            last -= 1
        if last is None or self.kind(last) == "degree":
            return None
        following = self._lower(last + 1)
        # Nothing but a noun can close a phrase that "a" opens, whatever the tagger says: "a liquid that ...".
        closes = self._lower(first - 1) in ("a", "an") and self.kind(last) == "adjective"
        closes &= following not in _JOINS_MODIFIERS and (following == "." or self.kind(last + 1) != "punctuation")
        return Phrase(first, last, sure=following != "/" and (self.kind(last) == "noun" or closes))

    def _run_end(self, index: int) -> int:
        while self.kind(index + 1) in ("noun", "adjective"):
            index += 1
        return index

    def _phrase_start(self, index: int) -> int:
        while self.kind(index - 1) in _CONTENT:
            index -= 1
        return index

    def phrase_around(self, first: int, last: int) -> Phrase:
        start = self._phrase_start(first)
        return Phrase(start if self._lower(start - 1) in ("a", "an") else first, last)
