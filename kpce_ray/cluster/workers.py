"""Runs one training on a group of Ray Train workers."""

import os
import uuid
from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

import ray
import torch
from ray.train import RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchConfig

from kpce_ray.cluster.gpus import GpuRequest
from kpce_ray.cluster.nodes import TRAINING_NODES, swept_scratch, use_scratch
from kpce_ray.cluster.patches import fit_torch
from kpce_ray.cluster.relay import relay
from kpce_ray.cluster.session import user_error
from kpce_ray.config import Settings
from kpce_ray.nn import group
from kpce_ray.nn.checkpoints import Checkpoints
from kpce_ray.nn.devices import gpu_device
from kpce_ray.nn.loop import Fitter
from kpce_ray.records import OnProgress
from kpce_ray.storage.results import ResultFolder


def run_workers(
    work: Callable[[Fitter], None], target: ResultFolder[Any], run: str, settings: Settings, on_progress: OnProgress
) -> None:
    """Call `work` on every worker. `run` names its checkpoints."""
    retries, scratch_name = settings.recovery.retries, uuid.uuid4().hex

    def on_worker(on_gpu: bool, threads: int, send: OnProgress) -> None:
        target.check_visible()
        use_scratch(scratch_name)
        device = gpu_device(settings.gpu.rehearse) if on_gpu else torch.device("cpu")
        os.environ["DS_ACCELERATOR"] = device.type
        torch.set_num_threads(threads)
        checkpoints = Checkpoints(target.checkpoints / run, settings.recovery.save_seconds)
        work(Fitter(settings.train, device, send if group.rank() == 0 else lambda *_: None, checkpoints, on_gpu))

    # We restart here, since Ray Train's own restarts would also repeat errors that only the user can fix.
    for restart in range(1, retries + 2):
        on_gpu = GpuRequest.to_train(settings).wait(on_progress)
        scaling, threads = _scaling(settings.train.workers, on_gpu)
        try:
            with relay(on_progress) as send, swept_scratch(scratch_name), TemporaryDirectory() as scratch:
                fit_torch(
                    _run_fetched,
                    train_loop_config={"function": ray.put(partial(on_worker, on_gpu, threads)), "send": send},
                    scaling_config=scaling,
                    torch_config=TorchConfig("nccl" if on_gpu and not settings.gpu.rehearse else "gloo"),
                    run_config=RunConfig(name="train", storage_path=scratch),
                )
            return
        except TrainingFailedError as error:
            if user_error(error) or restart > retries:
                raise
            on_progress(f"Restarting after a worker failed, {restart} of {retries}", 1, 1)


def _scaling(count: int, on_gpu: bool) -> tuple[ScalingConfig, int]:
    """The scaling config for `count` workers, and the number of threads that each may use."""
    workers: dict[str, Any] = {"num_workers": count, "label_selector": TRAINING_NODES.selector}
    if on_gpu:
        return ScalingConfig(**workers, use_gpu=True), 1
    cores = [node.get("CPU", 0) for node in TRAINING_NODES.resources().values()]
    share = min(sum(cores) / count, max(cores, default=0)) or 1
    # Claiming half leaves room for Ray Data's tasks, which would otherwise never start.
    claim = {"CPU": int(share / 2) or round(share / 2, 2)}
    return ScalingConfig(**workers, resources_per_worker=claim), max(int(share), 1)


def _run_fetched(config: dict[str, Any]) -> None:
    """Run a worker's function. It comes by reference, so Ray Train's controller does not import what it needs."""
    ray.get(config["function"])(config["send"])
