"""Varies labelled abstracts, so that a model learns from syntax and not from position or familiar words."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from kpce_ray.labelling.labelled import Labelled
from kpce_ray.labelling.templates import Definition, contrast, definition, short_name
from kpce_ray.languages.text import sentences, subject
from kpce_ray.records import Span

_RENAMED_SHARE = 0.5
_SWAPPED_SHARE = 0.1
_JOINED_SHARE = 0.1
_THINNED_SHARE = 0.85
_KEPT_SENTENCES = 0.2
_MOVED_SHARE = 0.25
_UNDEFINED_SHARE = 0.1
_CONTRASTED_SHARE = 0.6
_RARE_WORD_LETTERS = 8


@dataclass(frozen=True)
class VariationPool:
    """Material collected from all the abstracts, for use in varying each one.

    `heads` are the long head nouns of English definitions, mostly rare words that tokenizers cut into pieces.
    """

    heads: Sequence[str] = ()
    definitions: Sequence[Definition] = ()

    @classmethod
    def of(cls, entities: Sequence[Labelled]) -> "VariationPool":
        heads = {head for entity in entities for head in entity.heads}
        return cls(
            sorted(head for head in heads if head.isascii() and len(head) >= _RARE_WORD_LETTERS),
            [found for entity in entities if (found := definition(entity))],
        )


def variations(entity: Labelled, pool: VariationPool, seed: int) -> Iterator[Labelled]:
    """Yield the abstract with random changes and, sometimes, a part of it with no label and a filled template."""
    generator = random.Random(f"{seed}:{entity.id}")
    if generator.random() < _RENAMED_SHARE:
        entity = replace(entity, subject=short_name(entity.subject))
    chance = generator.random()
    if pool.heads and chance < _SWAPPED_SHARE + _JOINED_SHARE:
        entity = _with_head(entity, generator.choice(pool.heads), joined=chance < _JOINED_SHARE)
    marked = [*entity.spans, *entity.weak, *entity.unsure]
    plain = [(a, b) for a, b in sentences(entity.text) if not any(start < b and a < end for start, end in marked)]

    # Most sentences have no label, and would take most of the training's time.
    thinned = generator.random() < _THINNED_SHARE
    shown = _without(entity, [part for part in plain if thinned and generator.random() >= _KEPT_SENTENCES])
    parts = sentences(shown.text)
    if len(parts) > 1 and generator.random() < _MOVED_SHARE:
        shown = _rotated(shown, generator.choice(parts[1:])[0])
    yield shown
    if plain and generator.random() < _UNDEFINED_SHARE:
        text = "".join(entity.text[a:b] for a, b in plain[generator.randrange(len(plain)) :][:2])
        about = generator.choice([entity.subject, subject(None, text)])
        yield replace(entity, text=text, subject=about, spans=[], weak=[], unsure=[])
    if generator.random() < _CONTRASTED_SHARE and (made := contrast(entity, pool.definitions, generator)):
        yield made


def _without(entity: Labelled, gaps: list[Span]) -> Labelled:
    """Remove the character ranges in `gaps`, which must be sorted and hold no label."""
    edges = [0, *(edge for gap in gaps for edge in gap), len(entity.text)]

    def move(start: int, end: int) -> Span:
        shift = sum(b - a for a, b in gaps if b <= start)
        return start - shift, end - shift

    return _moved(entity, "".join(entity.text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True)), move)


def _with_head(entity: Labelled, word: str, joined: bool) -> Labelled:
    """Replace the first definition's head noun with `word` or, if `joined`, append "and `word`" to it."""
    text = entity.text
    head = next(((a, b) for a, b in entity.spans if text[a:b].isascii() and text[a:b] in entity.heads), None)
    if head is None or any(a <= head[0] and head[1] < b for a, b in entity.spans):
        return entity
    start, end = head
    new = f"{text[start:end]} and {word}" if joined else word
    growth = len(new) - (end - start)
    first_moved = end + joined
    edited = _moved(
        entity,
        text[:start] + new + text[end:],
        lambda a, b: (a + growth * (a >= end), b + growth * (b >= first_moved)),
    )
    added = [(end + growth - len(word), end + growth)] if joined else []
    return replace(edited, spans=edited.spans + added)


def _rotated(entity: Labelled, cut: int) -> Labelled:
    """Move the text before `cut` to the end."""
    lead = entity.text[cut:] + " "

    def move(start: int, end: int) -> Span | None:
        shift = -cut if start >= cut else len(lead)
        return None if start < cut < end else (start + shift, end + shift)

    return _moved(entity, lead + entity.text[:cut], move)


def _moved(entity: Labelled, text: str, move: Callable[[int, int], Span | None]) -> Labelled:
    spans, weak, unsure = (
        [moved for span in marks if (moved := move(*span))] for marks in (entity.spans, entity.weak, entity.unsure)
    )
    return replace(entity, text=text, spans=spans, weak=weak, unsure=unsure)
