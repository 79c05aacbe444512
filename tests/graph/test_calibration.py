import json
import random

import numpy as np
import pytest
from graph_helpers import shard_tables
from helpers import Crash, crash, table, write_jsonl
from typer.testing import CliRunner

from kpce_ray import Concept, KpceError, Result
from kpce_ray.api.graph import rethreshold
from kpce_ray.cli.app import app
from kpce_ray.decisions.reviews import read_reviews, review_sheet
from kpce_ray.graph.review.calibration import GRID, ReviewedEdge, calibrate, cells
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.folder import OutputFolder
from kpce_ray.outputs.writer import OutputWriter
from kpce_ray.records import Entity, Reject
from kpce_ray.tables.shards import Shard


def world(seed, size=20_000, clump=1):
    """Edges that are right about as often as their score says. Those of one entity share their fate."""
    generator = np.random.default_rng(seed)
    scores = generator.beta(4, 0.6, size // clump)
    right = generator.random(len(scores)) < 0.99 * scores
    marks = [[ReviewedEdge(str(n), *pair)] * clump for n, pair in enumerate(zip(scores, right, strict=True))]
    return marks, np.bincount(cells(scores), minlength=len(GRID)) * clump, scores, right


@pytest.mark.parametrize(("clump", "favour"), [(1, 0), (4, 0), (1, 3)], ids=["random", "whole entities", "high scores"])
def test_the_promise_holds_on_edges_that_were_not_reviewed(clump, favour):
    marks, population, scores, right = world(0, clump=clump)
    generator, chances, outcomes = np.random.default_rng(1), scores**favour / sum(scores**favour), []
    for _ in range(100):
        seen = generator.choice(len(marks), 800, replace=False, p=chances)
        if level := calibrate(population, [mark for n in seen for mark in marks[n]], 0.9, 0.95).chosen:
            above = scores >= level.threshold
            assert (level.new_edges, 0.9 <= level.low < level.precision <= level.high) == (clump * above.sum(), True)
            above[seen] = False
            outcomes.append((right[above].mean(), above.mean()))
    precision, kept = np.array(outcomes).T
    assert len(outcomes) > 90
    assert (precision < 0.9).sum() <= 5
    assert np.median(kept) > 0.5  # The best possible is about 0.85.


def test_a_promise_that_is_false_at_every_threshold_is_seldom_made():
    generator, population = np.random.default_rng(0), world(0)[1]
    scores = GRID[generator.choice(len(GRID), 500, p=population / population.sum())]
    samples = ([ReviewedEdge(str(n), s, generator.random() < 0.895) for n, s in enumerate(scores)] for _ in range(60))
    assert sum(calibrate(population, sample, 0.9, 0.95).chosen is not None for sample in samples) <= 3


def test_nothing_is_promised_for_scores_that_nobody_reviewed():
    marks, population, scores, _ = world(0)
    top = [mark._replace(right=True) for [mark] in marks if mark.score > 0.99][:300]
    assert calibrate(population, top, 0.9, 0.95).chosen.threshold >= 0.99
    assert calibrate(population, [*top, ReviewedEdge("x", scores.min(), True)], 0.9, 0.95).chosen.threshold > 0.95


def test_the_reviews_that_are_said_to_be_needed_suffice():
    population = np.bincount(cells([0.9] * 5000), minlength=len(GRID))
    marks = [ReviewedEdge(str(n), 0.9, n % 40 > 0) for n in range(5000)]
    few = calibrate(population, marks[:40], 0.95, 0.95)
    assert few.chosen is None
    assert calibrate(population, marks[: few.reviews_needed], 0.95, 0.95).chosen


def write_output(out, threshold):
    """Entity n has a known concept, and a new one with the score n / 1024. The last shard is one reject."""
    settings = {"threshold": threshold, "candidate_floor": 0.05}
    output = OutputWriter(OutputFolder(out, {"input": "a", "model": "a", "settings": str(threshold)}))

    def save(number):
        entities = [Entity(str(n), None, "a town or port", ("town",)) for n in range(64, 1024)[number::4]]
        found = ((Concept("town", 2, 6, 0.625), Concept("port", 10, 14, int(it.id) / 1024)) for it in entities)
        results = [Result("ok", "place", (), candidates, 14) for candidates in found]
        return output.save(f"0-{number}", shard_tables(Shard("", entities), results, threshold))

    def build(_):
        rejected = output.save("0-4", shard_tables(Shard("", rejects=[Reject("a", 1, "bad", "{")]), [], threshold))
        return output.manifest(960, 1, [*map(save, range(4)), rejected], settings, {})

    return output.target.ensure(build, overwrite=False)


def contents(out):
    return [table(out, name) for name in ("edges", "entities", "rejects")]


@pytest.mark.parametrize("threshold", [0.25, 0.75, 1.5])
def test_another_threshold_gives_the_tables_of_a_run_at_it(store, threshold):
    write_output(store / "old", 0.5)
    expected = write_output(store / "expected", threshold)
    for out in (store / "new", store / "old"):
        manifest = rethreshold(store / "old", threshold, out, overwrite=True).manifest
        assert (manifest.counts, contents(out)) == (expected.counts, contents(store / "expected"))
        scores = [it["score"] for row in table(out, "entities") for it in row["candidates"]]
        assert manifest.counts["edges"] == sum(score >= threshold for score in scores)
        assert manifest.counts["ok"] == len({edge["entity_id"] for edge in table(out, "edges")})


def test_an_output_stays_whole_until_it_is_replaced(tmp_path):
    write_output(tmp_path, 0.5)
    before, output = contents(tmp_path), FinishedOutput.open(tmp_path)
    with pytest.raises(KpceError, match="--overwrite"):
        rethreshold(output, 0.9, tmp_path)
    with pytest.raises(KpceError, match=r"from 0\.05 up"):
        rethreshold(output, 0.01, tmp_path, overwrite=True)
    with pytest.raises(Crash):
        rethreshold(output, 0.9, tmp_path, overwrite=True, on_progress=lambda *_: crash())
    assert contents(tmp_path) == before
    assert (
        rethreshold(output, 0.9, tmp_path, overwrite=True).manifest.counts["edges"]
        == len(table(tmp_path, "edges"))
        == 102
    )


def run(tmp_path, reviews, *options):
    write_output(tmp_path / "out", 0.5)
    rows = [{"entity_id": str(n), "concept": concept, "verdict": verdict} for n, concept, verdict in reviews]
    arguments = ["calibrate", tmp_path / "out", "--reviews", write_jsonl(tmp_path / "r.jsonl", rows), *options]
    return CliRunner().invoke(app, list(map(str, arguments)))


def test_the_command_finds_and_applies_a_threshold(tmp_path):
    reviews = [(n, "Ports", n >= 700) for n in random.Random(0).sample(range(512, 1024), 300)]
    chosen = json.loads(run(tmp_path, reviews, "--json", "--out", tmp_path / "new").stdout)["chosen"]
    new = [int(edge["entity_id"]) for edge in table(tmp_path / "new", "edges") if not edge["known"]]
    assert chosen["new_edges"] == len(new) > 250
    assert np.mean(np.array(new) >= 700) >= 0.95


@pytest.mark.parametrize(
    ("reviews", "message"),
    [
        ([(n, "port", "yes") for n in range(600, 620)], "More reviews are needed: about 1"),
        ([(n, "port", n % 2 == 0) for n in range(600, 1000)], "hardly help"),
        ([(600, "port", "yes"), (7, "port", "no")], "1 of 2 reviews do not match"),
        ([(600, "port", "yes"), (601, "city", "no")], "r.jsonl line 2: 'city' was not found for the entity '601'"),
        ([(600, "port", "yes"), (600, "Port", "no")], "r.jsonl line 1 and r.jsonl line 2"),
        ([(600, "port", "perhaps")], "line 1: the verdict is 'perhaps'"),
        ([(600, "port", "")], "has a verdict"),
        ([(600, "town", "yes")], "in the graph already"),
    ],
)
def test_reviews_that_allow_no_promise_say_why(tmp_path, reviews, message):
    error = run(tmp_path, reviews, "--out", tmp_path / "new").exception
    assert isinstance(error, KpceError) and message in str(error)
    assert not (tmp_path / "new").exists()


def test_a_sheet_survives_a_spreadsheet(tmp_path):
    sheet = review_sheet([(Entity("=1+1", "@a", "-x\ny"), "+ve ion"), (Entity("2", None, "b"), "town")]).decode()
    assert '"\'=1+1","\'@a","\'+ve ion","","\'-x\ny"' in sheet
    filled = sheet.replace('ion",""', 'ion"," Yes"').replace('","', '";"').replace("verdict", "Verdict")
    (tmp_path / "a.csv").write_text("My reviews\n\n" + filled.lstrip("\ufeff"), encoding="utf-8-sig")
    [review] = read_reviews([tmp_path / "a.csv"], "utf-8-sig").values()
    assert review[1:] == ("=1+1", "+ve ion", True)
