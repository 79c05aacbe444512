"""Stores, with a released version, what that version introduced. See README.md beside this file.

Run it with that release's checkout first on PYTHONPATH: `python make.py 0.1.0`.
"""

import json
import os
import random
import shutil
import subprocess
import sys
import tarfile
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import onnx
import torch
from tokenizers import BertWordPieceTokenizer
from transformers import BertConfig, BertForMaskedLM, BertTokenizer

HERE, WORK = Path(__file__).resolve().parent, Path("/tmp/released")
KINDS = ["port town", "river delta", "lyric poet", "silent film", "fake diamond", "ram"]
TOY = "extractor.encoder=toy extractor.window_tokens=24 extractor.max_span_tokens=4 extractor.min_steps=300"
TOY += " extractor.learning_rate=0.01 extractor.head_learning_rate=0.02 extractor.freeze_embeddings=false"
TOY += " extractor.augment=false classifier.width=4 classifier.heads=1 classifier.max_tokens=8 classifier.min_steps=0"
TOY += " train.precision=fp32 input.shard_rows=8"
TAUGHT = TOY + " labels.seed=false execution.executor=process types.precision=0.5"


def kpce(command, settings=""):
    options = [f"--set={setting}" for setting in settings.split()]
    subprocess.run([sys.executable, "-m", "kpce_ray", *command.split(), *options], check=True)
    for file in Path().rglob("*.onnx"):  # The exporter notes this machine's paths in them.
        graph = onnx.load(file)
        for node in graph.graph.node:
            del node.metadata_props[:]
        onnx.save(graph, file)


def write_inputs():
    """Invented entities, and an encoder of a few thousand random numbers that can read them."""
    generator, names = random.Random(0), [a + b for a in "Lu Or Ve Ta Bra Do".split() for b in "me sa ll rn".split()]
    rows = [(name, KINDS[number % len(KINDS)]) for number, name in enumerate(names)]
    lines = [f"{name},{name} is a {kind}.,{kind.split()[-1] * (generator.random() < 0.5)}\n" for name, kind in rows]
    Path("no-ids.csv").write_text("name,abstract,concepts\n" + "".join(lines))
    Path("entities.csv").write_text(
        "id,name,abstract,concepts\n" + "".join(f"Q{n + 100},{it}" for n, it in enumerate(lines))
    )
    tokenizer = BertWordPieceTokenizer()
    tokenizer.train_from_iterator(lines, 200, 1, show_progress=False)
    torch.manual_seed(0)
    shape = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = BertConfig(vocab_size=tokenizer.get_vocab_size(), max_position_embeddings=96, **shape)
    BertForMaskedLM(config).save_pretrained("toy")
    BertTokenizer(tokenizer.get_vocab()).save_pretrained("toy")
    return rows


def first(_):
    kpce("train entities.csv --out out/model", TOY)
    kpce("run entities.csv --out out", TOY)


def second(_):
    """A checkpoint, and an output of which one shard is done and one has a draft."""
    from kpce_ray.training.checkpoints import Checkpoints
    from kpce_ray.training.loop import Fitter

    from kpce_ray.config import Schedule, TrainSettings

    class Line:
        network = staticmethod(lambda: torch.nn.Linear(1, 1))
        parameter_groups = staticmethod(lambda network: [{"params": list(network.parameters())}])
        lengths = staticmethod(lambda examples: examples)
        loss = staticmethod(lambda forward, batch, _: (forward(torch.tensor(batch)[:, None] / 9) - 1).square().mean())

    def fit(name, on_progress):
        fitter = Fitter(TrainSettings(precision="fp32"), torch.device("cpu"), on_progress, Checkpoints(WORK / name, 0))
        schedule = Schedule(epochs=2, min_steps=0, batch_size=4, learning_rate=0.01)
        return fitter.fit("Training the extractor", Line(), list(range(20)), schedule)

    with suppress(ZeroDivisionError):
        fit("checkpoints", lambda _, step, __: 1 / (step - 5))
    Path("losses.json").write_text(json.dumps(fit("whole", lambda *_: None).losses))
    shutil.rmtree("whole")

    from kpce_ray.data.output import Output
    from kpce_ray.data.tables import Receipt

    import kpce_ray

    kpce("train entities.csv --out model", TOY)
    kpce("complete entities.csv --model model --out whole", TOY)
    manifest = json.loads(Path("whole/manifest.json").read_text())
    (output := Output(WORK / "unfinished", manifest["fingerprints"])).begin(False)
    done = {file: rows for file, rows in manifest["files"].items() if file.endswith("-000000.parquet")}
    for file in done:
        (output.folder / file).parent.mkdir()
        shutil.copy(f"whole/{file}", output.folder / file)
    note = output._note("done", "00000-000000")
    note.parent.mkdir()
    note.write_text(json.dumps(vars(Receipt(done, {"entities": 8}))))
    # No model would say this, which shows whether the draft was used.
    drafted = kpce_ray.Concept("is", 5, 7, 0.75)
    output.save_draft("00000-000001", [kpce_ray.Result("ok", "drafted", (drafted,), (drafted,), 9)])


