"""Verdicts and changes stay with their graph and their entity. Results are planted."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from graph_helpers import decide, entity, exported_pairs, link, read_csv, run, stating, write_csv, write_output
from helpers import read_manifest, table

from kpce_ray import KpceError
from kpce_ray.completion.refresh import Refresh
from kpce_ray.config import CompleteSettings
from kpce_ray.decisions.store import Decisions, editing
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.storage.files import copy_tree
from kpce_ray.tables.identity import digest_of, text_id


def without_ids(*texts):
    pairs = [stating("", text.split()[0], text, text.split()[3].rstrip(".")) for text in texts]
    return [(replace(it, id=text_id(digest_of(it.name, it.abstract))), result) for it, result in pairs]


def changes(out):
    return {
        name: {(edge["entity_name"], edge["concept"]) for edge in table(out, f"changes/{name}")}
        for name in ("added", "removed", "kept")
    }


def test_a_verdict_follows_an_entity_without_an_id_through_edits(tmp_path):
    porto, lyon = "Porto is a city.", "Lyon is a city."
    previous = write_output(tmp_path / "0", first := without_ids(porto, lyon))
    decide(previous, (first[1][0].id, "city", "no"))
    for month, text in enumerate([lyon, "Lyon is a city on a river.", "Lyon is a city on two rivers."], 1):
        previous = write_output(tmp_path / str(month), without_ids(text, porto), previous=previous)
        assert exported_pairs(previous) == {("Porto", "city")}
        assert changes(previous) == {"added": set(), "removed": set(), "kept": set()}


def test_namesakes_without_ids_are_not_taken_for_each_other(tmp_path):
    january = write_output(tmp_path / "january", first := without_ids("Marlow is a town.", "Marlow is a drummer."))
    decide(january, (first[0][0].id, "town", "no"))
    february = write_output(
        tmp_path / "february", without_ids("Marlow is a town too.", "Marlow is a drummer."), previous=january
    )
    assert (table(february, "changes/renamed"), changes(february)["added"]) == ([], {("Marlow", "town")})


@pytest.mark.parametrize("is_refresh", [True, False])
def test_a_rejected_edge_does_not_return_under_a_merged_id(tmp_path, is_refresh):
    text = "Brack Light is a lighthouse and a museum."
    january = write_output(tmp_path / "january", [stating("Q10", "Brack Light", text, "lighthouse", "museum")])
    decide(january, ("Q10", "museum", "no"))
    merged = stating("Q11", "Brack Light", text + " It is old.", "lighthouse", "museum", former_ids=("Q10",))
    february = write_output(tmp_path / "february", [merged], previous=january if is_refresh else None)
    assert exported_pairs(february) == exported_pairs(january) == {("Brack Light", "lighthouse")}
    assert not any(changes(february).values())
    decide(february, ("Q11", "museum", "yes"))
    assert len(exported_pairs(february)) == len(exported_pairs(january)) == 2


def test_decisions_stay_out_of_another_graph_beside_them(named_store):
    towns = write_output(named_store / "towns", [entity(str(n), "port", name=f"Town {n}") for n in range(4)])
    wines = write_output(named_store / "wines", [entity(str(n), "port", name=f"Wine {n}") for n in range(4)])
    run("review", towns, "--reject", "port")
    decide(wines, ("0", "port", "no"))
    assert (len(exported_pairs(towns)), len(exported_pairs(wines))) == (0, 3)
    more = [entity(str(n), "port", name=f"Wine {n}") for n in range(40)]
    assert len(exported_pairs(write_output(named_store / "more-wines", more, model="b"))) == 39
    assert len(exported_pairs(wines, "--decisions", named_store / "kpce-decisions")) == 0


def test_a_part_of_a_large_graph_has_its_decisions(tmp_path):
    whole = [entity(str(n), "port") for n in range(6000)]
    run("review", write_output(tmp_path / "whole", whole), "--reject", "port")
    assert exported_pairs(write_output(tmp_path / "part", whole[::100])) == set()


@pytest.fixture
def february(tmp_path):
    def towns(*scores):
        return [entity(f"Q{n + 1}", "town", score=score) for n, score in enumerate(scores) if score]

    january = write_output(tmp_path / "a/january", [*towns(0.9, 0.6, 0.9, 0.6), entity("Q9", "brand")])
    now = [*towns(0.9, 0.6, None, None, 0.9, 0.6), entity("Q9", "port")]
    return link(write_output(tmp_path / "a/february", now, previous=january), "id,label\nQ20,town\n")


def test_an_output_at_another_threshold_inherits_decisions_changes_and_links(february, tmp_path):
    decide(february, ("Q1", "town", "no"))
    run("rethreshold", february, "--threshold", 0.8, "--out", out := tmp_path / "b/precise")
    assert exported_pairs(out) == {("Name Q3", "town"), ("Name Q5", "town"), ("Name Q9", "port")}
    assert changes(out) == {
        "added": {("Name Q5", "town"), ("Name Q9", "port")},
        "removed": {("Name Q2", "town"), ("Name Q4", "town"), ("Name Q9", "brand")},
        "kept": {("Name Q3", "town")},
    }
    assert {edge["class_id"] for edge in table(out / "links", "edges")} == {"Q20", None}
    run("rethreshold", out, "--threshold", 0.5, "--out", out, "--overwrite")
    assert (changes(out), exported_pairs(out, "--only", "added")) == (changes(february), changes(february)["added"])


def test_later_verdicts_and_moved_folders_still_reach_a_derived_output(february, tmp_path):
    run("rethreshold", february, "--threshold", 0.8, "--out", tmp_path / "b/precise")
    decide(tmp_path / "b/precise", ("Q1", "town", "no"))
    run("rethreshold", tmp_path / "b/precise", "--threshold", 0.7, "--out", tmp_path / "c")
    assert ("Name Q1", "town") not in exported_pairs(february)
    for name in "abc":
        shutil.move(tmp_path / name, tmp_path / "moved" / name)
    assert ("Name Q1", "town") not in exported_pairs(tmp_path / "moved/c")
    shutil.rmtree(tmp_path / "moved/a")
    with pytest.raises(KpceError, match="--decisions"):
        exported_pairs(tmp_path / "moved/c")


def test_a_refresh_takes_the_calibrated_threshold(tmp_path):
    pairs = [entity(f"{n:03}", "town", score=0.5 + n / 1000) for n in range(400)]
    run("review", out := write_output(tmp_path / "january", pairs), "--sheet", tmp_path / "a.csv", "--size", 400)
    rows = [row | {"verdict": int(row["entity_id"]) >= 200} for row in read_csv(tmp_path / "a.csv")]
    run("review", out, "--verdicts", write_csv(tmp_path / "b.csv", rows))
    printed = run("calibrate", out, "--precision", 0.9, "--json", "--out", tmp_path / "other/precise")
    chosen = json.loads(printed)["chosen"]["threshold"]
    for previous in (out, tmp_path / "other/precise"):
        refresh = Refresh.of(FinishedOutput.open(previous), tmp_path / "next", 0)
        same, other = (refresh.with_threshold(PinnedModel(tmp_path, name, 0.5, CompleteSettings())) for name in "ab")
        assert (same.threshold, other.threshold, chosen > 0.65) == (chosen, 0.5, True)
    above = [pair for pair in pairs if pair[1].concepts[0].score >= chosen]
    assert read_manifest(write_output(tmp_path / "february", above, previous=out))["counts"]["kept"] == 0


def test_reviewers_who_save_at_once_lose_nothing(store):
    def save(number):
        with editing(store) as decisions:
            decisions.set_edge(str(number), "town", True, "")

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save, range(40)))
    assert len(Decisions.read(store).edges) == 40


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("false", '"no"', r"edges\.0\.right"),
        ('"edges"', '"edge"', "'edge'"),
        ("false", "False", "line"),
        ('"concept"', '"name"', "edges"),
    ],
)
def test_a_mis_edited_file_of_decisions_is_named_and_left_alone(tmp_path, old, new, cause):
    decide(out := write_output(tmp_path / "out", [entity("1", "town")]), ("1", "town", "no"))
    file = tmp_path / "kpce-decisions/decisions.json"
    file.write_text(edited := file.read_text().replace(old, new))
    for command in (lambda: exported_pairs(out), lambda: run("review", out, "--accept", "port")):
        with pytest.raises(KpceError, match=rf"^[^\n]*decisions\.json is damaged: [^\n]*{cause}[^\n]*Undo the edit"):
            command()
    assert file.read_text() == edited


def test_an_output_that_was_copied_from_s3_opens_without_its_store(s3, bucket, tmp_path):
    pairs = [entity("1", "town")]
    copy_tree(
        write_output(bucket / "february", pairs, previous=write_output(bucket / "january", pairs)), tmp_path / "out"
    )
    with s3.exported(AWS_ACCESS_KEY_ID="", AWS_SECRET_ACCESS_KEY=""):
        assert exported_pairs(tmp_path / "out") == {("Name 1", "town")}
