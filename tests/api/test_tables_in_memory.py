"""Completing and training on pandas, Polars and Arrow tables."""

import logging
import pickle
import shutil
import subprocess
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import ray.data
from helpers import QUICK, ROOT, SAMPLE, edges, items, records, table, write_jsonl

import kpce_ray
from kpce_ray import KpceError

ROWS = [
    {"id": 7, "name": "Marlow", "abstract": "Marlow is a river port.", "concepts": ["port"]},
    {"id": 8, "name": None, "abstract": None, "concepts": None},
    {"id": None, "name": None, "abstract": "Pell Tower is a lighthouse.", "concepts": []},
    {"id": None, "name": None, "abstract": "Pell Tower is a lighthouse.", "concepts": None},
]
KINDS = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "arrow": pa.Table.from_pylist}


def as_rows(frame):
    return (pa.Table.from_pandas(frame) if isinstance(frame, pd.DataFrame) else pa.table(frame)).to_pylist()


@pytest.mark.parametrize("kind", KINDS)
def test_a_table_with_missing_values_gives_the_commands_rows(local_job, model, extractor, tmp_path, kind):
    local_job(write_jsonl(tmp_path / "a.jsonl", ROWS), tmp_path / "out").complete(model)
    found = extractor.complete(given := KINDS[kind](ROWS))
    assert {type(found.edges), type(found.entities), type(found.rejects)} == {type(given)}
    assert as_rows(found.edges) == table(tmp_path / "out", "edges") != []
    assert [(it["entity_id"], it["status"]) for it in as_rows(found.entities)] == [
        (it["entity_id"], it["status"]) for it in table(tmp_path / "out", "entities")
    ]


def test_a_csv_file_read_by_pandas_gives_the_edges_of_the_command(demo, extractor):
    assert as_rows(extractor.complete(pd.read_csv(SAMPLE, dtype=str)).edges) == table(demo[0], "edges")


def test_an_empty_table_gives_empty_tables(extractor):
    found = extractor.complete(pd.DataFrame({"abstract": []}))
    assert (len(found.edges), "concept" in found.edges, len(found.entities)) == (0, True, 0)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (pd.DataFrame({"text": ["A port."]}), "no column 'abstract'. It has: 'text'"),
        (pd.DataFrame({"abstract": ["A port.", 3]}), "column 'abstract' must hold values of one type"),
        (pl.DataFrame({"abstract": [1, 2]}), "abstract is a int, not text"),
        (pa.table({"abstract": ["A port."], "concepts": [3]}), "concepts is a int"),
        (pd.DataFrame({"id": [1, 1], "abstract": ["A port.", "A town."]}), "id '1' is repeated"),
        (pd.DataFrame([["a", "b"]], columns=["abstract", "abstract"]), "'abstract' appears 2 times"),
        (["A port."], "not a list"),
    ],
)
def test_a_wrong_table_is_named(extractor, given, message):
    with pytest.raises(KpceError, match=message):
        extractor.complete(given)


def test_a_pickled_model_needs_no_folder(model, tmp_path):
    loaded = kpce_ray.load(shutil.copytree(model, tmp_path / "model"), settings={"complete.threshold": 0.3})
    stored = pickle.dumps(loaded)
    shutil.rmtree(tmp_path / "model")
    again, text = pickle.loads(pickle.dumps(pickle.loads(stored))), ROWS[0]["abstract"]
    assert (again.threshold, again.extract(text)) == (0.3, loaded.extract(text))
    with pytest.raises(KpceError, match="changed or removed after it was loaded"):
        pickle.dumps(loaded)


@pytest.mark.parametrize("form", ["numpy", "pandas"])
def test_the_completer_drops_into_a_users_pipeline(shared_ray, demo, model, form):
    rows = [
        {"id": it.id, "name": it.name, "abstract": it.abstract, "concepts": [*it.concepts]} for it in records(SAMPLE)
    ]
    dataset = ray.data.from_blocks([pa.Table.from_pylist(rows)]).map_batches(
        kpce_ray.Completer, fn_constructor_args=(model,), batch_size=50, batch_format=form, num_cpus=0.5
    )
    found = [{key: row[key] for key in ("entity_id", "concept", "known")} for row in dataset.take_all()]
    assert sorted(found, key=lambda it: [*it.values()]) == [{key: it[key] for key in found[0]} for it in edges(demo[0])]


def test_the_completer_loses_no_row_in_silence(model):
    with pytest.raises(KpceError, match="line 100: concepts looks like a list"):
        kpce_ray.Completer(model)({"abstract": ["A port."] * 100, "concepts": [""] * 99 + ["['a', 'b"]})


TRAIN = """
import logging, sys
import pandas as pd, kpce_ray
logging.basicConfig(filename=sys.argv[1] + "/log", level=logging.INFO)
result = kpce_ray.run(pd.read_json(sys.argv[1] + "/a.jsonl", lines=True), sys.argv[1] + "/out", settings=sys.argv[2:])
assert result.model.manifest.training["counts"]["training"] > 20 and "ray" not in sys.modules
assert set(result.output.read("edges")["concept"].to_pylist()) == {"hand tool", "tool"}
"""


@pytest.mark.training
def test_training_on_a_table_needs_no_ray_logs_and_prints_nothing(tmp_path):
    write_jsonl(tmp_path / "a.jsonl", items(40))
    learns = ["extractor.min_steps=40", "extractor.batch_size=8", "extractor.learning_rate=1e-3"]
    learns += ["extractor.max_steps=40", "labels.seed=false"]
    done = subprocess.run([sys.executable, "-c", TRAIN, tmp_path, *QUICK, *learns], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert "INFO:kpce_ray:Training the extractor: done" in (tmp_path / "log").read_text()


def test_a_job_on_ray_takes_a_table_logs_and_prints_nothing(shared_ray, model, tmp_path, capfd, caplog):
    with caplog.at_level(logging.INFO, "kpce_ray"):
        output = kpce_ray.complete(pl.DataFrame(items(5)), model, tmp_path, settings={"execution": {"executor": "ray"}})
    assert (output.manifest.counts["entities"], "Extracting: done" in caplog.messages) == (5, True)
    assert tuple(capfd.readouterr()) == ("", "")


def test_the_example_runs(model, tmp_path):
    command = [sys.executable, ROOT / "examples/dataframe_to_rdf.py", model, tmp_path / "edges.nt"]
    assert "left out 1 that was rejected" in subprocess.check_output(command, text=True)
    typed = [line.split()[::2] for line in (tmp_path / "edges.nt").read_text().splitlines() if "#type>" in line]
    assert ["<urn:kpce:entity/e2>", "<urn:kpce:class/c2>"] in typed
    assert not any("e3" in subject for subject, _ in typed)
