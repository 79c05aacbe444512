"""Distant supervision: labels the places where an abstract states its entity's concepts, with no human help."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from kpce_ray.config import LabelSettings
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.languages.detection import language_of
from kpce_ray.languages.grammar import Grammar, Phrase
from kpce_ray.languages.registry import language_for
from kpce_ray.languages.text import concept_key, sentence_end, subject
from kpce_ray.records import Entity, Span

_MAX_CONCEPT_WORDS = 12
_MAX_PATTERN_WORDS = 4
_IN_PASSING = 0.25


@dataclass(frozen=True)
class DistantLabeller:
    """Labels abstracts from the graph's known concepts and from Hearst patterns, such as "X is a Y".

    If `is_covered` by a seed or a teacher, it marks only the known concepts and nothing as wrong.
    """

    settings: LabelSettings
    seed: int = 0
    is_covered: bool = False

    def label(self, entities: Sequence[Entity]) -> list[Labelled]:
        return [label_known(it) if self.is_covered else label(it, self.settings, self.seed) for it in entities]

    def insists_on(self, entity: Entity) -> bool:
        return False


def parse(text: str, about: str, language: str | None = None) -> Grammar:
    return language_for(language or language_of(text)).grammar(text, about)


def _parsed(entity: Entity) -> tuple[Grammar, Labelled]:
    """An entity's grammar, and its abstract with no labels yet."""
    blank = Labelled.blank(entity)
    language = blank.language or language_of(blank.text)
    return parse(blank.text, blank.subject, language), replace(blank, language=language)


def hearst_concepts(abstract: str, name: str | None = None) -> list[Span]:
    """Return the phrases that patterns alone find, and the concepts nested in them. This is the baseline system."""
    grammar = parse(abstract, subject(name, abstract))
    return sorted({span for phrase in grammar.definitions() if phrase.sure for span in _nested(grammar, phrase)})


def label(entity: Entity, settings: LabelSettings, seed: int = 0) -> Labelled:
    """Label an entity's abstract from its known concepts and from patterns."""
    grammar, blank = _parsed(entity)
    definitions, patterns = list(grammar.definitions()), settings.patterns is not False
    sure = [phrase for phrase in definitions if patterns and phrase.sure]
    stated = [(phrase, nested) for phrase in sure if (nested := _nested(grammar, phrase))]
    doubtful = [phrase for phrase in [*definitions, *map(grammar.completed, definitions)] if phrase and not phrase.sure]
    unsure = [grammar.span(phrase.first, phrase.last) for phrase in doubtful]
    counts: dict[str, int] = defaultdict(int, pattern_phrases=len(stated))

    spans, weak = {span for _, nested in stated for span in nested}, set[Span]()
    defined = defined_words(definitions)
    for found in _occurrences(grammar, entity.concepts).values():
        best, outcome = _choose(grammar, found, defined)
        counts[outcome] += 1
        unsure += [grammar.span(p.last, p.last) for p in found if p != best and grammar.ends_phrase(p.last)]
        if best and patterns and (best.last in defined or grammar.is_predicated(best.last)):
            spans.add(grammar.span(best.first, best.last))
            spans.update(_nested(grammar, grammar.phrase_around(best.first, best.last)))
        elif best:  # A passing mention is often about something else, so it is weak if a pattern found a concept.
            (weak if stated else spans).add(grammar.span(best.first, best.last))
    strong_ends = {end for _, end in spans}
    spans |= {span for span in weak if span[1] in strong_ends}
    if settings.per_entity == "one" and spans:
        spans, weak = {random.Random(f"{seed}:{entity.id}").choice(sorted(spans))}, set()

    heads = [grammar.word(phrase.last).lower() for phrase, _ in stated if not grammar.is_empty(phrase.last)]
    rated = dict.fromkeys(sorted(weak - spans), _IN_PASSING)
    return replace(blank, spans=sorted(spans), rated=rated, unsure=unsure, heads=heads, counts=dict(counts))


def label_known(entity: Entity) -> Labelled:
    """Mark the known concepts in a definition or, failing any, in the first sentence. The rest is left unchecked."""
    grammar, blank = _parsed(entity)
    definitions, spans, counts = list(grammar.definitions()), [], Counter[str]()
    defined, first_end = defined_words(definitions), sentence_end(blank.text, 0, blank.language)
    for found in _occurrences(grammar, entity.concepts).values():
        best, outcome = _choose(grammar, found, defined)
        if best and type(grammar) is Grammar and entity.name and _is_in_name(grammar, best):
            outcome = "concepts_in_passing"
        elif best and (best.last in defined if defined else grammar.words[best.last].end <= first_end):
            spans.append(grammar.span(best.first, best.last))
        elif best:
            outcome = "concepts_in_passing"
        counts[outcome] += 1
    heads = [grammar.word(it.last).lower() for it in definitions if it.sure and not grammar.is_empty(it.last)]
    return replace(blank, spans=sorted(spans), checked=0, heads=heads, counts=dict(counts))


def places_of(entity: Labelled, concepts: list[str]) -> list[list[Span]]:
    """Return, for each of the concepts, the spans where it occurs as whole words, the most like a definition first."""
    if not concepts:
        return []
    grammar = parse(entity.text, entity.subject, entity.language)
    rank = partial(_rank, grammar, defined_words(grammar.definitions()))
    found = (sorted(phrases, key=rank, reverse=True) for phrases in _occurrences(grammar, tuple(concepts)).values())
    return [[grammar.span(phrase.first, phrase.last) for phrase in phrases] for phrases in found]


def defined_words(definitions: Iterable[Phrase]) -> set[int]:
    return {index for phrase in definitions for index in range(phrase.first, phrase.last + 1)}


def _nested(grammar: Grammar, phrase: Phrase) -> list[Span]:
    """Return a phrase's concepts: its head, the head with near modifiers or a complement, and the whole if short."""
    starts = grammar.narrower_starts(phrase)
    whole = [start for start in starts[-1:] if phrase.last - start < _MAX_PATTERN_WORDS]
    spans = [grammar.span(start, phrase.last) for start in {*starts[: grammar.nesting], *whole}]
    longer = grammar.completed(phrase)
    if longer and longer.sure and longer.last - longer.first <= _MAX_PATTERN_WORDS:
        spans.append(grammar.span(longer.first, longer.last))
    return spans


def _occurrences(grammar: Grammar, concepts: tuple[str, ...]) -> dict[str, list[Phrase]]:
    """Return every place where each concept occurs as whole words."""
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
    """Return the occurrence that best reads as a statement about the entity, if any, and the outcome's name."""
    if not found:
        return None, "concepts_not_in_text"
    if found[0].first == found[0].last and grammar.is_empty(found[0].last):
        return None, "concepts_too_vague"
    heads = [phrase for phrase in found if grammar.ends_phrase(phrase.last)]
    if not heads:
        return None, "concepts_only_as_modifier"
    return max(heads, key=partial(_rank, grammar, defined)), "concepts_found"


def _rank(grammar: Grammar, defined: set[int], phrase: Phrase) -> tuple[bool, bool, bool]:
    return phrase.last in defined, not _is_in_name(grammar, phrase), grammar.is_predicated(phrase.last)


def _is_in_name(grammar: Grammar, phrase: Phrase) -> bool:
    """Whether a phrase is part of the name that opens the abstract, perhaps after an article."""
    start = grammar.text.find(grammar.subject, 0, len(grammar.subject) + len("The "))
    return start >= 0 and grammar.words[phrase.last].end <= start + len(grammar.subject)
