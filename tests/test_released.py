"""What each release stored still opens. tests/released has the archives."""

import json
import tarfile
from pathlib import Path

import pyarrow.csv
import pytest
import torch
from graph_helpers import export, exported_pairs, read_csv, run, stating, typed, write_csv, write_output
from helpers import IN_PROCESS, edges, labelled_sample, once, read_manifest, records, table, train_here
from released.make import TAUGHT, TOY, WORK

import kpce_ray
from kpce_ray.concept_head.classes import ClassIndex, ModelClass
from kpce_ray.config import Schedule, TrainSettings, load_settings
from kpce_ray.labelling.stored import LabelsFolder
from kpce_ray.nn.base_encoder import BaseEncoder
from kpce_ray.nn.checkpoints import Checkpoints, Stage
from kpce_ray.nn.encoders import Encoder
from kpce_ray.nn.loop import Fitter
from kpce_ray.pretraining.corpus.folder import Corpus
from kpce_ray.pretraining.taxonomy.folder import Taxonomy

SHARDS = ["input.shard_rows=8", IN_PROCESS]
REJECTED = {("Lume", "port town"), ("Lull", "lyric poet")}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    def unpack(release):
        with tarfile.open(Path(__file__).parent / f"released/{release}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
        monkeypatch.chdir(tmp_path)
        return tmp_path

    return unpack


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file() and file.name != ".lock"}


def test_the_first_model_gives_its_edges_and_its_run_is_finished(stored):
    folder = stored("0.1.0")
    model, entities = kpce_ray.load("out/model"), records(folder / "entities.csv")
    found = {(it.id, c.concept): c.score for it in entities for c in model.extract(it.abstract, it.name).concepts}
    expected = {(edge["entity_id"], edge["concept"]): edge["score"] for edge in edges(folder / "out")}
    assert (found, len(found) > 30) == (pytest.approx(expected, abs=0.02), True)
    before = contents(folder / "out")
    kpce_ray.run("entities.csv", "out", settings=[*TOY.split(), IN_PROCESS])
    assert before.items() <= contents(folder / "out").items()
    assert ("Lume", "port town") in exported_pairs(folder / "out")
    counts = kpce_ray.complete("entities.csv", "out/model", "next", previous="out", settings=SHARDS).manifest.counts
    assert (counts["edges"], counts["added"], counts["removed"]) == (len(expected), 0, 0)


def test_a_checkpoint_goes_on_with_the_same_losses(stored):
    class Line:
        network = staticmethod(lambda: torch.nn.Linear(1, 1))
        parameter_groups = staticmethod(lambda network: [{"params": list(network.parameters())}])
        lengths = staticmethod(lambda examples: examples)
        loss = staticmethod(lambda forward, batch, _: (forward(torch.tensor(batch)[:, None] / 9) - 1).square().mean())

    folder, watch = stored("0.2.0"), once(None, 0, None)
    fitter = Fitter(TrainSettings(precision="fp32"), torch.device("cpu"), watch, Checkpoints(folder / "checkpoints", 9))
    schedule = Schedule(epochs=2, min_steps=0, batch_size=4, learning_rate=0.01)
    fitted = fitter.fit(Stage("training-the-extractor", "Training"), Line(), list(range(20)), schedule)
    assert fitted.losses == pytest.approx(json.loads((folder / "losses.json").read_text()), rel=1e-4)
    assert [step for _, step, _ in watch.seen] == [6, 7, 8, 9, 10]


def test_an_unfinished_output_goes_on_from_its_shard_and_its_draft(stored):
    folder = stored("0.2.0")
    counts = kpce_ray.complete("entities.csv", "model", "unfinished", settings=SHARDS).manifest.counts
    found, whole = (
        {(it["entity_id"], it["concept"]) for it in edges(folder / name)} for name in ("unfinished", "whole")
    )
    assert (counts["reused"], found - whole, {key for key, _ in whole - found}) == (8, {("Q108", "is")}, {"Q108"})


def test_a_corpus_its_taxonomy_and_its_encoder_open_and_are_finished(stored):
    folder = stored("0.3.0")
    corpus, taxonomy = Corpus.open(folder / "corpus"), Taxonomy.open(folder / "taxonomy")
    assert (len(next(corpus.stream(0))) > 0, len(taxonomy.members().entities)) == (True, 24)
    assert {it.label for it in kpce_ray.load_concepts("encoder").predict("Lume is a town.", "Lume", 9)} == {
        concept["label"] for concept in taxonomy.concepts
    }
    before = contents(folder / "taxonomy")
    kpce_ray.build_taxonomy("isa.csv", "corpus", "taxonomy")
    assert contents(folder / "taxonomy") == before


def test_an_evaluation_is_ours_to_write_again(stored):
    card = stored("0.3.0") / "evaluation/evaluation.json"
    before = json.loads(card.read_text())
    run("evaluate", "entities.csv", "edges.csv", "--out", "evaluation")
    assert json.loads(card.read_text())["scores"] == before["scores"]


