"""Imports that are interrupted while they join. The samples are model-written and invented."""

import shutil
import signal
import subprocess
import sys
from itertools import count

import pyarrow as pa
import pytest
from helpers import IN_PROCESS, ON_RAY, Crash, crash, once, records, write_jsonl

from kpce_ray import KpceError, import_dumps
from kpce_ray.execution import scan
from kpce_ray.importing import folder, joining
from kpce_ray.importing.entities import EntityMaker
from kpce_ray.storage import results
from kpce_ray.storage.files import list_files
from kpce_ray.tables.journal import journalled_scratch
from kpce_ray.tables.scratch import Scratch, scratch

JOURNAL = "EXISTS journal", "FROM journal", "INTO journal"
ONTOLOGY = """format-version: 1.2
[Term]
id: A:1
def: "An old thing." []
is_obsolete: true
[Term]
id: A:2
def: "A thing." []
"""


@pytest.fixture(autouse=True)
def disk(tmp_path, monkeypatch):
    (disk := tmp_path / "disk").mkdir()
    monkeypatch.setenv("TMPDIR", str(disk))
    monkeypatch.setattr(folder, "BATCH_ROWS", 2)
    monkeypatch.setattr(folder, "_WAVE_BYTES", 1)
    monkeypatch.setattr(joining, "_SORTED_SUBJECTS", 3)
    monkeypatch.setattr(scan, "BATCH_PARTS", 1)
    return disk


@pytest.fixture
def run(tmp_path):
    """Imports seven entities, with a merge, types that have no label, and something to set aside at either end."""
    rows = [{"id": f"Q{n}", "abstract": "It is." * n, "former_ids": ["Q70"] * (n == 7)} for n in (1, 2, 3, 4, 5, 7, 9)]
    edges = "entity,relation,concept\nQ1,P31,Q80\nQ70,P31,Q81\nQ2,P279,Q3\nQ5,P31,Q3\nQ9,P31,Q13406463\n"
    (tmp_path / "isa.csv").write_text(edges)
    (tmp_path / "x.obo").write_text(ONTOLOGY)
    files = [write_jsonl(tmp_path / "a.jsonl", rows), tmp_path / "isa.csv", tmp_path / "x.obo"]

    def run(name="out", settings=IN_PROCESS, **options):
        import_dumps(files, out := tmp_path / name, settings=settings, **options)
        return {name: (out / name).read_bytes() for name in list_files(out)}

    return run


def watch(monkeypatch, owner, name, crashes=lambda *_: False):
    """Record a function's finished calls. The first for which `crashes` holds does its work, and then crashes."""
    real, calls, crashed = getattr(owner, name), [], count()

    def watched(*arguments):
        outcome = real(*arguments)
        if crashes(*arguments) and not next(crashed):
            crash()
        calls.append(arguments)
        return outcome

    monkeypatch.setattr(owner, name, watched)
    return calls


@pytest.mark.parametrize(
    ("owner", "name", "sign", "lost"),
    [
        (Scratch, "insert", "", 0),
        (Scratch, "run", "UPDATE statements SET subject", 0),
        (Scratch, "run", "CREATE TABLE labels", 0),
        (folder, "write_bytes", "staged/part-00001", 2),
        (folder, "write_bytes", "classes/part-00001", 0),
        (results, "move", "staged/part-00001", 0),
    ],
    ids=["loading", "merging", "labelling", "entities", "classes", "moving in"],
)
def test_only_the_interrupted_step_is_done_again(run, disk, monkeypatch, owner, name, sign, lost):
    spies = (Scratch, "run"), (Scratch, "insert"), (folder, "write_bytes"), (scan, "_gathered")
    is_armed, loads = False, count()

    def crashes(*arguments):
        return is_armed and sign in str(arguments) and (bool(sign) or next(loads) == 2)

    watch(monkeypatch, owner, name, crashes)
    made, logs = watch(monkeypatch, EntityMaker, "_entity"), [watch(monkeypatch, *spy) for spy in spies]

    def work():
        return [sum(not any(it in str(call[1]) for it in JOURNAL) for call in log) for log in logs]

    whole, needed, entities, is_armed = run("whole"), work(), len(made), True
    with pytest.raises(Crash):
        run()
    assert run() == whole
    assert (work(), len(made), [*disk.iterdir()]) == ([2 * it for it in needed], 2 * entities + lost, [])


