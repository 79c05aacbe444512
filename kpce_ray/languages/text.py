"""Words, sentences and subjects, found without any model's vocabulary."""

import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import regex

from kpce_ray.languages.codes import JAPANESE
from kpce_ray.languages.declared import SYNTAX, own_rules
from kpce_ray.records import Span

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTERS = rf"[\w--[{_UNSPACED}]]+"
_JOINER = r"[-‐‑'’&]|\.(?=[\p{Ll}\d])|(?<=\b\p{Lu})\."

WORD = regex.compile(rf"(?:{_LETTERS}|[{_UNSPACED}]\p{{M}}*)(?:(?:{_JOINER}){_LETTERS})*[+#]*", regex.V1)
"""A word, such as `singer-songwriter`, `R&B` or `C++`. In scripts without spaces, one character."""

# An elided article, as in "l'écrivain", is no part of its noun. Korean writes particles on to a noun with no space.
_ELIDING = regex.compile(WORD.pattern.replace("[-‐‑'’&]", "[-‐‑&]"), regex.V1)
_WORDS = dict.fromkeys(["ca", "co", "fr", "fur", "it", "mt", "oc", "rm", "wa"], _ELIDING)
_WORDS["ko"] = regex.compile(WORD.pattern.replace(_UNSPACED, _UNSPACED + r"\p{Hangul}"), regex.V1)

RUN = regex.compile(rf"{_LETTERS}|[{_UNSPACED}]\p{{M}}*", regex.V1)
"""An unbroken run of letters and digits. In scripts without spaces, one character."""

_HAN = regex.compile(r"\p{Han}")
# These lead into what follows, so no sentence ends with one.
_LEADING = r"\b(?:Dr|Mr|Mrs|Ms|Prof|vs?|lit|ca|cf|viz|aka|a\.k\.a|e\.g|i\.e|feat|ft|incl|esp|approx|abbr|transl?)"
_SHORTENED = """Adm Brig Capt Cdre Col Comdr Cmdre Det Ens Gen Insp Lieut Maj Supt Amb Asst Atty Gov Hon Pres Rep Sec
    Sen Treas Rev Revd Ven Msgr Mons Bro Messrs Mme Mlle Esq Ing Dipl Mag Adv Engr Ste Sta Sto Ave Hwy Brgy Apt Co Cos
    Cie Corp Inc Pty Pte Bros Assn Assoc Dept Div Govt Inst Intl Natl Univ Acad Soc Coll Hosp Regt No Nos Op Vol Vols
    Fig Ed Eds Jan Feb Aug Sep Sept Oct Nov Dec Calif Fla Conn Geo Chas Thos Jas Jos Benj Robt Edw
    al ed eds est fl var subsp ssp syn pl pron orig rev ret vol op no"""
# One letter, a capitalised word with no vowel such as "Sgt" or "Blvd", or a word of the list.
_ABBREVIATION = rf"\b(?:\p{{L}}|[B-DF-HJ-NP-TV-Z][b-df-hj-np-tv-xz]{{1,4}}|{'|'.join(_SHORTENED.split())})"
_OPENS_SENTENCE = r"\s+(?:(?:It|Its|He|His|She|Her|They|Their|This|These|There|In)\s[\p{Ll}\d]|The\s)"
# A text's opening name, as in "Amer. Fed. Bank is", and a remark in brackets may hold any abbreviation.
_IN_NAME = r"(?<=^\s?(?:[\p{Lu}\d&]\S{0,20}\s){0,5}\p{Lu}\p{Ll}{0,4}\.)(?!\s+(?:It|She|They|The|This|An?)\s)"
_IN_BRACKETS = r"(?=[^()\n]{0,120}\))(?<=\([^()\n]{0,120})"
_IS_STOP = rf"(?<!{_LEADING}\.)(?:(?<!{_ABBREVIATION}\.)|(?={_OPENS_SENTENCE}))(?!{_IN_NAME})(?!(?!\)){_IN_BRACKETS})"
_SENTENCE_END = regex.compile(
    rf"[。！？][”’」）]?\s*|\.(?=[\"”’)]?\s+[\"“‘(]?[\p{{Lu}}\p{{Lo}}]){_IS_STOP}[\"”’)]?\s+"
    rf"|\.(?<=\p{{Ll}}{{3}}\.)(?=\p{{Lu}}\p{{Ll}}){_IS_STOP}|\n\s*\n\s*"
)
_SHORTENED_IN = {"de": "dt|engl|frz|lat|ehem|sog|geb|gest", "fr": "av|apr", "ru": "им|ул|св|англ|лат|нем|фр"}
_ORDINALS_WITH_A_STOP = frozenset("cs da de et fi hr hu is lv nb nn no sk sl sr tr".split())
_OWN_RULES = None, "en", "zh"
_SUBJECT_END = regex.compile(r"\s(?:is|was|are|were|refers?|or|also)\s|[,;(（，。；：是为為]|位于|位於")
_ACRONYM = regex.compile(r"(?=(?:\P{Lu}*\p{Lu}){2})[\p{Lu}\d.&-]+s?")
_WORD_GAP = regex.compile(r"[\s_‐-]+")
_MAX_SUBJECT_CHARS = 200
_MAX_REMEMBERED_CHARS = 5000
_EMPTY_HEADS = frozenset(
    "type kind form sort variety class subtype subclass example piece category subcategory set name part member one "
    "number use thing range result home case "
    "种 種 一种 一種 类型 類型 名称 名稱 部分 一部分 简称 簡稱 统称 統稱 总称 人".split()
)


