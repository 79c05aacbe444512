"""ConcEPT's three steps, in this process and on a real Ray, and its training on every engine."""

import json
import shutil

import pytest
import torch
from concept_helpers import DOINGS, concept_job, page, tiny_encoder, write_sql, write_wiki, write_world
from graph_helpers import run
from helpers import (
    IN_PROCESS,
    Crash,
    crash,
    join_workers,
    labelled_sample,
    once,
    shared,
    table,
    train_here,
    write_jsonl,
)
from safetensors.torch import load_file
from servers import free_ports
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from transformers import AutoModel, AutoTokenizer

from kpce_ray import KpceError, load_concepts
from kpce_ray.cli.concept_summary import of_corpus, of_encoder, of_taxonomy
from kpce_ray.config import load_settings
from kpce_ray.execution import scan
from kpce_ray.extraction.card import read_card
from kpce_ray.finetuning.runs import Benchmark
from kpce_ray.nn import group
from kpce_ray.nn.checkpoints import Checkpoints
from kpce_ray.nn.encoder_names import pretraining_fingerprint
from kpce_ray.nn.loop import Fitter
from kpce_ray.pretraining.corpus.folder import Corpus, CorpusFile
from kpce_ray.pretraining.folder import EncoderFolder
from kpce_ray.pretraining.held_out import choose
from kpce_ray.pretraining.taxonomy import isa
from kpce_ray.pretraining.taxonomy.folder import Taxonomy
from kpce_ray.pretraining.training import STAGE, Pretraining, fit_encoder
from kpce_ray.storage import results
from kpce_ray.storage.files import copy_tree, list_files, move, read_json, write_bytes
from kpce_ray.storage.manifests import Stored
from kpce_ray.storage.mirror import local_copy

SHORT = ["pretrain.max_steps=6", "pretrain.evaluate_steps=2", "pretrain.batch_size=4", "train.precision=fp32"]
SHORT += ["pretrain.learning_rate=0.01"]


@pytest.fixture(scope="module")
def world(tmp_path_factory, tiny_bert):
    """A folder with `text`, `isa.csv`, and the `corpus` and `taxonomy` made of them."""
    folder = tmp_path_factory.mktemp("world")
    text, edges = write_world(folder)
    concept_job(folder / "corpus", f"pretrain.encoder={tiny_bert}", "corpus.max_tokens=32", IN_PROCESS).corpus([text])
    concept_job(folder / "taxonomy", IN_PROCESS).taxonomy([edges], folder / "corpus")
    return folder


def test_on_ray_and_s3_a_corpus_resumes_gives_its_taxonomy_and_guards_its_folder(shared_ray, world, tiny_bert, bucket):
    copy_tree(world / "text", bucket / "text")
    settings, out = [f"pretrain.encoder={tiny_bert}", "corpus.max_tokens=32"], bucket / "corpus"
    with pytest.raises(Crash):
        concept_job(out, *settings, on_progress=once("Linking and packing", 1, crash)).corpus([bucket / "text"])
    watch = once(None, 0, None)
    manifest = concept_job(out, *settings, on_progress=watch).corpus([bucket / "text"])
    assert next(done for stage, done, _ in watch.seen if stage == "Linking and packing") >= 150
    assert Corpus.open(out).fingerprint == Corpus.open(world / "corpus").fingerprint
    assert (manifest["counts"]["mentions"], set(list_files(out))) == (300, {"corpus.json", *manifest["files"]})
    concept_job(bucket / "taxonomy").taxonomy([world / "isa.csv"], out)
    assert Taxonomy.open(bucket / "taxonomy").fingerprint == Taxonomy.open(world / "taxonomy").fingerprint

    one = [bucket / "text" / "0.jsonl"]
    with pytest.raises(KpceError, match="a corpus made with different input"):
        concept_job(out, *settings).corpus(one)
    with pytest.raises(KpceError, match="not a corpus folder"):
        concept_job(bucket / "text", *settings).corpus([world / "text"])
    concept_job(out, *settings, IN_PROCESS, overwrite=True).corpus(one)
    assert sum(len(row["segments"]) for row in table(out, "rows")) == 150


