"""Turns labelled abstracts into the extractor's training rows."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kpce_ray.extraction.card import BEGINS_WORD
from kpce_ray.extraction.windows import Framer, Passage, Row
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.records import Span

_OPTIONAL_TARGET, _OPTIONAL_WEIGHT = 0.5, 0.15
# If only an abstract's known concepts are marked, the rest is probably no concept. Were that not taught, a network
# would learn that in text like the user's, unlike the seed's, every noun is one.
_PRESUMED_WEIGHT = 0.2


class SpanExample(NamedTuple):
    """A training row. `ends` has each token's target as a concept's end, and `taught` that target's weight.

    Starts are taught for the ends at the positions `lasts`: `starts` has the targets and their weights, in the shape
    [2, ends, widths]. A row for the concept head has its entity's `classes`, and a `summary` that the network's should
    stay close to.
    """

    row: Row
    ends: np.ndarray
    taught: np.ndarray
    lasts: np.ndarray
    starts: np.ndarray
    classes: Sequence[int] = ()
    summary: np.ndarray | None = None


def token_span(passage: Passage, span: Span) -> Span:
    """The first and last token that a range of characters touches."""
    first = min(np.searchsorted(passage.ends, span[0], side="right"), np.searchsorted(passage.starts, span[0]))
    return int(first), int(np.searchsorted(passage.starts, span[1])) - 1


def span_examples(framer: Framer, entity: Labelled, topic: int, max_span_tokens: int) -> Iterator[SpanExample]:
    """One example for each window of an abstract."""
    passage = framer.passage(entity.text, entity.subject, entity.language)
    ends, taught, starts = _targets(passage, entity, max_span_tokens)
    for window in passage.windows:
        row = framer.row(passage, window, topic)
        shift, own = row.text_start - window.start, slice(window.own_start, window.own_stop)
        placed = np.zeros((2, len(row.ids)), np.float32)
        placed[:, own.start + shift : own.stop + shift] = ends[own], taught[own]
        lasts = own.start + np.flatnonzero(starts[1, own].any(axis=1))
        fits = np.arange(max_span_tokens) <= lasts[:, None] - window.start
        yield SpanExample(row, placed[0], placed[1], lasts + shift, starts[:, lasts] * fits)


def _targets(passage: Passage, entity: Labelled, widths: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The targets of a passage's ends, their weights, and the targets and weights of its starts.

    A span's score is P(end) times P(start). One start is nearly certain, so an end's best span stands for P(end).
    """
    count, checked = len(passage.ids), len(entity.text) if entity.checked is None else entity.checked
    scores, sureness = np.zeros((2, count, widths), np.float32)
    is_partly_marked = not checked and entity.spans and not entity.is_corrected
    if_unmarked = np.where(passage.ends <= checked, 1, _PRESUMED_WEIGHT if is_partly_marked else 0).astype(np.float32)
    taught = if_unmarked.copy()
    for first, last in (token_span(passage, span) for span in entity.unsure):
        taught[first : last + 1] = 0
    marks = dict.fromkeys(entity.optional, (_OPTIONAL_TARGET, _OPTIONAL_WEIGHT))
    marks |= {span: (score, 1) for span, score in (entity.rated | dict.fromkeys(entity.spans, 1)).items()}
    for span, (score, weight) in marks.items():
        first, last = token_span(passage, span)
        if 0 <= last - first < widths and passage.roles[first] == BEGINS_WORD:
            scores[last, last - first], sureness[last, last - first] = score, weight
        elif last >= first:  # The network cannot give this span, but its end may be a concept's.
            taught[last] = 0
    ends = scores.max(axis=1)
    taught = np.where(ends > 0, (sureness * (scores > 0)).max(axis=1), taught)
    weights = np.where(sureness > 0, sureness, if_unmarked[:, None]) * np.minimum(2 * ends, 1)[:, None]
    weights[(sureness > 0) & (scores == 0)] = 1
    return ends, taught, np.stack([scores / np.maximum(ends, 1e-6)[:, None], weights])
