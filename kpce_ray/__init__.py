"""Completes a knowledge graph with the concepts that its entities' abstracts state."""

import os
from typing import TYPE_CHECKING

from kpce_ray.errors import KpceError
from kpce_ray.records import Concept, Prediction, Result

if TYPE_CHECKING:
    from kpce_ray.extraction.extractor import Extractor
    from kpce_ray.pretraining.predictor import ConceptPredictor

__all__ = ["Concept", "KpceError", "Prediction", "Result", "load", "load_concepts"]


def load(model: str | os.PathLike[str]) -> "Extractor":
    """Open a model folder, local or on S3, for extraction on this machine's CPU, without Ray."""
    from kpce_ray.extraction.extractor import Extractor
    from kpce_ray.extraction.loading import local_model
    from kpce_ray.storage.files import locate

    return Extractor(local_model(locate(model)))


def load_concepts(encoder: str | os.PathLike[str]) -> "ConceptPredictor":
    """Open the concept head of a folder that `kpce pretrain` wrote, local or on S3, on this machine's CPU."""
    from kpce_ray.pretraining.folder import EncoderFolder
    from kpce_ray.pretraining.predictor import ConceptPredictor
    from kpce_ray.storage.files import locate
    from kpce_ray.storage.mirror import local_copy

    folder = locate(encoder)
    card = EncoderFolder.read(folder)
    return ConceptPredictor(local_copy(folder), card)
