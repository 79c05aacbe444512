"""Changes labelled abstracts so that a model learns from syntax, and not from place or familiar words."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from kpce_ray.data.labels import Labelled
from kpce_ray.records import Span
from kpce_ray.text import sentences, subject

_SWAPPED_SHARE = 0.1
_JOINED_SHARE = 0.1
_MOVED_SHARE = 0.25
_UNDEFINED_SHARE = 0.1
_RARE_WORD_LETTERS = 8


def head_words(entities: Iterable[Labelled]) -> list[str]:
    """The distinct long heads of English definitions. Most are rare words, which tokenizers cut into pieces."""
    heads = {head for entity in entities for head in entity.heads}
    return sorted(head for head in heads if head.isascii() and len(head) >= _RARE_WORD_LETTERS)


def variations(entity: Labelled, heads: Sequence[str], seed: int) -> Iterator[Labelled]:
    """An abstract, perhaps changed; then, at times, a part of it that defines nothing."""
    generator = random.Random(f"{seed}:{entity.id}")
    chance = generator.random()
    if heads and chance < _SWAPPED_SHARE + _JOINED_SHARE:
        entity = _with_head(entity, generator.choice(heads), joined=chance < _JOINED_SHARE)
    parts = sentences(entity.text)
    if len(parts) > 1 and generator.random() < _MOVED_SHARE:
        yield _rotated(entity, generator.choice(parts[1:])[0])
    else:
        yield entity
    marked = [*entity.spans, *entity.weak, *entity.unsure]
    plain = [entity.text[a:b] for a, b in parts if not any(start < b and a < end for start, end in marked)]
    if plain and generator.random() < _UNDEFINED_SHARE:
        text = "".join(plain[generator.randrange(len(plain)) :][:2])
        yield replace(entity, text=text, subject=subject(None, text), spans=[], weak=[], unsure=[])


def _with_head(entity: Labelled, word: str, joined: bool) -> Labelled:
    """Put a word in place of the first definition's head, or after it with "and"."""
    text = entity.text
    head = next(((a, b) for a, b in entity.spans if text[a:b].isascii() and text[a:b] in entity.heads), None)
    if head is None:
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