def test_an_output_and_reviews_that_name_rows_are_evaluated(stored):
    folder = stored("0.4.0")
    new = next(edge for edge in edges(folder / "rows/january") if not edge["known"])
    reviews = write_csv(folder / "a.csv", [{"entity_id": new["entity_id"], "concept": new["concept"], "verdict": "no"}])
    for options in ({}, {"reviews": reviews}):
        [run] = kpce_ray.evaluate("no-ids.csv", "report", runs="rows/january", **options).scores["runs"]
        assert sum(run[key] for key in ("known", "new", "wrong", "unjudged")) == len(edges(folder / "rows/january"))
    assert (new["entity_id"].startswith("no-ids.csv:"), run["wrong"]) == (True, 1)


def test_an_import_a_student_and_a_fine_tuned_model_open(stored):
    folder = stored("0.4.0")
    assert kpce_ray.import_dumps("entities.csv", "import").manifest.format_version == 1
    assert len(records(folder / "import")) == 24
    assert "town" in [it.concept for it in kpce_ray.load("student").extract("Lume is a port town.", "Lume").concepts]
    assert run("predict", "typing/test.json", "--model", "typed") == (folder / "typed/predictions.jsonl").read_text()


def test_verdicts_and_sound_links_still_apply_under_the_same_edge_ids(stored):
    folder = stored("0.4.0")
    export(out := folder / "graph/january", "csv")
    before, after = (
        {it["edge_id"]: it for it in read_csv(file)} for file in (folder / "january.csv", out / "export.csv")
    )
    assert {before[key]["concept"] for key in before.keys() - after.keys()} == {"diamond"}
    assert [(key, it["verdict"]) for key, it in after.items()] == [(key, before[key]["verdict"]) for key in after]
    changed = {it["concept"]: it["class_id"] for key, it in after.items() if it["class_id"] != before[key]["class_id"]}
    assert changed == {"ram": "", "fake diamond": ""}
    run("rethreshold", out, "--threshold", 0.3, "--out", "elsewhere/lower")
    assert ("Lume", "port town") not in exported_pairs(folder / "elsewhere/lower")
    assert {edge["class_id"] for edge in table(folder / "elsewhere/lower/links", "edges")} == {"Q1", "Q4", None}
    run("link", out, "--classes", "classes.csv")
    assert export(out, "quickstatements").startswith("Q106\tP31\tQ1\t")


@pytest.mark.parametrize("way", ["refresh", "beside", "overwrite"])
def test_verdicts_on_rows_without_ids_stay_with_their_text(stored, way):
    folder = stored("0.4.0")
    january, before = folder / "rows/january", exported_pairs(folder / "rows/january")
    assert (REJECTED & before, ("Orll", "port town") in before) == (set(), True)
    header, _, *rows = (folder / "no-ids.csv").read_text().splitlines(True)
    (folder / "no-ids.csv").write_text("".join([header, *rows]))
    (january / "export.csv").unlink()
    out = {"refresh": folder / "elsewhere/february", "beside": folder / "rows/february", "overwrite": january}[way]
    kpce_ray.complete(
        "no-ids.csv", "model", out, previous=january if way == "refresh" else None, settings=SHARDS, overwrite=True
    )
    assert exported_pairs(out) == {pair for pair in before if way == "refresh" or pair[0] != "Lume"}
    assert len({(it["entity_id"], it["entity_name"]) for it in read_csv(out / "export.csv")}) == 23 + (way == "refresh")
    assert read_manifest(out)["counts"].get("added", 0) == 0


def test_an_output_with_no_types_opens_whole_and_a_refresh_adds_them(stored):
    folder = stored("0.5.0")
    out, before = folder / "graph/february", contents(folder / "linked")
    assert export(out, "ntriples") == (folder / "february.nt").read_text()
    export(out, "csv")
    earlier = read_csv(folder / "february-edges.csv")
    assert read_csv(out / "export.csv") == [row | {"kind": "span", "type_id": "", "language": ""} for row in earlier]
    assert (kpce_ray.review(out).decided_edges, kpce_ray.review(out).precision.types) == (3, None)
    assert kpce_ray.import_dumps("entities.csv", "import", settings=SHARDS).manifest.format_version == 2
    assert len(records(folder / "import")) == 24
    run("link", "edges.csv", "--classes", "classes.csv", "--out", "linked")
    assert {it: before[it] for it in before if "links" not in it.parts}.items() <= contents(folder / "linked").items()
    assert exported_pairs(kpce_ray.rethreshold(out, 0.5, "derived").folder) == exported_pairs(out)

    march = kpce_ray.complete("february.csv", "model", "march", previous=out, settings=SHARDS)
    assert (march.threshold, march.manifest.counts["reused"], march.manifest.counts["kept"]) == (0.25, 23, 2)
    classes = ClassIndex([ModelClass("Q2", "port town"), ModelClass("Q9", "place")])
    pairs = [typed(stating("Q100", "Lume", "Lume is a port town."), classes, "Q2", "Q9")]
    april = write_output(folder / "april", pairs, previous=out, classes=classes)
    assert read_manifest(april)["counts"]["types_added"] == 2
    assert {concept for name, concept in exported_pairs(april) if name == "Lume"} == {"place"}
    verdicts = [{"entity_id": "Q100", "class_id": "Q9", "verdict": "yes"}]
    summary = kpce_ray.review(april, verdicts=write_csv(folder / "types.csv", verdicts))
    assert (summary.decided_edges, summary.decided_types, summary.decided_concepts) == (3, 1, 1)


