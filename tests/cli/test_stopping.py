"""SIGTERM ends a command at any moment, and leaves neither a process nor a scratch file."""

import signal
import subprocess
import sys
import tempfile
import uuid
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from helpers import COMMAND, ON_RAY, QUICK, SAMPLE, items, own_ray, write_jsonl
from servers import Command, descendants, free_ports, wait_for


def stop(arguments, moment, status, number=signal.SIGTERM):
    """`moment` is asked with the running command whether it is time."""
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        command = Command([*COMMAND, *arguments], own_ray() | {"TMPDIR": scratch, "MARK": (mark := uuid.uuid4().hex)})
        command.until(lambda: moment(command))
        command.send_signal(number)
        log = command.finish(status, seconds=90)
        wait_for(lambda: not marked(mark), 2)
        assert ([*Path(scratch).iterdir()], "Traceback" in log) == ([], False), log


def marked(mark):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] if process.environ().get("MARK") == mark else []
    return found


def running(title):
    return lambda command: descendants(command.pid, title)


@pytest.mark.ray
@pytest.mark.parametrize("title", ["gcs_server", "raylet", "ray::MapWorker"])
def test_a_completion_stops_while_ray_starts_and_while_it_works(model, tmp_path, title):
    entities = write_jsonl(tmp_path / "a.jsonl", items(5000))
    stop(["complete", entities, "--model", model, "--out", tmp_path / "out", "--set", ON_RAY], running(title), 143)
    assert not [*tmp_path.glob("out/**/*.tmp")]


def test_a_small_completion_stops_without_ray(toy_model, tmp_path):
    entities = write_jsonl(tmp_path / "a.jsonl", items(2000))
    arguments = ["complete", entities, "--model", toy_model, "--out", tmp_path / "out", "--set=input.shard_rows=2"]
    stop(arguments, lambda _: any(tmp_path.glob("out/_work/done/*.json")), 130, signal.SIGINT)
    assert not [*tmp_path.glob("out/**/*.tmp")]


@pytest.mark.ray
def test_ctrl_c_in_a_training_is_not_taken_for_success(tmp_path):
    options = [f"--set={it}" for it in [*QUICK, ON_RAY, "classifier.min_steps=900", "recovery.save_seconds=0"]]
    saving = lambda _: any(tmp_path.glob("_work/train/checkpoints/*/*/latest.json"))  # noqa: E731
    stop(["train", SAMPLE, "--out", tmp_path, *options], saving, 130, signal.SIGINT)


@pytest.mark.ray
def test_a_server_stops_while_it_starts(model):
    stop(["serve", "--model", model, "--port", *free_ports(1)], running("ray::ServeController"), 0)


SWALLOWED = """
import signal, time
from kpce_ray.stopping import Stopped, stoppable

class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

try:
    with stoppable():
        try:
            Finalised()
            time.sleep(60)
        finally:
            time.sleep(1.2)
            print("Cleaned up")
except Stopped as stopped:
    print(stopped.exit_status)
"""


def test_a_signal_that_is_swallowed_comes_again_and_spares_the_clean_up():
    printed = subprocess.run([sys.executable, "-c", SWALLOWED], capture_output=True, text=True, timeout=50).stdout
    assert printed == "Cleaned up\n143\n"
