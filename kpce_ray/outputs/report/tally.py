"""What each shard counts for the report. A tally's size does not depend on the number of rows."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from kpce_ray.outputs.tables import Tables

SCORE_BINS = 20
_MAX_REASONS = 15


@dataclass(frozen=True)
class ShardTally:
    """Counts of the entities by topic, of the rejects by reason, and of the candidates in each band of scores.

    `coverage` counts the entities that were `answered` with an edge or a type, that `gained` one which the graph
    lacks, that were read and left `empty`, and that have a concept in the graph `before` the run and `after` it.
    `languages` counts the entities by their language, and `unread` those of them that the model could not read.
    """

    coverage: dict[str, int] = field(default_factory=dict)
    topics: dict[str, int] = field(default_factory=dict)
    reasons: dict[str, int] = field(default_factory=dict)
    scores: list[int] = field(default_factory=lambda: [0] * SCORE_BINS)
    languages: dict[str, int] = field(default_factory=dict)
    unread: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, tables: Tables) -> "ShardTally":
        entities = tables["entities"]
        found = pa.concat_tables(tables[name].select(["entity_id", "known"]) for name in ("edges", "types"))

        def is_in(column: str, values: pa.Array) -> np.ndarray:
            return pc.is_in(entities[column], values).to_numpy()

        def has_any(column: str) -> np.ndarray:
            return pc.list_value_length(entities[column]).fill_null(0).to_numpy() > 0

        answered = is_in("entity_id", found["entity_id"])
        before = has_any("concepts") | has_any("concept_ids")
        before |= is_in("entity_id", found["entity_id"].filter(found["known"]))
        coverage = {
            "answered": answered,
            "gained": is_in("entity_id", found["entity_id"].filter(pc.invert(found["known"]))),
            "empty": is_in("status", pa.array(["no_concepts", "truncated"])) & ~answered,
            "before": before,
            "after": before | answered,
        }
        scores = pc.struct_field(pc.list_flatten(entities["candidates"]), "score").to_numpy()
        reasons = Counter(map(_kind_of, tables["rejects"]["reason"].to_pylist()))
        return cls(
            {name: int(rows.sum()) for name, rows in coverage.items()},
            _counts(entities["topic"]),
            dict(reasons.most_common(_MAX_REASONS)),
            np.histogram(scores.clip(max=1), SCORE_BINS, (0, 1))[0].tolist(),
            _counts(entities["language"]),
            _counts(entities["language"].filter(pc.equal(entities["status"], "unreadable_text"))),
        )

    @classmethod
    def sum(cls, tallies: Iterable["ShardTally"]) -> "ShardTally":
        """Add up some tallies. The commonest topics and reasons come first."""
        coverage, topics, reasons, scores = Counter[str](), Counter[str](), Counter[str](), np.zeros(SCORE_BINS, int)
        languages, unread = Counter[str](), Counter[str]()
        for it in tallies:
            languages.update(it.languages)
            unread.update(it.unread)
            coverage.update(it.coverage)
            topics.update(it.topics)
            reasons.update(it.reasons)
            scores += it.scores
        by_language = commonest(languages, len(languages)), commonest(unread, len(unread))
        return cls(
            dict(coverage), commonest(topics, 2 * _MAX_REASONS), commonest(reasons), scores.tolist(), *by_language
        )


def commonest(counts: Counter[str], most: int = _MAX_REASONS) -> dict[str, int]:
    """The highest counts. Ties are in the order of their names, so the order of the shards does not matter."""
    return dict(sorted(counts.items(), key=lambda it: (-it[1], it[0]))[:most])


def _counts(column: pa.ChunkedArray) -> dict[str, int]:
    return {it["values"]: it["counts"] for it in pc.value_counts(column.drop_null()).to_pylist()}


def _kind_of(reason: str) -> str:
    return regex.sub(r"(?<=column |has )\d+", "N", reason)[:200]
