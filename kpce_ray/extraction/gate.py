"""A model's gate: a linear model over tokens and token pairs that says which sentences are worth reading."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate, islice
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from kpce_ray.errors import RETRAIN, damage_in
from kpce_ray.extraction.card import GATE

FEATURES = 2**18
MARGIN = 4
"""The tokens that are read past the last place where a concept is sought, so that the encoder sees how it goes on."""
_CONTEXT = 6
_PAD = np.zeros(1, np.int64)
_KIND = 100_003
_WHOLE = 2**32
_LEAST = "least."


def features(ids: np.ndarray) -> np.ndarray:
    """Return hashed feature ids of shape [2, tokens]: one for each token, and one for its pair with the next."""
    return np.stack([ids, (ids + 1) * 40_503 + np.append(ids[1:], 0) * 7919]) % FEATURES


def head_features(ids: np.ndarray, starts: Sequence[int]) -> Iterator[np.ndarray]:
    """Yield each kind of hashed feature ids, which say of each token whether a concept ends there.

    They are the token, its neighbours, the few tokens and pairs that lead up to it, and how its sentence begins.
    """
    padded, places = np.concatenate([np.zeros(_CONTEXT + 1, np.int64), ids]), np.arange(len(ids)) + _CONTEXT + 1
    (tokens, pairs), firsts = features(padded), np.repeat(places[starts], np.diff([*starts, len(ids)]))
    near = ids, np.append(ids[1:], 0), tokens[_CONTEXT:-1], pairs[_CONTEXT + 1 :], tokens[firsts], pairs[firsts]
    for kind, values in enumerate(near):
        yield (values + _KIND * kind) & (FEATURES - 1)
    # What came before the sentence counts as padding.
    before = [(places - back) * (places - back >= firsts) for back in range(2, _CONTEXT + 2)]
    for kind, values in enumerate((tokens, pairs), len(near)):
        yield from map(((values + _KIND * kind) & (FEATURES - 1)).take, before)


def worth_reading(logits: np.ndarray, starts: Sequence[int], least: float | np.ndarray) -> list[int]:
    """For each sentence, how many of its first tokens to search, if a token must yield `least` concepts on average.

    `logits` say of each token whether a concept ends there. A sentence that is cut short costs `MARGIN` tokens more.
    """
    sizes, places = np.diff([*starts, len(logits)]), np.arange(len(logits))
    # Whole numbers add exactly, so no sentence's sums depend on the sentences before it.
    gains, cost = (np.rint(it * np.float64(_WHOLE)).astype(np.int64) for it in (0.5 + 0.5 * np.tanh(logits / 2), least))
    sums, lasts = (gains - cost).cumsum(), np.add(starts, sizes) - 1
    sums -= np.append(0, sums[lasts[:-1]]).repeat(sizes) + MARGIN * cost * (places != lasts.repeat(sizes))
    most = np.maximum.reduceat(sums, starts)
    counts = np.minimum.reduceat(np.where(sums == most.repeat(sizes), places, len(places)), starts) - starts + 1
    return (np.where(counts + MARGIN < sizes, counts, sizes) * (most > 0)).tolist()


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

    def reaches(self, texts: Sequence[tuple[np.ndarray, list[int], str]]) -> list[list[int]]:
        """How many tokens of each sentence to search. A text is its ids, its sentences' starts and its language."""
        if not texts:
            return []
        # A token of padding follows each text, as a sentence of its own, so that no feature reaches into the next.
        ids, sizes = np.concatenate([it for own, *_ in texts for it in (own, _PAD)]), [len(it[0]) + 1 for it in texts]
        firsts = zip(texts, accumulate(sizes, initial=0), strict=False)
        starts = [first + start for (own, its, _), first in firsts for start in (*its, len(own))]
        logits = reduce(np.add, map(self.weights.take, head_features(ids, starts))) + self.bias
        counts = iter(worth_reading(logits, starts, np.repeat([self.least[it[2]] for it in texts], sizes)))
        return [[*islice(counts, len(its) + 1)][:-1] for _, its, _ in texts]


def _save(folder: Path, weights: np.ndarray, numbers: dict[str, float]) -> None:
    arrays = {name: np.array([number]) for name, number in numbers.items()}
    save_file({"weights": weights.astype(np.float32), **arrays}, folder / GATE)
