"""The downstream benchmarks' measures, against their organisers' examples and worked ones."""

import pytest
import torch
from helpers import shared

from kpce_ray.finetuning.measures import rank_scores, semeval_scores, tacred_scores, typing_scores
from kpce_ray.finetuning.tasks.links import filtered_rank


@pytest.mark.parametrize(("number", "official"), [(1, 64.09), (2, 6.35), (3, 11.11), (5, 44.44)])
def test_the_semeval_scorer_gives_the_organisers_scores(number, official):
    folder = shared("data/benchmarks/semeval2010_task8/scorer_examples")
    key, proposed = (
        dict(line.split() for line in (folder / f"{name}{number}.txt").read_text().splitlines())
        for name in ("answer_key", "proposed_answer")
    )
    assert round(100 * semeval_scores([*key.values()], [*map(proposed.get, key)])["macro_f1"], 2) == official


def test_typing_measures():
    gold, predicted = [["a", "b"], ["a"], [], ["c"]], [["a"], ["a"], ["b"], ["c", "a", "b"]]
    precision, recall = (1 + 1 + 0 + 1 / 3) / 4, (1 / 2 + 1 + 0 + 1) / 4
    assert typing_scores(gold, predicted) == pytest.approx(
        {
            "micro_f1": 0.6,
            "precision": 3 / 6,
            "recall": 3 / 4,
            "strict_accuracy": 1 / 4,
            "loose_macro_f1": 2 * precision * recall / (precision + recall),
            "type_macro_f1": (4 / 5 + 0 + 1) / 3,
        }
    )


def test_no_relation_is_neither_a_guess_nor_gold():
    none = "no_relation"
    found = tacred_scores(["a", "a", "b", none, none, "b"], ["a", none, "a", none, "b", none])
    assert found == pytest.approx({"precision": 1 / 3, "recall": 1 / 4, "micro_f1": 2 / 7})


def test_ranks_are_filtered_and_ties_are_shared():
    scores = torch.tensor([9.0, 8, 7, 5, 5, 1])
    assert (filtered_rank(scores, 2, []), filtered_rank(scores, 2, [0, 2]), filtered_rank(scores, 4, [])) == (3, 2, 4.5)
    assert rank_scores([1, 4, 10, 20]) == pytest.approx({"mrr": 1.4 / 4, "hits_at_10": 3 / 4})
