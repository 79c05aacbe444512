"""Rehearses the GPU jobs on a cluster that starts with no GPU: `ray job submit`, late nodes, a lost node, and S3."""

import argparse
import json
import tempfile
import time
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

import httpx2 as httpx
import yaml
from common import SHARED, dataset, machine
from helpers import ROOT, SAMPLE, edges, table
from servers import Command, RayCluster, S3Server, descendants, free_ports, wait_for

from kpce_ray.storage.files import copy, copy_tree, list_files, read_json

LATE_SECONDS = 60
CLUSTER = "--config configs/cluster.yaml --set gpu.rehearse=true"
# The shipped configs' networks would take days on two cores.
SMALL = "extractor.layers=2 extractor.max_steps=150 extractor.batch_size=8 extractor.learning_rate=4e-4"
SMALL += (
    " classifier.max_steps=60 classifier.batch_size=32 train.workers=2 recovery.save_seconds=10 teacher.enabled=false"
)
TINY = "extractor.encoder=auto extractor.layers=1 extractor.max_steps=4 extractor.batch_size=4"
TINY += " classifier.layers=1 classifier.width=32 classifier.heads=2 classifier.max_steps=4 gpu.rehearse=true"
TINY += " teacher.enabled=false"
PRETRAINING = "pretrain.encoder=auto pretrain.layers=1 pretrain.min_steps=0 pretrain.max_steps=6 pretrain.head_steps=2"
PRETRAINING += " pretrain.batch_size=4 corpus.max_tokens=64 taxonomy.min_mentions=2 train.workers=2 gpu.rehearse=true"


def settings(text: str) -> str:
    return " ".join(f"--set {setting}" for setting in text.split())


