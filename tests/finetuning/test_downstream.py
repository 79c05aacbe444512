"""Each downstream task learns a model-written toy benchmark, through the real loop."""

import json
import random
from functools import partial

import pytest
import torch
from graph_helpers import run
from helpers import IN_PROCESS, crash, once, write_jsonl
from transformers import AutoModelForMaskedLM, AutoTokenizer

from kpce_ray import KpceError
from kpce_ray.api.finetuning import finetune
from kpce_ray.config import load_settings
from kpce_ray.finetuning import marking
from kpce_ray.finetuning.runs import Benchmark, Finetuning
from kpce_ray.finetuning.tasks.zero_shot import ZeroShot
from kpce_ray.nn.encoders import Encoder, load_tokenizer
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.storage.files import list_files, read_json, remove_tree, write_bytes

pytestmark = pytest.mark.training

KINDS = {"animal": ["fox", "dog", "cat"], "place": ["town", "lake", "hill"], "tool": ["saw", "axe", "pen"]}
KIND = {word: kind for kind, words in KINDS.items() for word in words}
LEARN = ["finetune.learning_rate=0.01", "finetune.head_learning_rate=0.01", "finetune.freeze_embeddings=false"]
LEARN += ["finetune.dropout=0", "finetune.min_steps=100", "finetune.epochs=1", "train.precision=fp32"]


def toy(form, pick):
    a, b = pick([*KIND]), pick([*KIND])
    return {
        "typing": {"sent": f"{b} or {a} here", "start": len(b) + 4, "end": len(a + b) + 4, "labels": [KIND[a]]},
        "relation": {"token": [b, "and", a], "h": {"pos": [2, 3]}, "t": {"pos": [0, 1]}, "relation": KIND[a]},
        "cpj": {"text": f"A {a} can run .", "concept": {"pos": [1, 2]}, "label": int(KIND[a] == "animal")},
        "cic": {
            "sentence": f"the {a} is here",
            "entity": {"name": a, "pos": [1, 2]},
            "candidates": [f"Q1_{kind}" for kind in KINDS],
            "label": f"Q1_{KIND[a]}",
        },
        "csj": {
            "query": {"name": a},
            "candidates": [{"id": kind, "name": words[0]} for kind, words in KINDS.items()],
            "label": KIND[a],
        },
    }[form]


def write_toy(folder, form):
    pick = random.Random(0).choice
    for name, size in {"train": 200, "dev": 20, "test": 40}.items():
        if form == "graph":
            words = [*KIND] * 10 if name == "train" else KIND
            write_bytes(folder / f"{name}.tsv", "".join(f"{it}\tis_a\t{KIND[it]}\r\n" for it in words).encode())
        else:
            write_jsonl(folder / f"{name}.json", [toy(form, pick) for _ in range(size)])
    return folder


def train_here(task, data, out, encoder, *overrides):
    finetune(task, data, out, encoders=encoder, settings=[*LEARN, IN_PROCESS, *overrides])
    return read_json(out / "metrics.json")


def lines(text):
    return [*map(json.loads, text.splitlines())]


@pytest.mark.parametrize(
    ("task", "form", "least"),
    [
        ("typing", "typing", 0.95),
        ("relation", "relation", 0.95),
        ("probing", "cpj", 0.95),
        ("probing", "cic", 0.6),
        ("probing", "csj", 0.6),
        ("triples", "graph", 0.7),
        ("links", "graph", 0.8),
    ],
)
def test_a_task_is_learnt_and_its_model_predicts_again(tiny_bert, tmp_path, task, form, least):
    data, out = write_toy(tmp_path / "data", form), tmp_path / "out"
    metrics = train_here(task, data, out, tiny_bert)
    score, baseline = (next(iter(metrics[key].values())) for key in ("test", "baseline"))
    assert score >= least > baseline
    stored, again = lines((out / "predictions.jsonl").read_text()), run("predict", *data.glob("test.*"), "--model", out)
    assert len(stored) == len(next(data.glob("test.*")).read_text().splitlines())
    if task != "links":  # Its stored predictions leave out the answers that were trained on.
        assert [it["prediction"] for it in lines(again)] == [it["prediction"] for it in stored]
    else:
        assert [it["prediction"]["tail"] for it in lines(again)] == [*KIND.values()]
    if task == "probing":
        assert read_json(out / "submission.json")[3] == {"id": 3, "prediction": stored[3]["prediction"]}


