"""A distilled student's gate: a linear model over tokens and token pairs that says if a sentence may hold a concept."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from kpce_ray.errors import RETRAIN, damage_in
from kpce_ray.extraction.card import GATE

FEATURES = 2**18


def features(ids: np.ndarray) -> np.ndarray:
    """Return hashed feature ids of shape [2, tokens]: one for each token, and one for its pair with the next."""
    return np.stack([ids, (ids + 1) * 40_503 + np.append(ids[1:], 0) * 7919]) % FEATURES


@dataclass(frozen=True)
class Gate:
    """A sentence passes if its features' `weights` sum to `least` or more."""

    weights: np.ndarray
    least: float

    @classmethod
    def read(cls, folder: Path) -> "Gate | None":
        if not (folder / GATE).is_file():
            return None
        with damage_in(folder / GATE, RETRAIN):
            stored = load_file(folder / GATE)
            return cls(stored["weights"].reshape(FEATURES), stored["least"].item())

    def save(self, folder: Path) -> None:
        save_file({"weights": self.weights.astype(np.float32), "least": np.array([self.least])}, folder / GATE)

    def passes(self, ids: np.ndarray, starts: list[int]) -> np.ndarray:
        """Return whether each sentence passes. `starts` holds the index of each sentence's first token."""
        return np.add.reduceat(self.weights[features(ids)].sum(0), starts) >= self.least
