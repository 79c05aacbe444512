import io
import json
import os
import random
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
import torch

import kpce_ray
from kpce_ray.config import Columns, InputSettings, LabelSettings
from kpce_ray.labelling.distant import label
from kpce_ray.labelling.sources import LabelSources
from kpce_ray.nn.checkpoints import Checkpoints
from kpce_ray.nn.loop import Fitter
from kpce_ray.storage.files import list_files, read_json, write_bytes
from kpce_ray.tables.readers import read_records
from kpce_ray.tables.sources import find_sources
from kpce_ray.training.networks import train_networks
from kpce_ray.training.plan import make_plan

ROOT = Path(__file__).parents[1]
SAMPLE = Path(kpce_ray.__file__).parent / "samples" / "entities.csv"
COMMAND = [sys.executable, "-m", "kpce_ray"]
QUICK = ["extractor.layers=1", "extractor.epochs=1", "extractor.min_steps=0"]
# `auto` trains in bf16 on some CPUs and in fp32 on others. The tests must pass with both, so this chooses one.
PRECISION = f"train.precision={os.environ.get('TEST_PRECISION', 'auto')}"
QUICK += ["extractor.max_steps=20", "teacher.enabled=false"]
QUICK += ["classifier.epochs=1", "classifier.min_steps=0", PRECISION]
IN_PROCESS, ON_RAY = "execution.executor=process", "execution.executor=ray"


def shared(path):
    file = ROOT.parent / "shared" / path
    if not file.exists():
        pytest.skip(f"../shared/{path} is absent")
    return file


def need(program, advice):
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(advice)
    return program


def own_ray():
    """An environment in which a command starts a Ray of its own."""
    return {key: value for key, value in os.environ.items() if key not in ("RAY_ADDRESS", "KPCE_TOKEN")}


def kpce(*arguments, check=True):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, env=own_ray(), timeout=600)
    assert not check or done.returncode == 0, done.stderr
    return done


def write_jsonl(file, rows):
    write_bytes(file, "".join(json.dumps(row) + "\n" for row in rows).encode())
    return file


def items(count, concept="hand tool"):
    return [{"id": str(n), "name": f"Item {n}", "abstract": f"Item {n} is a {concept}."} for n in range(count)]


def records(path, **settings):
    settings = InputSettings(**settings | {"columns": Columns(**settings.get("columns", {}))})
    return [record for source in find_sources(path, settings) for record in read_records(source, settings)]


def labelled_sample(**settings):
    return [label(entity, LabelSettings(**settings)) for entity in records(SAMPLE)]


def make_job(entities, out, *overrides, **options):
    """The API's functions on one input and folder, with quick settings. `complete` gives the manifest's fields."""
    options["settings"] = [*QUICK, *overrides]

    def complete(model, previous=None, **more):
        return asdict(kpce_ray.complete(entities, model, out, previous=previous, **more, **options).manifest)

    return SimpleNamespace(
        complete=complete,
        train=lambda init=None: kpce_ray.train(entities, out, init=init, **options),
        distill=lambda model: kpce_ray.distill(entities, model, out, **options),
        estimate=lambda model: kpce_ray.estimate(entities, model, **options),
    )


def read_manifest(out):
    return read_json(out / "manifest.json")


def train_here(folder, settings, entities):
    """Train in this process, without Ray."""
    folder.mkdir()
    checkpoints = Checkpoints(folder.with_name(f"{folder.name}-checkpoints"), 600)
    fitter = Fitter(settings.train, torch.device("cpu"), lambda *_: None, checkpoints)
    sources = LabelSources.choose(settings, [*dict.fromkeys(it.language for it in entities)], len(entities), False)
    train_networks(make_plan(entities, settings, sources), entities, fitter, folder)
    return folder


def join_workers(rank, port, folder):
    """Make a spawned process one of two that train together."""
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE="2", DS_ACCELERATOR="cpu")
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), GLOO_SOCKET_IFNAME="lo")
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{folder}/meeting", rank=rank, world_size=2)


def ids(out):
    return sorted(int(row["entity_id"]) for row in table(out, "entities"))


def edges(out):
    return sorted(table(out, "edges"), key=lambda edge: (edge["entity_id"], edge["concept"]))


class Crash(Exception):
    pass


def once(stage, done, action):
    """A progress callback that acts when a stage first gets this far. `seen` has all that it was told."""

    def on_progress(*event):
        on_progress.seen.append(event)
        if event[0] == stage and event[1] >= done and not on_progress.acted:
            on_progress.acted = True
            action()

    on_progress.seen, on_progress.acted = [], False
    return on_progress


def crash():
    raise Crash


def table(out, name):
    """A table as a plain glob finds it."""
    files = [out / name / file for file in sorted(list_files(out / name)) if file.endswith(".parquet")]
    return [row for file in files for row in pq.ParquetFile(io.BytesIO(file.read_bytes())).read().to_pylist()]


def spans(result):
    return {(found.concept, found.start, found.end) for found in result.concepts}


def chinese_rows(count=300):
    """Model-written templates, filled at random."""
    kinds = [
        ("部", "小说", ["网络", "科幻", "历史", "武侠"], "作者是{}。"),
        ("款", "游戏", ["益智", "3D射击", "策略", "RPG冒险"], "支持多人联机。"),
        ("家", "酒店", ["度假", "4星级", "商务"], "距离机场10公里。"),
        ("款", "电脑", ["平板", "笔记本", "2K平板"], "支持蓝牙 5。"),
        ("款", "相机", ["数码", "4K数码", "4K运动"], "售价为3000元。"),
        ("款", "手机", ["音乐", "4G音乐", "拍照"], "配有两个摄像头。"),
        ("款", "手表", ["智能", "GPS智能", "机械"], "表带可以更换。"),
    ]
    generator = random.Random(0)
    for number in range(count):
        measure, head, modifiers, tail = generator.choice(kinds)
        name, maker = ("".join(generator.sample("青山白石远风明月星河东海春林", size)) for size in (3, 2))
        origin = generator.choice(["", f"{maker}公司于{2000 + number % 20}年推出的", f"由{maker}集团制作的"])
        abstract = f"{name}是{origin}一{measure}{generator.choice(modifiers)}{head}，{tail.format(maker)}"
        yield {"id": str(number), "name": name, "abstract": abstract, "concepts": [head]}
