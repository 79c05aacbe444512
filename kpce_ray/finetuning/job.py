"""`kpce finetune` from end to end: one run, or one for each encoder and seed."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean, stdev

from typing_extensions import TypedDict

from kpce_ray.errors import KpceError
from kpce_ray.execution.executor import Executor
from kpce_ray.finetuning.runs import Benchmark, Finetuning, RunFolder, RunMetrics
from kpce_ray.storage.files import Location, check_outside, fingerprint, write_json
from kpce_ray.storage.locks import Confirm

COMPARISON = "comparison.json"


class Spread(TypedDict):
    """One measure's mean, standard deviation and values over the seeds. `sd` is None if there is only one seed."""

    mean: float
    sd: float | None
    values: list[float]


@dataclass(frozen=True)
class EncoderScores:
    """One encoder's test scores over its `runs`, of which there is one for each seed."""

    encoder: str
    seeds: list[int]
    test: dict[str, Spread]
    runs: list[RunMetrics]


def finetune_encoders(
    task: str, data: Location, out: Location, encoders: Sequence[str], seeds: int, executor: Executor, overwrite: bool
) -> list[EncoderScores]:
    check_outside(out, data)
    settings, benchmark = executor.settings, Benchmark.read(task, data, executor.settings)
    names = list(dict.fromkeys(encoders or [settings.finetune.encoder]))
    numbers = range(settings.train.seed, settings.train.seed + (seeds if benchmark.trains else 1))
    seeded = [replace(settings, train=replace(settings.train, seed=n)) for n in numbers]
    plans = [[Finetuning.of(benchmark, name, each) for each in seeded] for name in names]
    check_outside(out, *filter(None, (own[0].base.folder for own in plans)))
    is_one = len(names) * len(seeded) == 1
    if not is_one and (out / RunFolder.manifest).is_file():
        raise KpceError(f"{out} holds a single run. Choose another --out for a comparison.")
    rows = []
    with ExitStack() as sessions:
        for own in plans:
            name, runs = own[0].base.encoder.name, []
            for seed, plan in zip(numbers, own, strict=True):
                folder = out if is_one else out / f"encoder-{fingerprint(name)[:8]}" / f"seed-{seed}"
                step = executor.for_step("" if is_one else f"{name}, seed {seed}", plan.settings)
                target = RunFolder(folder, plan.fingerprints())
                runs.append(target.ensure(partial(_build, plan, target, step, sessions), overwrite))
            rows.append(EncoderScores(name, list(numbers), _spreads(runs), runs))
    if not is_one:
        table = [{"encoder": row.encoder, "seeds": row.seeds, "test": row.test} for row in rows]
        write_json(out / COMPARISON, {"format_version": RunFolder.version, "task": task, "encoders": table})
    return rows


def _build(plan: Finetuning, target: RunFolder, executor: Executor, sessions: ExitStack, _: Confirm) -> None:
    """Train or measure one run. The first run that trains starts the executor's session, and later ones reuse it."""
    if plan.benchmark.trains:
        sessions.enter_context(executor.session())
        executor.fit(partial(plan.train, target), target, target.run_name())
    else:
        executor.on_progress("Measuring", 0, 1)
        plan.measure(target)
        executor.on_progress("Measuring", 1, 1)


def _spreads(runs: list[RunMetrics]) -> dict[str, Spread]:
    each = {name: [run.test[name] for run in runs if run.test] for name in runs[0].test or ()}
    return {name: Spread(mean=fmean(it), sd=stdev(it) if len(it) > 1 else None, values=it) for name, it in each.items()}
