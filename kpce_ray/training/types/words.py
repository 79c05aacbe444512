"""Fits the concept head's word model, by ridge regression on TF-IDF vectors."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize

from kpce_ray.concept_head.words import WordModel, word_features

_PENALTY = 0.5
_VOTES = 16
_AT_ONCE = 128


def fit_words(tokens: Sequence[np.ndarray], classes: Sequence[Sequence[int]]) -> WordModel:
    """Fit a model to some entities' tokens and classes. It takes 4 bytes for each pair of entities."""
    found = [word_features([ids]) for ids in tokens]
    keys, columns, texts = np.unique(np.concatenate([it.keys for it in found]), False, True, True)
    bounds, rarity = np.cumsum([0, *(len(it.keys) for it in found)]), np.log(len(found) / texts) + 1
    values = np.concatenate([it.values for it in found]) * rarity[columns]
    kept = texts >= min(texts.max(), 2)
    vectors = normalize(csr_array((values.astype(np.float32), columns, bounds))[:, kept])

    # There are fewer entities than features, so solve for a weight on each entity. One factor serves every class.
    by_feature, gram = vectors.T.tocsr(), np.empty((len(found), len(found)), np.float32, order="F")
    for start in range(0, len(found), _AT_ONCE):
        gram[:, start : start + _AT_ONCE] = (vectors[start : start + _AT_ONCE] @ by_feature).toarray().T
    gram[np.diag_indices(len(found))] += _PENALTY
    factor = cho_factor(gram, overwrite_a=True, check_finite=False)
    used, places = np.unique(np.concatenate(classes), return_inverse=True)
    members = csr_array((np.ones(len(places), np.float32), places, np.cumsum([0, *map(len, classes)]))).tocsc()
    voted, weights = np.zeros((kept.sum(), _VOTES), np.int32), np.zeros((kept.sum(), _VOTES), np.float32)
    for start in range(0, len(used), _AT_ONCE):
        more = by_feature @ cho_solve(factor, members[:, start : start + _AT_ONCE].toarray(), check_finite=False)
        weights = np.hstack([weights, more])
        strongest = np.argpartition(-np.abs(weights), _VOTES - 1)[:, :_VOTES]
        earlier = np.take_along_axis(voted, strongest.clip(max=_VOTES - 1), 1)
        voted = np.where(strongest < _VOTES, earlier, used[start + (strongest - _VOTES).clip(0)])
        weights = np.take_along_axis(weights, strongest, 1)
    return WordModel(keys[kept], rarity[kept].astype(np.float32), voted.astype(np.int32), weights.astype(np.float16))
