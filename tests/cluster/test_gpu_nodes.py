"""The jobs on nodes that claim GPUs. These are the quick forms of benchmarks/rehearsal.py."""

import sys
import time
from contextlib import suppress

import psutil
import pytest
import ray
import torch
from helpers import edges, ids, items, read_manifest, write_jsonl
from servers import Command, descendants

from kpce_ray.cluster.executor import RayExecutor
from kpce_ray.config import Settings
from kpce_ray.storage.files import copy_tree, list_files

ROWS = 300
REHEARSED = ["--set=gpu.rehearse=true", "--set=input.shard_rows=10"]


@pytest.fixture
def cluster(head):
    yield head
    head.remove_nodes()


@pytest.fixture
def complete(cluster, model, bucket):
    """Starts a completion on S3."""
    copy_tree(model, bucket / "model")
    arguments = write_jsonl(bucket / "a.jsonl", items(ROWS)), "--model", bucket / "model", "--out", bucket / "out"
    return lambda *options: cluster.start("kpce", "complete", *arguments, *options)


def shards_done(out):
    return len(list(list_files(out / "_work/done")))


@pytest.mark.parametrize(("via", "title"), [("actors", "ray::MapWorker"), ("serve", "-extractor:extractor")])
def test_a_job_waits_for_gpu_nodes_grows_with_them_and_outlives_them(cluster, complete, extractor, bucket, via, title):
    job = complete(
        *REHEARSED,
        "--config=configs/cluster.yaml",
        f"--set=complete.via={via}",
        "--set=complete.workers=null",
        "--set=complete.workers_per_gpu=1",
    )
    job.until("Waiting for GPU nodes to join")
    first = cluster.add_node(**{"kpce-role": "complete"})
    job.until(lambda: shards_done(bucket / "out"))
    cluster.remove_nodes(first)
    job.until("Waiting for a GPU node to join")
    done, second = shards_done(bucket / "out"), cluster.add_node()
    job.until(lambda: shards_done(bucket / "out") > done + 1)
    for worker in (held := descendants(second.pid, title)):  # Or a fast machine would finish before the job grows.
        worker.suspend()
    third = cluster.add_node()
    job.until(lambda: descendants(third.pid, title))
    for worker in held:
        with suppress(psutil.NoSuchProcess):
            worker.resume()
    assert f"On GPUs    {ROWS}" in job.finish()
    assert ids(bucket / "out") == list(range(ROWS))
    expected = {
        (it["id"], c.concept) for it in items(ROWS) for c in extractor.extract(it["abstract"], it["name"]).concepts
    }
    found = {(edge["entity_id"], edge["concept"]) for edge in edges(bucket / "out")}
    assert len(found & expected) > 0.95 * len(found | expected)


def test_under_auto_a_job_that_loses_its_gpus_finishes_on_cpus(cluster, complete, bucket):
    cluster.add_node()
    job = complete(*REHEARSED)
    job.until(lambda: shards_done(bucket / "out"))
    cluster.remove_nodes()
    assert "began on GPUs, and goes on with CPUs" in job.finish()
    manifest = read_manifest(bucket / "out")
    assert (0 < manifest["counts"]["on_gpus"] < ROWS, ids(bucket / "out")) == (True, list(range(ROWS)))
    assert "as it ran on GPUs" in complete(*REHEARSED, "--set=complete.device=cpu").finish(1)


@pytest.mark.skipif(torch.cuda.is_available(), reason="CUDA works here")
def test_a_gpu_that_torch_cannot_use_is_named_and_not_tried_again(cluster, complete, bucket):
    job = cluster.start("kpce", "train", bucket / "a.jsonl", "--out", bucket / "new", "--set=train.device=gpu")
    job.until("Waiting for GPU nodes")
    cluster.add_node()
    assert job.finish(1).splitlines()[-1].startswith("Error: train.device is gpu, but CUDA does not work: ")
    assert "Restarting" not in job.log
    log = complete("--set=input.shard_rows=300").finish()
    assert ("CUDA does not work" in log, "Using the CPUs" in log, "On GPUs" in log) == (True, True, False)


READ = """
from kpce_ray.cluster.executor import RayExecutor
from kpce_ray.config import Settings

with (executor := RayExecutor(Settings(), lambda *_: None)).session():
    import ray

    nodes = set(executor.map_parts(range(12), lambda _: [ray.get_runtime_context().get_node_id()]))
    print("On the head:", nodes == {ray.get_runtime_context().get_node_id()})
"""


def test_readers_stay_off_spot_nodes(cluster):
    cluster.add_node(cpus=8, **{"kpce-role": "complete"})
    cluster.add_node(cpus=8, **{"ray.io/market-type": "spot"})
    script = Command([sys.executable, "-c", READ], cluster.environment | {"RAY_ADDRESS": cluster.address})
    assert "On the head: True" in script.finish()


def test_a_long_silence_does_not_end_a_dataset(shared_ray):
    ray.data.DataContext.get_current().execution_no_progress_timeout_s = 0.2
    assert list(RayExecutor(Settings(), lambda *_: None).map([3], lambda seconds: time.sleep(seconds) or "done")) == [
        "done"
    ]
