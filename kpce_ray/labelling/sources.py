"""Chooses where a training's labels come from."""

from collections.abc import Sequence
from dataclasses import dataclass

from kpce_ray.config import Settings
from kpce_ray.labelling.seed_corpus import seed_languages
from kpce_ray.languages.detection import language_of
from kpce_ray.languages.language import Language

TAUGHT_LANGUAGE = "en"
"""The language whose seed is large enough to train a teacher, and to take the place of patterns."""


@dataclass(frozen=True)
class LabelSources:
    """`seed` lists the languages whose seed is trained on. With `patterns`, those label most of the table."""

    seed: tuple[str, ...] = ()
    patterns: bool = True
    teacher: bool = False

    @classmethod
    def choose(cls, settings: Settings, texts: Sequence[str], entities: int, has_labels: bool) -> "LabelSources":
        """`texts` are a sample of the abstracts of so many `entities`. With `has_labels`, a teacher has read some."""
        labels, teacher = settings.labels, settings.teacher
        share = sum(language_of(text).code == TAUGHT_LANGUAGE for text in texts) / len(texts)
        seed = seed_languages(texts) if labels.seed and settings.extractor.head != "softmax" else ()
        is_seeded = bool(seed) and share >= 0.5
        is_taught = has_labels or (teacher.enabled and share >= 0.5)
        patterns = not (is_seeded or is_taught) if labels.patterns is None else labels.patterns
        is_worth_it = is_seeded and not patterns and share * entities >= teacher.min_entities
        is_wanted = is_worth_it if teacher.enabled is None else teacher.enabled and share > 0
        return cls(seed, patterns, is_wanted and not has_labels)

    @property
    def seeded(self) -> tuple[str, ...]:
        """The languages in which an abstract needs no labels but its teacher's and its known concepts.

        A text in no known language counts too, since many in an English table are only short or technical.
        """
        return (TAUGHT_LANGUAGE, Language.code) if TAUGHT_LANGUAGE in self.seed and not self.patterns else ()
