"""Checks and times the GPU paths on one GPU, in under 10 minutes, with no Ray and no download.

1. Each training objective's loss must fall in bf16, from random weights.
2. The model that this trains must give on the GPU at least 95% of its edges on the CPU.
3. Whole shards are timed, from a file of text to the three tables, with BERT-base's shape and the default model's.
"""

import argparse
import importlib.util
import json
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # The package need not be installed.

import torch
from gpu_models import SHAPES, abstracts, objectives, random_encoder, random_model, sample, save_model

from kpce_ray import KpceError
from kpce_ray.completion.shard import ShardCompleter
from kpce_ray.config import CompleteSettings, InputSettings, Schedule, TrainSettings
from kpce_ray.execution.models import on_feeders
from kpce_ray.extraction.batched import BatchedRuntime
from kpce_ray.extraction.card import EXTRACTOR_GRAPH, read_card
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.feeders import Feeders
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.extraction.torch_runtime import TorchDevice
from kpce_ray.nn.checkpoints import Checkpoints, Stage
from kpce_ray.nn.devices import gpu_device
from kpce_ray.nn.loop import Feed, Fitter
from kpce_ray.outputs.folder import OutputFolder
from kpce_ray.outputs.writer import OutputWriter
from kpce_ray.tables.shards import read_shards
from kpce_ray.tables.sources import Source

TARGETS = {"default": 30_000, "bert-base": 10_000}  # Entities a second, on one H100.
BATCHES_PER_SHARD, POINTER_STEPS, LEAST_FALL, LEAST_AGREEMENT = 16, 400, 0.1, 0.95


