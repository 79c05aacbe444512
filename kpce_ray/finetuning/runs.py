"""One encoder and one seed on one benchmark: train, choose on dev, score on test, and write it all."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from tokenizers import Tokenizer

from kpce_ray.config import Settings
from kpce_ray.decisive import decisive_for_fitting
from kpce_ray.errors import REBUILD, KpceError
from kpce_ray.extraction.card import ENCODER, TOKENIZER
from kpce_ray.finetuning import marking
from kpce_ray.finetuning.benchmarks.files import Splits, sample
from kpce_ray.finetuning.network import HEAD_WEIGHTS, MarkedNetwork
from kpce_ray.finetuning.tasks.base import Downstream, DownstreamObjective, PredictionLine
from kpce_ray.finetuning.tasks.entity_typing import Typing
from kpce_ray.finetuning.tasks.links import LinkPrediction
from kpce_ray.finetuning.tasks.probing import SUBMISSION, Probing
from kpce_ray.finetuning.tasks.relation import Relation
from kpce_ray.finetuning.tasks.similarity import similarity
from kpce_ray.finetuning.tasks.triples import Triples
from kpce_ray.finetuning.tasks.zero_shot import ZeroShot
from kpce_ray.nn import encoders, group
from kpce_ray.nn.base_encoder import BaseEncoder
from kpce_ray.nn.checkpoints import Stage
from kpce_ray.nn.devices import own_device
from kpce_ray.nn.encoder_names import pretraining_fingerprint
from kpce_ray.nn.loop import CheckpointChooser, Fitter
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.records import SectionValues
from kpce_ray.storage.files import Location, fingerprint, write_bytes, write_json
from kpce_ray.storage.manifests import Manifest, read_versioned
from kpce_ray.storage.mirror import local_copy
from kpce_ray.storage.results import ResultFolder
from kpce_ray.tables.sources import Source

TASKS: dict[str, type[Downstream[Any]]] = {
    "typing": Typing,
    "probing": Probing,
    "relation": Relation,
    "triples": Triples,
    "links": LinkPrediction,
    "similarity": Typing,
}
MODEL, TASK_CARD, PREDICTIONS = "model", "task.json", "predictions.jsonl"
_STAGE = Stage("fine-tuning", "Fine-tuning")


@dataclass(frozen=True, kw_only=True)
class RunMetrics(Manifest):
    """One run's `metrics.json`. `test` and `baseline` are None if the test rows have no labels."""

    task: str
    encoder: str
    test: dict[str, float] | None
    baseline: dict[str, float] | None
    files: dict[str, str]
    rows: dict[str, int]
    training: dict[str, Any] | None = None
    settings: SectionValues


class RunFolder(ResultFolder[RunMetrics]):
    manifest, manifest_type, kind, command, version = "metrics.json", RunMetrics, "a fine-tuning", "finetune", 1
    owned = re.escape(SUBMISSION)


@dataclass(frozen=True)
class Benchmark:
    name: str
    splits: Splits[Any]
    facts: dict[str, Any]
    trains: bool
    fingerprint: str

    @classmethod
    def read(cls, name: str, folder: Location, settings: Settings) -> "Benchmark":
        zero_shot, task = settings.finetune.zero_shot, TASKS[name]
        if (zero_shot and name != "probing") or (settings.finetune.mentions_only and name != "relation"):
            raise KpceError("--zero-shot is for probing alone, and --mentions-only for relation.")
        splits = task.splits(folder, settings, not zero_shot)
        facts = task.read_facts(splits, folder, settings)
        content = fingerprint([splits.train, splits.dev, splits.test, facts])
        return cls(name, splits, facts, not zero_shot and name != "similarity", content)

    def default_encoder(self) -> encoders.Encoder:
        rows = sample(self.splits.train or self.splits.test, 1000)
        # Names and short statements say little of their language, unless it is their script.
        texts = [getattr(row, "text", None) or self.facts["entities"].get(row.head) or row.head for row in rows]
        return encoders.ENGLISH if sum(map(str.isascii, texts)) > len(texts) / 2 else encoders.default_encoder(texts)


