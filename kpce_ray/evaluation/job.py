"""`kpce evaluate` from end to end. Only its trainings need workers."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from kpce_ray.config import InputSettings, Settings
from kpce_ray.decisions.reviews import check_entities, read_reviews
from kpce_ray.errors import KpceError
from kpce_ray.evaluation.ablations import FULL, NO_PROMPT, folder_name, variants
from kpce_ray.evaluation.evaluator import Evaluator
from kpce_ray.evaluation.report import ReportFolder
from kpce_ray.evaluation.results import EvaluationReport
from kpce_ray.evaluation.runs import sample_entities
from kpce_ray.execution.executor import Executor
from kpce_ray.extraction.loading import local_model
from kpce_ray.records import Entity
from kpce_ray.storage.files import Location, check_outside, write_bytes
from kpce_ray.storage.locks import Confirm


@dataclass(frozen=True)
class Evaluation:
    """Compares `runs` with `model`, or with models trained on `train`. With `transfer`, it also adapts the models.

    `fit(entities, out, init, executor)` trains one model, where `init` is a model to adapt or None.
    """

    entities: Location
    out: Location
    executor: Executor
    fit: Callable[[Location, Location, Location | None, Executor], object]
    runs: Mapping[str, Location] = field(default_factory=dict)
    reviews: Sequence[Location] = ()
    model: Location | None = None
    train: Location | None = None
    ablations: Sequence[str] = ()
    encoders: Sequence[str] = ()
    transfer: Location | None = None
    overwrite: bool = False

    @property
    def settings(self) -> Settings:
        return self.executor.settings

    def run(self) -> EvaluationReport:
        self._check(target := ReportFolder(self.out))
        settings, size = self.settings, self.settings.evaluate.max_entities
        trainings = variants(settings, self.ablations, self.encoders) if self.train else {}
        models = {FULL: local_model(self.model)} if self.model else {}
        reviews = read_reviews(self.reviews, settings.input.encoding)
        reviewed = {entity for entity, _ in reviews}
        entities = sample_entities(self.entities, settings.input, size, reviewed)
        examples, domain = self._domain(self.transfer, reviewed) if self.transfer else ([], [])
        check_entities(reviews, {entity.id for entity in [*entities, *domain]}, str(self.entities))
        evaluator = Evaluator(entities, domain, reviews, settings, self.executor.on_progress)
        given = [evaluator.given_run(name, path) for name, path in self.runs.items()]

        def build(confirm: Confirm) -> EvaluationReport:
            with self.executor.session() if self.train or self.transfer else nullcontext():
                places = {FULL: self.model} if self.model else {}
                for name, changed in trainings.items():
                    assert self.train
                    places[name] = self.out / "models" / folder_name(name)
                    models[name] = self._train(name, self.train, places[name], changed)
                adapted = self._adapt(examples, places) if self.transfer else {}
            confirm()
            return evaluator.report(target, given, models, adapted)

        return target.ensure(build, self.overwrite)

    def _check(self, target: ReportFolder) -> None:
        if self.model and self.train:
            raise KpceError("Give --model or --train. With --train, the full model is trained like its ablations.")
        if (self.ablations or self.encoders) and not self.train:
            raise KpceError("An ablation is a training, so it needs --train ENTITIES.")
        if not (self.model or self.train) and (self.transfer or not self.runs):
            raise KpceError("--transfer needs --model or --train." if self.runs else "Give a run, --model or --train.")
        target.check_folder(self.overwrite)
        check_outside(self.out, *filter(None, [self.entities, self.train, self.transfer]))

    def _domain(self, table: Location, reviewed: set[str]) -> tuple[list[Entity], list[Entity]]:
        """Split a sample of the other domain's table into entities to adapt with and entities to score on."""
        count, size = self.settings.evaluate.transfer_examples, self.settings.evaluate.max_entities
        sample = sample_entities(table, self.settings.input, count + size, reviewed)
        if len(sample) <= count:
            raise KpceError(f"{table} needs more entities than the {count:,} of evaluate.transfer_examples.")
        seen = {entity.abstract for entity in sample[:count]}
        return sample[:count], [entity for entity in sample[count:] if entity.abstract not in seen]

    def _adapt(self, examples: list[Entity], places: Mapping[str, Location]) -> dict[str, Path]:
        """Return the models for the paper's table 5: the full and no-prompt ones, before and after adapting."""
        table, adapted = self.out / "models" / "examples.jsonl", {}
        rows = ({"id": it.id, "name": it.name, "abstract": it.abstract, "concepts": it.concepts} for it in examples)
        write_bytes(table, "".join(json.dumps(row) + "\n" for row in rows).encode())
        settings = replace(self.settings, input=InputSettings())
        for name in filter(places.__contains__, [FULL, NO_PROMPT]):
            adapted[f"{name}, 0 examples"] = local_model(places[name])
            label, place = f"{name}, {len(examples)} examples", self.out / "models" / f"{name}-adapted"
            adapted[label] = self._train(label, table, place, settings, places[name])
        return adapted

    def _train(
        self, name: str, table: Location, to: Location, settings: Settings, init: Location | None = None
    ) -> Path:
        self.fit(table, to, init, self.executor.for_step(name, settings))
        return local_model(to)
