"""Which classes a model gets, and how its head is trained."""

import shutil

import numpy as np
import pyarrow as pa
import pytest
import torch
from helpers import QUICK, Crash, crash, once, table, write_jsonl
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file
from sklearn.linear_model import Ridge
from type_helpers import CLASSES, TYPED, typed_rows

import kpce_ray
from kpce_ray import Concept, KpceError
from kpce_ray.concept_head.classes import ClassIndex, ModelClass
from kpce_ray.concept_head.demotion import demoted
from kpce_ray.concept_head.expectation import NO_TYPES, for_precision
from kpce_ray.concept_head.files import read_class_vectors
from kpce_ray.concept_head.probabilities import Rated, Weights
from kpce_ray.concept_head.shortlist import SIGNS, ClassScorer, Shortlist
from kpce_ray.config import load_settings
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.nn.masked_language_model import CONCEPT_WEIGHTS, ConceptHead
from kpce_ray.storage.files import write_json
from kpce_ray.tables.hierarchy import Class
from kpce_ray.training.types.measuring import measure
from kpce_ray.training.types.plan import plan_types
from kpce_ray.training.types.words import fit_words


def sample(*concepts, count=250):
    return [Labelled(str(n), "", f"text {n}", [*concepts[n % len(concepts)]], []) for n in range(count)]


def classes(*rows):
    return [Class(key, label, [], [*parents], None, False, 0) for key, label, *parents in rows]


@pytest.mark.parametrize(
    ("entities", "given_classes", "settings", "reason"),
    [
        (sample(["a"], ["b"], count=199) * 2, None, [], "only 199 entities with an abstract of their own"),
        (sample(["a"], ["b"]), classes(("1", "c")), [], "(250 have concepts, but those must be the classes' ids"),
        (sample(["a"]), None, [], "the same one class"),
        (sample(["a"], ["b"]), None, ["types.enabled=false"], "types.enabled is false"),
    ],
)
def test_a_graph_that_gets_no_types_is_told_why(entities, given_classes, settings, reason):
    assert reason in plan_types(entities, given_classes, load_settings(None, settings))


def test_spellings_make_one_class_and_classes_seen_together_are_companions():
    plan = plan_types(sample(["poet", "human"], ["Poets", "human"], ["poet"], ["river"]), None, load_settings())
    assert [(it.id, it.instances, it.companions) for it in plan.classes] == [
        ("human", 126, [1]),
        ("poet", 188, [0]),
        ("river", 62, []),
    ]
    assert [plan.classes.goes_with(place, {0}) for place in range(3)] == [True, True, False]


def test_past_the_limit_the_classes_in_use_and_their_ancestors_are_kept():
    given_classes = classes(*((f"x{n}", f"spare {n}") for n in range(9)), ("1", "a", "3"), ("2", "b"), ("3", "top"))
    plan = plan_types(sample(["a"], ["b"]), given_classes, load_settings(None, ["types.max_classes=3"]))
    assert [(it.id, it.parents) for it in plan.classes] == [("1", [2]), ("2", []), ("3", [])]


def test_a_shared_name_means_the_class_with_the_given_id_or_the_narrowest():
    rows = [("1", "body"), ("2", "body"), ("3", "officer"), ("4", "officers", (), [2]), ("5", "car", ["auto", "body"])]
    index = ClassIndex(ModelClass(*row) for row in rows)
    assert [index.of(["body"]), index.of(["body"], ["2"]), index.of(["Officer", "auto", "1"])] == [
        set(),
        {1},
        {0, 3, 4},
    ]


def test_classes_with_one_id_are_refused(tmp_path):
    with pytest.raises(KpceError, match="'K-vessel' has several rows"):
        kpce_ray.train(pa.Table.from_pylist(typed_rows(5)), tmp_path, classes=pa.Table.from_pylist(CLASSES * 2))


def test_the_word_model_is_ridge_regression():
    generator = np.random.default_rng(0)
    tokens, own = (
        [generator.integers(1, 30, 12) for _ in range(80)],
        [[n % 5, 7] if n % 2 else [n % 5] for n in range(80)],
    )
    model, vectors = fit_words(tokens, own), []
    for ids in tokens:  # A model whose every key votes 1 for itself gives back the TF-IDF vector.
        keys = np.arange(len(model.keys))[:, None]
        votes = type(model)(model.keys, model.rarity, keys, np.ones(keys.shape)).votes([ids])
        vectors.append(np.bincount(votes.classes.ravel(), votes.weights.ravel(), len(keys)))
    members = [np.isin(np.arange(8), it) for it in own]
    scores = [np.bincount(it.classes.ravel(), it.weights.ravel(), 8) for it in (model.votes([ids]) for ids in tokens)]
    assert np.array(scores) == pytest.approx(
        Ridge(0.5, fit_intercept=False).fit(vectors, members).predict(vectors), abs=0.01
    )


def test_the_promised_precision_holds_even_where_the_scores_boast():
    generator, kept = np.random.default_rng(0), []
    for boast in [0, 0.03] * 50:
        scores = generator.beta(4, 0.6, 1000)
        marks = [[(score, 0, generator.random() < score - boast)] for score in scores]
        threshold = for_precision(measure(marks), 0.95)
        kept += [(scores[scores >= threshold] - boast).mean() >= 0.95] if threshold < NO_TYPES else []
    assert (len(kept) > 70, np.mean(kept) >= 0.9) == (True, True)
    assert for_precision(measure([[(0.999, 0, True)]] * 10), 0.95) == NO_TYPES


