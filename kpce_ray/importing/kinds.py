"""Tells the pages that describe one thing from disambiguation pages, set indexes and lists."""

import re
from functools import lru_cache

DISAMBIGUATION, LIST, NOT_ARTICLE = "disambiguation page", "list", "not an article"

_LIST = re.compile(r"(Lists?|Outline|Glossary|Timeline) of |Liste (de|von)|.*(列表|一览|一覽)$")
_INDEX = re.compile(r"Index of .*\b(articles|topics|terms|lists|people|pages)\b")
_LIST_WORD = r"(lists?|listing|outline|glossary|timeline|overview|chronology|table)\b"
_LISTING = re.compile(r"(?i)\b(this|following|below|alphabetical)\b[^.]{0,40}\b(index|list)\b|\barticles related to\b")
_DEFINING = re.compile(
    rf"(?: \([^()]*\))?(?:[,:][^.]{{0,80}})? (?:is|was) (?:an?|the) (?!(?:[\w-]+ ){{0,3}}{_LIST_WORD})"
)
_AMBIGUOUS_TITLE = re.compile(r"\((disambiguation|Begriffsklärung|homonymie|desambiguación|значения|消歧[义義])\)$")
_AMBIGUOUS_LEAD = re.compile(
    r"(\b(may|can|also) (\w+ )?refers? to|\bmay mean|steht für|可以指|可能指)[:：]"
    r"|\b(ships|vessels|submarines|boats)\b[^.\n]{0,80}\bhave (been named|been called|borne the name)"
    r"|\bis (the|a) (common )?name (of|for|given to|shared by) (several|various|two|three)\b[^.\n]{0,80}:"
)
_TEMPLATE = re.compile(r"\{\{([^{}|]{2,60}+)[|}]")
_AMBIGUOUS = re.compile(
    r"dis(amb(ig(uation)?)?)?([ -]cleanup)?|dab|(hn|geo|number|school|road|mil-unit-|letter-numbercomb)dis(ambig)?"
    r"|(place name|human name|airport|school|species latin name|genus|call sign|mathematical) disambiguation"
    r"|set ?index( article)?|sia|molformindex|(plant|animal|fungus) common name"
    r"|(ship|mountain|lake|river|road|sport|storm|locomotive|chemistry|enzyme|molecular formula|\w+ set) ?index"
    r"|begriffsklärung|homonymie|desambiguación|disambigua|desambiguação|неоднозначность|многозначность|aimai"
    r"|消歧[义義][页頁]?"
)
# These only format a title, or point to another page.
_ALIKE = re.compile(
    r"(?!(italics?|r|redirect|about|other|see|for|main|needs?|talk|wikiproject) )(\w+ ){1,3}disambiguation"
)


def why_no_entity(title: str, lead: str, wikitext: str = "") -> str | None:
    if _AMBIGUOUS_TITLE.search(title) or _AMBIGUOUS_LEAD.search(lead[:300]) or "__DISAMBIG__" in wikitext:
        return DISAMBIGUATION
    if any(_AMBIGUOUS.fullmatch(name) for name in _templates(wikitext)):
        return DISAMBIGUATION
    return LIST if _is_list(title, lead) else None if lead else "no text"


def seems_ambiguous(wikitext: str) -> bool:
    """Whether a page has an unknown template that is named like those of disambiguation pages."""
    return "isambiguation" in wikitext and any(map(_ALIKE.fullmatch, _templates(wikitext)))


def _is_list(title: str, lead: str) -> bool:
    """A page with a list's title is a list, unless it says that the title names a thing, such as a novel."""
    if title.startswith("Index of "):
        return bool(not lead or _INDEX.match(title) or _LISTING.search(lead[:200]))
    if not _LIST.match(title):
        return False
    name, opening = title.partition(" (")[0], lead.removeprefix("The ")
    return not (opening.startswith(name) and _DEFINING.match(opening, len(name), len(name) + 300))


def _templates(wikitext: str) -> set[str]:
    return {*map(_plain, {*_TEMPLATE.findall(wikitext)})}


@lru_cache(maxsize=2**14)
def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").lower().split()).removeprefix("template:")