def third(rows):
    mentions = [
        {"text": f"{name} is a {kind}.", "mentions": [{"start": 0, "end": len(name), "entity": name}]}
        for name, kind in rows
    ]
    Path("text.jsonl").write_text("".join(json.dumps(row) + "\n" for row in mentions))
    Path("isa.csv").write_text("entity,concept\n" + "".join(f"{name},{kind.split()[-1]}\n" for name, kind in rows))
    settings = "pretrain.encoder=toy corpus.max_tokens=16 pretrain.max_steps=3 train.engine=torch train.precision=fp32"
    kpce("corpus text.jsonl --out corpus", settings)
    kpce("taxonomy isa.csv --corpus corpus --out taxonomy", settings)
    kpce("pretrain corpus --taxonomy taxonomy --out encoder", settings)
    Path("edges.csv").write_text("entity_id,concept\nQ100,town\nQ101,river\n")
    kpce("evaluate entities.csv edges.csv --out evaluation")


def fourth(rows):
    Path("classes.csv").write_text("id,label,aliases\nQ1,town,\nQ2,diamond,\nQ3,random-access memory,RAM\nQ4,film,\n")
    kpce("train entities.csv --out model", TOY)
    kpce("distill entities.csv --model model --out student", "distill.max_steps=30 train.precision=fp32")
    kpce("import entities.csv --out import")
    kpce("complete entities.csv --model model --out graph/january", "input.shard_rows=8")
    kpce("link graph/january --classes classes.csv")
    Path("verdicts.csv").write_text("entity_id,concept,verdict\nQ100,port town,no\nQ106,town,yes\n")
    kpce("review graph/january --verdicts verdicts.csv --reject delta")
    kpce("export graph/january --format csv --out january.csv")
    kpce("complete no-ids.csv --model model --out rows/january", "input.shard_rows=8")
    Path("verdicts.csv").write_text(
        "entity_id,concept,verdict\nno-ids.csv:2,port town,no\nno-ids.csv:4,lyric poet,no\n"
    )
    kpce("review rows/january --verdicts verdicts.csv")
    typed = [{"sent": f"{name} is a {kind}.", "start": 0, "end": len(name), "labels": [kind]} for name, kind in rows]
    Path("typing").mkdir()
    for split in ("train", "test"):
        Path(f"typing/{split}.json").write_text(json.dumps(typed))
    kpce(
        "finetune typing --data typing --encoder toy --out typed",
        "finetune.max_steps=5 finetune.max_tokens=48 train.precision=fp32",
    )


def fifth(_):
    """A linked and reviewed output, and its calibrated refresh. The model is the one in 0.4.0's archive."""
    with tarfile.open(HERE / "0.4.0.tar.xz") as archive:
        archive.extractall(members=[it for it in archive if it.name.startswith("./model")], filter="data")
    shutil.rmtree("toy")
    here = "input.shard_rows=8 execution.executor=process"
    header, _, *rows = Path("entities.csv").read_text().splitlines(True)
    classes = "Q1,town,\nQ2,port town,Q1\nQ3,film,\nQ4,silent film,\nQ5,poet,\nQ6,river,\n"
    Path("classes.csv").write_text("id,label,parents\n" + classes)
    Path("february.csv").write_text("".join([header, *rows]))
    Path("edges.csv").write_text("entity_id,concept\nQ900,town\nQ901,river\n")
    kpce("import entities.csv --out import", here)
    kpce("complete import --model model --out graph/january", here)
    kpce("link graph/january --classes classes.csv")
    Path("verdicts.csv").write_text(
        "entity_id,concept,verdict,class\nQ100,port town,no,\nQ106,town,yes,Q1\nQ102,lyric poet,yes,Q6\n"
    )
    kpce("review graph/january --verdicts verdicts.csv --reject delta")
    kpce("complete february.csv --model model --previous graph/january --out graph/february", here)
    kpce("link graph/february --classes classes.csv")
    kpce("export graph/february --format csv --out february-edges.csv")
    kpce("export graph/february --format ntriples --out february.nt")
    kpce("link edges.csv --classes classes.csv --out linked")

    from kpce_ray import FinishedOutput

    FinishedOutput.open("graph/february").save_calibration(0.25, 0.9)


