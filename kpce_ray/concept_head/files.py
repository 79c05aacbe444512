"""The concept head's files in a model folder."""

from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from kpce_ray.concept_head.classes import CLASS_LIST
from kpce_ray.errors import RETRAIN, damage_in

CLASS_VECTORS = "class_vectors.safetensors"
TYPE_WEIGHTS = "types.safetensors"
HEAD_FILES = CLASS_LIST, CLASS_VECTORS, TYPE_WEIGHTS
SHARPNESS = 20.0
"""A class's logit is this times the product of an entity's summary with the class's vector."""


def save_class_vectors(folder: Path, vectors: np.ndarray, names: np.ndarray) -> None:
    """Store each class's trained vector, and the vector of its name alone."""
    save_file({"vectors": vectors.astype(np.float16), "names": names.astype(np.float16)}, folder / CLASS_VECTORS)


def read_class_vectors(folder: Path, kind: str = "vectors") -> np.ndarray:
    with damage_in(folder / CLASS_VECTORS, RETRAIN):
        return load_file(folder / CLASS_VECTORS)[kind]
