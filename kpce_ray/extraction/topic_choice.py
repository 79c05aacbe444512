"""Chooses the topic that a result states, from the classifier's guess and what the two heads found."""

import json
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from kpce_ray.errors import RETRAIN, damage_in
from kpce_ray.extraction.card import TOPICS
from kpce_ray.extraction.reader import Prompted
from kpce_ray.languages.text import concept_key, generalisations
from kpce_ray.records import Concept, Type


class TopicChooser:
    def __init__(self, folder: Path) -> None:
        with damage_in(folder / TOPICS, RETRAIN):
            topics = json.loads((folder / TOPICS).read_bytes())["topics"]
            self._topics = {concept_key(it): number for number, topic in enumerate(topics) for it in topic["concepts"]}
        self._topic_of = lru_cache(2**16)(self._find)

    def choose(self, reading: Prompted, concepts: Sequence[Concept], types: Sequence[Type]) -> tuple[int, float]:
        """The best topic, and how sure it is: the mean of the classifier's probability and of the heads' support."""
        stated, typed = defaultdict[int | None, float](float), defaultdict[int | None, float](float)
        for concept in concepts:
            stated.setdefault(self._topic_of(reading.language, concept.concept), concept.score)
        for found in types:
            typed[self._topic_of(reading.language, found.class_label, found.class_id)] += found.score
        guessed = {next(iter(reading.topics)): reading.topic_probability}
        sureness = {
            topic: (guessed.get(topic, 0) + min(max(stated[topic], typed[topic]), 1)) / 2
            for topic in [*guessed, *stated, *typed]
            if topic is not None
        }
        return max(sureness.items(), key=lambda it: it[1])

    def _find(self, language: str | None, *names: str) -> int | None:
        keys = (key for it in names for key in generalisations(it, language))
        return next((self._topics[key] for key in keys if key in self._topics), None)
