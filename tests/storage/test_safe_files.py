"""Commands delete only what they wrote, write through what they are given, and say what is damaged."""

import json
import os
import resource
import shutil
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import pytest
from graph_helpers import entity, exported_pairs, link, run, write_output
from helpers import COMMAND, Crash, table

import kpce_ray
from kpce_ray import KpceError
from kpce_ray.config import CompleteSettings
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.importing.folder import ImportFolder
from kpce_ray.outputs import folder as output_module
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.storage import files, results
from kpce_ray.storage.files import list_files, write_bytes
from kpce_ray.storage.manifests import Manifest

TOWNS, RIVERS = ([entity(str(n), word) for n in range(3)] for word in ("town", "river"))


@dataclass(frozen=True, kw_only=True)
class Listing(Manifest):
    files: dict[str, int]


class PartsFolder(ImportFolder):
    manifest_type = Listing


def publish(folder, job, *names):
    def build(_):
        for name in names:
            write_bytes(target.staged / name, job.encode())
        return Listing(files=dict.fromkeys(names, 0))

    (target := PartsFolder(folder, {"input": job})).ensure(build, overwrite=True)


def crashing(monkeypatch, modules, after, check):
    """Call `check` before each copy, move and removal, and crash at one of them."""
    steps = count()

    def watched(operation):
        def step(*arguments):
            check()
            if next(steps) == after:
                raise Crash
            return operation(*arguments)

        return step

    for module in modules:
        for name in ("copy", "move", "remove", "remove_all"):
            monkeypatch.setattr(module, name, watched(getattr(files, name)), raising=False)


def test_an_output_leaves_the_users_files_alone(store):
    mine = ["_work/notes.txt", "_work/done/list.json", "_work/edges/mine.csv", "changes/log.txt", "notes.txt"]
    for name in mine:
        write_bytes(store / name, b"mine")
    for pairs in (TOWNS, TOWNS, RIVERS):
        write_output(store, pairs)
    assert [(store / name).read_bytes() for name in mine] == [b"mine"] * len(mine)
    write_bytes(store / "_work/job.json", b'{"owner": "me"}')
    with pytest.raises(KpceError, match=r"job\.json is not from kpce"):
        write_output(store, TOWNS)


def test_a_result_replaces_only_the_files_that_it_listed(store):
    publish(store, "a", "part-00000.parquet", "part-00001.parquet")
    mine = ["part-extra.csv", "part-00002.parquet", "_import/notes.txt", "_work/notes.txt"]
    for name in mine:
        write_bytes(store / name, b"mine")
    publish(store, "b", "part-00000.parquet")
    assert {*list_files(store)} - {".lock"} == {*mine, "part-00000.parquet", "_import/import.json"}
    with pytest.raises(KpceError, match=r"part-00002\.parquet is not from kpce"):
        publish(store, "c", "part-00002.parquet")
    assert [(store / name).read_bytes() for name in mine] == [b"mine"] * len(mine)


@pytest.mark.parametrize("after", range(3, 10))
def test_a_glob_never_holds_two_outputs(store, monkeypatch, after):
    def check():
        assert len({name.split("-")[1] for part in ("edges", "entities") for name in list_files(store / part)}) <= 1

    write_output(store, TOWNS)
    with monkeypatch.context() as patch, pytest.raises(Crash):
        crashing(patch, [output_module], after, check)
        write_output(store, RIVERS)
    check()
    assert len([edge for part in FinishedOutput.open(store).table("edges") for edge in part.to_pylist()]) == 3
    assert [edge["concept"] for edge in table(write_output(store, RIVERS), "edges")] == ["river"] * 3


@pytest.mark.parametrize("after", range(1, 7))
def test_a_folder_never_holds_parts_of_two_results(tmp_path, monkeypatch, after):
    def check():
        assert len({file.read_bytes() for file in tmp_path.glob("part-*")}) <= 1

    names = [f"part-0000{n}.parquet" for n in range(3)]
    publish(tmp_path, "a", *names)
    with monkeypatch.context() as patch, pytest.raises(Crash):
        crashing(patch, [results], after, check)
        publish(tmp_path, "b", *names[:2])
    publish(tmp_path, "c", names[0])
    assert {*list_files(tmp_path)} - {".lock"} == {names[0], "_import/import.json"}


