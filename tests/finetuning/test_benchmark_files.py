"""The benchmarks' readers and builders, and the markers around mentions."""

import json
import re
from collections import defaultdict

import pytest
from graph_helpers import run
from helpers import shared, write_jsonl
from hypothesis import given
from hypothesis import strategies as st

from kpce_ray import KpceError
from kpce_ray.config import Settings
from kpce_ray.finetuning.benchmarks.mentions import read_mentions
from kpce_ray.finetuning.marking import Marker
from kpce_ray.finetuning.runs import TASKS, Benchmark
from kpce_ray.nn.encoders import ENGLISH, load_tokenizer
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.tables.sources import Source

TACRED = {"token": ["Orsa", "Veltri", "left", "Lume"], "relation": "left", "subj_start": 0, "subj_end": 1}
TACRED |= {"obj_start": 3, "obj_end": 3}
TYPED = {"sent": "Lume is old", "start": 0, "end": 4, "labels": []}


@pytest.mark.parametrize(
    ("task", "folder", "sizes"),
    [
        ("typing", "open_entity", (1998, 1998, 1998)),
        ("typing", "figer/afet_format", (708, 79, 563)),
        ("relation", "semeval2010_task8", (7200, 800, 2717)),
        ("relation", "wiki80", (3528, 392, 5600)),
        ("links", "fb15k-237", (272_115, 17_535, 20_466)),
    ],
)
def test_real_benchmarks_are_read_whole(task, folder, sizes):
    splits = TASKS[task].splits(shared(f"data/benchmarks/{folder}"), Settings(), True)
    assert (len(splits.train), len(splits.dev), len(splits.test)) == sizes


def test_figers_own_file_has_its_mentions():
    assert len(read_mentions(Source(shared("data/benchmarks/figer/gold/exp.label"), "a"), True, "utf-8")) == 563


def test_the_three_forms_of_relations_give_one_pair(tmp_path):
    texts = [
        "\ufeff" + json.dumps([TACRED], indent=1),
        json.dumps({"token": TACRED["token"], "relation": "left", "h": {"pos": [0, 2]}, "t": {"pos": [3, 4]}}) + "\n\n",
        '1\t"<e1>Orsa Veltri</e1> left <e2>Lume</e2>"\r\nleft\r\nComment: none\r\n\r\n',
    ]
    for text in texts:
        (tmp_path / "a").write_text(text, newline="")
        pairs = TASKS["relation"].read(Source(tmp_path / "a", "a"), True, "utf-8-sig")
        assert pairs == [("Orsa Veltri left Lume", (0, 11), (17, 21), "left")]


@pytest.mark.parametrize("text", ["a\tr\tb\r\n\n", '"a"\t"r"\t"b"', "Head\tTail\tRelation\na\tb\tr\t\n"])
def test_triples_read_alike_as_people_save_them(tmp_path, text):
    (tmp_path / "a").write_text(text)
    assert [it.fact for it in TASKS["links"].read(Source(tmp_path / "a", "a"), True, "utf-8")] == [("a", "r", "b")]


@pytest.mark.parametrize(
    ("task", "text", "message"),
    [
        ("typing", json.dumps([TYPED, TACRED]), "row 2: start.*Expected the fields sent, start, end and labels"),
        ("typing", json.dumps([TYPED | {"end": 99}]), "row 1: the mention from 0 to 99"),
        ("typing", "[\n{},\n{", "row 3: invalid JSON"),
        ("relation", json.dumps([TYPED]), "row 1: token.*subj_start"),
        ("relation", '1\t"<e1>a</e1> b"\nOther\n', "row 1: it does not mark two entities"),
        ("probing", json.dumps([TYPED]), "row 1: .*query.name, candidates and label"),
        ("triples", "a\tb\tc\n\na,b,c\n", "row 3: .*head, relation and tail between tabs"),
        ("links", "", "has no rows"),
    ],
)
def test_a_wrong_file_is_named_with_its_row_and_the_fields(tmp_path, task, text, message):
    for name in ("train.txt", "test.txt"):
        (tmp_path / name).write_text(text)
    with pytest.raises(KpceError, match=f"{re.escape(str(tmp_path))}/train.txt.*{message}"):
        Benchmark.read(task, tmp_path, Settings())


@pytest.fixture(scope="module")
def marker():
    return Marker(PlainTokenizer(load_tokenizer(ENGLISH.name)), 48)


@given(*[st.text("ab[] é😀", max_size=300)] * 3)
def test_markers_enclose_their_mentions_in_any_text(marker, before, between, after):
    text = f"{before} red fox {between} town {after}"
    first, second = len(before) + 1, len(text) - len(after) - 5
    ids, (_, *places) = marker.mentions(text, [(second, second + 4), (first, first + 7)])
    assert len(ids) <= 48
    inside = [ids[left + 1 : right].tolist() for left, right in (places[:2], places[2:])]
    assert inside == [marker.tokenizer.ids("town"), marker.tokenizer.ids("red fox")]


def test_figer_finer_loses_common_types_and_balances_dev_and_test(tmp_path):
    common, rare = TYPED | {"labels": ["place"]}, TYPED | {"labels": ["place", "port"]}
    for name, rows in {"train": [common] * 3 + [rare] * 2, "dev": [rare] * 5, "test": [common, rare]}.items():
        write_jsonl(tmp_path / f"in/{name}.json", rows)
    run("dataset", "figer-finer", "--data", tmp_path / "in", "--out", tmp_path / "out", "--max-count", 2)
    splits = Benchmark.read("typing", tmp_path / "out", Settings()).splits
    assert [[it.labels for it in each] for each in (splits.train, splits.dev, splits.test)] == [
        [["port"]] * size for size in (2, 3, 3)
    ]


def test_wiki_ckts_queries_share_a_concept_with_their_support_and_are_unseen(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/train.tsv").write_text("".join(f"e{n}\tr{n % 2}\tt{n % 5}\n" for n in range(120)))
    (tmp_path / "isa.csv").write_text("entity,concept\n" + "".join(f"e{n},c{n % 3}\n" for n in range(120)))
    run("dataset", "wiki-ckt", "--data", tmp_path / "in", "--isa", tmp_path / "isa.csv", "--out", tmp_path / "out")
    splits, groups = Benchmark.read("triples", tmp_path / "out", Settings()).splits, defaultdict(list)
    for row in [*splits.train, *splits.dev, *splits.test]:
        groups[row.relation, row.tail, int(row.head[1:]) % 3].append(row.head)
        assert row.corrupted[1:] == row.fact[1:]
    assert [len(set(heads)) for heads in groups.values()] == [3] * 10