def test_what_is_set_aside_is_counted_and_too_much_of_it_fails(tiny_bert, tmp_path):
    mentions = [{"start": 0, "end": 4, "entity": "Q1"}, {"start": 5, "end": 99, "entity": "Q2"}]
    file = write_jsonl(tmp_path / "a.jsonl", [{"text": "Orsa paints.", "mentions": mentions}, [1]])
    wiki = write_wiki(tmp_path / "b.xml", page("A", "See [[B]]."), page("B", "", 2, "C"))
    out, encoder = tmp_path / "out", f"pretrain.encoder={tiny_bert}"
    with pytest.raises(KpceError, match=r"input\.max_reject_rate.*\n  a\.jsonl line"):
        concept_job(out, encoder, IN_PROCESS).corpus([file, wiki])
    manifest = concept_job(out, encoder, IN_PROCESS, "input.max_reject_rate=0.5").corpus([file, wiki])
    assert (manifest["records"], manifest["rejects"]) == ({"mentions": 3, "text": 4}, {"mentions": 1, "text": 1})
    assert (manifest["counts"]["texts"], manifest["counts"]["passed_over"]) == (2, 1)
    assert sorted((row["line"], row["reason"][:14]) for row in table(out, "rejects")) == [
        (1, "a mention runs"),
        (2, "the record is "),
    ]
    assert "1 of 4 in the text" in of_corpus(Corpus.open(out))[-1]


def test_files_that_cannot_be_joined_are_refused_before_a_scan(world, tiny_bert, tmp_path):
    wiki = write_wiki(tmp_path / "a.xml", page("A", "See [[B]]."))
    titles = write_sql(tmp_path / "page.sql", "page", "page_id page_namespace page_title", "(4,0,'B')")
    job = concept_job(tmp_path / "corpus", f"pretrain.encoder={tiny_bert}", IN_PROCESS)
    with pytest.raises(KpceError, match=r"no ids\. Add enwiki-latest-page_props"):
        job.corpus([wiki], titles=[titles])
    job.corpus([wiki])
    items = write_jsonl(tmp_path / "items.json", [{"id": "Q1", "claims": {}}])
    with pytest.raises(KpceError, match="the corpus by names like 'B'"):
        concept_job(tmp_path / "taxonomy", IN_PROCESS).taxonomy([items], tmp_path / "corpus")


def test_an_interrupted_taxonomy_resumes(world, tmp_path):
    inputs, stage = ([world / "isa.csv"], world / "corpus"), "Scanning for edges"
    with pytest.raises(Crash):
        concept_job(tmp_path, IN_PROCESS, on_progress=once(stage, 1, crash)).taxonomy(*inputs)
    concept_job(tmp_path, IN_PROCESS, on_progress=(watch := once(None, 0, None))).taxonomy(*inputs)
    assert next(done for name, done, _ in watch.seen if name == stage) > 0
    assert "Counting mentions" not in {name for name, *_ in watch.seen}
    assert Taxonomy.open(tmp_path).fingerprint == Taxonomy.open(world / "taxonomy").fingerprint


@pytest.mark.parametrize("step", ["count_mentions", "is_note"])
def test_a_taxonomy_goes_on_in_the_middle_of_its_sums(world, tmp_path, monkeypatch, step):
    owner, calls, crashes = CorpusFile if step == "count_mentions" else isa, [], []
    original, inputs = getattr(owner, step), ([world / "isa.csv"], world / "corpus")

    def counted(*arguments):
        calls.append(step)
        return crash() if len(calls) in crashes else original(*arguments)

    def build(name):
        concept_job(tmp_path / name, IN_PROCESS, "recovery.save_seconds=0").taxonomy(*inputs)

    monkeypatch.setattr(owner, step, counted)
    monkeypatch.setattr(scan, "BATCH_PARTS", 1)
    build("whole")
    crashes += [2 * (whole := len(calls))]  # At the next run's last call.
    with pytest.raises(Crash):
        build("resumed")
    build("resumed")
    assert (whole > 1, len(calls)) == (True, 2 * whole + 1)
    assert Taxonomy.open(tmp_path / "resumed").fingerprint == Taxonomy.open(world / "taxonomy").fingerprint