def test_a_model_with_types_gives_its_edges_and_its_output_opens_whole(stored):
    folder = stored("0.6.0")
    found = kpce_ray.load("out/model").complete(pyarrow.csv.read_csv("typed.csv"))
    for name, key in (("edges", "concept"), ("types", "class_id")):
        now, before = (
            {(it["entity_id"], it[key]): it["score"] for it in rows}
            for rows in (getattr(found, name).to_pylist(), table(folder / "out", name))
        )
        assert (now, len(now) > 100) == (pytest.approx(before, abs=0.02), True)
    export(folder / "out", "csv")
    assert read_csv(folder / "out/export.csv") == [row | {"language": ""} for row in read_csv(folder / "edges.csv")]
    assert (kpce_ray.review("out").decided_edges, len(records(folder / "import"))) == (1, 360)


def test_a_model_that_records_no_languages_gives_its_edges_and_its_labels_open(stored):
    folder = stored("0.7.0")
    found = kpce_ray.load("model").complete(pyarrow.csv.read_csv("entities.csv"))
    now, before = (
        {(it["entity_id"], it["concept"]): it["score"] for it in rows}
        for rows in (found.edges.to_pylist(), edges(folder / "graph/january"))
    )
    assert (now, len(now)) == (pytest.approx(before, abs=0.02), 26)
    assert found.entities.select(["status", "language"]).to_pylist()[-1] == {
        "status": "unreadable_text",
        "language": "ru",
    }
    assert LabelsFolder.read(folder / "labels").concepts == 600


def test_an_output_with_no_languages_opens_whole_and_a_refresh_adds_them(stored):
    folder = stored("0.7.0")
    output = kpce_ray.FinishedOutput.open(out := folder / "graph/january")
    assert export(out, "nquads") == (folder / "january.nq").read_text()
    export(out, "csv")
    assert read_csv(out / "export.csv") == [row | {"language": ""} for row in read_csv(folder / "january.csv")]
    run("link", out, "--classes", "classes.csv")
    assert (output.findings.audits["edges"].reviewed, output.findings.links.match["label"]) == (2, 8)
    assert "train.languages" not in output.report.read_text()

    refresh = kpce_ray.complete("entities.csv", "model", "february", previous=out, settings=SHARDS)
    assert [refresh.manifest.counts[key] for key in ("reused", "added", "removed")] == [25, 0, 0]
    assert refresh.findings.tally.languages == {"en": 24, "ru": 1}
    assert exported_pairs(refresh.folder) == exported_pairs(out)


def test_a_model_that_learnt_from_stored_labels_is_finished(stored):
    folder = stored("0.7.0")
    before = contents(folder / "model")
    kpce_ray.train("typed.csv", "model", labels="labels", settings=TAUGHT.split())
    assert contents(folder / "model") == before


@pytest.mark.training
def test_a_training_that_an_earlier_release_began_goes_on_from_its_checkpoint(stored, monkeypatch):
    toy = BaseEncoder(Encoder(str(WORK / "toy")), stored("0.6.0") / "toy")  # Checkpoints name the encoder's old place.
    monkeypatch.setattr(BaseEncoder, "of", lambda *_: toy)
    settings, watch = [*TOY.split(), IN_PROCESS, "types.precision=0.5"], once(None, 0, None)
    model = kpce_ray.train("entities.csv", "unfinished", settings=settings, on_progress=watch)
    assert [done for stage, done, _ in watch.seen if stage == "Training the extractor"] == [*range(291, 301)]
    assert "town" in [it.concept for it in kpce_ray.load(model).extract("Lume is a port town.", "Lume").concepts]


@pytest.mark.training
def test_a_short_training_has_its_stored_losses(tmp_path):
    short = "extractor.layers=1 extractor.max_steps=8 extractor.dropout=0 extractor.training_topics=graph"
    short += " classifier.max_steps=8 classifier.dropout=0 topics.source=paper train.precision=fp32 labels.seed=false"
    model = train_here(tmp_path / "model", load_settings(None, short.split()), labelled_sample())
    losses = json.loads((model / "model.json").read_text())["training"]["losses"]
    assert losses == pytest.approx([4.4651, 3.8094, 3.7084, 2.2906, 3.0883, 1.7561, 2.2835, 1.9022], rel=0.01)
