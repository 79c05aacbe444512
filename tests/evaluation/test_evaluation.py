import csv
import json
from dataclasses import asdict, replace
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import IN_PROCESS, QUICK, ROOT, SAMPLE, Crash, crash, edges, records, write_jsonl
from typer.testing import CliRunner

import kpce_ray
from kpce_ray import KpceError
from kpce_ray.cli.app import app
from kpce_ray.config import Settings, flatten, load_settings
from kpce_ray.decisions.reviews import Review, edge_key
from kpce_ray.evaluation.ablations import ABLATIONS
from kpce_ray.evaluation.bias import bias_rates
from kpce_ray.evaluation.judges import EdgeJudge
from kpce_ray.evaluation.runs import SystemRun, sample_entities
from kpce_ray.evaluation.scores import score_runs
from kpce_ray.extraction.card import read_card
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.reader import likely_topics
from kpce_ray.extraction.runtimes import OnnxRuntime
from kpce_ray.records import Entity
from kpce_ray.storage import files, results
from kpce_ray.topics.topics import Topic, Topics

ENTITIES = [
    Entity("a", None, "Ada was an English writer of a long novel.", ("writer",)),
    Entity("b", None, "Bo is a writer and poet.", ("writer",)),
    Entity("c", None, "Cold is a novel.", ("novel",)),
]
VERDICTS = {("a", "English writer"): True, ("a", "long novel"): False, ("b", "poet"): True}
REVIEWS = {edge_key(*edge): Review("", *edge, right) for edge, right in VERDICTS.items()}
FIRST = SystemRun.of(
    "1", ENTITIES, [[("writer", 1), ("English writer", 0.9), ("long novel", 0.6)], [("poet", 0.2)], []], 0.5
)
SECOND = SystemRun.of("2", ENTITIES, [[("English writers", 1)], [("poet", 1), ("Bo", 1)], [("novel", 1)]])


def test_the_measures_agree_with_a_worked_example():
    first, second = score_runs([FIRST, SECOND], EdgeJudge(ENTITIES, REVIEWS))
    expected = {"known": 1, "new": 1, "wrong": 1, "length": 2, "precision": 2 / 3, "relative_recall": 1 / 2}
    expected |= {"relative_f1": 4 / 7, "new_precision": 1 / 2, "known_recall": 1 / 3}
    assert {key: first[key] for key in expected} == pytest.approx(expected)
    expected = {"unjudged": 1, "length": 1.5, "precision": 1, "floor": 3 / 4, "relative_f1": 1, "gain": 3 / 7}
    assert {key: second[key] for key in expected} == pytest.approx(expected)
    assert [(point["right"], point["new_precision"]) for point in first["curve"]] == [(1, 1), (1, 0.5), (2, 2 / 3)]


def test_the_bootstrap_agrees_with_the_binomial_interval():
    entities = [Entity(str(n), None, "") for n in range(400)]
    reviews = {(it.id, "x"): Review("", it.id, "x", n % 5 > 0) for n, it in enumerate(entities)}
    run = SystemRun.of("", entities, [[("x", 1)]] * 400)
    intervals = score_runs([run, run], EdgeJudge(entities, reviews))[1]["intervals"]
    assert intervals["precision"] == pytest.approx([0.8 - 1.96 * 0.02, 0.8 + 1.96 * 0.02], abs=0.007)
    assert intervals["gain"] == [0, 0]


@pytest.mark.parametrize(("reviews", "entities"), [(REVIEWS, 2), ({}, 3)])
def test_a_narrower_concept_counts_towards_bias(reviews, entities):
    topics = Topics(topics=[Topic(name="person", concepts=["writer", "poet"]), Topic(name="book", concepts=["novel"])])
    first, second = (bias_rates(run, EdgeJudge(ENTITIES, reviews), topics) for run in (FIRST, SECOND))
    assert first["pairs"] == [{"from": "writer", "to": "novel", "topic": 0, "entities": 1, "rate": 0.5}]
    assert (first["entities"], second["pairs"]) == (entities, [])


def test_the_sample_is_fixed_and_holds_the_reviewed_entities():
    sample = sample_entities(SAMPLE, Settings().input, 10, ())
    outside = next(it for it in (replace(it, language="en") for it in records(SAMPLE)) if it not in sample)
    assert sample_entities(SAMPLE, Settings().input, 10, {outside.id}) == [*sample, outside]


def test_the_paper_ablation_is_part_of_the_papers_config():
    assert ABLATIONS["paper"].items() <= dict(flatten(load_settings(ROOT / "configs/paper.yaml").as_dict())).items()


