"""What a taxonomy is made from: isA edges, concepts' labels and QRank, out of dumps or tables."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import regex

from kpce_ray.tables.dumps import wikidata
from kpce_ray.tables.dumps.chunks import Chunk
from kpce_ray.tables.dumps.forms import DumpFormat
from kpce_ray.tables.dumps.wikidata import ANY_LANGUAGE, Fact, is_item, label_key, short_id
from kpce_ray.tables.fields import Layout, as_text, filled
from kpce_ray.tables.lookup import Lookup

FORMS = DumpFormat.WIKIDATA, DumpFormat.TRIPLES
FACTS = pa.schema([(name, pa.large_string()) for name in Fact._fields])

_QRANK, _GIVEN_LABEL = "qrank", label_key("")
_INSTANCE_OF, _GENRE, _HUMAN = "P31", "P136", "Q5"


def _edge(values: Mapping[str, Any], _source: str, _line: int) -> Fact:
    relation = short_id((as_text("relation", values.get("relation")) or "").strip())
    return Fact(short_id(filled("entity", values)), relation, short_id(filled("concept", values)))


def _label(values: Mapping[str, Any], _source: str, _line: int) -> Fact:
    return Fact(short_id(filled("id", values)), _GIVEN_LABEL, (as_text("label", values.get("label")) or "").strip())


def _rank(values: Mapping[str, Any], _source: str, _line: int) -> Fact:
    if not regex.fullmatch(r"[0-9]{1,15}(\.0)?|[0-9](\.[0-9]+)?[eE]\+?0?[0-9]", rank := filled("qrank", values)):
        raise ValueError("QRank is not a whole number in plain digits")
    return Fact(short_id(filled("entity", values)), _QRANK, str(int(float(rank))))


EDGES = Layout(
    {"entity": ("entity", "entity_id"), "relation": ("relation", "property"), "concept": ("concept",)},
    ("entity", "concept"),
    _edge,
)
LABELS = Layout({"id": ("id", "entity", "concept"), "label": ("label",)}, ("label", "id"), _label)
QRANKS = Layout({"entity": ("Entity",), "qrank": ("QRank",)}, ("qrank", "entity"), _rank)


def keys_for(relations: list[str], language: str) -> set[str]:
    return {*relations, label_key(language), label_key(ANY_LANGUAGE)}


def is_note(facts: pa.Table) -> pa.ChunkedArray:
    """Which facts are labels and ranks, and not edges."""
    return pc.or_(pc.equal(facts["key"], _QRANK), pc.starts_with(facts["key"], _GIVEN_LABEL))


def scan(
    chunk: Chunk, relations: list[str], language: str, mentioned: Lookup
) -> tuple[pa.Table, pa.Table, dict[str, int]]:
    """Return a chunk's edges from the entities that the corpus mentions, its labels and ranks, and its counts.

    A table row counts as an edge if it names no relation, or if any of its `|`-separated relations is in `relations`.
    """
    labels = [label_key(language), label_key(ANY_LANGUAGE)]
    facts: list[Fact] = (
        chunk.records if chunk.form == DumpFormat.TABLE else wikidata.facts(chunk, keys_for(relations, language))
    )
    wanted = {"", *relations}
    edges, notes, others = [], [], 0
    for fact in facts:
        if fact.key in (_QRANK, _GIVEN_LABEL, *labels):
            notes += [fact] if fact.value else []
        elif keys := wanted.intersection(key.strip() for key in fact.key.upper().split("|")):
            edges += [fact._replace(key=key) for key in keys]
        else:
            others += 1
    found = mentioned.find(edge.entity for edge in edges) >= 0
    counts = {"edges": len(edges), "other_relations": others}
    return _table([edge for edge, kept in zip(edges, found, strict=True) if kept]), _table(notes), counts


def distinct_edges(edges: pa.Table) -> pa.Table:
    """Return the distinct `entity` and `concept` pairs. A person's genre is left out: it describes their works."""
    humans = edges.filter((pc.field("key") == _INSTANCE_OF) & (pc.field("value") == _HUMAN))["entity"]
    edges = edges.filter(pc.invert(pc.and_(pc.equal(edges["key"], _GENRE), pc.is_in(edges["entity"], humans))))
    pairs = edges.group_by(["entity", "value"]).aggregate([]).rename_columns(["entity", "concept"])
    return pairs.sort_by([("entity", "ascending"), ("concept", "ascending")])


def describe(concepts: list[str], notes: pa.Table, language: str) -> pa.Table:
    """Each concept's `label` and `qrank`. A name that is not a Wikidata id is its own label, unless it is given one."""
    greatest = notes.group_by(["entity", "key"]).aggregate([("value", "max")])  # Their order varies.
    known = {(it["entity"], it["key"]): it["value_max"] for it in greatest.to_pylist()}
    keys = _GIVEN_LABEL, label_key(language), label_key(ANY_LANGUAGE)

    def label(concept: str) -> str:
        own = "" if is_item(concept) else concept
        return next((known[concept, key] for key in keys if (concept, key) in known), own)

    ranks = [int(known.get((concept, _QRANK), 0)) for concept in concepts]
    schema = pa.schema([("concept", pa.large_string()), ("label", pa.string()), ("qrank", pa.int64())])
    return pa.table([concepts, [*map(label, concepts)], ranks], schema=schema)


def _table(facts: list[Fact]) -> pa.Table:
    return pa.table([[fact[column] for fact in facts] for column in range(len(FACTS))], schema=FACTS)