def test_neo4js_files_are_never_of_two_exports(named_store, tmp_path_factory, monkeypatch):
    folder, seen = named_store / "neo4j", []
    first, second = (
        write_output(tmp_path_factory.mktemp("out") / "out", [entity(word, f"old {word}", f"old {word}", word)])
        for word in ("town", "river")
    )

    def contents():
        return {(folder / name).read_bytes() for name in list_files(folder) if not name.startswith(".")}

    def watched(operation):
        return lambda *arguments: (operation(*arguments), seen.append(contents() & before))[0]

    run("export", first, "--format", "neo4j", "--out", folder)
    before = contents()
    monkeypatch.setattr(files, "copy", watched(files.copy))
    monkeypatch.setattr(Path, "replace", watched(Path.replace))
    run("export", second, "--format", "neo4j", "--out", folder, "--overwrite")
    assert (seen, len(contents())) == ([set()] * 4, 4)


def test_an_export_goes_through_a_link_or_a_pipe_and_keeps_the_mode(tmp_path):
    out = write_output(tmp_path / "out", TOWNS)
    (private := tmp_path / "private.nt").write_text("old")
    private.chmod(0o600)
    (tmp_path / "link.nt").symlink_to(private)
    run("export", out, "--format", "ntriples", "--out", tmp_path / "link.nt", "--overwrite")
    assert ((tmp_path / "link.nt").is_symlink(), stat.S_IMODE(private.stat().st_mode)) == (True, 0o600)
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        read = pool.submit(pipe.read_text)
        run("export", out, "--format", "ntriples", "--out", pipe)
    assert (read.result(), pipe.is_fifo(), '"town"' in read.result()) == (private.read_text(), True, True)
    command = [*COMMAND, "export", out, "--format", "ntriples", "--out", "/dev/stdout"]
    assert subprocess.run(command, capture_output=True, text=True).stdout == private.read_text()


@pytest.mark.parametrize("pattern", ["edges/*.parquet", "manifest.json", "links/edges/*.parquet", "links/links.json"])
def test_a_damaged_output_is_named_and_rebuilt(tmp_path, pattern):
    def build():
        return link(write_output(tmp_path / "out", TOWNS), "id,label\nt,town\n")

    [file] = build().glob(pattern)
    file.write_bytes(file.read_bytes()[:100])
    if pattern.startswith("edges"):
        shutil.rmtree(tmp_path / "out/links")
    with pytest.raises(KpceError, match=f"{file.name} is damaged.* again"):
        exported_pairs(tmp_path / "out")
    assert len(exported_pairs(build())) == 3


@pytest.mark.parametrize(
    "name",
    [
        "extractor.onnx",
        "tokenizer.json",
        "topics.json",
        "model.json",
        "pointer.safetensors",
        "encoder/model.safetensors",
    ],
)
def test_a_truncated_model_is_named(model, tmp_path, name):
    file = shutil.copytree(model, tmp_path / "model") / name
    os.truncate(file, file.stat().st_size // 2)
    with pytest.raises(KpceError, match=rf"^[^\n]*{name} is damaged[^\n]*train it again[^\n]*$"):
        PinnedModel.pin(tmp_path / "model", CompleteSettings()).extractor()


@pytest.mark.parametrize(
    "change", [{"threshold": "0,5"}, {"threshold": 50}, {"head": "other"}, {"window_tokens": 9000}, {"treshold": 1}]
)
def test_a_mis_edited_model_is_named(model, tmp_path, change):
    file = shutil.copytree(model, tmp_path / "model") / "model.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(KpceError, match=r"^[^\n]*model\.json is damaged[^\n]*Undo any edit[^\n]*$"):
        kpce_ray.load(file.parent).extract("It is a town. " * 400)


@pytest.mark.parametrize("limit", [2**12, 2**16])
def test_a_full_scratch_disk_gets_one_line(tmp_path, limit):
    out = write_output(tmp_path / "out", [entity(str(n), "town") for n in range(2000)])
    (scratch := tmp_path / "scratch").mkdir()
    done = subprocess.run(
        [*COMMAND, "export", out, "--format", "nquads", "--out", tmp_path / "a.nq"],
        env=os.environ | {"TMPDIR": str(scratch)},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr.count("\n"), [*scratch.iterdir()]) == (1, 1, []), done.stderr
    assert (str(scratch) in done.stderr, "set TMPDIR" in done.stderr) == (True, True)
