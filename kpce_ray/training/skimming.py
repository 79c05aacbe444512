"""Fits the gate of a model that a teacher has taught. It learns from the labels, so no network has to run."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from kpce_ray.extraction.card import TOKENIZER, SkimReport, read_card
from kpce_ray.extraction.gate import FEATURES, Skimmer, head_features, worth_reading
from kpce_ray.extraction.windows import Framer
from kpce_ray.labelling.augment import checked_part
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.nn.tokenizer import PlainTokenizer

_OPENING = 32
_MAX_ENTITIES = 5000
_LEAST_HEADS = 40
_FOLDS = 3
_YIELDS: list[float] = [0, *np.geomspace(1e-3, 0.2, 254).tolist()]


class _Text(NamedTuple):
    """Each token's `features`, whether it is one of the `heads` of concepts, and where the windows start."""

    features: np.ndarray
    heads: np.ndarray
    starts: list[int]
    language: str | None


def fit_skimmer(
    folder: Path, sample: Sequence[Labelled], seed: Sequence[Labelled], recall: float
) -> tuple[Skimmer | None, dict[str, SkimReport]]:
    """Fit a gate that passes the share `recall` of the concepts after the opening, and report each language's rates.

    The rates are measured on real abstracts that the gate has not seen. A language with too few such concepts to
    measure them on is read whole.
    """
    taught = [it for it in sample if it.is_taught] if recall < 1 else []
    framer = Framer(PlainTokenizer.read(folder / TOKENIZER), read_card(folder))
    real = _texts(framer, taught)
    later = [int(it.heads[it.starts[1] :].sum()) if it.starts[1:] else 0 for it in real]
    counts = Counter[str | None]()
    for text, count in zip(real, later, strict=True):
        counts[text.language] += count
    languages = sorted(code for code, count in counts.items() if code and count >= _LEAST_HEADS)
    if not languages or sum(map(bool, later)) < _LEAST_HEADS / 2:
        return None, {}
    texts = real + _texts(framer, seed)
    model, logits = _fit(texts)
    least, report = {}, {}
    for code in languages:
        own = [pair for pair in zip(real, logits, strict=False) if pair[0].language == code and pair[0].starts[1:]]
        least[code], report[code] = _calibrate(own, recall)
    return Skimmer(model.coef_[0], float(model.intercept_[0]), least, _OPENING), report


def _texts(framer: Framer, entities: Sequence[Labelled]) -> list[_Text]:
    texts = []
    for entity in map(checked_part, entities[:: len(entities) // (_MAX_ENTITIES + 1) + 1]):
        passage = framer.passage(entity.text, entity.subject, entity.language)
        if len(passage.ids) and framer.can_read(passage, entity.language):
            starts = [window.own_start for window in framer.sentence_windows(passage, _OPENING)]
            heads = np.isin(passage.ends, [end for _, end in entity.likely])
            features = np.array([*head_features(passage.ids, starts)], np.int32).T
            texts.append(_Text(features, heads, starts, entity.language))
    return texts


def _fit(texts: list[_Text]) -> tuple[LogisticRegression, list[np.ndarray]]:
    """Return the model, and each text's logits from a model that has not seen that text."""
    columns, heads = np.concatenate([it.features for it in texts]), np.concatenate([it.heads for it in texts])
    bounds = np.arange(0, columns.size + 1, columns.shape[1], dtype=np.int32)
    counts = csr_array((np.ones(columns.size, np.float32), columns.ravel(), bounds), (len(heads), FEATURES))
    counts.sum_duplicates()
    sizes = [len(it.heads) for it in texts]
    turns = np.cumsum([it.heads.any() for it in texts])  # Every fold gets its share of the texts with a concept.
    folds = PredefinedSplit(np.repeat(turns % _FOLDS, sizes))
    model = LogisticRegression(C=0.3, solver="liblinear", tol=1e-2, random_state=0)
    unseen = cross_val_predict(model, counts, heads, cv=folds, method="decision_function")
    return model.fit(counts, heads), np.split(unseen, np.cumsum(sizes)[:-1])


def _calibrate(texts: list[tuple[_Text, np.ndarray]], recall: float) -> tuple[float, SkimReport]:
    """The highest yield to ask of a token at which the `recall` is reached, given each text's logits."""

    def rates(least: float) -> SkimReport:
        counts = []
        for text, logits in texts:
            opening = text.starts[1]
            later = [*zip(text.starts, worth_reading(logits, text.starts, least), strict=True)][1:]
            found = sum(text.heads[start : start + reach].sum() for start, reach in later)
            counts.append((sum(reach for _, reach in later), found, len(logits) - opening, text.heads[opening:].sum()))
        searched, found, tokens, heads = np.sum(counts, axis=0).tolist()
        return SkimReport(passed=searched / tokens, recall=found / heads)

    least = _YIELDS[max(bisect_left(_YIELDS, True, key=lambda it: rates(it)["recall"] < recall) - 1, 0)]
    return least, rates(least)
