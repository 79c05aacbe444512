"""Completes a knowledge graph with the concepts that its entities' abstracts state."""

import os
from typing import TYPE_CHECKING

from kpce_ray.errors import KpceError
from kpce_ray.records import Concept, Result

if TYPE_CHECKING:
    from kpce_ray.inference.extractor import Extractor

__all__ = ["Concept", "KpceError", "Result", "load"]


def load(model: str | os.PathLike[str]) -> "Extractor":
    """Open a model folder, local or on S3, for extraction on this machine's CPU, without Ray."""
    from kpce_ray.inference.extractor import Extractor
    from kpce_ray.storage.files import locate
    from kpce_ray.tasks.loading import local_model

    return Extractor(local_model(locate(model)))
