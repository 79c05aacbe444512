"""A linear model over an abstract's tokens and token pairs. It catches the rare words that the encoder blurs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

MAX_TOKENS = 256
MAX_TEXTS = 64
_PAIR = 2**24


class WordFeatures(NamedTuple):
    """Some texts' tokens and pairs, sorted by key. Each has its text, the token where it first occurs, and a weight."""

    keys: np.ndarray
    owners: np.ndarray
    tokens: np.ndarray
    values: np.ndarray


def word_features(texts: Sequence[np.ndarray]) -> WordFeatures:
    """The features of up to `MAX_TEXTS` texts, given as token ids."""
    ids, sizes = np.concatenate([it[:MAX_TOKENS] for it in texts]), np.minimum([*map(len, texts)], MAX_TOKENS)
    places = np.arange(len(ids)) + (np.arange(len(texts)) * MAX_TOKENS - sizes.cumsum() + sizes).repeat(sizes)
    is_pair = places[1:] % MAX_TOKENS > 0
    keys = np.concatenate([ids, ((ids[:-1] + 1) * _PAIR + ids[1:])[is_pair]])
    # One number holds a key, its text and its token, since numbers sort several times as fast as their indices.
    packed = np.sort(keys * (MAX_TEXTS * MAX_TOKENS) + np.concatenate([places, places[:-1][is_pair]]))
    firsts = np.flatnonzero(np.diff(packed // MAX_TOKENS, prepend=-1))
    found, counts = packed[firsts], np.diff(firsts, append=len(packed))
    owned = found // MAX_TOKENS
    return WordFeatures(owned // MAX_TEXTS, owned & (MAX_TEXTS - 1), found & (MAX_TOKENS - 1), 1 + np.log(counts))


class WordVotes(NamedTuple):
    """The `weights` that some texts' features give to `classes`, both [features, votes], and where each feature is."""

    owners: np.ndarray
    tokens: np.ndarray
    classes: np.ndarray
    weights: np.ndarray

    def cells(self, classes: int) -> np.ndarray:
        """Each vote's place in a flattened table of [texts, classes]."""
        return (self.classes + (self.owners * classes)[:, None]).ravel()


@dataclass(frozen=True)
class WordModel:
    """Each of the sorted `keys` has a `rarity`, and the `weights` of its strongest votes on `classes`."""

    keys: np.ndarray
    rarity: np.ndarray
    classes: np.ndarray
    weights: np.ndarray

    def votes(self, texts: Sequence[np.ndarray]) -> WordVotes:
        found = word_features(texts)
        rows = np.minimum(self.keys.searchsorted(found.keys), len(self.keys) - 1)
        known = np.flatnonzero(self.keys[rows] == found.keys)
        rows, owners = rows[known], found.owners[known]
        values = found.values[known] * self.rarity[rows]
        values /= np.sqrt(np.bincount(owners, values * values))[owners]
        weights = self._single_weights.take(rows, 0) * values[:, None]
        return WordVotes(owners, found.tokens[known], self.classes.take(rows, 0), weights)

    @cached_property
    def _single_weights(self) -> np.ndarray:
        return self.weights.astype(np.float32)  # Half precision is slow to compute with.