def test_decisions_survive_a_rebuild_and_need_no_second_scan(world, store, tmp_path_factory):
    out, inputs = store / "taxonomy", ([world / "isa.csv"], world / "corpus")
    with pytest.raises(KpceError, match=r"lower taxonomy\.min_mentions"):
        concept_job(out, "taxonomy.min_mentions=1000", IN_PROCESS).taxonomy(*inputs)
    write_bytes(
        out / "decisions.csv", decided := b"\xef\xbb\xbfConcept;Decision;Into\r\npoet;drop\r\nriver;merge;city\r\n"
    )
    watch = once(None, 0, None)
    card = concept_job(out, on_progress=watch).taxonomy(*inputs)
    assert (watch.seen, [concept["concept"] for concept in card["concepts"]]) == ([], ["city"])
    assert len(table(out, "entities")) == card["concepts"][0]["entities"] > 150
    assert "1 dropped by decision" in of_taxonomy(Taxonomy.open(out), None)[2]

    ranks = tmp_path_factory.mktemp("ranks") / "qrank.csv"
    ranks.write_text("Entity,QRank\ncity,12\n")
    with pytest.raises(KpceError, match="--overwrite"):
        concept_job(out).taxonomy(*inputs, qrank=[ranks])
    rebuilt = concept_job(out, IN_PROCESS, overwrite=True).taxonomy(*inputs, qrank=[ranks])
    assert rebuilt["concepts"] == [card["concepts"][0] | {"qrank": 12}]
    assert (out / "decisions.csv").read_bytes() == decided
    write_bytes(out / "candidates.csv", decided)
    with pytest.raises(KpceError, match="every build replaces it"):
        concept_job(out).taxonomy(*inputs, qrank=[ranks])


def test_a_half_published_taxonomy_is_replaced(world, tmp_path, monkeypatch):
    out, inputs = shutil.copytree(world / "taxonomy", tmp_path / "taxonomy"), ([world / "isa.csv"], world / "corpus")
    (out / "decisions.csv").write_text("concept,decision\npoet,drop\n")
    with monkeypatch.context() as patch, pytest.raises(Crash):
        patch.setattr(results, "move", lambda old, new: crash() if new.suffix == ".json" else move(old, new))
        concept_job(out).taxonomy(*inputs)
    (out / "decisions.csv").write_text("concept,decision\n")
    concept_job(out, on_progress=lambda *_: crash()).taxonomy(*inputs)
    assert sorted(list_files(out)) == sorted(list_files(world / "taxonomy"))
    assert Taxonomy.open(out).manifest == Taxonomy.open(world / "taxonomy").manifest


def test_real_dumps_give_a_corpus_and_a_taxonomy(tiny_bert, tmp_path):
    items = shared("data/raw/wikidata_json/sample_wikidata_items.json.bz2")
    text, labels = shared("data/raw/mediawiki/minidump_en.xml.bz2"), shared("data/wikidata/wikidata_labels.jsonl.gz")
    manifest = concept_job(tmp_path / "corpus", f"pretrain.encoder={tiny_bert}", IN_PROCESS).corpus(
        [text], titles=[items]
    )
    dumps = [items.parent, shared("data/raw/wikidata_nt")]
    card = concept_job(tmp_path / "taxonomy", IN_PROCESS).taxonomy(dumps, tmp_path / "corpus", labels=[labels])
    assert (manifest["wiki"], manifest["records"]["titles"], sum(manifest["rejects"].values())) == ("enwiki", 100, 0)
    assert "country" in [concept["label"] for concept in card["concepts"]]
    assert card["rejects"] == {"edges": 0, "labels": 0}

    text = write_wiki(tmp_path / "rm.xml", page("Limmat", "A river of [[Turitg]].", 5), wiki="rmwiki")
    concept_job(tmp_path / "rm", f"pretrain.encoder={tiny_bert}", IN_PROCESS).corpus(
        [text], titles=[shared("data/raw/sql")]
    )
    assert [it["entity"] for it in table(tmp_path / "rm", "rows")[0]["segments"][0]["mentions"]] == ["Q72"]


