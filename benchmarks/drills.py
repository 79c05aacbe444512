"""The slow fault drills, on S3. Each must end with exactly the edges of an undisturbed run."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from unittest.mock import patch

from common import KPCE, machine
from helpers import SAMPLE, edges, ids, items, read_manifest, write_jsonl
from servers import S3Server, descendants, kill_family, wait_for

from kpce_ray.storage.files import copy_tree, list_files, read_json

ROWS = 6000
OUTAGE_SECONDS = 60
TRAINING = ["extractor.layers=1", "extractor.min_steps=60", "extractor.batch_size=8", "extractor.learning_rate=1e-3"]
TRAINING += ["classifier.min_steps=0", "train.workers=2", "train.engine=deepspeed", "recovery.save_seconds=1"]
TRAINING += ["labels.seed=false"]
PRETRAINING = ["pretrain.layers=1", "pretrain.head_steps=2", "train.workers=2", "recovery.save_seconds=3"]


class Drills:
    def __init__(self, server: S3Server, model: Path) -> None:
        self.server, self.folder = server, server.new_folder()
        self.entities = write_jsonl(self.folder / "entities.jsonl", items(ROWS))
        copy_tree(model, self.folder / "model")

    def start(self, *arguments, settings, address=None) -> subprocess.Popen:
        """Only the command gets the keys. A cluster's nodes do not have them."""
        with self.server.exported(**({"RAY_ADDRESS": address} if address else {})):
            command = [*KPCE, *map(str, arguments), *(f"--set={setting}" for setting in settings)]
            return subprocess.Popen(command, stdout=subprocess.DEVNULL)

    def complete(self, out, via="actors", address=None) -> subprocess.Popen:
        """Start a completion, and return when a fifth of it is done."""
        arguments = ["complete", self.entities, "--model", self.folder / "model", "--out", out]
        process = self.start(*arguments, settings=["input.shard_rows=100", f"complete.via={via}"], address=address)
        wait_for(lambda: len(list(list_files(out / "_work/done"))) >= ROWS / 500 or process.poll() is not None)
        return process

    def train(self, out, address=None) -> subprocess.Popen:
        """Start a run, and return when the extractor has a checkpoint."""
        process = self.start("run", SAMPLE, "--out", out, settings=TRAINING, address=address)
        saved = "training-the-extractor/latest.json"
        wait_for(lambda: any(name.endswith(saved) for name in list_files(out)) or process.poll() is not None)
        return process

    @cached_property
    def completed(self):
        assert self.complete(self.folder / "completed").wait() == 0
        return self.folder / "completed"

    @cached_property
    def trained(self):
        assert self.train(self.folder / "trained").wait() == 0
        return self.folder / "trained"

    def check_completion(self, out, process) -> None:
        assert read_manifest(out) is None, "The job was over before the fault."
        assert process.wait(300) == 0
        assert ids(out) == list(range(ROWS))
        assert edges(out) == edges(self.completed) != []

    def check_training(self, out, process) -> None:
        assert process.wait(300) == 0
        cards = [read_json(folder / "model/model.json") for folder in (out, self.trained)]
        assert cards[0]["training"]["losses"] == cards[1]["training"]["losses"]
        assert edges(out) == edges(self.trained) != []

    def storage_down(self, out) -> None:
        process = self.complete(out)
        self.server.stop()
        time.sleep(OUTAGE_SECONDS)
        self.server.start()
        self.check_completion(out, process)

    def node_removed(self, out, via="actors") -> None:
        with three_nodes() as cluster:
            process = self.complete(out, via, cluster.address)
            cluster.remove_node(node_running(cluster, "ray::MapBatches"), allow_graceful=False)  # It has the reader.
            self.check_completion(out, process)

    def node_removed_under_serve(self, out) -> None:
        self.node_removed(out, "serve")

    def driver_killed_under_serve(self, out) -> None:
        with three_nodes() as cluster:
            first = self.complete(out, "serve", cluster.address)
            first.kill()
            first.wait()
            self.check_completion(out, self.complete(out, "serve", cluster.address))
            wait_for(lambda: not descendants(os.getpid(), "ray::Serve"))

    def training_worker_killed(self, out) -> None:
        process = self.train(out)
        descendants(process.pid, "ray::RayTrainWorker")[0].kill()
        self.check_training(out, process)

    def training_driver_killed(self, out) -> None:
        first = self.train(out)
        kill_family(first.pid)
        assert first.wait() != 0
        self.check_training(out, self.train(out))

    def training_node_replaced(self, out) -> None:
        with three_nodes() as cluster:
            process = self.train(out, cluster.address)
            cluster.remove_node(node_running(cluster, "ray::RayTrainWorker"), allow_graceful=False)
            add_worker(cluster)
            self.check_training(out, process)

    def pretraining_node_replaced(self, out) -> None:
        """The sample's corpus and taxonomy are made on the cluster too. Here the weights must be the same."""
        whole = self.folder / "pretrained"
        with three_nodes() as cluster:
            assert self.start("pretrain", "--out", whole, settings=PRETRAINING, address=cluster.address).wait() == 0
            process = self.start("pretrain", "--out", out, settings=PRETRAINING, address=cluster.address)
            saved = "pre-training/latest.json"
            wait_for(lambda: any(name.endswith(saved) for name in list_files(out)) or process.poll() is not None)
            cluster.remove_node(node_running(cluster, "ray::RayTrainWorker"), allow_graceful=False)
            add_worker(cluster)
            assert process.wait(300) == 0
        for name in ("model.safetensors", "concept_head.safetensors"):
            assert (out / name).read_bytes() == (whole / name).read_bytes()


def add_worker(cluster) -> None:
    cluster.add_node(num_cpus=1, object_store_memory=2**28)


@contextmanager
def three_nodes():
    """A head that takes no work, and two workers."""
    os.environ.update(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", GLOO_SOCKET_IFNAME="lo", RAY_USAGE_STATS_ENABLED="0")
    from ray.cluster_utils import Cluster

    with patch("ray._private.node.Node.start_api_server"):  # It would ask cloud metadata addresses where it runs.
        cluster = Cluster(True, head_node_args={"num_cpus": 0, "object_store_memory": 2**28})
    try:
        add_worker(cluster)
        add_worker(cluster)
        yield cluster
    finally:
        cluster.shutdown()


def node_running(cluster, title: str):
    return next(n for n in cluster.worker_nodes if descendants(n.all_processes["raylet"][0].process.pid, title))


NAMES = ["storage_down", "node_removed", "node_removed_under_serve", "driver_killed_under_serve"]
NAMES += ["training_worker_killed", "training_driver_killed", "training_node_replaced", "pretraining_node_replaced"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, S3Server(Path(scratch)) as server:
        drills = Drills(server, arguments.model)
        try:
            for name in arguments.only:
                getattr(drills, name)(drills.folder / name)
                print(f"Passed: {name}, on {machine()}", flush=True)
        finally:
            for process in descendants(os.getpid(), f"{sys.executable} -m kpce_ray"):
                kill_family(process.pid)


if __name__ == "__main__":
    main()