class Rehearsal:
    def __init__(self, cluster: RayCluster, folder) -> None:
        self.cluster, self.folder = cluster, folder
        self.entities = folder / "en_wikipedia_wikidata.jsonl.gz"
        copy(dataset("en_wikipedia_wikidata", "entities"), self.entities)

    def submit(self, script: str) -> Command:
        return self.cluster.start("ray", "job", "submit", "--working-dir", ".", "--", *script.split())

    @contextmanager
    def two_gpus(self, job: Command | None = None):
        """With a job, the nodes join a minute after it has begun to wait for them."""
        if job:
            job.until("Waiting for GPU nodes")
            time.sleep(LATE_SECONDS)
        try:
            yield [self.cluster.add_node(), self.cluster.add_node()]
        finally:
            self.cluster.remove_nodes()
            time.sleep(10)  # Until the head has noticed.

    @cached_property
    def model(self):
        job = self.submit(f"jobs/train.py {self.entities} --out {self.folder}/model {CLUSTER} {settings(SMALL)}")
        with self.two_gpus(job) as nodes:
            job.until(lambda: any("extractor/latest" in name for name in list_files(self.folder / "model")), 900)
            self.cluster.remove_nodes(nodes[0])
            job.until("(1 of 2 GPUs are here)")
            self.cluster.add_node()
            job.finish(seconds=1800)
        return self.folder / "model"

    @cached_property
    def on_cpus(self) -> set:
        job = f"jobs/complete.py {self.entities} --model {self.model} --out {self.folder}/cpu --set complete.device=cpu"
        self.submit(job).finish()
        return {(edge["entity_id"], edge["concept"]) for edge in edges(self.folder / "cpu")}

    def train(self) -> str:
        report = read_json(self.model / "model.json")["training"]
        assert (report["settings"]["train"]["engine"], len(report["steps"])) == ("deepspeed", 2)
        assert report["losses"][-1] < report["losses"][0]
        return f"the loss fell from {report['losses'][0]:.2f} to {report['losses'][-1]:.2f}"

    def complete(self, via: str, title: str) -> str:
        expected, out = self.on_cpus, self.folder / via
        options = settings(f"complete.via={via} input.shard_rows=200 complete.workers=null complete.workers_per_gpu=1")
        job = self.submit(f"jobs/complete.py {self.entities} --model {self.model} --out {out} {CLUSTER} {options}")
        with self.two_gpus(job) as nodes:
            job.until(lambda: len(list(list_files(out / "_work/done"))) >= 6, 900)
            job.until(lambda: all(descendants(node.pid, title) for node in nodes))
            self.cluster.remove_nodes(nodes[0])
            job.finish(seconds=1800)
        ids = [row["entity_id"] for row in table(out, "entities")]
        assert sorted(ids) == sorted({row["entity_id"] for row in table(self.folder / "cpu", "entities")})
        assert read_json(out / "manifest.json")["counts"]["on_gpus"] == len(ids)
        found = {(edge["entity_id"], edge["concept"]) for edge in edges(out)}
        assert len(found & expected) >= 0.95 * max(len(found), len(expected))
        shares = (f"{len(found & expected) / len(each):.1%} of {len(each):,}" for each in (found, expected))
        return "{:,} entities once each; {} edges are the CPU's, and {} the other way".format(len(ids), *shares)

    def actors(self) -> str:
        return self.complete("actors", "ray::MapWorker")

    def serve(self) -> str:
        return self.complete("serve", "-extractor:extractor")

    def pretrain(self) -> str:
        out = self.folder / "encoder"
        job = self.submit(f"jobs/pretrain.py --out {out} --config configs/concept.yaml {settings(PRETRAINING)}")
        with self.two_gpus(job):
            job.finish()
        return f"configs/concept.yaml took {read_json(out / 'pretraining.json')['steps']} steps"

    def finetune(self) -> str:
        copy_tree(SHARED / "data/benchmarks/open_entity", data := self.folder / "open_entity")
        small = "finetune.layers=1 finetune.max_steps=40 finetune.max_dev_rows=100 finetune.max_test_rows=200"
        small += " train.workers=2"
        job = self.submit(
            f"jobs/finetune.py typing --data {data} --out {self.folder}/typed {CLUSTER} {settings(small)}"
        )
        with self.two_gpus(job):
            job.finish()
        losses = read_json(self.folder / "typed/metrics.json")["training"]["losses"]
        assert losses[-1] < losses[0]
        return f"the loss fell from {losses[0]:.2f} to {losses[-1]:.2f}"

    def configs(self) -> str:
        """As a user would rehearse them on a laptop, where the command starts its own Ray."""
        names = ["gpu", "cluster", "paper"]
        for name in names:
            command = f"kpce run {SAMPLE} --out {self.folder}/{name} --config configs/{name}.yaml {settings(TINY)}"
            Command(command.split(), self.cluster.environment).finish(seconds=1200)
            assert read_json(self.folder / name / "manifest.json")["counts"]["on_gpus"]
        return ", ".join(f"configs/{name}.yaml" for name in names)

    def endpoint(self) -> str:
        config, [port] = yaml.safe_load((ROOT / "configs/serve.yaml").read_text()), free_ports(1)
        config["http_options"]["port"], arguments = port, config["applications"][0]["args"]
        arguments["model"] = str(self.model)
        arguments["settings"] |= {"complete": {"device": "gpu"}, "gpu": {"rehearse": True}}
        (file := self.cluster.home / "serve.yaml").write_text(json.dumps(config))
        self.cluster.run("serve", "deploy", file)

        def answer():
            with suppress(httpx.TransportError), httpx.Client(trust_env=False, timeout=60) as client:
                body = {"entities": [{"abstract": "Porto is a city in Portugal."}]}
                found = client.post(f"http://127.0.0.1:{port}/v1/concepts", json=body)
                return found.is_success and found.json()["results"]

        with self.two_gpus() as nodes:
            [result] = wait_for(answer)
            assert any(descendants(node.pid, "kpce:extractor") for node in nodes)
            self.cluster.run("serve", "shutdown", "--yes")
        return f"configs/serve.yaml answers {[it['concept'] for it in result['concepts']]}"


NAMES = ["train", "actors", "serve", "endpoint", "pretrain", "finetune", "configs"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--model", type=Path, help="A model to complete with, in place of the one that it trains.")
    arguments = parser.parse_args()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch, S3Server(Path(scratch)) as server:
        with server.exported():
            cluster = RayCluster()
        with cluster:
            rehearsal = Rehearsal(cluster, server.new_folder())
            if arguments.model:
                copy_tree(arguments.model, rehearsal.folder / "given")
                rehearsal.model = rehearsal.folder / "given"
            for name in arguments.only:
                started, outcome = time.monotonic(), getattr(rehearsal, name)()
                print(f"Passed: {name}, in {time.monotonic() - started:.0f} s: {outcome}", flush=True)


if __name__ == "__main__":
    main()
