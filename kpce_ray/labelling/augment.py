"""Varies labelled abstracts, so that a model learns from what a text says and not from where it says it."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from kpce_ray.labelling.labelled import Labelled
from kpce_ray.languages.text import sentence_end, sentences, subject
from kpce_ray.records import Span

_NAMELESS_SHARE = 0.15
_LATER_SHARE = 0.1
_SHORTENED_SHARE = 0.08
_BURIED_SHARE, _FILLERS, _MAX_FILLER_CHARS = 0.15, (1, 1, 2, 3, 4, 6), 110
_THINNED_SHARE = 0.85
_KEPT_SENTENCES = 0.2
_MOVED_SHARE = 0.25
_UNDEFINED_SHARE = 0.1


def variations(entity: Labelled, seed: int) -> Iterator[Labelled]:
    """Yield the abstract with random changes and, sometimes, a part of it."""
    generator = random.Random(f"{seed}:{entity.id}")
    return (_of_taught if entity.is_taught else _of_distant)(entity, generator)


def _of_taught(entity: Labelled, generator: random.Random) -> Iterator[Labelled]:
    """Yield variations of a taught entity: without its name, ending at its concept, or without its first sentence."""
    entity = checked_part(entity)
    if generator.random() < _NAMELESS_SHARE:
        entity = replace(entity, subject=subject(None, entity.text))
    parts = sentences(entity.text, entity.language)
    stop = len(entity.text[: parts[0][1]].rstrip(". 。")) if parts else 0
    if (ends := [end for _, end in entity.likely if end < stop]) and generator.random() < _SHORTENED_SHARE:
        yield _without(entity, [(max(ends), stop)])
    else:
        yield entity
    if len(parts) > 1 and generator.random() < _LATER_SHARE:
        yield _without(entity, parts[:1])


def buried(entities: Sequence[Labelled], seed: int) -> Iterator[tuple[int, Labelled]]:
    """Yield the places of some checked abstracts, each with its definition put after sentences that define nothing.

    Nearly every abstract defines its entity first, so a model would otherwise miss a definition that comes later.
    """
    taught = [(place, checked_part(it)) for place, it in enumerate(entities) if it.is_taught]
    fillers = defaultdict[str | None, list[str]](list)
    for _, it in taught:
        fillers[it.language] += [it.text[a:b].strip() for a, b in _unmarked(it) if a and b - a <= _MAX_FILLER_CHARS]
    generator = random.Random(seed)
    for place, entity in taught:
        if not (plain := fillers[entity.language]):
            continue
        stop = sentence_end(entity.text, 0, entity.language)
        is_named = entity.subject and entity.subject.split()[-1] in entity.text[:stop]
        if is_named and any(end <= stop for _, end in entity.likely) and generator.random() < _BURIED_SHARE:
            lead = " ".join(generator.choices(plain, k=generator.choice(_FILLERS))) + " "
            first = _without(entity, [(stop, len(entity.text))])
            yield place, _moved(first, lead + first.text, partial(_shifted, len(lead)))


def _shifted(shift: int, start: int, end: int) -> Span:
    return start + shift, end + shift


def _unmarked(entity: Labelled) -> list[Span]:
    """The sentences that have no label of any kind."""
    marked = [*entity.spans, *entity.rated, *entity.optional, *entity.unsure]
    parts = sentences(entity.text, entity.language)
    return [(a, b) for a, b in parts if not any(start < b and a < end for start, end in marked)]


def _of_distant(entity: Labelled, generator: random.Random) -> Iterator[Labelled]:
    plain = _unmarked(entity)
    # Most sentences have no label, and would take most of the training's time.
    thinned = entity.checked == 0 or generator.random() < _THINNED_SHARE
    shown = _without(entity, [part for part in plain if thinned and generator.random() >= _KEPT_SENTENCES])
    parts = sentences(shown.text, shown.language)
    if len(parts) > 1 and generator.random() < _MOVED_SHARE:
        shown = _rotated(shown, generator.choice(parts[1:])[0])
    yield shown
    if plain and entity.checked is None and generator.random() < _UNDEFINED_SHARE:
        text = "".join(entity.text[a:b] for a, b in plain[generator.randrange(len(plain)) :][:2])
        about = generator.choice([entity.subject, subject(None, text)])
        yield replace(entity, text=text, subject=about, spans=[], rated={}, unsure=[])


def checked_part(entity: Labelled) -> Labelled:
    """The abstract without the text that its teacher did not read."""
    return _without(entity, [(entity.checked, len(entity.text))]) if entity.checked else entity


def _without(entity: Labelled, gaps: list[Span]) -> Labelled:
    """Remove the sorted character ranges in `gaps`, and any labels that touch them."""
    edges = [0, *(edge for gap in gaps for edge in gap), len(entity.text)]

    def move(start: int, end: int) -> Span | None:
        shift = sum(b - a for a, b in gaps if b <= start)
        return None if any(start < b and a < end for a, b in gaps) else (start - shift, end - shift)

    return _moved(entity, "".join(entity.text[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True)), move)


def _rotated(entity: Labelled, cut: int) -> Labelled:
    """Move the text before `cut` to the end."""
    lead = entity.text[cut:] + " "

    def move(start: int, end: int) -> Span | None:
        shift = -cut if start >= cut else len(lead)
        return None if start < cut < end else (start + shift, end + shift)

    return _moved(entity, lead + entity.text[:cut], move)


def _moved(entity: Labelled, text: str, move: Callable[[int, int], Span | None]) -> Labelled:
    spans, optional, unsure = (
        [moved for span in marks if (moved := move(*span))] for marks in (entity.spans, entity.optional, entity.unsure)
    )
    rated = {moved: probability for span, probability in entity.rated.items() if (moved := move(*span))}
    checked = entity.checked and len(text)
    return replace(entity, text=text, spans=spans, rated=rated, optional=optional, unsure=unsure, checked=checked)
