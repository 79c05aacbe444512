"""Runs the trained models of an evaluation on this machine's CPU, and scores them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kpce_ray.config import Settings
from kpce_ray.decisions.reviews import Reviews, check_edges
from kpce_ray.evaluation import probes
from kpce_ray.evaluation.ablations import FULL, NO_PROMPT
from kpce_ray.evaluation.bias import bias_rates
from kpce_ray.evaluation.judges import EdgeJudge
from kpce_ray.evaluation.report import Comparison, ReportFolder, stage_report
from kpce_ray.evaluation.results import EvaluationReport
from kpce_ray.evaluation.runs import SystemRun, hearst_run, model_run, output_run, table_run
from kpce_ray.extraction.card import CARD, TOPICS, read_card
from kpce_ray.extraction.loading import local_model, open_extractor
from kpce_ray.extraction.runtimes import Runtime
from kpce_ray.labelling.distant import label
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.folder import MANIFEST
from kpce_ray.records import Entity, OnProgress
from kpce_ray.storage.files import Location
from kpce_ray.topics.induction import induce_topics
from kpce_ray.topics.topics import Topics, read_topics

_SEVERAL_TOPICS = 3


@dataclass(frozen=True)
class Evaluator:
    """Runs and scores systems on `entities`. `domain` holds the entities on which domain transfer is scored."""

    entities: Sequence[Entity]
    domain: Sequence[Entity]
    reviews: Reviews
    settings: Settings
    on_progress: OnProgress

    def given_run(self, name: str, path: Location) -> SystemRun:
        """Load a run from `path`, which may be an output folder, a model folder or any table of edges."""
        if path.is_dir() and (path / MANIFEST).is_file():
            return output_run(name, FinishedOutput.open(path), self.entities)
        if path.is_dir() and (path / CARD).is_file():
            return self._run(name, local_model(path), self.entities)
        return table_run(name, path, self.settings.input.encoding, self.entities)

    def report(
        self, target: ReportFolder, given: Sequence[SystemRun], models: Mapping[str, Path], adapted: Mapping[str, Path]
    ) -> EvaluationReport:
        """Run the models, score them beside the `given` runs, and stage the report in `target`."""
        runs, model = [self._run(name, folder, self.entities) for name, folder in models.items()], models.get(FULL)
        if model and len(read_card(model).prompts) > 1:
            runs.append(self._run("several-topics", model, self.entities, max_topics=_SEVERAL_TOPICS))
            runs.append(self._run("wrong-topic", model, self.entities, probes.WrongTopics(model)))
        runs += given
        if model:  # An output alone gets a review sheet of its own edges, which is what calibration takes.
            runs.append(hearst_run(self.entities))
        moved = [self._run(name, folder, self.domain) for name, folder in adapted.items()]
        own, others = (
            set().union(*(run.keys(entities) for run in each))
            for each, entities in ((runs, self.entities), (moved, self.domain))
        )
        check_edges(self.reviews, own | others, "any run")
        main = Comparison(runs, EdgeJudge(self.entities, {k: it for k, it in self.reviews.items() if k in own}))
        transfer = Comparison(moved, EdgeJudge(self.domain, {k: it for k, it in self.reviews.items() if k in others}))

        self.on_progress("Scoring", 0, 1)
        topics = self._topics(model)
        judges = ({"reviews": main.judge} if main.judge.reviews else {}) | {"graph": EdgeJudge(self.entities, {})}
        chinese = 2 * sum(entity.language == "zh" for entity in self.entities) > len(self.entities)
        language = "zh" if chinese else "en"
        report = EvaluationReport(
            scores=main.scores(),
            bias={name: [bias_rates(run, judge, topics) for run in runs] for name, judge in judges.items()},
            topics=probes.topic_scores(model, self.entities) if model else None,
            attention=probes.attention_cases(model, models.get(NO_PROMPT), language) if model else None,
            transfer=transfer.scores() if moved else None,
        )
        report = stage_report(target, report, [main, transfer])
        self.on_progress("Scoring", 1, 1)
        return report

    def _run(
        self, name: str, model: Path, entities: Sequence[Entity], runtime: Runtime | None = None, **changes: Any
    ) -> SystemRun:
        stage = f"Running {name}"
        self.on_progress(stage, 0, 1)
        extractor = open_extractor(model, replace(self.settings.complete, **changes), runtime)
        run = model_run(name, extractor, entities)
        self.on_progress(stage, 1, 1)
        return run

    def _topics(self, model: Path | None) -> Topics:
        """The typical concepts between which bias is measured: the model's, or else those of these entities."""
        topics = read_topics(model / TOPICS) if model else None
        if topics and any(topic.concepts for topic in topics.topics):
            return topics
        return induce_topics([label(entity, self.settings.labels) for entity in self.entities], self.settings.topics)
