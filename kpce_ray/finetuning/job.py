"""`kpce finetune` from end to end: one run, or one for each encoder and seed."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory
from typing import Any

from kpce_ray.cluster.session import ray_session
from kpce_ray.config import Settings
from kpce_ray.errors import KpceError
from kpce_ray.evaluation.ablations import folder_name
from kpce_ray.finetuning.runs import Benchmark, Finetuning, RunFolder
from kpce_ray.nn.loop import Fitter
from kpce_ray.records import OnProgress
from kpce_ray.storage.files import Location, check_outside, copy_tree, fingerprint, list_files, write_json
from kpce_ray.storage.locks import exclusive

COMPARISON = "comparison.json"


def finetune(
    task: str,
    data: Location,
    out: Location,
    encoders: Sequence[str],
    seeds: int,
    settings: Settings,
    overwrite: bool = False,
    on_progress: OnProgress = lambda *_: None,
) -> list[dict[str, Any]]:
    """For each encoder, its runs' metrics, and each measure's mean and standard deviation."""
    check_outside(out, data)
    benchmark, names = (
        Benchmark.read(task, data, settings),
        list(dict.fromkeys(encoders or [settings.finetune.encoder])),
    )
    numbers = range(settings.train.seed, settings.train.seed + (seeds if benchmark.trains else 1))
    seeded = [replace(settings, train=replace(settings.train, seed=n)) for n in numbers]
    plans = [[Finetuning.of(benchmark, name, each) for each in seeded] for name in names]
    check_outside(out, *filter(None, (own[0].base.folder for own in plans)))
    is_one = len(names) * len(seeded) == 1
    if not is_one and (out / RunFolder.card).is_file():
        raise KpceError(f"{out} holds a single run. Choose another --out for a comparison.")

    rows = []
    with ExitStack() as ray:
        for own in plans:
            name, runs = own[0].base.encoder.name, []
            for seed, plan in zip(numbers, own, strict=True):
                folder = out if is_one else out / folder_name(name) / f"seed-{seed}"
                lead = "" if is_one else f"{name}, seed {seed}: "
                runs.append(_run(plan, folder, overwrite, ray, partial(_led, on_progress, lead)))
            rows.append({"encoder": name, "seeds": list(numbers), "test": _spreads(runs), "runs": runs})
    if not is_one:
        table = [{key: row[key] for key in ("encoder", "seeds", "test")} for row in rows]
        write_json(out / COMPARISON, {"format_version": RunFolder.version, "task": task, "encoders": table})
    return rows


def _run(
    plan: Finetuning, folder: Location, overwrite: bool, ray: ExitStack, on_progress: OnProgress
) -> dict[str, Any]:
    target = RunFolder(folder, plan.fingerprints())
    with exclusive(folder) as confirm:
        if target.is_due(overwrite):
            target.begin()
            if plan.benchmark.trains:
                ray.enter_context(ray_session(plan.settings, on_progress))
                from kpce_ray.cluster.workers import run_workers

                run = fingerprint(target.fingerprints)
                run_workers(partial(_work, plan, target), target, run, plan.settings, on_progress)
            else:
                on_progress("Measuring", 0, 1)
                _work(plan, target, None)
                on_progress("Measuring", 1, 1)
            target.move_in({name for name in list_files(target.staged) if "/." not in f"/{name}"}, confirm)
        return target.read(folder)


def _work(plan: Finetuning, target: RunFolder, fitter: Fitter | None) -> None:
    with TemporaryDirectory() as scratch:
        plan.train(target, fitter, Path(scratch)) if fitter else plan.measure(target, Path(scratch))
        copy_tree(Path(scratch), target.staged)


def _led(on_progress: OnProgress, lead: str, stage: str, done: int, total: int | None) -> None:
    on_progress(lead + stage, done, total)


def _spreads(runs: list[dict[str, Any]]) -> dict[str, dict[str, Any]]:
    each = {name: [run["test"][name] for run in runs] for name in runs[0]["test"] or ()}
    return {
        name: {"mean": fmean(it), "sd": stdev(it) if len(it) > 1 else None, "values": it} for name, it in each.items()
    }
