import csv
import json

import duckdb
import numpy as np
import pytest
from helpers import records
from hypothesis import given
from hypothesis import strategies as st

from kpce_ray import KpceError
from kpce_ray.tables.fields import as_list

values = st.text(st.sampled_from("ab é𠮷,;|\"'\\\n[]{}():"), min_size=1, max_size=8).map(str.strip).filter(bool)
WRITERS = {
    "json": json.dumps,
    "list": str,
    "tuple": lambda items: str(tuple(items)),
    "set": lambda items: str(set(items)),
    "numpy": lambda items: str(np.array(items, object)),
    "numpy repr": lambda items: repr(np.array(items, object)),
    "numpy items": lambda items: str([it and np.str_(it) for it in items]),
    "duckdb": lambda items: duckdb.execute("SELECT ?::TEXT[]::TEXT", [items]).fetchone()[0],
}


@pytest.mark.parametrize("writer", WRITERS)
@given(st.lists(values | st.none(), max_size=5))
def test_a_list_reads_back_as_its_program_wrote_it(writer, items):
    assert {*as_list("concepts", WRITERS[writer](items), "|")} == {*items} - {None}


CELLS = {
    '{king\'s,"rock band",NULL,"a \\"b\\", c"}': ("king's", "rock band", 'a "b", c'),
    "[king's river, bank (finance)]": ("king's river", "bank (finance)"),
    "[nan 'a' nan]": ("a",),
    "[None Such, null device]": ("None Such", "null device"),
    'c("a", "b")': ("a", "b"),
    "[1 22]": ("1", "22"),
    "\\N": (),
    "(computing) tool (old)": ("(computing) tool (old)",),
    "(old)": ("(old)",),
    str(np.array(["café".encode(), b"port"])): ("café", "port"),
    "Index(['a', 'b'], dtype='object')": ("a", "b"),
    "[0:1]={a,b}": ("a", "b"),
    "NA": (),
    "[2,2]paracyclophane": ("[2,2]paracyclophane",),
    "[old] tool|saw [new]": ("[old] tool", "saw [new]"),
}


@pytest.mark.parametrize("cell", CELLS)
def test_a_cell_is_a_list_only_if_it_is_written_as_one(cell):
    assert as_list("concepts", cell, "|") == CELLS[cell]


@pytest.mark.parametrize(
    "cell",
    [
        "['a', 'b",
        "[['a']]",
        "{'a': 1}",
        '[{"id": "a"}]',
        "['a' ... 'z']",
        "['a', ...]",
        "[a, b, c",
        "{a,b",
        "[[a, b], [c]]",
        "{{a},{b}}",
    ],
)
def test_a_list_that_is_cut_or_nested_is_no_concept(cell):
    with pytest.raises(ValueError, match="list"):
        as_list("concepts", cell, "|")


def concepts(tmp_path, cells, **settings):
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("abstract", "concepts"), *(("A.", cell) for cell in cells)])
    return [entity.concepts for entity in records(tmp_path, **settings)]


@pytest.mark.parametrize("mark", [";", ",", "，", "\n"])
def test_another_separator_is_named_with_its_setting(tmp_path, mark):
    cells = ["city", f"human{mark} writer"]
    with pytest.raises(KpceError, match=r"line 3.*input\.concept_separator=.*input\.check_separator=false"):
        concepts(tmp_path, cells)
    assert concepts(tmp_path, cells, concept_separator=mark) == [("city",), ("human", "writer")]
    assert concepts(tmp_path, cells, check_separator=False) == [(cell,) for cell in cells]


def test_a_rare_comma_is_a_separator_if_it_joins_known_concepts(tmp_path):
    assert concepts(tmp_path, ["city", "port"] * 20 + ["anaemia, mild"])[-1] == ("anaemia, mild",)
    with pytest.raises(KpceError, match="concept_separator"):
        concepts(tmp_path, ["city", "port"] * 20 + ["city, port"])


@pytest.mark.parametrize(
    "cells", [["Supply, sales and related managers"], ["a, b", "c|d"], ["R&amp;B song"], ["1,2-diol"], ["saw (a, b)"]]
)
def test_punctuation_within_a_concept_is_no_separator(tmp_path, cells):
    assert concepts(tmp_path, cells)[0] == (cells[0],)
