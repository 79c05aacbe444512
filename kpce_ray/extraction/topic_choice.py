"""Chooses the topic that a result states, from the classifier's guess and the concepts that were found."""

import json
from collections.abc import Sequence
from pathlib import Path

from kpce_ray.errors import RETRAIN, damage_in
from kpce_ray.extraction.card import TOPICS
from kpce_ray.extraction.reader import Prompted
from kpce_ray.languages.text import concept_key, generalisations
from kpce_ray.records import Concept


class TopicChooser:
    def __init__(self, folder: Path) -> None:
        with damage_in(folder / TOPICS, RETRAIN):
            topics = json.loads((folder / TOPICS).read_bytes())["topics"]
            self._topics = {concept_key(it): number for number, topic in enumerate(topics) for it in topic["concepts"]}

    def choose(self, reading: Prompted, concepts: Sequence[Concept]) -> tuple[int, float]:
        """The best topic and how sure it is: the mean of its probability and of the score of its best concept."""
        scores: dict[int, float] = {}
        for found in concepts:
            if key := next((key for key in generalisations(found.concept) if key in self._topics), None):
                scores.setdefault(self._topics[key], min(found.score, 1))
        prompt = next(iter(reading.topics))
        scores[prompt] = scores.get(prompt, 0) + reading.topic_probability
        best = max(scores, key=scores.__getitem__)
        return best, scores[best] / 2
