"""Fixed random draws, which split the entities between training and validation."""

import hashlib

from kpce_ray.config import Settings
from kpce_ray.labelling.labelled import Labelled


def draw(text: str, purpose: str, seed: int) -> float:
    """A number from 0 to 1 that is fixed for an abstract, so that its copies fall on one side of a split."""
    digest = hashlib.blake2b(f"{seed}:{purpose}:{text}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) / 2**64


def is_validation(entity: Labelled, settings: Settings) -> bool:
    return draw(entity.text, "validation", settings.train.seed) < settings.train.validation_share