def test_two_deepspeed_workers_learn_concepts_of_unseen_entities_on_s3(shared_ray, world, s3, bucket, tmp_path):
    for name in ("corpus", "taxonomy"):
        copy_tree(world / name, bucket / name)
    settings = ["train.engine=deepspeed", "train.zero_stage=3", "train.workers=2", "pretrain.max_steps=60"]
    settings += ["pretrain.learning_rate=0.01", "pretrain.head_learning_rate=0.01", "pretrain.concept_weight=30"]
    settings += ["pretrain.dropout=0", "pretrain.validation_share=0.1"]
    out, inputs = bucket / "encoder", (bucket / "corpus", bucket / "taxonomy")
    card = concept_job(out, *settings).pretrain(*inputs)
    scores = card["validation"]["all"]
    assert (scores["mentions"], scores["prior"]["map"] < 0.75, scores["masked"]["map"] > 0.9) == (30, True, True)
    assert f"{scores['visible']['map']:.3f}" in of_encoder(Stored(out, EncoderFolder.read(out)))[4]
    assert concept_job(out, *settings, on_progress=lambda *_: crash()).pretrain(*inputs) == card

    with s3.exported():
        predictor = load_concepts(str(out))
    for concept, doing in DOINGS.items():
        assert predictor.predict(f"old red {doing}.", "old red")[0].label == concept
    assert len(predictor.predict("word " * 600 + "old red", (3000, 3007), top=2)) == 2
    for mention in ("blue", (3, 99), " "):
        with pytest.raises(KpceError):
            predictor.predict("old red", mention)

    folder = local_copy(out)
    assert s3.leaks(folder) == []
    encoder, report = AutoModel.from_pretrained(folder, output_loading_info=True)
    hidden = encoder(**AutoTokenizer.from_pretrained(folder)("A poet.", return_tensors="pt")).last_hidden_state
    assert (hidden.shape, report["missing_keys"]) == ((1, 5, 16), set())
    assert "prediction of 3 concepts" in (folder / "README.md").read_text()
    steps = ["classifier.min_steps=0", "classifier.epochs=1", "extractor.max_steps=2", "topics.source=paper"]
    kpce = load_settings(None, [f"extractor.encoder={out}", *steps])
    with s3.exported():
        assert read_card(train_here(tmp_path / "model", kpce, labelled_sample())).encoder == str(out)
        before = pretraining_fingerprint(str(out))
        write_bytes(out / "pretraining.json", json.dumps(card | {"fingerprints": {"corpus": "other"}}).encode())
        assert before != pretraining_fingerprint(str(out)) != {}


def test_inputs_that_do_not_belong_together_are_refused_before_ray(world, tmp_path):
    def refused(message, *settings, corpus=world / "corpus"):
        with pytest.raises(KpceError, match=message):
            concept_job(tmp_path / "out", *settings, on_progress=lambda *_: crash()).pretrain(
                corpus, world / "taxonomy"
            )

    refused("multiple of their 3", "train.workers=3")
    refused("not a corpus folder", corpus=world / "taxonomy")
    tokenizer = AutoTokenizer.from_pretrained(tiny_encoder(tmp_path / "other"))
    tokenizer.add_tokens(["veltri"])
    tokenizer.save_pretrained(tmp_path / "other")
    refused("another vocabulary", f"pretrain.encoder={tmp_path / 'other'}")
    manifest = read_json(shutil.copytree(world / "corpus", tmp_path / "corpus") / "corpus.json")
    newer, other = {"format_version": 2}, {"fingerprints": manifest["fingerprints"] | {"input": "b"}}
    for message, change in {"Upgrade kpce-ray": newer, "made for another corpus": other}.items():
        (tmp_path / "corpus" / "corpus.json").write_text(json.dumps(manifest | change))
        refused(message, corpus=tmp_path / "corpus")


def pretrain_here(world, out, *overrides, on_progress=lambda *_: None):
    """Train in this process, with a checkpoint at every step."""
    settings = load_settings(None, [*SHORT, *overrides])
    plan = Pretraining.of(Corpus.open(world / "corpus"), Taxonomy.open(world / "taxonomy"), settings)
    members = plan.taxonomy.members()
    held_out = choose(members, 300, settings.pretrain, 0)
    entities = frozenset(members.entities.take(held_out).to_pylist())
    validation = [segment for part in plan.corpus.parts for segment in part.segments_with(entities)]
    target = EncoderFolder(out, {})
    fitter = Fitter(settings.train, torch.device("cpu"), on_progress, Checkpoints(target.checkpoints, 0))
    fit_encoder(plan, held_out, validation, target, fitter)
    if group.rank() == 0:
        target.publish(None, lambda: None)
    return out