@dataclass(frozen=True)
class Finetuning:
    benchmark: Benchmark
    base: BaseEncoder
    tokenizer: str
    settings: Settings

    @classmethod
    def of(cls, benchmark: Benchmark, name: str, settings: Settings) -> "Finetuning":
        own = settings.finetune
        base = BaseEncoder.of(benchmark.default_encoder() if name == "auto" else encoders.Encoder(name), own.layers)
        local = base.local()
        if own.max_tokens > (room := encoders.max_positions(local.name)):
            raise KpceError(f"Invalid setting finetune.max_tokens: {base.encoder.name} has room for {room}.")
        is_small = encoders.encoder_config(local).hidden_size < 512
        rate = own.learning_rate or (2e-4 if is_small else 5e-5)
        own = replace(own, learning_rate=rate, encoder=base.encoder.name)
        tokenizer = encoders.load_tokenizer(local.name).to_str()
        return cls(benchmark, base, tokenizer, replace(settings, finetune=own))

    def fingerprints(self) -> dict[str, str]:
        return {
            "task": self.benchmark.name,
            "data": self.benchmark.fingerprint,
            "settings": fingerprint(decisive_for_fitting(self.settings, "finetune")),
            **pretraining_fingerprint(self.base.encoder.name),
        }

    def train(self, target: RunFolder, fitter: Fitter) -> None:
        """Train together with the other workers. The first of them then tests, and stages the files."""
        task, splits, settings = self._task(), self.benchmark.splits, self.settings.finetune
        task.know(splits)
        # Rows that no step would reach are not worth tokenising.
        reached = settings.max_steps and settings.max_steps * settings.batch_size * group.size()
        train = sample(splits.train, min(filter(None, [settings.max_train_rows, reached, len(splits.train)])))
        dev = [row for row in sample(splits.dev, settings.max_dev_rows) if task.is_labelled(row)]

        def on_dev(forward: Callable[..., Any]) -> float:
            return next(iter(task.score(dev, task.predict(partial(marking.run, forward, fitter.device), dev)).values()))

        objective = DownstreamObjective(task, self.base.local(), settings)
        examples = task.examples(train[group.rank() :: group.size()])
        fitted = fitter.fit(_STAGE, objective, examples, settings, CheckpointChooser(on_dev, settings.evaluations))
        if group.rank() == 0:
            fitter.on_progress("Testing", 0, 1)
            task.marker.cropped = 0
            predictions = task.predict(partial(marking.run, fitted.network, fitter.device), self._test)
            target.stage_files(lambda folder: fitted.network.save(folder / MODEL))
            write_bytes(target.staged / MODEL / TOKENIZER, self.tokenizer.encode())
            card = {"format_version": RunFolder.version, "task": self.benchmark.name, "max_tokens": settings.max_tokens}
            write_json(target.staged / MODEL / TASK_CARD, card | {"facts": task.facts})
            chosen = max(fitted.scores, key=lambda scored: scored[1])[0]
            training = {"steps": fitted.steps[0], "chosen_step": chosen, "dev_scores": fitted.scores}
            rows = {"train": len(train), "dev": len(dev)}
            self._stage(target, task, predictions, rows, training=training | {"losses": fitted.kept_losses})
            fitter.on_progress("Testing", 1, 1)

    def measure(self, target: RunFolder) -> None:
        """Score a task that needs no training (similarity or zero-shot probing) in this process."""
        task, settings, encoder = self._task(), self.settings.finetune, self.base.local()
        device, train = own_device(self.settings.train.device, self.settings.gpu.rehearse), self.benchmark.splits.train
        if isinstance(task, Typing):
            network = MarkedNetwork(encoders.load_encoder(encoder), task.places, 0).to(device).eval()
            train = sample(train, settings.max_train_rows or len(train))
            scores, predictions = similarity(task, partial(marking.run, network, device), train, self._test)
            self._stage(target, task, predictions, {"train": len(train)}, test=scores)
        elif isinstance(task, Probing):
            prober = ZeroShot(encoder, self.base.encoder.name, task.marker.tokenizer, settings.max_tokens, device)
            self._stage(target, task, [*map(task.answer, self._test, prober.choose(self._test))], {})

    @property
    def _test(self) -> list[Any]:
        return self.benchmark.splits.test[: self.settings.finetune.max_test_rows]

    def _task(self) -> Downstream[Any]:
        marker = marking.Marker(PlainTokenizer(Tokenizer.from_str(self.tokenizer)), self.settings.finetune.max_tokens)
        return TASKS[self.benchmark.name](self.benchmark.facts, marker)

    def _stage(
        self,
        target: RunFolder,
        task: Downstream[Any],
        predictions: list[PredictionLine],
        rows: dict[str, int],
        test: dict[str, float] | None = None,
        training: dict[str, Any] | None = None,
    ) -> None:
        """Score the predictions, unless `test` has the scores already, and stage both."""
        splits, baseline = self.benchmark.splits, None
        pairs = [pair for pair in zip(self._test, predictions, strict=True) if task.is_labelled(pair[0])]
        if pairs and test is None:
            labelled, found = zip(*pairs, strict=True)
            test, baseline = task.score(labelled, found), task.score(labelled, task.baseline(splits.train, labelled))
        write_bytes(target.staged / PREDICTIONS, "".join(json.dumps(line) + "\n" for line in predictions).encode())
        for name, content in task.extra_files(predictions).items():
            write_json(target.staged / name, content)
        metrics = RunMetrics(
            task=self.benchmark.name,
            encoder=self.base.encoder.name,
            test=test,
            baseline=baseline,
            files=splits.origins,
            rows=rows | {"test": len(predictions), "cropped": task.marker.cropped},
            training=training,
            settings=decisive_for_fitting(self.settings, "finetune"),
        )
        target.stage(metrics)


def predict_file(run: Location, file: Location, encoding: str) -> list[PredictionLine]:
    """Run a fine-tuned model on a file in its benchmark's form, on this machine's CPU. Labels may be left out."""
    folder = run / MODEL if (run / MODEL / TASK_CARD).is_file() else run
    card = read_versioned(folder, TASK_CARD, "a fine-tuned model's", RunFolder.command, RunFolder.version, REBUILD)
    local = local_copy(folder)
    marker = marking.Marker(PlainTokenizer.read(local / TOKENIZER), card["max_tokens"])
    task = TASKS[card["task"]](card["facts"], marker)
    rows = task.read(Source(file, file.name), False, encoding)
    network = MarkedNetwork(encoders.load_encoder(encoders.Encoder(str(local / ENCODER))), task.places, task.outputs)
    encoders.load_weights(network.head, local / HEAD_WEIGHTS)
    return task.predict(partial(marking.run, network.eval(), torch.device("cpu")), rows)
