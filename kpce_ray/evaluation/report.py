"""Writes the files of `kpce evaluate`."""

import random
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from importlib.resources import files
from typing import Any

import pyarrow as pa
from jinja2 import Template

from kpce_ray.decisions.reviews import review_sheet
from kpce_ray.errors import DamagedError
from kpce_ray.evaluation.judges import EdgeJudge
from kpce_ray.evaluation.plots import CAPTIONS, figures
from kpce_ray.evaluation.results import EvaluationReport
from kpce_ray.evaluation.runs import SystemRun
from kpce_ray.evaluation.scores import score_runs
from kpce_ray.evaluation.tables import tables
from kpce_ray.storage.files import Location, fingerprint, read_json, remove, write_bytes, write_json
from kpce_ray.tables.parquet import parquet_bytes

CARD, PAGE, CANDIDATES = "evaluation.json", "evaluation.html", "candidates.parquet"
_SCHEMA = pa.schema(
    dict.fromkeys(["run", "entity_id", "concept"], pa.string())
    | {"score": pa.float32(), "accepted": pa.bool_(), "known": pa.bool_()}
)


@dataclass(frozen=True)
class Comparison:
    """Several systems' runs over the same entities, and the judge that scores them."""

    runs: Sequence[SystemRun]
    judge: EdgeJudge

    def scores(self) -> dict[str, Any]:
        judged_by = "reviews" if self.judge.reviews else "graph"
        return {"entities": len(self.judge.entities), "judged_by": judged_by, "runs": score_runs(self.runs, self.judge)}


def foreign_file(out: Location) -> Location | None:
    """Return a file that writing a report would overwrite, unless the folder holds an earlier report."""
    with suppress(DamagedError):
        if isinstance(card := read_json(out / CARD), dict) and {"format_version", "scores"} <= card.keys():
            return None
    names = CARD, PAGE, CANDIDATES, *(f"figures/{name}.svg" for name in CAPTIONS)
    return next((out / name for name in names if (out / name).is_file()), None)


def write_report(out: Location, report: EvaluationReport, comparisons: Sequence[Comparison]) -> EvaluationReport:
    report = replace(report, review_sheet=_write_sheet(out, comparisons))
    rows = [
        it._asdict()
        | {"run": run.name, "entity_id": each.judge.entities[it.entity].id, "accepted": it.score >= run.threshold}
        for each in comparisons
        for run in each.runs
        for it in run.candidates
    ]
    write_bytes(out / CANDIDATES, parquet_bytes(pa.Table.from_pylist(rows, _SCHEMA)))
    drawn = figures(report)
    for name in CAPTIONS:
        file = out / "figures" / f"{name}.svg"
        write_bytes(file, drawn[name]) if name in drawn else remove(file)
    images = {CAPTIONS[name]: b64encode(content).decode() for name, content in drawn.items()}
    page = Template((files(__package__) / "page.html").read_text("utf-8"), autoescape=True)
    write_bytes(out / PAGE, page.render(tables=tables(report), images=images).encode())
    write_json(out / CARD, asdict(report))
    return report


def _write_sheet(out: Location, comparisons: Sequence[Comparison]) -> str | None:
    """Write a review sheet of the unreviewed new edges, shuffled so that its first rows are a blind random sample.

    The file is named after a hash of its edges. An existing sheet may have been filled in, so it is never overwritten.
    """
    edges = {}
    for each in comparisons:
        for edge in (edge for run in each.runs for edge in run.edges if not edge.known):
            entity = each.judge.entities[edge.entity]
            if (entity.id, edge.key) not in each.judge.reviews:
                edges[entity.id, edge.key] = entity, edge.concept
    if not edges:
        return None
    keys = sorted(edges)
    name = f"review-{fingerprint(keys)[:8]}.csv"
    random.Random(name).shuffle(keys)
    if not (out / name).is_file():
        write_bytes(out / name, review_sheet(edges[key] for key in keys))
    return name
