"""Completion as a streaming Ray Data job."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import ray
from ray.data import ActorPoolStrategy

from kpce_ray.cluster.datasets import Batch, check_unchanged, pack, read, stream, unpack
from kpce_ray.cluster.gpus import GpuRequest
from kpce_ray.cluster.nodes import COMPLETION_NODES, WaitLine
from kpce_ray.cluster.pool import Pool, PoolWatch, count_feeders
from kpce_ray.completion.refresh import Refresh
from kpce_ray.completion.shard import ShardCompleter
from kpce_ray.config import Settings
from kpce_ray.errors import KpceError
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.outputs.folder import Output, jobs_in
from kpce_ray.outputs.tables import Receipt
from kpce_ray.records import ExtractBatches, OnProgress
from kpce_ray.storage.files import Location, fingerprint
from kpce_ray.storage.locks import Confirm
from kpce_ray.tables.shards import Shard, Survey

_RUNTIMES = "cpu", "gpu-fp16", "gpu-bf16", "gpu-fp32"
_SENDER_CPUS = 0.05
_CPU_WORKERS_PER_READER = 32
_BATCHES_PER_SHARD = 16
_SHARDS_AHEAD = 32  # For each worker. Ray gives the readers about half of this, and by default all the memory there is.


logger = logging.getLogger(__name__)


class _Worker:
    def __init__(self, connect: Callable[[], ExtractBatches], completer: ShardCompleter) -> None:
        self._connect, self._completer = connect, completer

    @cached_property
    def _extract(self) -> ExtractBatches:
        """Made on first use, because an error in a constructor would reach the driver only as text."""
        return self._connect()

    def __call__(self, batch: Batch) -> Batch:
        return pack((shard.name, self._completer.complete(shard, self._extract)) for shard in unpack(batch))


def connect(model: PinnedModel) -> ExtractBatches:
    """Load the model, on a worker."""
    return model.for_a_job(count_feeders(model.settings) if model.on_gpu else 0)


def job_batch(model: PinnedModel, settings: Settings) -> int:
    """On a GPU, a shard is cut into enough batches to keep several feeders busy."""
    if not model.on_gpu:
        return model.batch_entities
    return min(model.batch_entities, math.ceil(settings.input.shard_rows / _BATCHES_PER_SHARD))


@dataclass(frozen=True)
class Completion:
    survey: Survey
    model: PinnedModel
    out: Location
    settings: Settings
    on_progress: OnProgress
    confirm: Confirm
    refresh: Refresh | None = None

    def run(self, overwrite: bool) -> dict[str, Any]:
        """Extract for every shard that is not done yet, and return the manifest."""
        survey, refresh, on_progress = self.survey, self.refresh, self.on_progress
        runtime, on_gpu = self._earlier_runtime(overwrite), None
        if runtime is None:
            on_gpu = self._wait_for_workers(len(survey.digests))
            runtime = self._gpu_runtime if on_gpu else "cpu"
        output, decisive = self._output(runtime), self._decisive(runtime)
        if manifest := output.begin(overwrite):
            return manifest
        receipts = output.receipts(survey.digests)
        if len(receipts) < len(survey.digests) and refresh and refresh.can_reuse(self.model.fingerprint, decisive):
            on_progress("Finding what has not changed", 0, 1)
            refresh.carry(survey.digests.keys() - receipts.keys(), output)
            on_progress("Finding what has not changed", 1, 1)
        while left := len(survey.digests) - len(receipts):
            on_gpu = self._wait_for_workers(left) if on_gpu is None else on_gpu
            if on_gpu != (runtime != "cpu"):
                began, now = ("CPUs", "GPUs") if on_gpu else ("GPUs", "CPUs")
                logger.warning("This job began on %s, and goes on with %s. Scores differ a little.", began, now)
            if self._extract(Pool.plan(self.settings, on_gpu, left), output, receipts):
                break
            receipts, on_gpu = output.receipts(survey.digests), None
        on_progress("Publishing", 0, 1)
        stored = [*receipts.values(), *([refresh.changes(output, receipts.values())] if refresh else [])]
        fields = {"settings": decisive, **({"origin": refresh.origin} if refresh else {})}
        manifest = output.publish(survey.entities, survey.rejects, stored, fields, self.confirm)
        on_progress("Publishing", 1, 1)
        return manifest

    @property
    def _gpu_runtime(self) -> str:
        return f"gpu-{self.settings.complete.gpu_precision}"

    def _decisive(self, runtime: str) -> dict[str, Any]:
        own = self.settings.complete
        decisive = {"threshold": self.model.threshold, "candidate_floor": own.candidate_floor}
        decisive |= {"max_chars": own.max_chars}
        # Stored fingerprints have no such key for one topic.
        return {**decisive, "runtime": runtime, **({"max_topics": own.max_topics} if own.max_topics > 1 else {})}

    def _output(self, runtime: str) -> Output:
        fingerprints = {"input": self.survey.fingerprint, "model": self.model.fingerprint}
        fingerprints["settings"] = fingerprint(self._decisive(runtime))
        return Output(
            self.out, fingerprints | ({"previous": self.refresh.previous.fingerprint} if self.refresh else {})
        )

    def _earlier_runtime(self, overwrite: bool) -> str | None:
        """The runtime on which this job began in the folder, if it has. Under `auto`, it may end on another."""
        device, present = self.settings.complete.device, jobs_in(self.out, overwrite)
        allowed = {"cpu": ["cpu"], "gpu": [self._gpu_runtime], "auto": ["cpu", self._gpu_runtime]}[device]
        found = [it for job in present for it in _RUNTIMES if self._output(it).fingerprints == job]
        if found and found[0] not in allowed and not overwrite:
            precision = "" if found[0] == "cpu" else f" and complete.gpu_precision={found[0].removeprefix('gpu-')}"
            raise KpceError(
                f"{self.out} holds this job as it ran on {'CPUs' if found[0] == 'cpu' else 'GPUs'}, whose scores "
                f"differ a little. Set complete.device=auto{precision} to keep that work, or pass --overwrite."
            )
        return next((it for it in found if it in allowed), None)

    def _wait_for_workers(self, shards: int) -> bool:
        """Whether they will run on GPUs."""
        if self.settings.complete.via == "serve":
            from kpce_ray.cluster.serving import remove_leftovers

            remove_leftovers(str(self.out))
        return GpuRequest.to_complete(self.settings).wait(self.on_progress, Pool.plan(self.settings, True, shards).most)

    def _extract(self, pool: Pool, output: Output, receipts: dict[str, Receipt]) -> bool:
        """Add to the receipts. Return False if the cluster has changed, so that the pool must be planned again."""
        done, total = sum(receipt.counts["entities"] for receipt in receipts.values()), self.survey.entities
        self.on_progress("Extracting", done, total)
        with WaitLine(self.on_progress) as line:
            watch = PoolWatch(pool, line, len(self.survey.digests) - len(receipts))
            with self._pipeline(pool, output, set(receipts)) as (dataset, check_replicas):

                def must_end() -> bool:
                    check_replicas()
                    return watch()

                for shard, receipt in stream(dataset, must_end):
                    self.confirm()
                    receipts[shard] = receipt
                    watch.shards_left -= 1
                    done += receipt.counts["entities"]
                    self.on_progress("Extracting", done, total)
        return not watch.is_outdated

    @contextmanager
    def _pipeline(
        self, pool: Pool, output: Output, finished: set[str]
    ) -> Iterator[tuple[ray.data.Dataset, Callable[[], object]]]:
        """The dataset of receipts, and a check that raises if Serve cannot start its replicas."""
        survey, settings, digests = self.survey, self.settings, self.survey.digests
        model, copies = self.model.placed(pool.on_gpu, settings.gpu), survey.copies()

        def pending(shard: Shard) -> list[Shard]:
            if shard.name in finished:
                return []
            check_unchanged(shard, digests)
            shard.number(copies.get(shard.name, {}))
            return [shard]

        readers = pool.most if pool.on_gpu else math.ceil(pool.most / _CPU_WORKERS_PER_READER)
        ahead = _SHARDS_AHEAD * pool.most * survey.shard_bytes
        shards = read(survey.sources, survey.settings, pending, readers=readers, ahead_bytes=ahead)

        def through(connect: Callable[[], ExtractBatches], entities: int, first: int, **claim: Any) -> ray.data.Dataset:
            completer = ShardCompleter(output, entities, model.threshold, settings.recovery.save_seconds, pool.on_gpu)
            return shards.map_batches(
                _Worker,
                fn_constructor_args=(connect, completer),
                batch_size=1,  # A row is a whole shard.
                batch_format="pyarrow",
                compute=ActorPoolStrategy(min_size=first, max_size=pool.most, max_tasks_in_flight_per_actor=2),
                max_task_retries=settings.recovery.retries,  # By default, a shard that kills workers never fails.
                label_selector=COMPLETION_NODES.selector,
                **claim,
            )

        if settings.complete.via == "actors":
            # On GPUs all start at once, so that the demand which brought the first node stays to bring the others.
            first = pool.most if pool.on_gpu else pool.first
            yield through(partial(connect, model), job_batch(model, settings), first, **pool.claim), lambda: None
        else:
            from kpce_ray.cluster.serving import serving_a_job

            with serving_a_job(model, pool, str(self.out)) as (handles, check_replicas):
                entities = settings.serve.extractor.batch_entities or model.batch_entities
                # All the senders start at once, since their requests are what makes Serve ask for more nodes.
                yield (
                    through(lambda: handles.extract_batches, entities, pool.most, num_cpus=_SENDER_CPUS),
                    check_replicas,
                )