@given(
    st.lists(st.sets(st.integers(0, 11), max_size=2), min_size=12, max_size=12), st.integers(0, 999), st.floats(0.1, 1)
)
def test_no_accepted_type_is_above_another_or_given_twice_in_any_hierarchy(parents, seed, threshold):
    index = ClassIndex(ModelClass(str(n), str(n), (), [*own], 1) for n, own in enumerate(parents))
    generator = np.random.default_rng(seed)
    weights = Weights(np.ones(len(SIGNS)), generator.normal(size=9), generator.normal(size=6), np.zeros(1))
    [(candidates, broader)] = weights.rate([Shortlist(np.arange(12), generator.random((12, len(SIGNS))), {})], index)
    accepted = [it.place for it in candidates + broader if it.narrower_score < threshold <= it.score]
    above = [(a, b) for a in accepted for b in accepted if a in index.lineage(b) and b not in index.lineage(a)]
    assert (len(set(accepted)), above) == (len(accepted), [])


@pytest.mark.training
def test_a_concept_encoder_s_head_is_the_start_even_with_no_span_to_learn(tiny_bert, tmp_path):
    encoder, head = shutil.copytree(tiny_bert, tmp_path / "encoder"), ConceptHead(16, 2)
    save_file(head.state_dict(), encoder / CONCEPT_WEIGHTS)
    concepts = [{"id": "Q1", "label": "poet"}, {"id": "Q2", "label": "birds"}]
    write_json(encoder / "pretraining.json", {"fingerprints": {}, "concepts": concepts})
    settings = [*TYPED, f"extractor.encoder={encoder}", "labels.patterns=false", "types.max_steps=2"]
    settings += ["labels.seed=false"]
    settings += ["extractor.head_learning_rate=1e-9"]
    model = kpce_ray.train(pa.Table.from_pylist(typed_rows(250)), tmp_path / "model", settings=settings)
    mention = read_class_vectors(model.folder)[:, 16:]
    assert mention[ClassIndex.read(model.folder).places["bird"]] == pytest.approx(
        head.output.weight[1].tolist(), abs=1e-3
    )
    assert torch.allclose(
        load_file(model.folder / "summary.safetensors")["hidden.weight"], head.hidden.weight, atol=1e-6
    )
    row = typed_rows(1, seed=3)[0]
    assert kpce_ray.extract(row["abstract"], model).type_candidates[0].class_label == row["concepts"][0]


def test_two_deepspeed_workers_train_both_heads(shared_ray, tiny_bert, tmp_path):
    entities = write_jsonl(tmp_path / "a.jsonl", typed_rows() + typed_rows(40, seed=1, hidden=True))
    settings = [*TYPED, "train.workers=2", "train.engine=deepspeed", "train.zero_stage=3", "train.precision=fp32"]
    settings += [f"extractor.encoder={tiny_bert}", "extractor.max_steps=10", "types.epochs=1"]
    result = kpce_ray.run(entities, tmp_path / "out", settings=settings)
    new = {it["entity_id"]: it["class_id"] for it in table(tmp_path / "out", "types") if not it["known"]}
    assert new.items() <= {row["id"]: row["truth"][2:] for row in typed_rows(40, seed=1)}.items()
    assert (len(new) > 30, len(result.model.manifest.training["steps"])) == (True, 2)


@pytest.mark.training
def test_a_training_that_began_before_there_were_types_goes_on_without_them(tiny_bert, tmp_path, monkeypatch):
    rows, stage = pa.Table.from_pylist(typed_rows(250)), "Training the extractor"
    settings = [*QUICK, f"extractor.encoder={tiny_bert}", "extractor.max_steps=4", "recovery.save_seconds=0"]
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr("kpce_ray.training.types.plan.MIN_ENTITIES", 10**9)
        kpce_ray.train(rows, tmp_path, settings=settings, on_progress=once(stage, 2, crash))
    card = kpce_ray.train(rows, tmp_path, settings=settings, on_progress=(watch := once(None, 0, None))).manifest
    assert [step for name, step, _ in watch.seen if name == stage] == [3, 4]
    assert (card.type_threshold, "another folder" in card.training["types"]["reason"]) == (None, True)


def test_only_a_span_of_a_well_known_and_unrelated_class_is_demoted():
    rows = [("actor", [3]), ("film", []), ("poet", [3]), ("person", []), ("saw", []), ("star", []), ("drama film", [])]
    index = ClassIndex(ModelClass(name, name, (), parents, 9) for name, parents in rows)
    centres = np.eye(7)
    centres[5] = centres[6] = centres[0]
    scorer = ClassScorer(index, centres, None, centres, np.array([9, 9, 9, 0, 2, 9, 9]), None)
    ends = {"film": 1, "Canadian film": 1, "actor": 2, "poet": 3, "saw": 4, "star": 5, "films": 6, "drama film": 6}
    concepts = [Concept(name, 0, end, 1) for name, end in ends.items()]

    def lowered(score):
        return [it.concept for it in demoted(concepts, [Rated(0, score, 0, 0)], scorer) if it.score < 0.5]

    assert (lowered(0.9), lowered(0.6)) == (["film", "Canadian film"], [])