@pytest.mark.parametrize("loss", [shutil.rmtree, lambda kept: [it.write_text("?" * 9999) for it in kept.iterdir()]])
def test_without_its_database_a_join_starts_again_and_keeps_its_files(run, disk, monkeypatch, loss):
    whole = run("whole")
    with pytest.raises(Crash):
        run(on_progress=once("Joining", 4, crash))
    loss(*disk.iterdir())
    made = watch(monkeypatch, EntityMaker, "_entity")
    assert run() == whole
    assert ([call[1] for call in made], [*disk.iterdir()]) == (["Q4", "Q5", "Q7"], [])


def test_workers_on_ray_make_the_same_files(run, shared_ray, monkeypatch):
    whole = run("whole")
    monkeypatch.setattr(folder, "_WAVE_BYTES", 2**20)
    monkeypatch.setattr(joining, "_SORTED_SUBJECTS", 100)
    made = watch(monkeypatch, EntityMaker, "_entity")
    assert (run(settings=ON_RAY), made) == (whole, [])


def test_a_file_whose_subjects_were_all_set_aside_is_still_a_table(run, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "BATCH_ROWS", 1)
    run()
    assert [it.id[-1] for it in records(tmp_path / "out")] == [*"2123457"]


def test_only_a_very_large_join_gets_more_memory_and_threads():
    def allowed(rows, cores):
        db.make_room(rows, cores)
        return db.run("SELECT current_setting('memory_limit'), current_setting('threads')")[0]

    with scratch() as db:
        usual = db.run("SELECT current_setting('memory_limit'), 2")[0]
        assert [allowed(10**8, 64), allowed(10**10, 64), allowed(10**10, 1)] == [usual, ("2.5 GiB", 7), ("2.5 GiB", 2)]


def test_each_batch_is_stored_in_the_order_of_its_first_column():
    first, second, third = (pa.table({"subject": [*it], "rank": [1, 2]}) for it in ("db", "ca", "ba"))
    with journalled_scratch("out", {}) as db:
        db.load_batches("t", first.schema, [[first, second], [third]])
        assert db.run("SELECT string_agg(subject || rank, ' ' ORDER BY rowid) FROM t") == [("a2 b2 c1 d1 a2 b1",)]


def test_another_job_takes_nothing_from_an_interrupted_one(run, disk, tmp_path):
    with pytest.raises(Crash):
        run(on_progress=once("Joining", 4, crash))
    write_jsonl(tmp_path / "a.jsonl", [{"id": "Q1", "abstract": "It has changed."}])
    assert (run(), [*disk.iterdir()]) == (run("whole"), [])


def test_similar_columns_are_part_of_the_job(run):
    run()
    with pytest.raises(KpceError, match="different settings"):
        run(settings=[IN_PROCESS, "input.similar_columns=false"])


def test_steps_survive_a_kill(tmp_path):
    steps = "CREATE TABLE t AS SELECT 1 AS n; UPDATE t SET n = n + 1"
    script = f"""
import os, kpce_ray.tables.journal as journal
with journal.journalled_scratch("out", {{}}) as db:
    db.run("{steps}")
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    with journalled_scratch("out", {}) as db:
        assert [*db.rows("FROM t")] == [{"n": 2}]
        db.run(steps)
        assert db.run("FROM t") == [(2,)]


def test_a_folder_that_others_can_write_to_is_not_trusted(disk):
    with pytest.raises(Crash), journalled_scratch("out", {}) as db:
        db.run("SELECT 1")
        crash()
    next(disk.iterdir()).chmod(0o777)
    with journalled_scratch("out", {}) as db:
        assert db.run("SELECT 2") == [(2,)]