def logged(out):
    events = EventAccumulator(str(out / "_logs")).Reload()
    return {tag: [(event.step, event.value) for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def values(out, tag):
    return [value for _, value in logged(out)[tag]]


@pytest.mark.training
def test_passes_change_no_result_and_the_control_sees_the_same_masks(world, tmp_path):
    whole = pretrain_here(world, tmp_path / "whole", "pretrain.dropout=0")
    split = pretrain_here(world, tmp_path / "split", "pretrain.dropout=0", "pretrain.micro_batch_size=3")
    control = pretrain_here(world, tmp_path / "control", "pretrain.dropout=0", "pretrain.concept_weight=0")
    for tag in ("loss/mlm", "loss/concept"):
        assert values(split, tag) == pytest.approx(values(whole, tag), rel=1e-4)
    assert [step for step, _ in logged(whole)["held_out/all/visible/accuracy"]] == [2, 4, 6]
    assert set(logged(control)) == {"loss/mlm", "learning_rate"}
    assert values(control, "loss/mlm")[0] == values(whole, "loss/mlm")[0]
    with pytest.raises(KpceError, match="no concept head"):
        load_concepts(control)


ENGINES = [["train.engine=torch"], *(["train.engine=deepspeed", f"train.zero_stage={stage}"] for stage in range(4))]


def worker(rank, port, world, folder):
    join_workers(rank, port, folder)
    for number, engine in enumerate(ENGINES):
        pretrain_here(world, folder / str(number), *engine, "pretrain.micro_batch_size=1", "pretrain.dropout=0")
    bf16 = [*ENGINES[-1], "train.precision=bf16", "pretrain.micro_batch_size=1", "pretrain.layers=1"]
    bf16 += ["pretrain.head_steps=2"]
    pretrain_here(world, folder / "whole", *bf16)
    with pytest.raises(Crash):
        pretrain_here(world, folder / "resumed", *bf16, on_progress=once(STAGE.label, 3, crash))
    watch = once(None, 0, None)
    pretrain_here(world, folder / "resumed", *bf16, on_progress=watch)
    assert watch.seen == [(STAGE.label, step, 6) for step in (4, 5, 6)]


@pytest.mark.training
def test_every_zero_stage_accumulates_alike_and_a_resumed_run_is_the_same(world, tmp_path):
    torch.multiprocessing.spawn(worker, (*free_ports(1), world, tmp_path), nprocs=2)
    for number in range(1, len(ENGINES)):
        for tag in ("loss/mlm", "loss/concept"):
            assert values(tmp_path / str(number), tag) == pytest.approx(values(tmp_path / "0", tag), rel=1e-3), number
    assert logged(tmp_path / "resumed") == logged(tmp_path / "whole")
    resumed, whole = (load_file(tmp_path / name / "model.safetensors") for name in ("resumed", "whole"))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)


def test_probing_items_follow_the_taxonomy_and_keep_entities_in_one_split(world, tmp_path):
    run("dataset", "probing", world / "text", "--taxonomy", world / "taxonomy", "--out", tmp_path, "--items", 100)
    concepts = dict(line.split(",") for line in (world / "isa.csv").read_text().splitlines())
    csj, cic = (Benchmark.read("probing", tmp_path / name, load_settings()).splits for name in ("csj", "cic"))
    assert (len(csj.train), len(cic.test)) == (70, 20)
    assert all(DOINGS[row.options[row.label]] in row.text for row in cic.train)
    seen = []
    for rows in (json.loads(file.read_text()) for file in (tmp_path / "csj").iterdir()):
        for row in rows:
            alike = [it["id"] for it in row["candidates"] if concepts[it["id"]] == concepts[row["query"]["id"]]]
            assert alike == [row["label"]]
        seen += {it["id"] for row in rows for it in [row["query"], *row["candidates"]]}
    assert len(seen) == len(set(seen))
