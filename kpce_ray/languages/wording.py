"""Guesses from a sentence's wording whether its subject is one thing or a class of things."""

import re
from functools import lru_cache
from typing import Literal, TypeAlias

import regex

from kpce_ray.languages.declared import own_rules
from kpce_ray.languages.dictionary import is_word, lemma_of
from kpce_ray.languages.registry import language_for

Wording: TypeAlias = Literal["class", "person", "instance", "unclear"]

_QUALIFIER = re.compile(r" \([^()]*\)$")
_SUBJECT = re.compile(r"[^.(]{1,60}?(?= \(|,| (?:is|was|are|were) )")
_INDEFINITE = re.compile(r"(?:An?|Eine?|Una?|Une|Uma?) ")
_RANKS, _KINDS = {"species", "genus", "breed"}, {"type", "kind", "form", "class", "variety", "sort"}
_KIND_OF = re.compile(rf" (?:is|are) (?:an?|any) (?:[\w-]+ )?(?:subtype|{'|'.join(_KINDS)}) of ")
_LIFE_WORDS = "born", "died", "née", "geboren", "nacido", "nacida"
_LIFE = re.compile(rf"\b(?:{'|'.join(_LIFE_WORDS)})\b")
_LIFE_SPAN = re.compile(r"\d{4} ?[–—-][^()]{0,80}\d{4}[^()]{0,40}\) was ")
_BRACKETED = re.compile(r"\([^()]*\)")
_PLACE, _GERMAN_PLACE = regex.compile(r"\d{4}| \p{Lu}\p{Ll}| في "), regex.compile(r"\d{4}| war | i[mn] (?:\w+ )?\p{Lu}")
_PARTICULAR = re.compile(r" was |\b\d{4}\b| is (?:an?|the) (?:[\w-]+ ){1,5}(?:in|by) (?:the )?(?:[a-z]+ )?[A-Z]")


def wording_of(name: str | None, sentence: str, language: str | None = None) -> Wording:
    """Classify the subject by capitals and articles: a common noun names a class, and a proper name one thing."""
    name = _QUALIFIER.sub("", (name or "").strip())
    if not name and (subject := _SUBJECT.match(sentence)):
        name = subject[0].split(" ", 1)[-1] if subject[0].startswith(("The ", "A ", "An ")) else subject[0]
    if _is_a_kind(sentence) or _is_common(name, sentence):
        return "class"
    if _tells_a_life(sentence):
        return "person"
    if code := own_rules(language):
        return "unclear" if name and _may_be_common_in(code, name, sentence) else "instance"
    may_be_common = name[:1].isupper() and name[1:].islower()  # The first word of a name has a capital in any case.
    if may_be_common and _is_common_noun(name.split()[-1].lower()) and not _PARTICULAR.search(sentence):
        return "unclear"
    if " are " in sentence and not sentence.startswith("The "):
        return "unclear"
    return "instance"


def _may_be_common_in(language: str, name: str, sentence: str) -> bool:
    """Whether the dictionary has the name's head as a common noun, and the sentence gives no year or place."""
    rules, is_german = language_for(language), language == "de"
    head, after = name[slice(*rules.syntax.head_of(name))], _BRACKETED.sub("", sentence).partition(name[1:] or name)[2]
    has_dictionary, is_cased = rules.syntax.declines or rules.syntax.plurals, head.lower() != head.upper()
    if not has_dictionary or " " in head or (_GERMAN_PLACE if is_german else _PLACE).search(after):
        return False
    if not is_cased:
        return name.startswith("ال")  # Arabic gives a common noun its article.
    if is_german:
        return is_word(head, language)
    return name[1:].islower() and is_word(head.lower(), language) and (lemma_of(head.lower(), language) or "").islower()


def _is_a_kind(sentence: str) -> bool:
    """Here and below, plain searches come first because they are ten times as fast as a pattern."""
    if not sentence.isascii() and re.search("是指?一[种種类類]", sentence):
        return True
    before = {part.rpartition(" ")[2].removeprefix("sub") for part in sentence.split(" of ")[:-1]}
    return not before.isdisjoint(_RANKS) or (not before.isdisjoint(_KINDS) and bool(_KIND_OF.search(sentence)))


def _tells_a_life(sentence: str) -> bool:
    if sentence.startswith(("He ", "She ")) or (") was " in sentence and _LIFE_SPAN.search(sentence)):
        return True
    return any(map(sentence.__contains__, _LIFE_WORDS)) and bool(_LIFE.search(sentence))


def _is_common(name: str, sentence: str) -> bool:
    first, _, rest = name.partition(" ")
    if first.islower() and first.replace("-", "").isalpha() and first not in ("the", "a", "an"):
        return True
    if (article := _INDEFINITE.match(sentence)) and not _INDEFINITE.match(name):
        return sentence[article.end() :].lower().startswith(first.lower())
    if not (first[1:] + rest).islower():
        return False
    _, found, after = sentence.partition(f" {name.lower()}")
    return bool(found) and not after.removeprefix("es").removeprefix("s")[:1].isalnum()


@lru_cache(maxsize=2**14)
def _is_common_noun(word: str) -> bool:
    import simplemma

    return simplemma.is_known(word, "en") and simplemma.lemmatize(word, "en").islower()
