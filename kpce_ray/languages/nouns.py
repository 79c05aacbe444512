"""What a concept's words say: its singular, its head, and whether the head keeps its sense alone."""

from functools import lru_cache

import regex

from kpce_ray.languages.text import WORD, concept_key, is_chinese, is_empty_head

# How an English plural can end, and how its singular then does.
_ENDINGS = [
    pair.split(">")
    for pair in "s> es> zes> ies>y ves>f ves>fe es>is ices>ex ices>ix i>us i>o a>um a>on ata>a ae>a era>us ora>us "
    "aux>au men>man children>child oxen>ox eese>oose ice>ouse eet>oot eeth>ooth".split()
]
# The dictionary takes these for verbs.
_SINGULARS = {"leaves": "leaf", "thieves": "thief", "lives": "life", "halves": "half", "shelves": "shelf"}
_SINGULARS |= {"calves": "calf", "hooves": "hoof"}
_ALWAYS_PLURAL = frozenset("media opera agenda graffiti works arms goods glasses clothes remains sports".split())
_COMPLEMENT = regex.compile(r" (?:of|in|for|from|to|with|by|on|at) ")
_ACRONYM = regex.compile(r"(?=(?:\P{Lu}*\p{Lu}){2})[\p{Lu}\d.&-]+s?")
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
_CANCELLING_CHINESE = regex.compile(r"(?:假|伪|偽|仿|疑似|所谓|所謂|拟建|擬建|规划中|規劃中)的?$")
_DOUBTFUL_CHINESE = regex.compile(
    r"假|伪|偽|仿|疑似|所[谓謂]|[拟擬]建|[规規][划劃]中|[虚虛][构構拟擬]|玩具|人造|副$|前$"
)
# Each is a fixed term that is no kind of its last word.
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


@lru_cache(maxsize=2**16)
def singular(concept: str) -> str:
    """A concept with its English head in the singular: "bodies of water" gives "body of water"."""
    stop = found.start() if (found := _COMPLEMENT.search(concept)) else len(concept)
    if not (head := regex.search(r"(?r)[A-Za-z]+$", concept[:stop])) or not concept[:stop].isascii():
        return concept
    return concept[: head.start()] + _singular_word(head[0]) + concept[stop:]


def _singular_word(word: str) -> str:
    if is_acronym(word):
        return word.removesuffix("s")
    lower = word.lower()
    if lower in _ALWAYS_PLURAL or not lower.endswith(("s", "i", "a", "ae", "x", "en", "eese", "ice", "eet", "eeth")):
        return word
    import simplemma

    lemma = _SINGULARS.get(lower) or simplemma.lemmatize(lower, "en").lower()
    if not any(lower.endswith(many) and lemma == lower.removesuffix(many) + one for many, one in _ENDINGS):
        return word
    kept = next((place for place, (a, b) in enumerate(zip(lower, lemma, strict=False)) if a != b), len(lemma))
    return word[:kept] + lemma[kept:]


def is_acronym(name: str) -> bool:
    return bool(_ACRONYM.fullmatch(name.strip()))


@lru_cache(maxsize=2**16)
def lemma_key(concept: str) -> str:
    """`concept_key`, with irregular plurals folded too. Edge ids were released with the plain key, and keep it."""
    return concept_key(singular(concept))


@lru_cache(maxsize=2**16)
def name_key(name: str) -> str:
    """The form in which a concept and a class's name must agree. An acronym keeps its capitals: RAM is not *ram*."""
    return singular(name.strip()).replace(".", "") if is_acronym(name) else lemma_key(name)


def heads(concept: str) -> list[str]:
    """The ever shorter phrases of which a concept is a kind: "American novelist" gives "novelist".

    There are none behind a word that cancels its noun, as in "fake diamond", or within a term such as "sea lion".
    """
    if is_chinese(concept):
        shorter = [concept[cut:] for cut in range(1, len(concept)) if not _DOUBTFUL_CHINESE.search(concept[:cut])]
        return [head for head in shorter if not is_empty_head(head)]
    stop = found.start() if (found := _COMPLEMENT.search(concept)) else len(concept)
    starts = [word.start() for word in regex.finditer(r"[^\s_‐-]+", concept[:stop])]
    cuts = []
    for earlier, start in zip([0, *starts], starts, strict=False):
        dropped = concept[:start].lower()
        if _DOUBTFUL.intersection([*dropped.split(), *regex.split(r"[\s‐-]+", dropped)]):
            break
        if start and lemma_key(concept[earlier:stop]) in _IDIOMS:
            break
        cuts.append(start)
    shorter = [concept[cut:end] for end in (len(concept), stop) for cut in cuts]
    return [head for head in dict.fromkeys(shorter) if head != concept and not is_empty_head(head)]


MAY_CANCEL = rf"(?i)\b({'|'.join(sorted(_CANCELLING))})\b|{_CANCELLING_CHINESE.pattern}"
"""A quick pattern for DuckDB, which matches all the words that `is_cancelled` holds for."""


def is_cancelled(before: str) -> bool:
    """Whether the words before a concept, such as "is a fake", say that the entity is not one."""
    start = found.end() if (found := _MODIFIERS_END.search(before[-80:])) else 0
    modifiers = WORD.findall(before[-80:][start:].lower())
    return not _CANCELLING.isdisjoint(modifiers) or bool(_CANCELLING_CHINESE.search(before[-8:]))
