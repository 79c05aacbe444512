"""The folder and the files of `kpce evaluate`."""

import random
import re
from base64 import b64encode
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.resources import files

import pyarrow as pa
from jinja2 import Template

from kpce_ray.decisions.reviews import review_sheet
from kpce_ray.errors import DamagedError, KpceError
from kpce_ray.evaluation.judges import EdgeJudge
from kpce_ray.evaluation.plots import CAPTIONS, figures
from kpce_ray.evaluation.results import EvaluationReport, Scores
from kpce_ray.evaluation.runs import SystemRun
from kpce_ray.evaluation.scores import score_runs
from kpce_ray.evaluation.tables import tables
from kpce_ray.storage.files import Location, fingerprint, read_json, write_bytes
from kpce_ray.storage.results import RemadeFolder
from kpce_ray.tables.parquet import parquet_bytes

CARD, PAGE, CANDIDATES = "evaluation.json", "evaluation.html", "candidates.parquet"
_FILES = CARD, PAGE, CANDIDATES, *(f"figures/{name}.svg" for name in CAPTIONS)
_SCHEMA = pa.schema(
    dict.fromkeys(["run", "entity_id", "concept"], pa.string())
    | {"score": pa.float32(), "accepted": pa.bool_(), "known": pa.bool_()}
)


@dataclass(frozen=True)
class Comparison:
    """Several systems' runs over the same entities, and the judge that scores them."""

    runs: Sequence[SystemRun]
    judge: EdgeJudge

    def scores(self) -> Scores:
        judged_by = "reviews" if self.judge.reviews else "graph"
        return {"entities": len(self.judge.entities), "judged_by": judged_by, "runs": score_runs(self.runs, self.judge)}


class ReportFolder(RemadeFolder[EvaluationReport]):
    manifest, manifest_type, kind, command = CARD, EvaluationReport, "an evaluation", "evaluate"
    version, owned = EvaluationReport.format_version, "|".join(map(re.escape, _FILES))

    def present(self) -> list[str]:
        """Look only for the report's own names, since it may be written to a folder of any size."""
        return [name for name in _FILES if (self.folder / name).is_file()]

    def check_folder(self, overwrite: bool) -> None:
        super().check_folder(overwrite)
        with suppress(DamagedError):
            if isinstance(card := read_json(self.folder / CARD), dict) and {"format_version", "scores"} <= card.keys():
                return
        if not overwrite and not self.is_half_published and (names := self.present()):
            foreign = self.folder / names[0]
            raise KpceError(f"{foreign} is not from an evaluation. Choose another --out, or pass --overwrite.")


def stage_report(target: ReportFolder, report: EvaluationReport, comparisons: Sequence[Comparison]) -> EvaluationReport:
    """Stage the report's files, and return the report with the name of its review sheet."""
    report = replace(report, review_sheet=_write_sheet(target.folder, comparisons))
    rows = [
        it._asdict()
        | {"run": run.name, "entity_id": each.judge.entities[it.entity].id, "accepted": it.score >= run.threshold}
        for each in comparisons
        for run in each.runs
        for it in run.candidates
    ]
    write_bytes(target.staged / CANDIDATES, parquet_bytes(pa.Table.from_pylist(rows, _SCHEMA)))
    drawn = figures(report)
    for name, content in drawn.items():
        write_bytes(target.staged / f"figures/{name}.svg", content)
    images = {CAPTIONS[name]: b64encode(content).decode() for name, content in drawn.items()}
    page = Template((files(__package__) / "page.html").read_text("utf-8"), autoescape=True)
    write_bytes(target.staged / PAGE, page.render(tables=tables(report), images=images).encode())
    return report


def _write_sheet(out: Location, comparisons: Sequence[Comparison]) -> str | None:
    """Write a review sheet of the unreviewed new edges, shuffled so that its first rows are a blind random sample.

    The file is named after a hash of its edges. A sheet may get filled in, so no later report replaces or removes it.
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
