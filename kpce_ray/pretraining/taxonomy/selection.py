"""Chooses the popular, basic concepts (ConcEPT, section 3.2)."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from kpce_ray.config import TaxonomySettings
from kpce_ray.errors import KpceError
from kpce_ray.pretraining.taxonomy.decisions import ConceptChoices, TaxonomyDecision

# The paper's 100,000 is for all of Wikipedia. A smaller corpus gets a threshold in proportion.
_PAPERS_THRESHOLD = 100_000
_MENTIONS_PER_UNIT = 5000
_LEAST_THRESHOLD = 2
_SEARCHED_DISCOUNT = 10

_KEPT = "kept", "kept by decision"
_RARE, _UNLABELLED, _PHRASE = "too rare", "no label", "not a single word"


@dataclass
class Candidate:
    """A concept that may be kept. `mentions` is the paper's MFE and `qrank` its SFC. Counts include merged concepts."""

    concept: str
    label: str
    status: str
    mentions: int
    entities: int
    qrank: int

    @property
    def kept(self) -> bool:
        return self.status in _KEPT


@dataclass(frozen=True)
class Selection:
    """The chosen concepts. `candidates` has the most mentioned first, and `edges` lead only to the kept ones."""

    candidates: list[Candidate]
    edges: pa.Table
    min_mentions: int
    unmatched: list[str]


def select(
    edges: pa.Table,
    concepts: pa.Table,
    corpus_mentions: int,
    decisions: list[TaxonomyDecision],
    is_word: Callable[[str], bool],
    settings: TaxonomySettings,
) -> Selection:
    """Choose the concepts. `edges` has entity, concept and mentions. `concepts` has concept, label and qrank."""
    labels, ranks = (
        dict(zip(concepts["concept"].to_pylist(), concepts[key].to_pylist(), strict=True)) for key in ("label", "qrank")
    )
    verdicts = ConceptChoices.of(decisions, labels)
    counts = _counts(edges)
    old, new = (pa.array(list(names), pa.large_string()) for names in (verdicts.merged, verdicts.merged.values()))
    merged = pc.coalesce(new.take(pc.index_in(edges["concept"], old)), edges["concept"])
    edges = edges.set_column(1, "concept", merged).group_by(edges.column_names).aggregate([])
    counts |= _counts(edges)

    scaled = min(max(corpus_mentions // _MENTIONS_PER_UNIT, _LEAST_THRESHOLD), _PAPERS_THRESHOLD)
    least = settings.min_mentions or scaled
    least_searched = settings.min_searched_mentions or max(least // _SEARCHED_DISCOUNT, 1)

    def status(concept: str, label: str, mentions: int, rank: int) -> str:
        if concept in verdicts.merged:
            return f"merged into {verdicts.merged[concept]}"
        if concept in verdicts.dropped or concept in verdicts.kept:
            return "dropped by decision" if concept in verdicts.dropped else "kept by decision"
        if mentions < least and (mentions < least_searched or rank < settings.min_qrank):
            return _RARE
        if settings.single_word and not (label and is_word(label)):
            return _PHRASE if label else _UNLABELLED
        return "kept"

    candidates = []
    for concept, (mentions, entities) in sorted(counts.items(), key=lambda item: (-item[1][0], item[0])):
        label, rank = labels.get(concept, concept), ranks.get(concept, 0)
        candidates.append(Candidate(concept, label, status(concept, label, mentions, rank), mentions, entities, rank))
    kept = pa.array([candidate.concept for candidate in candidates if candidate.kept], pa.large_string())
    if not len(kept):
        raise KpceError(_why_empty(candidates, least))
    return Selection(candidates, edges.filter(pc.field("concept").isin(kept)), least, verdicts.unmatched)


def _counts(edges: pa.Table) -> dict[str, tuple[int, int]]:
    rows = edges.group_by("concept").aggregate([("mentions", "sum"), ("mentions", "count")]).to_pylist()
    return {row["concept"]: (row["mentions_sum"], row["mentions_count"]) for row in rows}


def _why_empty(candidates: list[Candidate], least: int) -> str:
    found = Counter(candidate.status for candidate in candidates)
    most = max((candidate.mentions for candidate in candidates if candidate.status == _RARE), default=0)
    advice = {
        _RARE: f"have under {least:,} mentions, and at most {most:,}: lower taxonomy.min_mentions",
        _UNLABELLED: "have no label: pass --labels, or set taxonomy.single_word=false",
        _PHRASE: "are not a single word of the encoder's vocabulary: set taxonomy.single_word=false",
        "dropped by decision": "are dropped in the decisions file",
    }
    reasons = (f"\n  {found[status]:,} {text}." for status, text in advice.items() if found[status])
    return f"The taxonomy is empty. Of {len(candidates):,} concepts:{''.join(reasons)}"
