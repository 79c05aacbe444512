"""The official measures of ConcEPT's benchmarks, as shares from 0 to 1."""

from collections import Counter
from collections.abc import Collection, Sequence
from statistics import fmean
from typing import Any

NO_RELATION = "no_relation", "NA"


def accuracy(gold: Sequence[Any], predicted: Sequence[Any]) -> dict[str, float]:
    return {"accuracy": fmean(right == guess for right, guess in zip(gold, predicted, strict=True))}


def typing_scores(gold: Sequence[Collection[str]], predicted: Sequence[Collection[str]]) -> dict[str, float]:
    """Return Ling and Weld's measures; `micro_f1` is their loose micro F1. Untyped mentions count in every mean."""
    pairs = [(set(right), set(guess)) for right, guess in zip(gold, predicted, strict=True)]
    hits = Counter(label for right, guess in pairs for label in right & guess)
    rights, guesses = (Counter(label for pair in pairs for label in pair[side]) for side in (0, 1))
    loose = (fmean(_share(len(pair[0] & pair[1]), len(pair[side])) for pair in pairs) for side in (1, 0))
    each = [2 * hits[label] / count for label, count in (rights + guesses).items()]
    return _micro(hits.total(), guesses.total(), rights.total()) | {
        "strict_accuracy": fmean(right == guess for right, guess in pairs),
        "loose_macro_f1": _f1(*loose),
        "type_macro_f1": fmean(each or [0]),
    }


def tacred_scores(gold: Sequence[str], predicted: Sequence[str]) -> dict[str, float]:
    """Return TACRED's micro F1, precision and recall. The label for no relation counts as neither guess nor gold."""
    hits = sum(right == guess and right not in NO_RELATION for right, guess in zip(gold, predicted, strict=True))
    return _micro(hits, *(sum(label not in NO_RELATION for label in labels) for labels in (predicted, gold)))


def semeval_scores(gold: Sequence[str], predicted: Sequence[str | None]) -> dict[str, float]:
    """Return the mean F1 of the gold relations except Other. A wrong direction is wrong, and None is no guess."""

    def count(labels: Sequence[str | None]) -> Counter[str]:
        return Counter(label.partition("(")[0] for label in labels if label and label != "Other")

    hits = count([right for right, guess in zip(gold, predicted, strict=True) if right == guess])
    guesses = count(predicted)
    return {"macro_f1": fmean([2 * hits[name] / (guesses[name] + n) for name, n in count(gold).items()] or [0])}


def rank_scores(ranks: Sequence[float]) -> dict[str, float]:
    return {"mrr": fmean(1 / rank for rank in ranks), "hits_at_10": fmean(rank <= 10 for rank in ranks)}


def _micro(hits: int, guesses: int, rights: int) -> dict[str, float]:
    precision, recall = _share(hits, guesses), _share(hits, rights)
    return {"micro_f1": _f1(precision, recall), "precision": precision, "recall": recall}


def _f1(precision: float, recall: float) -> float:
    return _share(2 * precision * recall, precision + recall)


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0
