"""Under `execution.executor=auto`, a small local input runs without Ray."""

import gzip
import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import items, own_ray, write_jsonl

from kpce_ray.api import work
from kpce_ray.config import InputSettings
from kpce_ray.execution.local import LocalExecutor
from kpce_ray.tables.sizes import SMALL_BYTES, has_few_bytes, has_few_rows


@pytest.fixture
def no_ray_yet(monkeypatch):
    """As in a command's own process. Other tests may have left a Ray running in this one."""
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.delitem(sys.modules, "ray", raising=False)


def is_local(table=None, *settings, **more):
    return isinstance(work.executor_of({"settings": settings}, table, **more), LocalExecutor)


def test_rows_and_text_are_counted_through_folders_and_compression(tmp_path):
    for name in "ab":
        write_jsonl(tmp_path / f"in/{name}.jsonl", items(5))
    assert [has_few_rows(tmp_path / "in", InputSettings(), most) for most in (9, 10)] == [False, True]
    (tmp_path / "long.jsonl.gz").write_bytes(gzip.compress(json.dumps({"abstract": "word " * 2001}).encode()))
    assert [has_few_rows(tmp_path / "long.jsonl.gz", InputSettings(), most) for most in (10, 11)] == [False, True]


def test_dumps_are_measured_together_and_unpacked(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.nt.gz").write_bytes(gzip.compress(b"#\n" * (SMALL_BYTES // 3), 1))
    assert [has_few_bytes([it]) for it in (tmp_path / "a.nt.gz", tmp_path)] == [True, False]
    pq.write_table(pa.table({"text": ["x" * (SMALL_BYTES // 3)]}), tmp_path / "c.parquet", compression="none")
    assert not has_few_bytes([tmp_path / "c.parquet"])


@pytest.mark.usefixtures("no_ray_yet")
def test_a_large_input_a_setting_or_a_named_cluster_chooses_ray(tmp_path, monkeypatch):
    table = write_jsonl(tmp_path / "a.jsonl", items(3))
    assert [is_local(table), is_local(files=[table]), is_local(table, few_rows=2)] == [True, True, False]
    for setting in ("execution.executor=ray", "complete.workers=2", "gpu.rehearse=true", "train.device=gpu"):
        assert not is_local(table, setting)
    monkeypatch.setenv("RAY_ADDRESS", "auto")  # Choosing an executor connects to nothing.
    assert [is_local(table), is_local({"abstract": []})] == [False, True]


@pytest.mark.usefixtures("no_ray_yet")
def test_an_input_on_s3_goes_to_ray(bucket):
    assert not is_local(write_jsonl(bucket / "a.jsonl", items(3)))


def test_a_running_ray_is_used(shared_ray, tmp_path):
    assert not is_local(write_jsonl(tmp_path / "a.jsonl", items(3)))


COMPLETE = """
import atexit, sys
from kpce_ray.cli.app import main
atexit.register(lambda: print(sorted({"ray", "torch", "transformers", "boto3"} & sys.modules.keys())))
main(sys.argv[1:])
"""


def test_a_small_completion_imports_neither_ray_nor_torch(toy_model, tmp_path):
    arguments = [
        "complete",
        write_jsonl(tmp_path / "a.jsonl", items(3)),
        "--model",
        toy_model,
        "--out",
        tmp_path / "out",
    ]
    printed = subprocess.check_output([sys.executable, "-c", COMPLETE, *arguments], env=own_ray(), text=True)
    assert printed.splitlines()[-1] == "[]"


def test_an_extraction_leaves_no_telemetry_behind(toy_model, tmp_path):
    """ONNX Runtime is silent where it sees a variable such as CI, so this environment has none."""
    script = f"import kpce_ray; print(kpce_ray.load({str(toy_model)!r}).extract('Porto is a city.').chars_read)"
    bare = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=bare, text=True)
    assert (printed, [it for it in tmp_path.rglob("*") if it.is_file()]) == ("16\n", [])
