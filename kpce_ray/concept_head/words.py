"""A linear model over an abstract's tokens and token pairs. It catches the rare words that the encoder blurs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

MAX_TOKENS = 256
_PAIR = 2**24


def word_features(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sorted keys of some tokens and their pairs, the token at which each first occurs, and each one's weight."""
    ids = ids[:MAX_TOKENS]
    keys, firsts, counts = np.unique(np.concatenate([ids, (ids[:-1] + 1) * _PAIR + ids[1:]]), True, False, True)
    return keys, firsts % max(len(ids), 1), 1 + np.log(counts)


class WordVotes(NamedTuple):
    """The `weights` that a text's features give to some `classes`, both [features, votes], and each one's token."""

    tokens: np.ndarray
    classes: np.ndarray
    weights: np.ndarray


@dataclass(frozen=True)
class WordModel:
    """Each of the sorted `keys` has a `rarity`, and the `weights` of its strongest votes on `classes`."""

    keys: np.ndarray
    rarity: np.ndarray
    classes: np.ndarray
    weights: np.ndarray

    def votes(self, ids: np.ndarray) -> WordVotes:
        keys, tokens, values = word_features(ids)
        rows = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        known = self.keys[rows] == keys
        rows, values = rows[known], values[known]
        values *= self.rarity[rows]
        values /= np.linalg.norm(values) or 1
        return WordVotes(tokens[known], self.classes.take(rows, 0), self.weights.take(rows, 0) * values[:, None])
