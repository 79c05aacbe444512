"""Chooses where a training's labels come from."""

from collections.abc import Sequence
from dataclasses import dataclass

from kpce_ray.config import Settings
from kpce_ray.labelling.seed_corpus import seed_files
from kpce_ray.languages.codes import ENGLISH

_LATIN_SEEDS = ENGLISH, "de", "es", "fr", "pt"


@dataclass(frozen=True)
class LabelSources:
    """`languages` are the model's, and `seed` those whose seed is trained on. With `patterns`, those give labels."""

    seed: tuple[str, ...] = ()
    patterns: bool = True
    teacher: bool = False
    languages: tuple[str, ...] = (ENGLISH,)

    @classmethod
    def choose(cls, settings: Settings, languages: Sequence[str], entities: int, has_labels: bool) -> "LabelSources":
        """The sources for so many `entities`. With `has_labels`, a teacher has read some of them."""
        labels, teacher = settings.labels, settings.teacher
        is_seeded = labels.seed and settings.extractor.head != "softmax"
        patterns = not (is_seeded or has_labels or teacher.enabled) if labels.patterns is None else labels.patterns
        is_worth_it = is_seeded and not patterns and entities >= teacher.min_entities
        is_wanted = is_worth_it if teacher.enabled is None else teacher.enabled
        seed = [*filter(seed_files, languages)]
        # With few labels of its own, a multilingual encoder gains from other languages. Its vocabulary keeps Latin.
        if [*languages] not in ([ENGLISH], ["zh"]) and not patterns and not (seed and (is_wanted or has_labels)):
            seed += [code for code in _LATIN_SEEDS if code not in seed]
        return cls(tuple(seed) if is_seeded else (), patterns, is_wanted and not has_labels, tuple(languages))

    @property
    def is_seeded(self) -> bool:
        """Whether an abstract needs no labels but its teacher's and its known concepts."""
        return bool(self.seed) and not self.patterns
