"""Runs the teacher over each sentence of some abstracts, to make its student's training examples."""

import random
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kpce_ray.extraction.card import Card
from kpce_ray.extraction.decode import DEFINES
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.extraction.reader import Prompted
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.labelling.seed_corpus import seed_rows
from kpce_ray.languages.detection import common_languages
from kpce_ray.records import Entity, Result
from kpce_ray.training.distillation.student import SoftExample

_LEAST_SCORE = 0.01
_TELLING_SCORE = 0.1
_PLAIN_SHARE = 0.1
_ABSTRACTS_PER_SEED_ROW = 3


class TeacherScores(NamedTuple):
    """One abstract's examples. `later` has each later sentence's tokens, and whether it holds a concept."""

    examples: list[SoftExample]
    later: list[tuple[np.ndarray, bool]]


def score_part(teacher: PinnedModel, seed: int, part: tuple[int, list[Entity]]) -> tuple[int, list[TeacherScores]]:
    """Score a numbered batch of abstracts, and some seed rows for their denials and rare wordings.

    The gate learns from the real abstracts alone.
    """
    (number, entities), extractor = part, _loaded(teacher)
    rows = seed_rows(teacher.languages or [*common_languages(entities)])
    drawn = random.Random(f"{seed}:{number}").sample(rows, min(len(entities) // _ABSTRACTS_PER_SEED_ROW, len(rows)))
    made = [row.as_entity() for row in drawn]
    extra = [abstract._replace(later=[]) for abstract in score_sentences(extractor, made, seed)]
    return number, score_sentences(extractor, entities, seed) + extra


_loaded = lru_cache(maxsize=1)(PinnedModel.extractor)


def score_sentences(teacher: Extractor, entities: Sequence[Entity], seed: int) -> list[TeacherScores]:
    """Turn the teacher's scores into examples. Most sentences hold no concept, so only a share of those is kept.

    The teacher must read all of each text.
    """
    readings = [reading for reading in teacher.reader.read(entities) if isinstance(reading, Prompted)]
    scores = teacher.score(readings, [range(len(reading.passage.windows)) for reading in readings])
    scored = []
    for reading in readings:
        passage, topic, framer = reading.passage, next(iter(reading.topics)), teacher.reader.framer
        answers = [(it, next(scores)) for it in passage.windows]
        owned = [answer.spans[it.own_start - it.start : it.own_stop - it.start] for it, answer in answers]
        abstract, generator = TeacherScores([], []), random.Random(f"{seed}:{passage.text}")
        whole = np.concatenate(owned) if owned else np.zeros((0, 0))
        for number, window in enumerate(framer.sentence_windows(passage)):
            table = np.tril(whole[window.start : window.stop])  # No span starts before its window.
            if number:
                best = whole[window.own_start : window.own_stop].max()
                abstract.later.append((passage.ids[window.own_start : window.own_stop], bool(best >= DEFINES)))
            if not number or table.max() >= _TELLING_SCORE or generator.random() < _PLAIN_SHARE:
                row, (lasts, widths) = framer.row(passage, window, topic), np.nonzero(table >= _LEAST_SCORE)
                summary = None if number else answers[0][1].summary
                example = SoftExample(row, lasts + row.text_start, widths, table[lasts, widths], summary)
                abstract.examples.append(example)
        scored.append(abstract)
    return scored


def as_labels(entity: Entity, result: Result, card: Card) -> Labelled:
    """A teacher's edges, as the labels that its student's threshold is tuned on."""
    spans = sorted((concept.start, concept.end) for concept in result.concepts)
    checked = result.chars_read if card.later_weight == 1 else None
    found = Labelled(entity.id, entity.name or "", entity.abstract or "", [], spans, checked=checked)
    return replace(found, language=result.language)