def check_losses(folder: Path, options: argparse.Namespace) -> tuple[bool, Path]:
    """Whether every loss fell, and the model that the classifier and the extractor make."""
    checkpoints, fallen, networks = Checkpoints(folder / "checkpoints", 3600), [], {}
    fitter = Fitter(TrainSettings(precision="bf16"), gpu_device(options.rehearse), lambda *_: None, checkpoints, True)
    schedule = Schedule(min_steps=options.steps, max_steps=options.steps, learning_rate=options.learning_rate)
    encoder = random_encoder(folder / "encoder", *SHAPES["tiny" if options.rehearse else "default"])
    for name, objective, examples in objectives(encoder, folder, options.steps, networks):
        fit = fitter.fit_feed if isinstance(examples, Feed) else fitter.fit
        # The pointer starts from random weights, and must learn enough to give edges that can be compared.
        steps = POINTER_STEPS if name == "pointer" else options.steps
        fitted = fit(Stage(name, name), objective, examples, replace(schedule, min_steps=steps, max_steps=steps))
        networks[name] = fitted.network.cpu()
        first, last = fmean(fitted.losses[:3]), fmean(fitted.losses[-len(fitted.losses) // 5 :])
        fallen.append(last < (1 - LEAST_FALL) * first)
        print(f"{verdict(fallen[-1])}: the loss of {name} went from {first:.3f} to {last:.3f}", flush=True)
    return all(fallen), save_model(folder / "trained", encoder, networks["topics"], networks["pointer"])


def check_edges(model: Path, options: argparse.Namespace) -> bool:
    """The CPU runs the int8 graph, as users' CPUs do. Without ONNX it runs torch in fp32."""
    has_onnx = all(map(importlib.util.find_spec, ["onnxruntime", "onnxscript"]))
    if has_onnx and not (model / EXTRACTOR_GRAPH).is_file():
        from kpce_ray.extraction.onnx_export import export_graphs, quantize

        export_graphs(model, read_card(model))
        quantize((model / EXTRACTOR_GRAPH).rename(model / "fp32.onnx"), model / EXTRACTOR_GRAPH)

    def edges(results) -> set:
        return {(number, it.start, it.end) for number, result in enumerate(results) for it in result.concepts}

    entities, agreed = sample(), []
    on_cpu = edges(
        Extractor(model, None if has_onnx else BatchedRuntime(TorchDevice(model, "cpu", "fp32"), 4096)).extract_many(
            entities
        )
    )
    for precision in ("fp16", "bf16"):
        compiler = "inductor" if options.compile and precision == options.precision else None
        device = TorchDevice(model, gpu_device(options.rehearse), precision, compiler)
        [results] = Feeders(device, partial(Extractor, model), options.batch_tokens, 0).extract([entities])
        both, most = len(on_cpu & edges(results)), max(len(on_cpu), len(edges(results)))
        agreed.append(both >= LEAST_AGREEMENT * most and both > len(entities) / 2)
        print(f"{verdict(agreed[-1])}: {precision} shares {both} of {most} edges with the CPU", flush=True)
    return all(agreed)


def work(model: Path, entities: Path, options: argparse.Namespace, start) -> tuple[float, int, int]:
    """One worker's seconds, entities and edges, after a shard that loads, compiles and meets the batches' shapes."""
    compiler = "inductor" if options.compile else None
    device = TorchDevice(model, gpu_device(options.rehearse), options.precision, compiler)
    feeders = Feeders(device, partial(Extractor, model), options.batch_tokens, options.feeders)
    output = OutputWriter(OutputFolder(entities.with_name(f"out-{os.getpid()}"), {}))
    completer = ShardCompleter(output, PinnedModel(model, "", 0.5, CompleteSettings()), 3600, on_gpu=True)
    extract = on_feeders(-(-options.shard_rows // BATCHES_PER_SHARD), feeders.extract)
    settings = InputSettings(shard_rows=options.shard_rows)

    def complete(number: int) -> dict[str, int]:
        [shard] = read_shards(number, Source(entities, entities.name), settings)
        return completer(shard, extract)[1].counts

    complete(0)
    start.wait(timeout=300)
    started, counts = time.monotonic(), []
    while not counts or time.monotonic() - started < options.seconds:
        counts.append(complete(len(counts) + 1))
    seconds = time.monotonic() - started
    feeders.close()
    return seconds, sum(it["entities"] for it in counts), sum(it["edges"] for it in counts)


def time_shards(name: str, model: Path, folder: Path, options: argparse.Namespace) -> None:
    texts = enumerate(islice(cycle(abstracts()), options.shard_rows - 1))
    rows = [json.dumps({"id": number, "abstract": text, "concepts": ["thing"]}) for number, text in texts]
    (entities := folder / "entities.jsonl").write_text("\n".join([*rows, "a record for the rejects"]))
    context = get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(options.workers, context) as pool:
        barriers = [manager.Barrier(options.workers)] * options.workers
        seconds, done, edges = zip(*pool.map(partial(work, model, entities, options), barriers), strict=True)
    target = f" (the target for an H100 is {TARGETS[name]:,})" if name in TARGETS else ""
    rate, each = sum(done) / max(seconds), sum(edges) / sum(done)
    print(f"{name}: {rate:,.0f} entities a second{target}, with {each:.1f} edges each", flush=True)


def verdict(passed: bool) -> str:
    return "Passed" if passed else "FAILED"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", type=Path, help="A model folder to compare and time.")
    parser.add_argument("--shape", choices=SHAPES, action="append")
    parser.add_argument("--rehearse", action="store_true", help="Try the script on the CPU, with tiny networks.")
    parser.add_argument("--steps", type=int, default=200, help="For each objective.")
    parser.add_argument("--learning-rate", type=float, default=3e-4)
    parser.add_argument("--seconds", type=float, default=30, help="How long each shape is timed.")
    parser.add_argument("--shard-rows", type=int, default=10_000)
    parser.add_argument("--precision", choices=["bf16", "fp16"], default="bf16")
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--batch-tokens", type=int, default=65_536)
    parser.add_argument("--workers", type=int, default=4, help="Processes that share the GPU.")
    parser.add_argument("--feeders", type=int, help="For each worker. By default, they take the other cores.")
    if parser.parse_args().rehearse:
        parser.set_defaults(steps=60, learning_rate=3e-3, seconds=0, shard_rows=40, compile=False, workers=1, feeders=1)
    options = parser.parse_args()
    if options.feeders is None:
        options.feeders = max(len(os.sched_getaffinity(0)) // options.workers - 1, 0)
    try:
        device = gpu_device(options.rehearse)
    except KpceError as error:
        sys.exit(f"{error} To try this script without a GPU, pass --rehearse.")
    print("CPU" if options.rehearse else torch.cuda.get_device_name(device), vars(options), flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        has_learnt, trained = check_losses(folder, options)
        agrees = check_edges(options.model or trained, options)
        shapes = options.shape or (["tiny"] if options.rehearse else TARGETS)
        for name in [str(options.model)] if options.model else shapes:
            time_shards(name, options.model or random_model(folder / name, *SHAPES[name]), folder, options)
    sys.exit(0 if has_learnt and agrees else "A check failed.")


if __name__ == "__main__":
    main()
