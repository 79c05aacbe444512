import json
import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from helpers import ON_RAY, QUICK, ROOT, SAMPLE, items, kpce, read_manifest, records, table, write_jsonl
from servers import descendants

from kpce_ray.languages.text import printable


def test_the_demo_completes_its_graph(demo):
    out, _ = demo
    abstracts = {entity.id: entity.abstract for entity in records(SAMPLE)}
    edges = table(out, "edges")
    assert sorted(row["entity_id"] for row in table(out, "entities")) == sorted(abstracts)
    assert all(edge["concept"] == abstracts[edge["entity_id"]][edge["start"] : edge["end"]] for edge in edges)
    alcott = {edge["concept"]: edge["known"] for edge in edges if edge["entity_name"] == "Louisa May Alcott"}
    assert alcott == {"novelist": True, "American novelist": False}


def test_the_demo_reports_progress_and_a_summary_and_no_logs(demo):
    out, done = demo
    assert f"{read_manifest(out)['counts']['new_edges']} are new to the graph" in done.stdout
    assert "Louisa May Alcott is a: American novelist" in done.stdout
    assert "Training the extractor" in done.stderr
    stages = tuple("Checking Labelling Choosing Training Predicting Exporting Extracting Publishing".split())
    languages, other = (line for line in done.stderr.splitlines() if not line.startswith(stages))
    assert languages.startswith("100% of the abstracts are in English.")
    assert other.startswith("On this machine's CPUs, training takes about")


@pytest.mark.ray
def test_a_run_on_ray_gives_the_rows_that_its_model_gives_in_the_process(tiny_bert, tmp_path):
    entities = write_jsonl(tmp_path / "a.jsonl", items(40))
    settings = [*QUICK, ON_RAY, f"extractor.encoder={tiny_bert}", "labels.seed=false", "complete.candidate_floor=1e-6"]
    on_ray = kpce("run", entities, "--out", tmp_path / "ray", *(f"--set={it}" for it in settings))
    here = kpce(
        "complete", entities, "--model", tmp_path / "ray/model", "--out", tmp_path / "here", "--set", settings[-1]
    )
    assert ["Starting Ray" in done.stderr for done in (on_ray, here)] == [True, False]
    assert (rows := table(tmp_path / "ray", "entities")) == table(tmp_path / "here", "entities")
    assert all(row["candidates"] for row in rows)


def test_extract_prints_json(model):
    result = json.loads(kpce("extract", "--model", model, "--name", "Porto", "Porto is a city.").stdout)
    assert [(found["concept"], found["start"], found["end"]) for found in result["concepts"]] == [("city", 11, 15)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "absent.csv"),
        ([SAMPLE, "--set", "train.sede=1"], "train.sede"),
        ([SAMPLE, "--set", "input.columns.abstract=text"], "no column 'text'"),
        ([SAMPLE, "--set", "topics.source=absent.json"], "topics.source"),
        ([SAMPLE, "--config", "absent.yaml"], "absent.yaml"),
    ],
)
def test_a_mistake_gets_one_message_before_any_work(tmp_path, arguments, message):
    done = kpce("run", *arguments, "--out", tmp_path / "out", check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert message in done.stderr
    assert not (tmp_path / "out").exists()


def test_a_corpus_without_its_taxonomy_is_not_taken_for_the_sample():
    done = kpce("pretrain", "corpus", check=False)
    assert (done.returncode, "--taxonomy and --out" in done.stderr) == (1, True)


def test_users_text_cannot_drive_the_terminal():
    assert printable("a\x1b[2J\n[bold]é") == r"a\x1b[2J\n[bold]é"


def test_a_private_ray_listens_on_loopback_only(shared_ray):
    from ray._private import worker

    folder = worker._global_node.get_session_dir_path()  # The tests' cluster may be running under this process too.
    started = descendants(os.getpid(), folder)
    family = {member for p in started for member in [p, *descendants(p.pid)]}
    assert {"gcs_server", "raylet"} <= {p.name() for p in started}
    addresses = {c.laddr.ip for p in family if p.is_running() for c in p.net_connections() if c.status == "LISTEN"}
    assert addresses
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert not any("dashboard.py" in " ".join(p.cmdline()) for p in family if p.is_running())


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    source = tmp_path / "source"
    shutil.copytree(ROOT / "kpce_ray", source / "kpce_ray", ignore=shutil.ignore_patterns("__pycache__"))
    expected = {str(file.relative_to(source)) for file in source.rglob("*") if file.is_file()}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = ["wheel", "--quiet", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, source]
    subprocess.run([sys.executable, "-m", "pip", *build], check=True)
    assert expected <= set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
