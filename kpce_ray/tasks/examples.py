"""Turns labelled abstracts into the extractor's training rows."""

import random
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kpce_ray.data.labels import Labelled
from kpce_ray.inference.windows import Framer, Passage, Row
from kpce_ray.records import Span
from kpce_ray.text import sentences, subject

_WEAK_TARGET = 0.25
_MOVED_SHARE = 0.25
_UNDEFINED_SHARE = 0.1


class SpanExample(NamedTuple):
    """`spans` are first and last positions in the row. `ends` is each token's target, which counts where `taught`."""

    row: Row
    spans: list[Span]
    ends: np.ndarray
    taught: np.ndarray


def token_span(passage: Passage, span: Span) -> Span:
    """The first and last token that a range of characters touches."""
    return int(np.searchsorted(passage.ends, span[0], side="right")), int(np.searchsorted(passage.starts, span[1])) - 1


def span_examples(framer: Framer, entity: Labelled, topic: int, max_span_tokens: int) -> Iterator[SpanExample]:
    """One example for each window of an abstract."""
    passage = framer.passage(entity.text, entity.subject)
    spans = [token_span(passage, span) for span in [*entity.spans, *entity.weak]]
    targets = dict(zip(spans, [1.0] * len(entity.spans) + [_WEAK_TARGET] * len(entity.weak), strict=True))
    sure = np.ones(len(passage.ids), dtype=np.float32)
    for first, last in (token_span(passage, span) for span in entity.unsure):
        sure[first : last + 1] = 0
    sure[[last for first, last in spans if first <= last]] = 1
    for window in passage.windows:
        row = framer.row(passage, window, topic)
        shift = row.text_start - window.start
        taught = np.zeros(len(row.ids), dtype=np.float32)
        taught[window.own_start + shift : window.own_stop + shift] = sure[window.own_start : window.own_stop]
        inside = [
            (first + shift, last + shift)
            for first, last in spans
            if window.own_start <= last < window.own_stop
            and max(window.start, last - max_span_tokens + 1) <= first <= last
        ]
        ends = np.zeros_like(taught)
        for first, last in inside:
            ends[last] = targets[first - shift, last - shift]
        yield SpanExample(row, inside, ends, taught)


def variations(entity: Labelled, seed: int) -> Iterator[Labelled]:
    """An abstract, at times changed so that a model cannot learn that the first sentence always defines."""
    generator = random.Random(f"{seed}:{entity.id}")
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


def _rotated(entity: Labelled, cut: int) -> Labelled:
    """Move the text before `cut` to the end."""
    lead = entity.text[cut:] + " "

    def moved(spans: list[Span]) -> list[Span]:
        return [(a - cut, b - cut) if a >= cut else (a + len(lead), b + len(lead)) for a, b in spans if not a < cut < b]

    text = lead + entity.text[:cut]
    return replace(entity, text=text, spans=moved(entity.spans), weak=moved(entity.weak), unsure=moved(entity.unsure))
