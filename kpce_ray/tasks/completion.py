"""Completes one shard after another."""

from dataclasses import dataclass
from pathlib import Path

from kpce_ray.config import CompleteSettings
from kpce_ray.data.output import Output
from kpce_ray.data.shards import Shard
from kpce_ray.data.tables import Receipt
from kpce_ray.inference.extractor import Extractor
from kpce_ray.inference.runtimes import OnnxRuntime, Runtime

_GPU_ENTITIES = 4096
_CPU_ENTITIES = 64


@dataclass(frozen=True)
class CompletionJob:
    model: Path
    output: Output
    settings: CompleteSettings
    on_gpu: bool


class Completer:
    """Holds a model for as long as its worker lives."""

    def __init__(self, job: CompletionJob) -> None:
        settings = job.settings
        runtime: Runtime
        if job.on_gpu:
            from kpce_ray.inference.torch_runtime import (
                TorchRuntime,
            )  # CPU workers are spared torch's memory.

            runtime = TorchRuntime(job.model, "cuda", settings.gpu_precision, settings.batch_tokens)
        else:
            runtime = OnnxRuntime(job.model, threads=1)
        self._extractor = Extractor(
            job.model,
            runtime,
            threshold=settings.threshold,
            floor=settings.candidate_floor,
            max_chars=settings.max_chars,
        )
        self._output, self._step = job.output, _GPU_ENTITIES if job.on_gpu else _CPU_ENTITIES

    def complete(self, shard: Shard) -> Receipt:
        chunks = (shard.entities[start : start + self._step] for start in range(0, len(shard.entities), self._step))
        return self._output.save(shard, [result for chunk in chunks for result in self._extractor.extract_many(chunk)])
