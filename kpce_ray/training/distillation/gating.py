"""Fits a student's gate."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from kpce_ray.extraction.gate import FEATURES, Gate, features

_MIN_OF_EACH = 50


def fit_gate(sentences: Sequence[tuple[np.ndarray, bool]], recall: float) -> tuple[Gate, dict[str, float]]:
    """Fit a gate that passes the share `recall` of the sentences with a concept, and report its cross-validated rates.

    With too few sentences to learn from, the gate passes every sentence.
    """
    holds = np.array([held for _, held in sentences], dtype=bool)
    if recall == 1 or min(holds.sum(), (~holds).sum()) < _MIN_OF_EACH:
        return Gate(np.zeros(FEATURES), -math.inf), {"passed": 1, "recall": 1}
    columns = [features(ids).ravel() for ids, _ in sentences]
    bounds = np.cumsum([0, *map(len, columns)], dtype=np.int32)
    counts = csr_array((np.ones(bounds[-1]), np.concatenate(columns, dtype=np.int32), bounds), (len(holds), FEATURES))
    counts.sum_duplicates()
    model = LogisticRegression(C=0.2, solver="liblinear", random_state=0)
    unseen = cross_val_predict(model, counts, holds, cv=5, method="decision_function")
    least = np.quantile(unseen[holds], 1 - recall, method="lower")
    model.fit(counts, holds)
    report = {"passed": float((unseen >= least).mean()), "recall": float((unseen[holds] >= least).mean())}
    return Gate(model.coef_[0], float(least - model.intercept_[0])), report