def test_only_an_unsure_classifier_gives_several_topics():
    logits = np.log([[0.02, 0.95, 0.03], [0.31, 0.07, 0.62]])
    topics, probabilities = zip(*likely_topics(logits, 3), strict=True)
    assert (topics, probabilities) == (({1: 1}, pytest.approx({2: 2 / 3, 0: 1 / 3})), pytest.approx((0.95, 0.62)))
    assert [topics for topics, _ in likely_topics(logits, 1)] == [{1: 1}, {2: 1}]


def test_several_topics_sum_their_scores_by_probability(model):
    def scores(*probabilities):
        runtime = OnnxRuntime(model)
        runtime.topics = lambda rows: [np.log(np.array(probabilities) + 1e-9)] * len(rows)
        found = Extractor(model, runtime, floor=1e-6, max_topics=3).extract("Porto is a city on a river.")
        return np.array([next(it.score for it in found.candidates if it.concept == c) for c in ("city", "river")])

    assert not np.allclose(scores(1, 0), scores(0, 1), rtol=1e-3)
    assert scores(0.7, 0.3) == pytest.approx(0.7 * scores(1, 0) + 0.3 * scores(0, 1), rel=1e-5)


def test_a_rethresholded_output_is_that_of_complete(demo, local_job, tmp_path):
    manifest = asdict(kpce_ray.rethreshold(demo[0], 0.9, tmp_path / "a").manifest)
    assert manifest | {"origin": {}} == local_job(SAMPLE, tmp_path / "b", "complete.threshold=0.9").complete(
        demo[0] / "model"
    )
    assert edges(tmp_path / "a") == edges(tmp_path / "b") != edges(demo[0])


def test_a_model_is_evaluated_and_then_reviewed(demo, tmp_path):
    odd = "<b>$x^$\x1b"
    other = write_jsonl(tmp_path / f"{odd}.jsonl", [{"entity_id": it.id, "concept": odd} for it in records(SAMPLE)])
    out = tmp_path / "report"
    command = ["evaluate", SAMPLE, demo[0], other, "--model", demo[0] / "model", "--out", out]

    def evaluate(*options):
        done = CliRunner().invoke(
            app, [*map(str, [*command, *options]), "--set", "evaluate.max_entities=40"], catch_exceptions=False
        )
        return done.stdout, json.loads((out / "evaluation.json").read_text())

    printed, report = evaluate()
    runs = {run["name"]: run | {"name": ""} for run in report["scores"]["runs"]}
    assert list(runs) == ["kpce", "several-topics", "wrong-topic", str(demo[0]), str(other), "hearst"]
    assert runs["kpce"] == runs[str(demo[0])] and runs["kpce"]["known_recall"] > 0.8
    assert "ESTIMATE" in printed and "\x1b" not in printed and "<b>" not in (out / "evaluation.html").read_text()
    assert np.trace(report["topics"]["confusion"]) > 0.5 * report["topics"]["entities"] > 10
    assert len([ElementTree.parse(file) for file in (out / "figures").iterdir()]) == 5
    for case, own, foreign in zip(
        report["attention"], ["writer", "writing system"], ["novel", "language"], strict=True
    ):
        assert own in case["prompt"]["concepts"] and foreign not in case["prompt"]["concepts"]
        assert sum(case["prompt"]["attention"]) == pytest.approx(1)
        assert case["prompt"]["attention"] != case["no_prompt"]["attention"]

    sheet = out / report["review_sheet"]
    header, *rows = csv.reader(sheet.read_text("utf-8-sig").splitlines())
    with sheet.open("w") as file:
        csv.writer(file).writerows([header, *([*row[:3], row[2] != odd] for row in rows)])
    filled = sheet.read_bytes()
    assert evaluate()[1] == report and sheet.read_bytes() == filled
    report = evaluate("--reviews", sheet)[1]
    assert [run["new_precision"] for run in report["scores"]["runs"]] == [1, 1, 1, 1, 0, 1]
    assert (report["review_sheet"], [run["biased"] > 0 for run in report["bias"]["reviews"][3:5]]) == (
        None,
        [False, True],
    )

    sheet.write_text(f"entity_id,concept,verdict\n{rows[0][0]},unicorn,no\n")
    with pytest.raises(KpceError, match="line 2: 'unicorn' was not found"):
        evaluate("--reviews", sheet)


