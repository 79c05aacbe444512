"""Turns labelled abstracts into the extractor's training rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kpce_ray.extraction.windows import Framer, Passage, Row
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.records import Span

_WEAK_TARGET = 0.25


class SpanExample(NamedTuple):
    """A training row. `spans` are first and last positions. `ends` has each token's target, and `taught` its weight.

    A row for the concept head has its entity's `classes`, and a `summary` that the network's should stay close to.
    """

    row: Row
    spans: list[Span]
    ends: np.ndarray
    taught: np.ndarray
    classes: Sequence[int] = ()
    summary: np.ndarray | None = None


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