def sixth(rows):
    """A model with a concept head and the decoder's rules, its reviewed output, and a training that was cut short."""
    lines = [f"Q{n},{name} {n},{name} {n} is a {kind}.,{kind}\n" for n, (name, kind) in enumerate(rows * 15)]
    Path("typed.csv").write_text("".join(["id,name,abstract,concepts\n", *lines]))
    here = " execution.executor=process types.precision=0.5"
    kpce("run typed.csv --out out", TOY + here)
    Path("verdicts.csv").write_text("entity_id,concept,verdict\nQ0,port town,no\n")
    kpce("import typed.csv --out import", here)
    Path("classes.csv").write_text("id,label\nQ1,town\nQ2,film\n")
    kpce("link out --classes classes.csv")
    kpce("review out --verdicts verdicts.csv")
    kpce("export out --format csv --out edges.csv")

    import kpce_ray

    def stop(stage, done, _):
        if stage.startswith("Training the extractor") and done == 290:
            raise InterruptedError

    with suppress(InterruptedError):
        settings = [*(TOY + here).split(), "recovery.save_seconds=0"]
        kpce_ray.train("entities.csv", "unfinished", settings=settings, on_progress=stop)


def seventh(rows):
    """Labels from a stand-in for a language model, a model that learnt from them, and its linked, reviewed output."""

    class Teacher(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
            kind = json.loads(asked)["text"].partition(" is a ")[2].rstrip(".")
            answer = json.dumps({"concepts": [kind] if "fake" in kind else [kind, kind.split()[-1]]})
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": answer}}]}).encode())

    lines = [f"Q{n},{name} {n},{name} {n} is a {kind}.,{kind}\n" for n, (name, kind) in enumerate(rows * 15)]
    Path("typed.csv").write_text("".join(["id,name,abstract,concepts\n", *lines]))
    with HTTPServer(("127.0.0.1", 0), Teacher) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        kpce(f"label typed.csv --llm http://127.0.0.1:{server.server_port} --llm-model toy --out labels")
        server.shutdown()
    kpce("train typed.csv --labels labels --out model", TAUGHT)
    with Path("entities.csv").open("a") as table:
        table.write("Q200,Тарн,Тарн — портовый город на севере страны.,\n")
    kpce("complete entities.csv --model model --out graph/january", "execution.executor=process")
    Path("classes.csv").write_text("id,label\nQ1,town\nQ2,film\n")
    kpce("link graph/january --classes classes.csv")
    Path("verdicts.csv").write_text("entity_id,concept,verdict\nQ100,port town,no\nQ102,lyric poet,yes\n")
    kpce("review graph/january --verdicts verdicts.csv --reject delta")
    kpce("export graph/january --format csv --out january.csv")
    kpce("export graph/january --format nquads --out january.nq")


def without_owner(entry):
    entry.uid = entry.gid = entry.mtime = 0
    entry.uname = entry.gname = ""
    return None if entry.name.endswith(".lock") else entry


if __name__ == "__main__":
    shutil.rmtree(WORK, ignore_errors=True)
    WORK.mkdir()
    os.chdir(WORK)
    makers = {"0.1.0": first, "0.2.0": second, "0.3.0": third, "0.4.0": fourth, "0.5.0": fifth, "0.6.0": sixth}
    makers["0.7.0"] = seventh
    makers[sys.argv[1]](write_inputs())
    with tarfile.open(HERE / f"{sys.argv[1]}.tar.xz", "w:xz") as archive:
        archive.add(WORK, ".", filter=without_owner)
