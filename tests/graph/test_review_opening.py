"""The short cuts by which a large review opens and saves quickly. The graphs are model-written and invented."""

from threading import Event

import httpx2 as httpx
import pyarrow as pa
import pytest
from graph_helpers import entity, write_output
from hypothesis import given, settings
from hypothesis import strategies as st
from servers import wait_for

import kpce_ray
from kpce_ray.decisions.discovery import GRAPH_FILE, GraphDecisions
from kpce_ray.decisions.entities import GraphEntities
from kpce_ray.decisions.store import Decisions
from kpce_ray.graph.review.sampling import _keyed
from kpce_ray.outputs.all_edges import with_edge_keys
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.manifest import OutputManifest
from kpce_ray.tables.parquet import parquet_bytes

PIECES = [*"abS7 -_.\néİ’", *"ies sse xe che she use oe ie Town".split()]


@settings(max_examples=30, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=4).map("".join), min_size=20))
def test_the_samplers_keys_are_those_of_the_edges(concepts):
    concepts += [f"A{piece}{rest}" for piece in PIECES for rest in ("", " b")]
    rows = [
        {"entity_id": str(n), "concept": it, "type_id": None if n % 97 else "Q1", "score": 1, "file": 0}
        for n, it in enumerate(concepts)
    ]
    found, expected = (
        how(pa.Table.from_pylist(rows)).select(["entity_id", "key"]).sort_by("entity_id").to_pylist()
        for how in (_keyed, with_edge_keys)
    )
    assert found == expected


def graph(folder, name):
    return write_output(folder / name, [entity(f"{name}{n}", "port town", name=f"{name} {n}") for n in range(3)], name)


@pytest.mark.parametrize("is_ready_in_time", [True, False])
def test_the_first_save_does_not_wait_for_the_graphs_sample(tmp_path, monkeypatch, is_ready_in_time):
    ready, prepare, folder = Event(), GraphDecisions.prepare, tmp_path / "kpce-decisions"
    monkeypatch.setattr(GraphDecisions, "prepare", lambda it: ready.wait(20) and prepare(it))
    with kpce_ray.review_page(graph(tmp_path, "a")) as url, httpx.Client(base_url=url, trust_env=False) as client:
        [item, *_] = client.get("items").json()["items"]
        if is_ready_in_time:
            client.get("state")
        client.put(f"items/{item['id']}", json={"action": "no", "token": item["token"]}).raise_for_status()
        assert (len(Decisions.read(folder)), (folder / GRAPH_FILE).exists()) == (1, False)
        assert GraphDecisions(FinishedOutput.open(graph(tmp_path, "b"))).folder != folder
        ready.set()
        if is_ready_in_time:
            wait_for((folder / GRAPH_FILE).exists, 20)
    assert "a 2" in (folder / GRAPH_FILE).read_text()


def test_haste_does_not_take_a_folder_that_another_graph_has_just_taken(tmp_path):
    first, second = (GraphDecisions(FinishedOutput.open(graph(tmp_path, name))) for name in "ab")
    with first.editing(in_haste=True) as made:
        made.set_edge("a0", "port town", True, first.output.run)
    with pytest.raises(kpce_ray.KpceError, match="another graph"), second.editing(in_haste=True):
        pass


def of_many_files(folder, numbers):
    """An output with only the entities' columns that identify a graph, in 400 files."""
    (folder / "entities").mkdir(parents=True)
    table = pa.table({"entity_id": [f"Q{n}" for n in numbers], "digest": numbers})
    table, size = table.append_column("entity_name", table["entity_id"]), len(numbers) // 400
    files = {f"entities/part-{number:06}.parquet": size for number in range(400)}
    for number, name in enumerate(files):
        (folder / name).write_bytes(parquet_bytes(table.slice(number * size, size)))
    return FinishedOutput(
        folder, OutputManifest(format_version=5, fingerprints={}, settings={}, counts={}, files=files)
    )


def test_a_large_output_is_read_whole_only_if_a_part_leaves_its_graph_in_doubt(tmp_path):
    output = of_many_files(tmp_path / "out", [*range(20_000)])
    with GraphEntities(output) as entities:
        sample = entities.sample()

    def is_of_graph(percent):
        mixed = [it if n % 100 < percent else [it[0], "Another", -n - 1] for n, it in enumerate(sample)]
        with GraphEntities(output) as entities:
            return entities.are_those_of(mixed)

    assert [is_of_graph(49), is_of_graph(51)] == [False, True]
    with GraphEntities(output) as entities:
        assert entities.are_those_of([[f"Q{n}", f"Q{n}", n] for n in range(50, 1250)])  # These fill files 1 to 24.
    (output.folder / "entities/part-000001.parquet").unlink()
    assert is_of_graph(98)
    with pytest.raises(kpce_ray.KpceError, match="missing"):
        is_of_graph(51)
