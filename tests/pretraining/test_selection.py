import csv
import io

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kpce_ray import KpceError
from kpce_ray.config import TaxonomySettings
from kpce_ray.pretraining.taxonomy.decisions import read_decisions
from kpce_ray.pretraining.taxonomy.selection import select
from kpce_ray.tables.spreadsheets import from_cell, to_csv

CONCEPTS = {  # Label, QRank, and the mentions of each entity.
    "Q1": ("actor", 0, {"a": 90_000, "b": 10_000}),
    "Q2": ("film actor", 0, {"a": 90_000, "c": 20_000}),
    "Q3": ("river", 1_000_000, {"d": 10_000}),
    "Q4": ("band", 999_999, {"e": 99_999}),
    "Q5": ("band", 10**9, {"f": 9_999}),
    "Q6": ("", 0, {"g": 200_000}),
}


@pytest.fixture
def choose(tmp_path):
    def run(decided="", mentions=10**9, **settings):
        (tmp_path / "d.csv").write_text(f"concept,decision,into\n{decided}")
        pairs = [(entity, key, count) for key, (*_, counts) in CONCEPTS.items() for entity, count in counts.items()]
        schema = pa.schema([("entity", pa.large_string()), ("concept", pa.large_string()), ("mentions", pa.int64())])
        edges = pa.table([*map(list, zip(*pairs, strict=True))], schema=schema)
        concepts = pa.Table.from_pylist([{"concept": k, "label": v[0], "qrank": v[1]} for k, v in CONCEPTS.items()])
        decisions = read_decisions(tmp_path / "d.csv", "utf-8")
        return select(edges, concepts, mentions, decisions, str.isalpha, TaxonomySettings(**settings))

    return run


def kept(selection):
    return {it.concept: it.mentions for it in selection.candidates if it.kept}


def test_the_papers_rules_hold_at_its_scale_and_shrink_with_the_corpus(choose):
    statuses = {it.concept: it.status for it in choose().candidates if not it.kept}
    assert statuses == {"Q2": "not a single word", "Q4": "too rare", "Q5": "too rare", "Q6": "no label"}
    assert set(kept(choose(mentions=10**6))) == {"Q1", "Q3", "Q4", "Q5"}
    assert set(kept(choose(single_word=False))) == {"Q1", "Q2", "Q3", "Q6"}


def test_decisions_keep_drop_and_merge_by_id_or_label(choose):
    selection = choose("Film\xa0Actor, MERGE ,Q6\nQ6,merge,actor\nriver,drop\nq5,keep,\ngone,drop,\nQ4,,\n")
    assert kept(selection) == {"Q1": 320_000, "Q5": 9_999}  # The entity that had both concepts counts once.
    assert sorted(selection.edges["entity"].to_pylist()) == list("abcfg")
    assert selection.unmatched == ["gone"]


@pytest.mark.parametrize(
    ("decided", "message"),
    [
        ("band,keep,", "line 2: 'band' is the label of Q4, Q5"),
        ("Q1,keep,\nactor,drop,", "line 2 and d.csv line 3 decide differently"),
        ("Q1,merge,Q2\nQ2,merge,Q1", "circle"),
        ("Q1,maybe,", "line 2: the decision is 'maybe'"),
        ("Q1,merge,", "under 'into'"),
    ],
)
def test_an_unclear_decision_is_an_error(choose, decided, message):
    with pytest.raises(KpceError, match=message):
        choose(decided)


def test_an_empty_taxonomy_names_the_threshold_to_lower(choose):
    with pytest.raises(KpceError, match=r"6 have under 900,000 mentions, and at most 200,000: lower taxonomy\.min_m"):
        choose(min_mentions=900_000)


@given(st.text("=+-@'\",\t\r\n a", max_size=5))
def test_a_cell_is_never_a_formula_and_comes_back(text):
    [[cell, _]] = csv.reader(io.StringIO(to_csv([[text, 1]]).decode("utf-8-sig"), newline=""))
    assert not cell.startswith(tuple("=+-@\t\r"))
    assert from_cell(cell) == text
