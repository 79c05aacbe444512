"""Tells the pages that describe one thing from disambiguation pages, set indexes and lists."""

import re
from functools import lru_cache
from typing import NamedTuple

from kpce_ray.languages.codes import CHINESE, ENGLISH
from kpce_ray.tables.dumps.wikis import Words, words_of

DISAMBIGUATION, LIST, NOT_ARTICLE = "disambiguation page", "list", "not an article"

_LIST = re.compile(
    r"(Lists?|Outline|Glossary|Timeline) of |Liste (de|von)|Lijst van |Lista över |.*(列表|一览|一覽|一覧|목록)$"
)
_INDEX = re.compile(r"Index of .*\b(articles|topics|terms|lists|people|pages)\b")
_LIST_WORD = r"(lists?|listing|outline|glossary|timeline|overview|chronology|table)\b"
_LISTING = re.compile(r"(?i)\b(this|following|below|alphabetical)\b[^.]{0,40}\b(index|list)\b|\barticles related to\b")
_DEFINING = re.compile(
    rf"(?: \([^()]*\))?(?:[,:][^.]{{0,80}})? (?:is|was) (?:an?|the) (?!(?:[\w-]+ ){{0,3}}{_LIST_WORD})"
)
_NAMESAKES = re.compile(
    r"([^.\n]|(?<=\b[A-Z])\.){0,60}\b(ships|vessels|submarines|boats)\b[^.\n]{0,80}"
    r"\bhave (been named|been called|borne the name)(?! (after|for|in honou?r)\b)"
)
_BEFORE_COLON = (
    r"\b(may|can|also) (\w+ )?refers? to|\bmay mean"
    r"|\bis (the|a) (common )?name (of|for|given to|shared by) (several|various|two|three)\b[^.\n]{0,80}"
)
_STOP = re.compile(r"\.\s|。")
_TEMPLATE = re.compile(r"\{\{([^{}|]{2,60}+)[|}]")
_AMBIGUOUS_TEMPLATE = (
    r"dis(amb(ig(uation)?)?)?([ -]cleanup)?|dab|(hn|geo|number|school|road|mil-unit-|letter-numbercomb)dis(ambig)?"
    r"|(place name|human name|airport|school|species latin name|genus|call sign|mathematical) disambiguation"
    r"|set ?index( article)?|sia|molformindex|(plant|animal|fungus) common name"
    r"|(ship|mountain|lake|river|road|sport|storm|locomotive|chemistry|enzyme|molecular formula|\w+ set) ?index"
)
# These only format a title, or point to another page.
_ALIKE = re.compile(
    r"(?!(italics?|r|redirect|about|other|see|for|main|needs?|talk|wikiproject) )(\w+ ){1,3}disambiguation"
)


class _Signs(NamedTuple):
    redirect: re.Pattern[str]
    title: re.Pattern[str]
    lead: re.Pattern[str]
    template: re.Pattern[str]


@lru_cache(maxsize=2**10)
def _signs(language: str) -> _Signs:
    """The English and Chinese signs of redirects and disambiguation pages, together with a wiki's own."""
    own = words_of(language)
    both = Words(*("|".join(filter(None, dict.fromkeys(it))) for it in zip(own, words_of(CHINESE), strict=True)))
    redirect, title, lead, template = both.redirect, both.ambiguous_title, both.ambiguous_lead, both.ambiguous_template
    return _Signs(
        re.compile(rf"(?i)\s*+[#＃](redirect|({redirect})\s*+:?\s*+\[\[)"),
        re.compile(rf"(?i)\((disambiguation|{title})\)$"),
        re.compile(rf"({_BEFORE_COLON}|(?i:{lead}) ?)[:：]"),
        re.compile(rf"({own.template}:)?({_AMBIGUOUS_TEMPLATE}|{template})"),
    )


def is_redirect(wikitext: str, language: str) -> bool:
    return bool(_signs(language).redirect.match(wikitext))


def why_no_entity(title: str, lead: str, wikitext: str = "", language: str = ENGLISH) -> str | None:
    signs = _signs(language)
    is_first_sentence = (wording := _wording(lead, language)) and not _STOP.search(lead, 0, wording.start())
    if signs.title.search(title) or is_first_sentence or "__DISAMBIG__" in wikitext:
        return DISAMBIGUATION
    if any(map(signs.template.fullmatch, _templates(wikitext))):
        return DISAMBIGUATION
    return LIST if _is_list(title, lead) else None if lead else "no text"


def seems_ambiguous(lead: str, wikitext: str = "", language: str = ENGLISH) -> bool:
    """Whether a page has a weaker sign of a disambiguation page: later wording, or a template that is named alike."""
    has_template = "isambiguation" in wikitext and any(map(_ALIKE.fullmatch, _templates(wikitext)))
    return has_template or bool(_wording(lead, language))


def _wording(lead: str, language: str) -> re.Match[str] | None:
    """The first words of a lead that announce several meanings. Most leads have no colon, and need no search."""
    has_colon = ":" in (opening := lead[:300]) or "：" in opening
    return _NAMESAKES.match(opening) or (_signs(language).lead.search(opening) if has_colon else None)


def _is_list(title: str, lead: str) -> bool:
    """A page with a list's title is a list, unless it says that the title names a thing, such as a novel."""
    if (is_index := title.startswith("Index of ")) and (not lead or _INDEX.match(title)):
        return True
    seems_list = bool(_LISTING.search(lead[:200]) if is_index else _LIST.match(title))
    name, opening = title.partition(" (")[0], lead.removeprefix("The ")
    return seems_list and not (opening.startswith(name) and _DEFINING.match(opening, len(name), len(name) + 300))


def _templates(wikitext: str) -> set[str]:
    return {*map(_plain, {*_TEMPLATE.findall(wikitext)})}


@lru_cache(maxsize=2**14)
def _plain(name: str) -> str:
    return " ".join(name.replace("_", " ").lower().split()).removeprefix("template:")
