"""A student's gate: a linear model over tokens and their pairs, which says whether a sentence may hold a concept."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from kpce_ray.errors import RETRAIN, damage_in
from kpce_ray.extraction.card import GATE

FEATURES = 2**18


def features(ids: np.ndarray) -> np.ndarray:
    """[2, tokens]: each token alone, and with the next."""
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
        """For each of the runs of tokens that begin at `starts`."""
        return np.add.reduceat(self.weights[features(ids)].sum(0), starts) >= self.least
