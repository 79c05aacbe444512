"""Support for English."""

import re
from functools import lru_cache
from string import ascii_letters

import regex

from kpce_ray.languages.grammar import Grammar
from kpce_ray.languages.language import Language
from kpce_ray.languages.text import WORD, concept_key, is_acronym

# Pairs of a plural ending and the singular ending that replaces it.
_ENDINGS = [
    pair.split(">")
    for pair in "s> es> zes> ies>y ves>f ves>fe es>is ices>ex ices>ix i>us i>o a>um a>on ata>a ae>a era>us ora>us "
    "aux>au men>man children>child oxen>ox eese>oose ice>ouse eet>oot eeth>ooth".split()
]
# The dictionary takes these for verbs.
_SINGULARS = {"leaves": "leaf", "thieves": "thief", "lives": "life", "halves": "half", "shelves": "shelf"}
_SINGULARS |= {"calves": "calf", "hooves": "hoof"}
_ALWAYS_PLURAL = frozenset("media opera agenda graffiti works arms goods glasses clothes remains sports".split())
_PLURAL_ENDINGS = "s", "i", "a", "ae", "x", "en", "eese", "ice", "eet", "eeth"
_WORD = re.compile(r"[^\s_‐-]+")
_COMPLEMENT = re.compile(r" (?:of|in|for|from|to|with|by|on|at) ")
_CANCELLING = frozenset(
    "fake false faux mock pseudo bogus sham counterfeit forged imitation simulated ersatz alleged supposed purported "
    "reputed rumoured rumored suspected putative accused so-called self-proclaimed self-styled would-be wannabe "
    "aspiring proposed planned projected prospective potential possible future cancelled canceled unbuilt "
    "unrealised unrealized never-built hypothetical hypothesized hypothesised nonexistent non-existent imaginary "
    "phantom non".split()
)
_DOUBTFUL = _CANCELLING | frozenset(
    "fictional fictitious mythical mythological legendary former ex toy model replica artificial synthetic virtual "
    "honorary quasi semi anti vice deputy ghost failed".split()
)
_MODIFIERS_END = regex.compile(r"(?i)(?r)\b(?:an?|the|and|or|of|for|in|on|by|to|as|with|is|was|are|were)\s|[,;:.(]\s*")
# Fixed terms that are not a kind of their last word: a sea lion is not a lion.
_IDIOMS = frozenset(
    map(
        concept_key,
        "sea lion,sea cow,sea horse,sea cucumber,sea lily,sea urchin,red panda,guinea pig,prairie dog,flying fox,"
        "mountain lion,mountain goat,hot dog,soap opera,space opera,horse opera,search engine,game engine,"
        "governing body,think tank,record label,shooting star,film star,movie star,pop star,rock star,computer virus,"
        "computer worm,computer mouse,trojan horse,teddy bear,black hole,asteroid belt,mountain range,fashion house,"
        "publishing house,political party,hedge fund,slime mold,peanut butter,coconut milk,dry ice".split(","),
    )
)
_IDIOM_HEADS = tuple(idiom.split()[-1] for idiom in _IDIOMS)


class English(Language):
    def grammar(self, text: str, subject: str) -> Grammar:
        from kpce_ray.languages.english_grammar import EnglishGrammar

        return EnglishGrammar(text, subject)

    def singular(self, concept: str) -> str:
        """Make the head noun singular: "bodies of water" gives "body of water"."""
        phrase = concept[: _head_end(concept)]
        if not phrase.isascii() or not phrase.lower().endswith(_PLURAL_ENDINGS):
            return concept
        start = len(phrase.rstrip(ascii_letters))
        return concept[:start] + _singular_word(phrase[start:]) + concept[len(phrase) :]

    def heads(self, concept: str) -> list[str]:
        """Drop modifiers one by one, stopping at a word such as "fake" or a fixed term such as "sea lion"."""
        stop, cuts = _head_end(concept), []
        starts = [word.start() for word in _WORD.finditer(concept[:stop])]
        may_be_idiom = concept_key(self.singular(concept[:stop])).endswith(_IDIOM_HEADS)
        for earlier, start in zip([0, *starts], starts, strict=False):
            dropped = concept[:start].lower()
            if _DOUBTFUL.intersection([*dropped.split(), *dropped.replace("‐", " ").replace("-", " ").split()]):
                break
            if start and may_be_idiom and concept_key(self.singular(concept[earlier:stop])) in _IDIOMS:
                break
            cuts.append(start)
        return [concept[cut:end] for end in (len(concept), stop) for cut in cuts]

    def cancelling(self) -> str:
        return "|".join(sorted(_CANCELLING))

    def cancels(self, before: str, after: str) -> bool:
        start = found.end() if (found := _MODIFIERS_END.search(before)) else 0
        return not _CANCELLING.isdisjoint(WORD.findall(before[start:].lower()))


def _head_end(concept: str) -> int:
    return found.start() if (found := _COMPLEMENT.search(concept)) else len(concept)


@lru_cache(maxsize=2**16)
def _singular_word(word: str) -> str:
    if is_acronym(word):
        return word.removesuffix("s")
    lower = word.lower()
    if lower in _ALWAYS_PLURAL or not lower.endswith(_PLURAL_ENDINGS):
        return word
    import simplemma

    lemma = _SINGULARS.get(lower) or simplemma.lemmatize(lower, "en").lower()
    if not any(lower.endswith(many) and lemma == lower.removesuffix(many) + one for many, one in _ENDINGS):
        return word
    kept = next((place for place, (a, b) in enumerate(zip(lower, lemma, strict=False)) if a != b), len(lemma))
    return word[:kept] + lemma[kept:]
