"""Masks, packed rows and losses, without Ray."""

import numpy as np
import pyarrow as pa
import pytest
import torch
from concept_helpers import tiny_encoder
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import label_ranking_average_precision_score
from transformers import AutoModel

from kpce_ray import KpceError
from kpce_ray.config import PretrainSettings
from kpce_ray.nn.encoders import Encoder
from kpce_ray.nn.masked_language_model import ConceptNetwork, check_pretrainable, load_language_model
from kpce_ray.pretraining.corpus.packing import LinkedMention, Segment
from kpce_ray.pretraining.held_out import choose, frequencies, ranking_scores
from kpce_ray.pretraining.masking import Masker, collate, without
from kpce_ray.pretraining.objective import ConceptObjective, MicroBatch
from kpce_ray.pretraining.taxonomy.folder import EntityConcepts
from kpce_ray.tables.lookup import Lookup

CPU, MASK = torch.device("cpu"), 103
MASKER = Masker(MASK, np.arange(1000, 2000), (1, 1), 0.15, 0.15)
MEMBERS = EntityConcepts(pa.array(["a", "b"]), np.array([3, 1]), np.array([0, 2, 3]), np.array([0, 1, 2]))
FIND = Lookup.of(MEMBERS.entities).find


def segment(length, *mentions):
    return Segment(np.array([101, *range(3000, 2998 + length), 102], np.int32), [LinkedMention(*it) for it in mentions])


def test_mentions_are_masked_whole_and_other_words_as_in_bert():
    given, generator = segment(30, (2, 5, "a"), (4, 7, None), (20, 23, "b")), np.random.default_rng(0)
    drawn = [MASKER.at_random(given, generator) for _ in range(3000)]
    ids, asked = np.stack([it.ids for it in drawn]), np.stack([it.asked for it in drawn])
    assert not asked[:, [0, -1]].any()
    assert (ids == given.ids)[~asked].all()
    for span in (slice(2, 7), slice(20, 23)):
        assert ((ids[:, span] == MASK) == asked[:, span.start, None]).all()
        assert asked[:, span].mean() == pytest.approx(0.15, abs=0.02)
    words = ids[:, 7:20][asked[:, 7:20]]
    assert asked[:, 7:20].mean() == pytest.approx(0.15, abs=0.01)
    assert [(words == MASK).mean(), (words >= 3000).mean()] == pytest.approx([0.8, 0.1], abs=0.02)


@pytest.mark.parametrize("family", ["bert", "roberta", "distilbert"])
def test_a_packed_row_gives_the_logits_of_each_text_alone(family, tmp_path):
    model, has_head = load_language_model(Encoder(str(tiny_encoder(tmp_path, family))))
    network, generator = ConceptNetwork(model, 3).eval(), np.random.default_rng(1)
    texts = [MASKER.at_random(segment(length, (2, 4, "a")), generator) for length in (25, 9, 30)]
    words, concepts = network(*collate([texts[:2], [], texts[2:]], FIND).inputs(CPU))
    alone = [model(torch.tensor(text.ids[None]).long(), output_hidden_states=True) for text in texts]
    expected = torch.cat([output.logits[0, text.asked] for output, text in zip(alone, texts, strict=True)])
    states = torch.stack([output.hidden_states[-1][0, 2:4] for output in alone])
    assert has_head
    assert len(words) > 3
    torch.testing.assert_close(words, expected)
    torch.testing.assert_close(concepts, network.concept_head(states[:, 0], states[:, 1]))


def losses(encoder, *mentions, **settings):
    torch.manual_seed(0)
    objective = ConceptObjective(
        Encoder(str(encoder)), MEMBERS, np.array([0.5, 0.1, 0.2]), PretrainSettings(**settings)
    )
    batch = collate([[MASKER.for_testing(segment(12, *mentions), False)]], FIND)
    found = objective.loss(objective.network().eval(), MicroBatch(batch, 1, max(len(batch.entities), 1)), CPU)
    return {name: value.item() for name, value in found.items()}


def test_a_mention_with_no_known_concept_teaches_none(tiny_bert):
    known = losses(tiny_bert, (1, 3, "a"))
    assert losses(tiny_bert, (1, 3, "a"), (5, 6, "unknown"), (7, 8, None)) == known
    assert losses(tiny_bert, (5, 6, "unknown")) == {"mlm": 0, "concept": 0}
    assert known["concept"] == pytest.approx(-np.log([0.5, 0.1, 0.8]).sum(), rel=0.15)  # It starts at the prior.
    assert losses(tiny_bert, (1, 3, "a"), concept_weight=3)["concept"] == pytest.approx(3 * known["concept"])
    assert list(losses(tiny_bert, (1, 3, "a"), concept_weight=0)) == ["mlm"]


def test_a_missing_or_mismatched_head_is_noticed_and_trains_alone(tiny_bert, tmp_path):
    bare = Encoder(str(tiny_encoder(tmp_path, loader=AutoModel)))
    assert not load_language_model(bare)[1]
    assert not load_language_model(Encoder(str(tiny_bert), layers=1))[1]
    network = ConceptObjective(bare, MEMBERS, np.full(3, 0.5), PretrainSettings(), np.array([0, 99])).network()
    assert not any(weight.requires_grad for weight in network.language_model.base_model.parameters())
    head = network.language_model.cls.predictions
    assert head.bias is head.decoder.bias
    assert (head.bias[1] - head.bias[0]).item() == pytest.approx(np.log(100))


def test_an_encoder_that_cannot_be_pretrained_is_refused(tiny_bert, tmp_path):
    with pytest.raises(KpceError, match="mpnet family"):
        check_pretrainable(Encoder(str(tiny_encoder(tmp_path, "mpnet"))), "it", 64)
    check_pretrainable(Encoder(str(tiny_bert)), "it", 512)
    with pytest.raises(KpceError, match="at most 512"):
        check_pretrainable(Encoder(str(tiny_bert)), "it", 513)


@given(st.integers(0, 1000))
def test_average_precision_agrees_with_scikit_learn(seed):
    generator = np.random.default_rng(seed)
    scores, truth = generator.random((6, 9)), generator.random((6, 9)) < 0.3
    truth[:, 0] |= ~truth.any(1)
    assert ranking_scores(scores, truth)["map"] == pytest.approx(label_ranking_average_precision_score(truth, scores))


def test_held_out_entities_fit_their_budget_and_leave_no_trace_in_training():
    mentions = np.arange(1, 201) % 30 + 1
    members = EntityConcepts(pa.array([f"e{n}" for n in range(200)]), mentions, np.arange(201), np.arange(200))
    chosen = choose(members, 2000, PretrainSettings(), 0)
    assert 80 < mentions[chosen].sum() <= 100
    assert set(chosen) != set(choose(members, 2000, PretrainSettings(), 1))
    prior = frequencies(members, 200, chosen, True)
    assert set(np.flatnonzero(prior == prior.min())) == set(chosen)
    row = [segment(9, (1, 2, "a"), (3, 4, "b")), segment(8, (1, 2, "a")), segment(7)]
    assert [len(kept.ids) for kept in without(row, frozenset("b"))] == [8, 7]