def word_pattern(language: str | None) -> Any:
    """The pattern of the pieces of a language's text that a concept cannot cut."""
    return _WORDS.get(language or "", WORD)


def sentences(text: str, language: str | None = None) -> list[Span]:
    """Split text into sentences that together cover all of it.

    English and Chinese, and text of no given language, go by our own rules, on which stored models' results depend.
    """
    return [*(_remembered if len(text) <= _MAX_REMEMBERED_CHARS else _sentences)(text, language)]


def _sentences(text: str, language: str | None) -> list[Span]:
    if language in _OWN_RULES:
        ends = [match.end() for match in _SENTENCE_END.finditer(text)]
    else:
        import sentencex

        ends = [it["start_index"] for it in sentencex.get_sentence_boundaries(language, text) if it["text"].strip()][1:]
        ends = [end for end in ends if not _stops_short(language).match(text, end)]
    return list(pairwise(sorted({0, len(text), *ends})))


_remembered = lru_cache(maxsize=2**10)(_sentences)  # Several steps of one batch ask for the same abstract's.


@lru_cache(maxsize=2**10)
def _stops_short(language: str) -> Any:
    """A pattern of the places after a full stop at which only an abbreviation or an ordinal number has ended."""
    words = [r"(?<!\d )\p{LC}", *filter(None, [_SHORTENED_IN.get(language)])]  # A letter after a number is a unit.
    words += [r"\d\d?|[IVX]{2,5}"] * (language in _ORDINALS_WITH_A_STOP)
    return regex.compile(rf"(?<=\.)(?=-?\p{{LC}})|(?<=\. )(?=\p{{Ll}})|(?<=\b(?:{'|'.join(words)})\. )")


def sentence_end(text: str, offset: int, language: str | None = None) -> int:
    """Return the offset of the first sentence end at or after `offset`."""
    if language not in _OWN_RULES:
        return next((end for _, end in sentences(text, language) if end > offset), len(text))
    match = _SENTENCE_END.search(text, offset)
    return match.end() if match else len(text)


def subject(name: str | None, abstract: str) -> str:
    """What the abstract is about: the entity's name or, without one, the opening words."""
    if name and name.strip():
        return name.strip()[:_MAX_SUBJECT_CHARS]
    return _SUBJECT_END.split(abstract.lstrip()[:_MAX_SUBJECT_CHARS], maxsplit=1)[0].strip()


def is_chinese(text: str) -> bool:
    """Whether Han characters make up most of the words."""
    opening = text[:1000]
    return not opening.isascii() and 2 * len(_HAN.findall(opening)) > len(WORD.findall(opening))


def is_empty_head(word: str) -> bool:
    """Whether a word, such as "type", says nothing of an entity when it stands alone."""
    return word.lower() in _EMPTY_HEADS or word.lower().removesuffix("s") in _EMPTY_HEADS


@lru_cache(maxsize=2**16)
def concept_key(concept: str) -> str:
    """Return a key that is equal for all spellings of one concept: case, hyphens and plurals are folded."""
    if concept.isascii() and concept.isalnum():
        return _singular(concept.lower())
    folded = unicodedata.normalize("NFKC", concept).casefold().replace("’", "'").rstrip(". ")
    is_plain = folded.isascii() and folded.isprintable()  # Most are, and splitting those needs no pattern.
    words = folded.replace("_", " ").replace("-", " ").split() if is_plain else filter(None, _WORD_GAP.split(folded))
    return " ".join(map(_singular, words))


def _singular(word: str) -> str:
    """Map a regular plural and its singular to one stem, which need not be a word."""
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    if word.endswith("ie"):
        return word[:-2] + "y"
    return word[:-1] if word.endswith(("sse", "xe", "che", "she", "use", "oe")) else word


def is_unicode(text: str) -> bool:
    """Whether text has no lone surrogate."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return True


def printable(text: str) -> str:
    """Show control characters as escapes, so that users' text cannot drive a terminal or break a drawing."""
    return regex.sub(r"[\p{Cc}\p{Bidi_Control}\ufffe\uffff]", lambda match: ascii(match[0])[1:-1], text)


def is_acronym(name: str) -> bool:
    return not name[1:].islower() and bool(_ACRONYM.fullmatch(name.strip()))


def generalisations(concept: str, language: str | None = None) -> Iterable[str]:
    """A concept's key, then the keys of ever broader concepts: "rock band", then "band"."""
    key = concept_key(concept)
    yield key
    if (code := own_rules(language)) and code != JAPANESE:
        yield from map(concept_key, SYNTAX[code].broader(concept) if code in SYNTAX else ())
    elif code or is_chinese(key):
        yield from (key[start:] for start in range(1, len(key)))
    else:
        words: Sequence[str] = key.partition(" of ")[0].split()
        yield from (" ".join(words[start:]) for start in range(len(words)))