def test_the_checkpoint_is_chosen_on_dev_alone(tiny_bert, tmp_path):
    data, wrong = write_toy(tmp_path / "data", "relation"), dict(zip(KINDS, ["place", "tool", "animal"], strict=True))
    rows = [row | {"relation": wrong[row["relation"]]} for row in lines((data / "dev.json").read_text())]
    write_jsonl(data / "dev.json", rows)
    metrics = train_here("relation", data, tmp_path / "out", tiny_bert, "finetune.evaluations=50")
    (step, best), (_, last) = (
        max(metrics["training"]["dev_scores"], key=lambda it: it[1]),
        metrics["training"]["dev_scores"][-1],
    )
    found = lines(run("predict", data / "dev.json", "--model", tmp_path / "out"))
    kept = sum(it["prediction"] == row["relation"] for it, row in zip(found, rows, strict=True)) / len(rows)
    assert (metrics["training"]["chosen_step"], kept) == (step, pytest.approx(best))
    assert best > last


def test_ranking_encodes_each_entity_once_and_mentions_only_hides_the_context(tiny_bert, tmp_path):
    marker, seen = marking.Marker(PlainTokenizer(load_tokenizer(str(tiny_bert))), 64), []

    def encode(rows):
        seen.extend(marker.tokenizer.backend.decode(row.ids) for row in rows)
        return torch.ones(len(rows), 3)

    graph = Benchmark.read("links", write_toy(tmp_path / "graph", "graph"), load_settings())
    Finetuning.of(graph, str(tiny_bert), load_settings())._task().predict(encode, graph.splits.train)
    assert (len(seen), len(set(seen)), {*KIND, *KINDS} <= set(seen)) == (24, 24, True)
    settings = load_settings(None, ["finetune.mentions_only=true"])
    pairs = Benchmark.read("relation", write_toy(tmp_path / "pairs", "relation"), settings)
    Finetuning.of(pairs, str(tiny_bert), settings)._task().predict(encode, pairs.splits.test)
    assert (len(seen), any("and" in text for text in seen[24:])) == (64, False)


def test_zero_shot_probing_scores_the_mean_masked_loss(tiny_bert, tmp_path):
    hub_tokenizer, model = AutoTokenizer.from_pretrained(tiny_bert), AutoModelForMaskedLM.from_pretrained(tiny_bert)
    ids, losses = hub_tokenizer("A fox can run.", return_tensors="pt").input_ids, []
    for place in range(1, ids.shape[1] - 1):
        masked = ids.index_fill(1, torch.tensor(place), hub_tokenizer.mask_token_id)
        losses.append(-model(masked).logits[0, place].log_softmax(0)[ids[0, place]].item())
    tokenizer = PlainTokenizer(load_tokenizer(str(tiny_bert)))
    prober = ZeroShot(Encoder(str(tiny_bert)), "tiny", tokenizer, 64, torch.device("cpu"))
    assert prober.mean_loss("A fox can run.") == pytest.approx(sum(losses) / len(losses), abs=1e-4)

    row = {key: value for key, value in toy("cic", random.choice).items() if key != "label"}
    write_jsonl(tmp_path / "data/test.json", [row | {"id": "x"}])
    options = "--data", tmp_path / "data", "--out", tmp_path / "out", "--encoder", tiny_bert, "--zero-shot"
    assert "no labels" in run("finetune", "probing", *options)
    [answer] = read_json(tmp_path / "out/submission.json")
    assert (answer["id"], answer["prediction"] in row["candidates"]) == ("x", True)


def test_similarity_finds_mentions_of_one_type_alike(tiny_bert, tmp_path):
    options = "--data", write_toy(tmp_path / "data", "typing"), "--out", tmp_path / "out"
    small = "sentence-transformers/all-MiniLM-L6-v2"
    assert small in run("finetune", "similarity", *options, "--encoder", tiny_bert, "--encoder", small)
    _, trained = (row["test"] for row in read_json(tmp_path / "out/comparison.json")["encoders"])
    assert trained["within"]["mean"] > trained["between"]["mean"]
    assert trained["nearest_is_right"]["mean"] > 0.6


def test_seeds_are_compared_on_ray_and_finished_runs_are_kept(shared_ray, tiny_bert, bucket):
    compare = partial(
        finetune, "typing", write_toy(bucket / "data", "typing"), bucket / "out", encoders=tiny_bert, seeds=2
    )
    settings = [*LEARN, "finetune.min_steps=20"]
    [here] = compare(settings=[*settings, IN_PROCESS])
    [encoder] = {name.partition("/")[0] for name in list_files(bucket / "out")} - {"comparison.json"}
    remove_tree(bucket / "out" / encoder / "seed-1")
    [row] = compare(settings=settings, on_progress=(watch := once(None, 0, None)))
    assert {stage.partition(", ")[2] for stage, *_ in watch.seen} == {"seed 1: Fine-tuning", "seed 1: Testing"}
    assert row.runs[1].training["losses"] == pytest.approx(here.runs[1].training["losses"], rel=1e-3)
    first, second = (each.training["losses"] for each in row.runs)
    assert (first != second, row.test["micro_f1"]["sd"] is not None) == (True, True)
    assert compare(settings=settings, on_progress=lambda *_: crash()) == [row]
    with pytest.raises(KpceError, match="--overwrite"):
        compare()
