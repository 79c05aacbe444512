"""The quick fault drills. Each ends with the edges of an undisturbed run. benchmarks/drills.py has the slow ones."""

import os
import shutil
import subprocess
import sys
from functools import partial

import pytest
from helpers import (
    COMMAND,
    IN_PROCESS,
    ON_RAY,
    SAMPLE,
    Crash,
    edges,
    ids,
    items,
    make_job,
    once,
    own_ray,
    read_manifest,
    records,
    write_jsonl,
)
from servers import descendants, kill_family, wait_for

import kpce_ray
from kpce_ray import KpceError
from kpce_ray.completion.shard import ShardCompleter
from kpce_ray.config import CompleteSettings
from kpce_ray.execution.models import in_batches_of
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.nn.batching import within_memory
from kpce_ray.outputs.folder import OutputFolder
from kpce_ray.outputs.writer import OutputWriter
from kpce_ray.storage.files import copy_tree, list_files, read_json, remove
from kpce_ray.tables.shards import Shard

ROWS, SHARDS = 1200, "input.shard_rows=100"


@pytest.fixture(scope="module")
def undisturbed(s3, model):
    """The input and the model on S3, and the edges that they give."""
    folder = s3.new_folder()
    copy_tree(model, folder / "model")
    entities = write_jsonl(folder / "a.jsonl", items(ROWS))
    make_job(entities, folder / "out", SHARDS, IN_PROCESS).complete(folder / "model")
    assert len(edges(folder / "out")) >= ROWS
    return entities, folder / "model", edges(folder / "out")


def test_a_killed_driver_resumes_without_losing_or_doubling_a_row(job, undisturbed, s3, bucket, model, tmp_path):
    entities, remote_model, expected = undisturbed
    arguments = ["complete", str(entities), "--model", str(remote_model), "--out", str(bucket), "--set", SHARDS]
    arguments += ["--set", ON_RAY]
    with s3.exported():
        process = subprocess.Popen([*COMMAND, *arguments], env=own_ray(), stderr=subprocess.DEVNULL)
    wait_for(lambda: len(list(list_files(bucket / "_work/done"))) >= 3 or process.poll() is not None)
    kill_family(process.pid)
    process.wait()
    assert read_manifest(bucket) is None

    # One shard's files are written, but not recorded.
    unrecorded, *finished = sorted(list_files(bucket / "_work/done"))
    remove(bucket / "_work/done" / unrecorded)
    assert read_json(bucket / "_work/done" / finished[0])["files"]

    other = shutil.copytree(model, tmp_path / "other")
    (other / "topics.json").write_text((model / "topics.json").read_text().replace('"name": "', '"name": "x'))
    with pytest.raises(KpceError, match="different model"):
        job(entities, bucket, SHARDS).complete(other)

    watch = once(None, 0, None)
    manifest = job(entities, bucket, SHARDS, on_progress=watch).complete(remote_model)
    assert (ids(bucket), edges(bucket)) == (list(range(ROWS)), expected)
    assert manifest["counts"]["edges"] == len(expected)
    counts = [done for stage, done, _ in watch.seen if stage == "Extracting"]
    assert counts == list(range(100 * len(finished), ROWS + 1, 100))

    before = dict(bucket.versions())
    assert job(entities, bucket, SHARDS).complete(remote_model) == manifest
    assert dict(bucket.versions()) == before


@pytest.mark.parametrize(("via", "victim"), [("actors", "ray::MapWorker"), ("serve", "-extractor:extractor")])
def test_killed_workers_are_replaced(job, undisturbed, s3, bucket, via, victim):
    entities, model, expected = undisturbed
    killed = []

    def kill():
        killed.extend(process.kill() for process in descendants(os.getpid(), victim))

    job(entities, bucket, SHARDS, f"complete.via={via}", on_progress=once("Extracting", 200, kill)).complete(model)
    assert killed
    assert (ids(bucket), edges(bucket)) == (list(range(ROWS)), expected)
    assert s3.leaks(bucket) == []
    wait_for(lambda: not descendants(os.getpid(), "ray::Serve"))


def test_a_slow_shard_goes_on_from_its_draft(typed_model, store):
    shard, seen = Shard("00000-000000", records(SAMPLE)[:30]), []
    extractor, model = kpce_ray.load(typed_model), PinnedModel.pin(typed_model, CompleteSettings())

    def extract(limit, batch):
        if len(seen) == limit:
            raise Crash
        seen.extend(batch)
        return extractor.extract_many(batch)

    def complete(folder, limit=None):
        output = OutputWriter(OutputFolder(folder, {"input": "a", "model": "b", "settings": "c"}))
        return ShardCompleter(output, model, 0, False)(shard, in_batches_of(4, partial(map, partial(extract, limit))))[
            1
        ]

    with pytest.raises(Crash):
        complete(store / "resumed", limit=12)
    receipt = complete(store / "resumed")
    assert seen == shard.entities
    assert receipt == complete(store / "whole")
    assert all((store / "resumed" / f).read_bytes() == (store / "whole" / f).read_bytes() for f in receipt.files)


OUT_OF_MEMORY = """
import resource, sys, psutil, torch
from pathlib import Path
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.batched import BatchedRuntime
from kpce_ray.extraction.torch_runtime import TorchDevice
from kpce_ray.records import Entity

torch.set_num_threads(1)
torch.backends.mkldnn.enabled = False  # It compiles kernels as it goes, which fails in its own way without memory.
sizes = []
class Watched(BatchedRuntime):
    def scores(self, rows, floor):
        sizes.append(len(rows))
        return super().scores(rows, floor)

extractor = Extractor(Path(sys.argv[1]), Watched(TorchDevice(Path(sys.argv[1]), "cpu", "fp32"), 10**9))
entities = [Entity("", None, f"Item {n} is a hand tool.") for n in range(256)]
extractor.extract_many(entities[:8])
sizes.clear()
resource.setrlimit(resource.RLIMIT_DATA, (psutil.Process().memory_info().data + 80 * 2**20, -1))
ends = [result.concepts[0].end for result in extractor.extract_many(entities)]
print(sizes[:2], ends == [len(entity.abstract) - 1 for entity in entities])
"""


def test_a_batch_that_runs_out_of_memory_is_split(model):
    printed = subprocess.check_output([sys.executable, "-c", OUT_OF_MEMORY, model], text=True)
    assert printed.strip() == "[256, 128] True"


def test_a_row_that_never_fits_is_an_error():
    with pytest.raises(KpceError, match="does not fit"):
        within_memory(lambda rows: [bytes(2**62) for _ in rows], range(4))
