"""A model's gate: a linear model over tokens and token pairs that says which sentences are worth reading."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from kpce_ray.errors import RETRAIN, damage_in
from kpce_ray.extraction.card import GATE

FEATURES = 2**18
MARGIN = 4
"""The tokens that are read past the last place where a concept is sought, so that the encoder sees how it goes on."""
_CONTEXT = 6
_LEAST = "least."


def features(ids: np.ndarray) -> np.ndarray:
    """Return hashed feature ids of shape [2, tokens]: one for each token, and one for its pair with the next."""
    return np.stack([ids, (ids + 1) * 40_503 + np.append(ids[1:], 0) * 7919]) % FEATURES


def head_features(ids: np.ndarray, starts: Sequence[int]) -> np.ndarray:
    """Return hashed feature ids of shape [kinds, tokens], which say of each token whether a concept ends there.

    They are the token, its neighbours, the few tokens and pairs that lead up to it, and how its sentence begins.
    """
    padded, places = np.concatenate([np.zeros(_CONTEXT + 1, np.int64), ids]), np.arange(len(ids)) + _CONTEXT + 1
    firsts = np.repeat(places[starts], np.diff([*starts, len(ids)]))
    (tokens, pairs), before = features(padded), places - np.arange(2, _CONTEXT + 2)[:, None]
    before[before < firsts] = 0  # What came before the sentence counts as padding.
    near = [ids, np.append(ids[1:], 0), tokens[places - 1], pairs[places], tokens[firsts], pairs[firsts]]
    kinds = np.array([*range(len(near)), *[len(near)] * _CONTEXT, *[len(near) + 1] * _CONTEXT])
    return (np.vstack([*near, tokens[before], pairs[before]]) + 100_003 * kinds[:, None]) % FEATURES


def worth_reading(logits: np.ndarray, starts: Sequence[int], least: float) -> list[int]:
    """For each sentence, how many of its first tokens to search, if a token must yield `least` concepts on average.

    `logits` say of each token whether a concept ends there. A sentence that is cut short costs `MARGIN` tokens more.
    """
    gains, counts = 0.5 + 0.5 * np.tanh(logits / 2) - least, []
    for start, stop in pairwise([*starts, len(logits)]):
        sums = gains[start:stop].cumsum()
        sums[:-1] -= least * MARGIN
        best = int(sums.argmax())
        counts.append(0 if sums[best] <= 0 else best + 1 if best + 1 + MARGIN < len(sums) else len(sums))
    return counts


@dataclass(frozen=True)
class Gate:
    """A student's gate. A sentence passes if its features' `weights` sum to `least` or more."""

    weights: np.ndarray
    least: float

    @classmethod
    def read(cls, folder: Path) -> "Gate | Skimmer | None":
        """Read whichever kind of gate a model has."""
        if not (folder / GATE).is_file():
            return None
        with damage_in(folder / GATE, RETRAIN):
            stored = load_file(folder / GATE)
            weights = stored["weights"].reshape(FEATURES)
            if "opening" not in stored:
                return cls(weights, stored["least"].item())
            least = {key.removeprefix(_LEAST): it.item() for key, it in stored.items() if key.startswith(_LEAST)}
            return Skimmer(weights, stored["bias"].item(), least, int(stored["opening"].item()))

    def save(self, folder: Path) -> None:
        _save(folder, self.weights, {"least": self.least})

    def passes(self, ids: np.ndarray, starts: list[int]) -> np.ndarray:
        """Return whether each sentence passes. `starts` holds the index of each sentence's first token."""
        return np.add.reduceat(self.weights[features(ids)].sum(0), starts) >= self.least


@dataclass(frozen=True)
class Skimmer:
    """The gate of a model that reads windows of many sentences. It acts only in the languages that have a `least`.

    The sentences that end within the first `opening` tokens are always read. A later one is read as far as it is
    `worth_reading`.
    """

    weights: np.ndarray
    bias: float
    least: dict[str, float]
    opening: int

    def save(self, folder: Path) -> None:
        least = {_LEAST + language: it for language, it in self.least.items()}
        _save(folder, self.weights, {"bias": self.bias, "opening": self.opening, **least})

    def reaches(self, ids: np.ndarray, starts: list[int], language: str) -> list[int]:
        """How many tokens of each sentence to search. `starts` holds the index of each sentence's first token."""
        return worth_reading(self.weights[head_features(ids, starts)].sum(0) + self.bias, starts, self.least[language])


def _save(folder: Path, weights: np.ndarray, numbers: dict[str, float]) -> None:
    arrays = {name: np.array([number]) for name, number in numbers.items()}
    save_file({"weights": weights.astype(np.float32), **arrays}, folder / GATE)
