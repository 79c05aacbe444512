"""Runs one training on a group of Ray Train workers."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any

import ray
import torch
from ray.data import Dataset
from ray.train import DataConfig, RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchTrainer, get_device

from kpce_ray.cluster.relay import relay
from kpce_ray.cluster.session import TRAINING_NODES, is_attached, use_gpus, user_error
from kpce_ray.config import Settings
from kpce_ray.errors import KpceError
from kpce_ray.records import OnProgress
from kpce_ray.storage.results import ResultFolder
from kpce_ray.training import group
from kpce_ray.training.checkpoints import Checkpoints
from kpce_ray.training.loop import Fitter


@dataclass(frozen=True)
class Workers:
    """The workers' resources, and the threads that each may use."""

    settings: Settings
    scaling: ScalingConfig
    threads: int

    @classmethod
    def of(cls, settings: Settings) -> "Workers":
        resources, count = ray.cluster_resources(), settings.train.workers
        workers: dict[str, Any] = {"num_workers": count, "label_selector": TRAINING_NODES}
        if use_gpus(settings.train.device, "train.device"):
            if count > resources.get("GPU", 0) and not is_attached():
                raise KpceError(f"train.workers is {count}, but this machine has {resources['GPU']:g} GPUs.")
            return cls(settings, ScalingConfig(**workers, use_gpu=True), 1)
        share = min(resources.get("CPU", 1) / count, max(node["Resources"].get("CPU", 1) for node in ray.nodes()))
        # Claiming half leaves room for Ray Data's tasks, which would otherwise never start.
        claim = {"CPU": int(share / 2) or round(share / 2, 2)}
        return cls(settings, ScalingConfig(**workers, resources_per_worker=claim), max(int(share), 1))

    def run(
        self,
        work: Callable[[Fitter], None],
        target: ResultFolder,
        run: str,
        on_progress: OnProgress,
        datasets: dict[str, Dataset] | None = None,
    ) -> None:
        """Call `work` on every worker. `run` is a fingerprint of all that its checkpoints depend on."""
        retries = self.settings.recovery.retries
        # Ray Train's own restarts would also repeat every error that only the user can mend.
        for restart in range(1, retries + 2):
            try:
                with relay(on_progress) as send, TemporaryDirectory() as scratch:
                    TorchTrainer(
                        _work,
                        train_loop_config={"assignment": ray.put((self, work, target, run)), "send": send},
                        scaling_config=self.scaling,
                        datasets={**(datasets or {})},
                        dataset_config=DataConfig(datasets_to_split=[]),
                        run_config=RunConfig(name="train", storage_path=scratch),
                    ).fit()
                return
            except TrainingFailedError as error:
                if user_error(error) or restart > retries:
                    raise
                on_progress(f"Restarting after a worker failed, {restart} of {retries}", 1, 1)


def _work(config: dict[str, Any]) -> None:
    workers, work, target, run = ray.get(config["assignment"])
    target.check_visible()
    device, settings = get_device(), workers.settings
    os.environ["DS_ACCELERATOR"] = device.type
    torch.set_num_threads(workers.threads)
    checkpoints = Checkpoints(target.checkpoints / run[:12], settings.recovery.save_seconds)
    work(Fitter(settings.train, device, config["send"] if group.rank() == 0 else lambda *_: None, checkpoints))
