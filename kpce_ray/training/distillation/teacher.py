"""Runs the teacher over some abstracts, to make its student's training examples."""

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
from kpce_ray.extraction.windows import Framer, Passage, Window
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


def score_part(
    teacher: PinnedModel, seed: int, skims: bool, part: tuple[int, list[Entity]]
) -> tuple[int, list[TeacherScores]]:
    """Score a numbered batch of abstracts, and some seed rows for their denials and rare wordings.

    The gate learns from the real abstracts alone.
    """
    (number, entities), extractor = part, _loaded(teacher)
    rows = seed_rows(teacher.languages or [*common_languages(entities)])
    drawn = random.Random(f"{seed}:{number}").sample(rows, min(len(entities) // _ABSTRACTS_PER_SEED_ROW, len(rows)))
    made = [row.as_entity() for row in drawn]
    extra = [abstract._replace(later=[]) for abstract in score_rows(extractor, made, seed, skims)]
    return number, score_rows(extractor, entities, seed, skims) + extra


_loaded = lru_cache(maxsize=1)(PinnedModel.extractor)


def score_rows(teacher: Extractor, entities: Sequence[Entity], seed: int, skims: bool) -> list[TeacherScores]:
    """Turn the teacher's scores into examples. Most later rows hold no concept, so only a share of those is kept.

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
        for number, pack in enumerate(_packs(framer, passage, skims)):
            first, *more = pack
            table = np.concatenate([np.tril(whole[it.start : it.stop]) for it in pack])  # Spans start in their window.
            if number and not skims:
                own = slice(first.own_start, first.own_stop)
                abstract.later.append((passage.ids[own], bool(whole[own].max() >= DEFINES)))
            if not number or table.max() >= _TELLING_SCORE or generator.random() < _PLAIN_SHARE:
                row, (lasts, widths) = framer.row(passage, first, topic, more), np.nonzero(table >= _LEAST_SCORE)
                summary = None if number else answers[0][1].summary
                example = SoftExample(row, lasts + row.text_start, widths, table[lasts, widths], summary)
                abstract.examples.append(example)
        scored.append(abstract)
    return scored


def _packs(framer: Framer, passage: Passage, skims: bool) -> list[list[Window]]:
    """The windows of each row that the student may be given. Those that a gate fails come last."""
    if not skims:
        return [[window] for window in framer.sentence_windows(passage)]
    [gated] = framer.cut([passage], gated=True)
    return gated.packs(gated.trusted) + gated.packs(sorted(gated.doubted))


def as_labels(entity: Entity, result: Result, card: Card) -> Labelled:
    """A teacher's edges, as the labels that its student's threshold is tuned on."""
    spans = sorted((concept.start, concept.end) for concept in result.concepts)
    checked = result.chars_read if card.later_weight == 1 else None
    found = Labelled(entity.id, entity.name or "", entity.abstract or "", [], spans, checked=checked)
    return replace(found, language=result.language)
