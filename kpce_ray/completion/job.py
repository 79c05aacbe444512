"""Runs a model over every shard of the input that is not done yet, and publishes the output."""

import logging
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from tempfile import TemporaryFile

from kpce_ray.completion.provenance import provenance_of
from kpce_ray.completion.refresh import Refresh
from kpce_ray.completion.shard import ShardCompleter
from kpce_ray.concept_head.expectation import expected_at
from kpce_ray.decisions.discovery import GraphDecisions
from kpce_ray.errors import DamagedError, KpceError
from kpce_ray.execution.executor import ClusterChanged, Executor, ModelWorkers
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.folder import MANIFEST, OutputFolder, finish_publishing
from kpce_ray.outputs.manifest import OutputManifest, RunSettings
from kpce_ray.outputs.report.findings import Provenance
from kpce_ray.outputs.writer import OutputWriter, Receipt
from kpce_ray.storage.files import Location, fingerprint
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.shards import Shard, Survey
from kpce_ray.tables.sources import Source
from kpce_ray.tables.streams import StreamStore

_RUNTIMES = "cpu", "gpu-fp16", "gpu-bf16", "gpu-fp32"
_EXTRACTING = "Extracting"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Completion:
    survey: Survey
    model: PinnedModel
    out: Location
    executor: Executor
    refresh: Refresh | None = None

    def run(self, overwrite: bool, lock: Confirm) -> FinishedOutput:
        """Complete the input into `out`, resuming any work that is there. The caller holds the folder's `lock`."""
        finish_publishing(self.out)
        runtime, workers = self._earlier_runtime(overwrite), None
        if runtime is None:
            workers = self._workers(len(self.survey.digests))
            runtime = self._gpu_runtime if workers.on_gpu else "cpu"
        if overwrite:
            self._secure_decisions()
        target = self._target(runtime)
        with TemporaryFile() as scratch:
            build = partial(self._build, OutputWriter(target), StreamStore(scratch), runtime, workers)
            manifest = target.ensure(build, overwrite, lock)
        self.executor.on_progress("Publishing", 1, 1)
        return FinishedOutput(self.out, manifest)

    def _build(
        self, output: OutputWriter, names: StreamStore, runtime: str, workers: ModelWorkers | None, confirm: Confirm
    ) -> OutputManifest:
        survey, refresh, on_progress = self.survey, self.refresh, self.executor.on_progress
        settings, receipts = self._decisive(runtime), output.receipts(survey.digests)
        if len(receipts) < len(survey.digests) and refresh and refresh.can_reuse(output.target.fingerprints, settings):
            on_progress("Finding what has not changed", 0, 1)
            refresh.carry(survey.digests.keys() - receipts.keys(), output)
            on_progress("Finding what has not changed", 1, 1)
        while left := len(survey.digests) - len(receipts):
            workers = workers or self._workers(left)
            if workers.on_gpu != (runtime != "cpu"):
                began, now = ("CPUs", "GPUs") if workers.on_gpu else ("GPUs", "CPUs")
                logger.warning("This job began on %s, and goes on with %s. Scores differ a little.", began, now)
            with suppress(ClusterChanged):
                self._extract(workers, output, receipts, names, confirm)
                break
            receipts, workers = output.receipts(survey.digests), None
        on_progress("Publishing", 0, 1)
        stored = [*receipts.values(), *([refresh.changes(output, receipts.values())] if refresh else [])]
        origin, model = refresh.origin if refresh else {}, self.model
        expected = expected_at(model.type_curve, model.type_threshold) if model.type_threshold else None
        return output.manifest(survey.entities, survey.rejects, stored, settings, origin, expected, names)

    def _extract(
        self,
        workers: ModelWorkers,
        output: OutputWriter,
        receipts: dict[str, Receipt],
        names: StreamStore,
        confirm: Confirm,
    ) -> None:
        """Run the shards that have no receipt, and add each one's receipt to `receipts` as it finishes."""
        survey, finished, copies = self.survey, set(receipts), self.survey.copies()
        read, on_progress = survey.reader(), self.executor.on_progress

        def pending(file: tuple[int, Source]) -> Iterator[Shard]:
            for shard in read(file, finished):
                shard.number(copies.get(shard.name, {}))
                yield shard

        complete = ShardCompleter(output, self.model, self.executor.settings.recovery.save_seconds, workers.on_gpu)
        done = sum(receipt.counts["entities"] for receipt in receipts.values())
        on_progress(_EXTRACTING, done, survey.entities)
        with closing(workers.map_parts(enumerate(survey.sources), pending, complete, survey.shard_bytes)) as completed:
            for shard, receipt in completed:
                confirm()
                names.add(receipt.names)
                receipts[shard] = replace(receipt, names={})
                done += receipt.counts["entities"]
                on_progress(_EXTRACTING, done, survey.entities)

    def _workers(self, shards: int) -> ModelWorkers:
        return self.executor.model_workers(self.model, shards, str(self.out))

    @property
    def _gpu_runtime(self) -> str:
        return f"gpu-{self.model.settings.gpu_precision}"

    def _decisive(self, runtime: str) -> RunSettings:
        own = self.model.settings
        used = RunSettings(
            threshold=self.model.threshold,
            candidate_floor=own.candidate_floor,
            max_chars=own.max_chars,
            runtime=runtime,
        )
        if own.max_topics > 1:  # Stored fingerprints have no such key for one topic.
            used["max_topics"] = own.max_topics
        if self.model.type_threshold:
            used["type_threshold"] = self.model.type_threshold
        return used

    def _target(self, runtime: str) -> OutputFolder:
        fingerprints = {"input": self.survey.fingerprint, "model": self.model.fingerprint}
        fingerprints |= self.survey.class_ids_fingerprint if self.model.type_threshold else {}
        fingerprints |= self.survey.markup_fingerprint
        fingerprints["settings"] = fingerprint(self._decisive(runtime))
        fingerprints |= {"previous": self.refresh.previous.fingerprint} if self.refresh else {}
        target = OutputFolder(self.out, fingerprints, self._provenance)
        if (languages := self.survey.languages_fingerprint) and not self._predates_languages(target):
            return OutputFolder(self.out, fingerprints | languages, self._provenance)
        return target

    def _predates_languages(self, target: OutputFolder) -> bool:
        """Whether a release up to 0.7.0, which read no column of languages, made this output or may have begun it."""
        if self.model.goes_by_language or not target.is_here:
            return False
        return target.finished_job() != target.fingerprints or OutputFolder.read(self.out).format_version < 5

    @cached_property
    def _provenance(self) -> Provenance:
        return provenance_of(self.survey, self.model, self.refresh.previous.folder if self.refresh else None)

    def _earlier_runtime(self, overwrite: bool) -> str | None:
        """The runtime, such as "cpu", on which this job began in `out`, or None. Under `auto` it may end on another."""
        device = self.model.settings.device
        allowed = {"cpu": ["cpu"], "gpu": [self._gpu_runtime], "auto": ["cpu", self._gpu_runtime]}[device]
        found = [runtime for runtime in _RUNTIMES if self._target(runtime).is_here]
        if found and set(found).isdisjoint(allowed) and not overwrite:
            precision = "" if found[0] == "cpu" else f" and complete.gpu_precision={found[0].removeprefix('gpu-')}"
            raise KpceError(
                f"{self.out} holds this job as it ran on {'CPUs' if found[0] == 'cpu' else 'GPUs'}, whose scores "
                f"differ a little. Set complete.device=auto{precision} to keep that work, or pass --overwrite."
            )
        return next((runtime for runtime in found if runtime in allowed), None)

    def _secure_decisions(self) -> None:
        """Before an output of an older format is replaced, move the verdicts that name its rows to lasting ids."""
        with suppress(DamagedError):
            if (self.out / MANIFEST).is_file() and (
                old := OutputFolder.read(self.out)
            ).format_version < OutputFolder.version:
                GraphDecisions(FinishedOutput(self.out, old)).secure()
