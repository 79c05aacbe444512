import os
import pickle
import shutil
import tarfile
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch
from concept_helpers import tiny_encoder
from filelock import FileLock
from graph_helpers import run
from helpers import (
    IN_PROCESS,
    ON_RAY,
    PRECISION,
    ROOT,
    chinese_rows,
    kpce,
    make_job,
    need,
    records,
    train_here,
    write_jsonl,
)
from huggingface_hub.constants import HF_HOME
from hypothesis import settings
from servers import INSTALL_WEED, WEED, RayCluster, S3Server
from type_helpers import CLASSES, TYPED, typed_rows

import kpce_ray
from kpce_ray.cluster.session import ray_session
from kpce_ray.config import load_settings
from kpce_ray.labelling.distant import label
from kpce_ray.training.tuning import finish_model

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")
# Without these, Ray's workers and torch's threads crawl beside the other test process.
os.environ.setdefault("RAY_worker_niceness", "0")
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
torch.set_num_threads(1)


NEEDS = {"shared_ray": "ray", "head": "ray", "server": "ray", "s3": "s3"}
NEEDS |= dict.fromkeys(["demo", "chinese_model", "typed_model"], "training")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark each test by what its fixtures need, and keep tests that share a slow fixture in one process.

    Two processes run the tests, so that each can use the time that the other spends waiting for servers.
    """
    for item in items:
        on_s3 = getattr(item, "callspec", None) and item.callspec.params.get("store") == "s3"
        for mark in {NEEDS[name] for name in item.fixturenames if name in NEEDS} | ({"s3"} if on_s3 else set()):
            item.add_marker(mark)
        item.add_marker(pytest.mark.xdist_group("cluster" if "head" in item.fixturenames else item.path.stem))
    items[:] = in_running_order(items)


def in_running_order(items):
    """One process starts on the demo. The other takes the files that need no model, and so does not wait for it.

    The cluster's tests and the trainings follow, since these long groups would otherwise run alone at the end. The
    tests of faults precede them, because they kill workers by name and the cluster's would be among those.
    """
    needs = defaultdict(set)
    for item in items:
        needs[item.path].update(item.fixturenames)
    first = next((path for path, names in needs.items() if "demo" in names), None)

    def place(item):
        is_long = "head" in item.fixturenames or item.path.parent.name == "training"
        return item.path != first, "demo" in needs[item.path], item.path.stem != "test_faults", not is_long

    return sorted(items, key=place)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Copies of models go to a scratch folder, while encoders still come from the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    need(WEED, INSTALL_WEED)
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3):
    return s3.new_folder()


@pytest.fixture(params=["disk", "s3"])
def store(request, tmp_path):
    """An empty folder on each kind of storage in turn."""
    return tmp_path if request.param == "disk" else request.getfixturevalue("bucket")


@pytest.fixture
def named_store(store, request):
    """The same, for commands in this process, which are given only its name."""
    with nullcontext() if isinstance(store, Path) else request.getfixturevalue("s3").exported():
        yield store


@pytest.fixture(scope="session")
def demo(tmp_path_factory, request):
    """The packaged sample, run by the real command with default settings."""
    if WEED:
        request.getfixturevalue("s3")  # It takes few writes in its first 15 seconds, which can pass meanwhile.
    base = tmp_path_factory.getbasetemp()
    common = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with FileLock(common / "demo.lock"):
        if not (printed := common / "demo.pickle").is_file():
            printed.write_bytes(pickle.dumps(kpce("demo", "--out", common / "trained-demo", "--set", PRECISION)))
    return shutil.copytree(common / "trained-demo", base / "demo/out"), pickle.loads(printed.read_bytes())


@pytest.fixture(scope="session")
def model(demo):
    return demo[0] / "model"


@pytest.fixture(scope="session")
def extractor(model):
    return kpce_ray.load(model)


@pytest.fixture(scope="session")
def shared_ray():
    """A Ray that stays up for the rest of the session. While it runs, `execution.executor=auto` chooses it."""
    with ray_session(load_settings()):
        yield


@pytest.fixture(scope="session")
def head(s3):
    """A cluster with no workers yet, whose nodes have the keys for S3."""
    with s3.exported():
        cluster = RayCluster()
    with cluster:
        yield cluster


@pytest.fixture
def job(shared_ray):
    return lambda entities, out, *overrides, **options: make_job(entities, out, ON_RAY, *overrides, **options)


@pytest.fixture
def local_job():
    """The same without Ray, for tests of what a job does and not of where it runs."""
    return lambda entities, out, *overrides, **options: make_job(entities, out, IN_PROCESS, *overrides, **options)


@pytest.fixture(scope="session")
def toy_model(tmp_path_factory):
    """A released model with both heads, which is tiny and needs no training."""
    folder = tmp_path_factory.mktemp("toy")
    with tarfile.open(ROOT / "tests/released/0.6.0.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder / "out/model"


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("tiny-bert"))


@pytest.fixture(scope="session")
def typed_model(tmp_path_factory):
    """A model with a concept head, trained by the real command."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "typed"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "summary.txt").is_file():
            entities, classes = write_jsonl(folder / "a.jsonl", typed_rows()), write_jsonl(folder / "b.jsonl", CLASSES)
            settings = [f"--set={it}" for it in (*TYPED, IN_PROCESS)]
            (folder / "summary.txt").write_text(
                run("run", entities, "--classes", classes, "--out", folder / "out", *settings)
            )
    return folder / "out/model"


@pytest.fixture(scope="session")
def chinese_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chinese")
    quick = ["classifier.min_steps=0", "extractor.layers=1", "extractor.min_steps=80", "extractor.epochs=1"]
    settings = load_settings(None, [*quick, "labels.patterns=true", PRECISION])
    entities = [label(entity, settings.labels) for entity in records(write_jsonl(folder / "a.jsonl", chinese_rows()))]
    finish_model(train_here(folder / "model", settings, entities), [], None, {})
    return folder / "model"
