"""The trainings that the paper compares (section 5.4), each as the settings that it changes."""

from collections.abc import Sequence
from typing import Any

from kpce_ray.config import Settings, check_settings, flatten
from kpce_ray.errors import KpceError
from kpce_ray.storage.files import fingerprint

FULL, NO_PROMPT = "kpce", "no-prompt"
ABLATIONS: dict[str, dict[str, Any]] = {
    NO_PROMPT: {"topics.source": "none"},
    "lda": {"topics.source": "lda"},
    # The labels and the decoding of configs/paper.yaml, on the same encoder, topics and schedule as the others.
    "paper": {
        "labels.patterns": False,
        "teacher.enabled": None,
        "labels.per_entity": "one",
        "extractor.augment": False,
        "extractor.head": "softmax",
        "extractor.start_weight": 0.3,
        "extractor.max_span_tokens": 30,
        "extractor.whole_words": False,
        "extractor.later_weight": 1,
        "extractor.threshold": 0.12,
    },
}


def variants(settings: Settings, ablations: Sequence[str], encoders: Sequence[str]) -> dict[str, Settings]:
    """Return the settings of the full model and of each variant. If both lists are empty, all ablations are used."""
    if unknown := next((name for name in ablations if name not in ABLATIONS), None):
        raise KpceError(f"There is no ablation {unknown!r}. There are {', '.join(ABLATIONS)}.")
    changes: dict[str, dict[str, Any]] = {FULL: {}}
    changes |= {name: ABLATIONS[name] for name in (ablations if ablations or encoders else ABLATIONS)}
    changes |= {f"encoder {name}": {"extractor.encoder": name} for name in encoders}
    base = dict(flatten(settings.as_dict()))
    return {name: check_settings(base | changed) for name, changed in changes.items()}


def folder_name(variant: str) -> str:
    return variant if variant == FULL or variant in ABLATIONS else f"encoder-{fingerprint(variant)[:8]}"
