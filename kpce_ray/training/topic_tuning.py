"""Sets how sure a topic must be for a result to state it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kpce_ray.extraction.card import TopicReport, read_card
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.reader import Prompted
from kpce_ray.extraction.topic_choice import TopicChooser
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.topics.topics import Topics
from kpce_ray.training.tuning import MAX_ENTITIES

_AGREEMENT = 0.9
_THRESHOLDS = np.arange(52, 100) / 100  # The classifier alone, which is sure of anything unfamiliar, reaches none.
_UNTUNED = 0.6
_LEAST_ENTITIES = 50


def tune_topics(folder: Path, topics: Topics, held_out: Sequence[Labelled]) -> None:
    """Choose the lowest threshold at which nine in ten of the topics stated agree with the graph."""
    if not any(topic.concepts for topic in topics.topics):
        return  # Nothing says what these topics mean, so results state the prompt.
    judged = [(it, topic) for it in held_out if (topic := topics.of(it.concepts, it.heads, it.language)) is not None][
        :MAX_ENTITIES
    ]
    card, extractor, chooser, marks = read_card(folder), Extractor(folder), TopicChooser(folder), []
    for entity, truth in judged:
        [reading] = extractor.reader.read([entity.as_entity()])
        if isinstance(reading, Prompted):
            [result] = extractor.finish([reading])
            topic, how_sure = chooser.choose(reading, result.candidates, result.type_candidates)
            marks.append((how_sure, topic == truth))
    sureness, agrees = np.reshape(marks, (-1, 2)).T
    passing = (
        it for it in _THRESHOLDS.tolist() if (sureness >= it).any() and agrees[sureness >= it].mean() >= _AGREEMENT
    )
    threshold = next(passing, 2) if len(marks) >= _LEAST_ENTITIES else _UNTUNED
    named = sureness >= threshold
    report = TopicReport(entities=len(marks), named=int(named.sum()), agree=int(agrees[named].sum()))
    replace(card, topic_threshold=threshold, training=card.training | {"topics": report}).save(folder)
