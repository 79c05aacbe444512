"""Distant labels: where an abstract states its entity's concepts."""

import random
from collections import defaultdict
from dataclasses import dataclass, field, replace

from kpce_ray.config import LabelSettings
from kpce_ray.data.chinese import Chinese
from kpce_ray.data.english import English, is_english
from kpce_ray.data.phrases import Grammar, Phrase, Word
from kpce_ray.records import DEFAULT_MAX_CHARS, Entity, Span
from kpce_ray.text import WORD, concept_key, is_chinese, subject

_MAX_CONCEPT_WORDS = 12


@dataclass(frozen=True)
class Labelled:
    """An abstract with its labels.

    No concept ends inside an `unsure` range as far as we know, but it is not taught as a negative.
    `heads` are the patterns' head nouns, and `counts` says what became of each known concept.
    """

    id: str
    subject: str
    text: str
    concepts: list[str]
    spans: list[Span]
    unsure: list[Span] = field(default_factory=list)
    heads: list[str] = field(default_factory=list)
    counts: dict[str, int] = field(default_factory=dict)


def parse(text: str, about: str) -> Grammar:
    """Read text by the grammar of its language."""
    if is_chinese(text):
        return Chinese(text, about)
    if is_english(text):
        return English(text, about)
    return Grammar(text, about, [Word(match[0], *match.span()) for match in WORD.finditer(text)])


def hearst_concepts(abstract: str, name: str | None = None) -> list[Span]:
    """The baseline: the phrases that patterns alone find, with the concepts nested in them."""
    grammar = parse(abstract, subject(name, abstract))
    return sorted({span for phrase in grammar.definitions() if phrase.sure for span in _nested(grammar, phrase)})


def label(entity: Entity, settings: LabelSettings, seed: int = 0) -> Labelled:
    """Label an entity's abstract from its known concepts and from patterns."""
    text = (entity.abstract or "")[:DEFAULT_MAX_CHARS]
    grammar = parse(text, subject(entity.name, text))
    definitions = list(grammar.definitions())
    stated = [phrase for phrase in definitions if phrase.sure] if settings.patterns else []
    spans = {span for phrase in stated for span in _nested(grammar, phrase)}
    unsure = [grammar.span(phrase.first, phrase.last) for phrase in definitions if not phrase.sure]
    counts: dict[str, int] = defaultdict(int, pattern_phrases=len(stated))

    defined = {index for phrase in definitions for index in range(phrase.first, phrase.last + 1)}
    for found in _occurrences(grammar, entity.concepts).values():
        best, outcome = _choose(grammar, found, defined)
        counts[outcome] += 1
        unsure += [grammar.span(p.last, p.last) for p in found if p != best and grammar.ends_phrase(p.last)]
        if best:
            spans.add(grammar.span(best.first, best.last))
            if settings.patterns and (best.last in defined or grammar.is_predicated(best.last)):
                spans.update(_nested(grammar, grammar.phrase_around(best.first, best.last)))

    heads = [grammar.word(phrase.last).lower() for phrase in stated]
    labelled = Labelled(
        entity.id, grammar.subject, text, list(entity.concepts), sorted(spans), unsure, heads, dict(counts)
    )
    if settings.per_entity == "one" and spans:
        return replace(labelled, spans=[random.Random(f"{seed}:{entity.id}").choice(labelled.spans)])
    return labelled


def _nested(grammar: Grammar, phrase: Phrase) -> list[Span]:
    starts = grammar.narrower_starts(phrase)
    if grammar.is_empty(phrase.last):
        return []
    return [grammar.span(start, phrase.last) for start in starts]


def _occurrences(grammar: Grammar, concepts: tuple[str, ...]) -> dict[str, list[Phrase]]:
    """Every place where each concept stands as whole words."""
    found: dict[str, list[Phrase]] = {concept_key(concept).replace(" ", ""): [] for concept in concepts}
    keys = [concept_key(word.text).replace(" ", "") for word in grammar.words] if found else []
    for last in range(len(keys)):
        joined = ""
        for first in range(last, max(last - _MAX_CONCEPT_WORDS, -1), -1):
            joined = keys[first] + joined
            if joined in found and keys[first] and keys[last]:
                found[joined].append(Phrase(first, last))
    return found


def _choose(grammar: Grammar, found: list[Phrase], defined: set[int]) -> tuple[Phrase | None, str]:
    """The occurrence that best reads as a statement about the entity, or why there is none."""
    if not found:
        return None, "concepts_not_in_text"
    if found[0].first == found[0].last and grammar.is_empty(found[0].last):
        return None, "concepts_too_vague"
    heads = [phrase for phrase in found if grammar.ends_phrase(phrase.last)]
    if not heads:
        return None, "concepts_only_as_modifier"

    def rank(phrase: Phrase) -> tuple[bool, bool, bool]:
        start, end = grammar.span(phrase.first, phrase.last)
        in_name = end <= len(grammar.subject) and grammar.text[start:end] in grammar.subject
        return phrase.last in defined, not in_name, grammar.is_predicated(phrase.last)

    return max(heads, key=rank), "concepts_found"