def test_the_sheet_of_an_output_holds_its_new_edges_and_calibrates_it(demo, tmp_path):
    sheet = tmp_path / kpce_ray.evaluate(SAMPLE, tmp_path, runs=demo[0]).review_sheet
    header, *rows = csv.reader(sheet.read_text("utf-8-sig").splitlines())
    new = {(edge["entity_id"], edge["concept"]) for edge in edges(demo[0]) if not edge["known"]}
    assert {(row[0], row[2]) for row in rows} == new
    with sheet.open("w") as file:
        csv.writer(file).writerows([header, *([*row[:3], "yes"] for row in rows)])
    done = CliRunner().invoke(app, ["calibrate", str(demo[0]), "--reviews", str(sheet), "--json"])
    assert json.loads(done.stdout)["chosen"]["new_edges"] == len(new)


@pytest.fixture
def evaluate_table(store, tmp_path_factory):
    """Evaluates a table that gives every entity one concept."""

    def evaluate(concept, **options):
        rows = [{"entity_id": entity.id, "concept": concept} for entity in records(SAMPLE)]
        run = write_jsonl(tmp_path_factory.mktemp("run") / "edges.jsonl", rows)
        return kpce_ray.evaluate(SAMPLE, store, runs=run, settings=["evaluate.max_entities=5"], **options)

    return evaluate


def test_a_report_replaces_an_earlier_one_and_nothing_else(evaluate_table, store):
    mine = ["notes.txt", "figures/mine.svg", "_work/notes.txt"]
    for name in [*mine, "evaluation.json", "figures/attention.svg"]:
        files.write_bytes(store / name, b"[]")
    with pytest.raises(KpceError, match=r"evaluation\.json is not from an evaluation"):
        evaluate_table("gadget")
    mine.append(evaluate_table("gadget", overwrite=True).review_sheet)
    files.write_bytes(store / mine[-1], b"[]")
    report = evaluate_table("widget")
    ours = {"evaluation.json", "evaluation.html", "candidates.parquet", report.review_sheet}
    ours |= {"figures/bias_map.svg", "figures/precision_yield.svg"}
    assert {*files.list_files(store)} - {".lock"} == {*mine, *ours}
    assert {(store / name).read_bytes() for name in mine} == {b"[]"}
    assert files.read_json(store / "evaluation.json") == asdict(report)


@pytest.mark.parametrize("store", ["disk"], indirect=True)
def test_a_half_published_report_is_replaced_and_its_sheet_is_kept(evaluate_table, store, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(results, "move", lambda old, new: crash() if new.suffix == ".json" else files.move(old, new))
        evaluate_table("gadget")
    assert ((store / "evaluation.html").is_file(), (store / "evaluation.json").is_file()) == (True, False)
    [sheet] = store.glob("review-*.csv")
    assert evaluate_table("widget").review_sheet != sheet.name
    assert (sheet.is_file(), (store / "_work").exists()) == (True, False)


@pytest.mark.training
def test_ablations_and_transfer_train_their_models(tiny_bert, tmp_path):
    small = [f"extractor.encoder={tiny_bert}", "extractor.max_steps=2", "evaluate.max_entities=10"]
    settings = load_settings(None, [*QUICK, IN_PROCESS, *small, "evaluate.transfer_examples=30"])
    text = [{"abstract": f"old red {n} is a red river", "concepts": ["river"]} for n in range(45)]
    entities = write_jsonl(tmp_path / "a.jsonl", text)
    report = asdict(
        kpce_ray.evaluate(
            entities, tmp_path / "out", train=entities, ablations="lda", transfer=entities, settings=settings
        )
    )
    assert [run["name"] for run in report["scores"]["runs"]] == ["kpce", "lda", "hearst"]
    assert [run["name"] for run in report["transfer"]["runs"]] == ["kpce, 0 examples", "kpce, 30 examples"]
    cards = {name: read_card(tmp_path / "out/models" / name) for name in ("lda", "kpce-adapted")}
    assert len(cards["lda"].prompts) == 17 and set(cards["lda"].prompts) <= {"old", "red", "river"}
    assert (cards["kpce-adapted"].training["input"]["entities"], report["transfer"]["entities"]) == (30, 10)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Give a run"),
        ({"ablations": ["lda"], "model": SAMPLE}, "needs --train"),
        ({"ablations": ["ernie"], "train": SAMPLE}, "no ablation 'ernie'"),
        ({"runs": SAMPLE}, "no column 'concept'"),
    ],
)
def test_a_mistake_is_refused_before_any_work(tmp_path, options, message):
    with pytest.raises(KpceError, match=message):
        kpce_ray.evaluate(SAMPLE, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
