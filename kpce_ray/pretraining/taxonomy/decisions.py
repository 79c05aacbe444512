"""A person's decisions to keep, drop or merge concepts. Only people write this file, so it outlives every build."""

import unicodedata
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kpce_ray.errors import KpceError
from kpce_ray.storage.files import Location
from kpce_ray.tables.dumps.chunks import read_whole
from kpce_ray.tables.fields import Layout, as_text, filled
from kpce_ray.tables.spreadsheets import from_cell

FILE = "decisions.csv"
EMPTY = b"concept,decision,into\n"


class TaxonomyDecision(NamedTuple):
    place: str
    concept: str
    verdict: str
    into: str


def _decision(values: Mapping[str, Any], source: str, line: int) -> TaxonomyDecision:
    verdict, into = ((as_text(key, values.get(key)) or "").strip() for key in ("decision", "into"))
    verdict = verdict.casefold()
    if verdict not in ("keep", "drop", "merge", ""):
        raise ValueError(f"the decision is {verdict!r}, not keep, drop or merge")
    if bool(into) != (verdict == "merge"):
        raise ValueError("a merge, and no other decision, names a concept under 'into'")
    return TaxonomyDecision(f"{source} line {line}", from_cell(filled("concept", values)), verdict, from_cell(into))


_COLUMNS = "decision", "concept", "into"
_LAYOUT = Layout({name: (name,) for name in _COLUMNS}, _COLUMNS[:2], _decision, ragged=True)


def read_decisions(file: Location, encoding: str) -> list[TaxonomyDecision]:
    return [decision for decision in read_whole("decisions", [file], _LAYOUT, encoding) if decision.verdict]


def _key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


@dataclass
class ConceptChoices:
    """Decisions by concept id. `merged` maps to the final concept of a merge. `unmatched` names match no concept."""

    kept: set[str] = field(default_factory=set)
    dropped: set[str] = field(default_factory=set)
    merged: dict[str, str] = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, decisions: list[TaxonomyDecision], labels: Mapping[str, str]) -> "ConceptChoices":
        """Resolve decisions to concept ids. A decision names a concept by its id, or by a label that is unique."""
        verdicts, named = cls(), defaultdict(set)
        for concept, label in labels.items():
            named[_key(label)].add(concept)
            named[_key(concept)].add(concept)

        def identify(name: str, place: str) -> str:
            found = {name} if name in labels else named[_key(name)]
            if len(found) > 1:
                raise KpceError(f"{place}: {name!r} is the label of {', '.join(sorted(found))}. Give one's id.")
            if not found and name not in verdicts.unmatched:
                verdicts.unmatched.append(name)
            return next(iter(found), name)

        made: dict[str, TaxonomyDecision] = {}
        for given in decisions:
            concept, into = (name and identify(name, given.place) for name in (given.concept, given.into))
            earlier = made.setdefault(concept, given._replace(into=into))
            if (earlier.verdict, earlier.into) != (given.verdict, into):
                raise KpceError(f"{earlier.place} and {given.place} decide differently on {given.concept!r}.")
        for concept, decision in made.items():
            chain = [concept]
            while chain[-1] in made and (into := made[chain[-1]].into):
                if into in chain:
                    raise KpceError(f"{decision.place}: the merges of {decision.concept!r} go round in a circle.")
                chain.append(into)
            (verdicts.dropped if decision.verdict == "drop" else verdicts.kept).add(chain[-1])
            if decision.into:
                verdicts.merged[concept] = chain[-1]
        verdicts.kept -= verdicts.dropped
        return verdicts
