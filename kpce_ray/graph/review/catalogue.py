"""All of an output's edges in a database, for what a sample cannot tell: concepts, and proposed subclass edges."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import pyarrow as pa

from kpce_ray.decisions.reviews import MAX_REVIEWS
from kpce_ray.graph.edges import IS_OWN_LEMMA, load_names, load_nesting, own_languages
from kpce_ray.graph.hierarchy import PLACED, suggest_subclasses
from kpce_ray.graph.review.questions import QueryRow
from kpce_ray.graph.review.source import ReviewedOutput, described
from kpce_ray.languages.nouns import lemma_key
from kpce_ray.languages.text import concept_key
from kpce_ray.tables.scratch import Scratch, scratch


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


@dataclass(frozen=True)
class VerdictEffect:
    """What a verdict on a concept decides. `edges` counts them by their own verdict and by whether they are known.

    `synonyms` are the undecided edges of other concepts that lead to a class of this concept's name.
    """

    edges: Counter[tuple[bool | None, bool]]
    synonyms: int

    def told(self, right: bool) -> str:
        """Words that follow "accepts" or "rejects"."""
        new, known = (self.edges[None, it] + self.edges[right, it] for it in (False, True))
        text = f"{counted(new + known, 'edge')} here" + f": {new:,} new, and {known:,} already in the graph" * bool(
            known
        )
        if kept := self.edges[not right, False] + self.edges[not right, True]:
            verb, other = "was" if kept == 1 else "were", "rejected" if right else "accepted"
            text += f". {kept:,} more {verb} {other} one by one, and will stay so"
        if self.synonyms and not right:
            text += f". Exports also lose {counted(self.synonyms, 'edge')} to the same class under another name"
        return f"{text}."


@dataclass(frozen=True)
class Catalogue:
    """Queries over all of an output's concepts and edges. They need the view `edges` that `apply_decisions` makes."""

    db: Scratch
    is_linked: bool

    def concepts(self, condition: str, *values: Any, size: int = MAX_REVIEWS, first: str = "") -> list[QueryRow]:
        """Concepts, each with an example edge that has its commonest class.

        The one with the key `first` leads, and the others follow by their number of new edges.
        """
        query = f"""
            CREATE OR REPLACE TABLE top AS SELECT key AS concept_key, concept_id, label, new_edges FROM concepts
            WHERE {condition} ORDER BY key <> ?, new_edges DESC, key LIMIT ?
        """
        self.db.run(query, *values, first, size)
        examples = """
            SELECT DISTINCT ON (concept_key) entity_id, key FROM (
                SELECT *, sum(uses) OVER (PARTITION BY concept_key, class_id) AS alike FROM (
                    SELECT concept_key, key, class_id, known, type_id NOTNULL AS is_type, count(*) AS uses,
                        min(entity_id) AS entity_id
                    FROM edges SEMI JOIN top USING (concept_key) GROUP BY ALL
                )
            ) ORDER BY concept_key, known, is_type, alike DESC, entity_id, key
        """
        found = f"""(
            SELECT * EXCLUDE (edge_id) FROM edges SEMI JOIN ({examples}) USING (entity_id, key)
        ) JOIN top USING (concept_key)"""
        return [*self.db.rows(f"{described(found)} ORDER BY concept_key <> ?, new_edges DESC, concept_key", first)]

    def undecided_concepts(self, size: int) -> list[QueryRow]:
        doubted = "SELECT concept_key FROM edges WHERE class_id NOTNULL AND NOT (seen OR sure) AND NOT known"
        undecided = f"""key NOT IN (SELECT key FROM on_concepts)
            AND lemma NOT IN (SELECT lemma FROM on_concepts WHERE {IS_OWN_LEMMA})"""
        accepted = "SELECT key FROM on_concepts ANTI JOIN concept_links USING (key) WHERE on_concept"
        unseen = f"key IN ({accepted} AND key IN ({doubted}))"
        return self.concepts(f"new_edges > 0 AND ({undecided} OR {unseen})", size=size)

    def search(self, text: str, size: int) -> list[QueryRow]:
        """The concepts that hold some text, the very one first."""
        key = concept_key(text)
        return self.concepts(
            "contains(key, ?) OR contains(lower(label), lower(?))", key or text, text, size=size, first=key
        )

    def concepts_of(self, class_id: str, size: int) -> list[QueryRow]:
        return self.concepts("key IN (SELECT concept_key FROM edges WHERE class_id = ?)", class_id, size=size)

    def reaches(self, concepts: Sequence[str]) -> list[VerdictEffect]:
        """What a verdict on each concept decides. It holds for its other forms too, unless those have their own."""
        self.db.run("DROP TABLE IF EXISTS asked")
        codes = [None, *own_languages(self.db)]
        keys = [(concept_key(it), {lemma_key(it, code) for code in codes}) for it in concepts]
        asked = {(key, lemma) for key, lemmas in keys for lemma in lemmas}
        self.db.load_rows("asked", pa.schema({"asked": pa.string(), "lemma": pa.string()}), asked)
        edges, synonyms = {key: Counter[tuple[bool | None, bool]]() for key, _ in keys}, Counter[str]()
        for key, verdict, known, count in self.db.run("""
            SELECT asked, own_verdict, known, count(*) FROM edges JOIN asked USING (lemma)
            WHERE concept_key = asked OR concept_key NOT IN (SELECT key FROM on_concepts) GROUP BY ALL
        """):
            edges[key][verdict, known] = count
        for it in self.db.rows("""
            SELECT class_label, language, lemma, count(*) AS edges FROM edges
            WHERE verdict ISNULL AND "match" <> 'head' AND lower(class_label) <> lower(concept) GROUP BY ALL
        """):
            if (lemma := lemma_key(it["class_label"], it["language"])) != it["lemma"]:
                synonyms[lemma] += it["edges"]
        return [VerdictEffect(edges[key], sum(synonyms[it] for it in lemmas)) for key, lemmas in keys]

    def effects_of(self, verdicts: Mapping[str, bool]) -> list[str]:
        """Sentences that tell the user what verdicts on concepts have done."""
        return [
            f"{'Accepted' if right else 'Rejected'} “{concept}”, and with it {reach.told(right)}"
            for (concept, right), reach in zip(verdicts.items(), self.reaches([*verdicts]), strict=True)
        ]

    def proposals(self, condition: str = "true", size: int = MAX_REVIEWS) -> list[QueryRow]:
        """The proposed subclass edges for the graph's own classes, those found for the most entities first."""
        if not self.is_linked:
            return []
        if not self.db.count("duckdb_tables() WHERE table_name = 'within'"):
            load_names(self.db)
            load_nesting(self.db)
        self.db.run(f"CREATE OR REPLACE TABLE standing AS FROM ({PLACED}) WHERE verdict IS NOT false")
        suggest_subclasses(self.db, "standing")
        return list(
            self.db.rows(f"FROM proposals WHERE {condition} ORDER BY entities DESC, node, parent LIMIT ?", size)
        )


@contextmanager
def catalogue(source: ReviewedOutput, is_wanted: Callable[[], bool] = lambda: True) -> Iterator[Catalogue]:
    """Open a catalogue for a block. If `is_wanted` turns false, the loading stops, and leaves it of no use."""
    with scratch() as db:
        source.load(db, takewhile(lambda _: is_wanted(), source.edges()))
        yield Catalogue(db, source.links is not None)
