"""Decides whether some work runs on GPUs. It tries them first, since Ray may count GPUs that torch cannot use."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import ray
from ray.util.placement_group import PlacementGroup, placement_group, placement_group_table, remove_placement_group
from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

from kpce_ray.cluster.nodes import COMPLETION_NODES, TRAINING_NODES, Nodes, WaitLine
from kpce_ray.cluster.session import can_grow
from kpce_ray.config import Device, Settings
from kpce_ray.errors import KpceError
from kpce_ray.records import OnProgress

_POLL_SECONDS = 0.2
_GLANCE_SECONDS = 1
_faults: dict[tuple[str, bool], str | None] = {}
"""Each tried node's CUDA fault, or None if it has none. The key is the node's id and whether it was a rehearsal."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class GpuRequest:
    """A request for `needed` workers with a `share` of a GPU each. `setting` names the setting that gave `device`."""

    device: Device
    setting: str
    nodes: Nodes
    needed: int
    share: float
    rehearse: bool

    @classmethod
    def to_train(cls, settings: Settings) -> "GpuRequest":
        train = settings.train
        return cls(train.device, "train.device", TRAINING_NODES, train.workers, 1, settings.gpu.rehearse)

    @classmethod
    def to_complete(cls, settings: Settings) -> "GpuRequest":
        share = math.floor(100 / settings.complete.workers_per_gpu) / 100
        return cls(settings.complete.device, "complete.device", COMPLETION_NODES, 1, share, settings.gpu.rehearse)

    def check(self) -> None:
        """If the device is `gpu`, raise an error at once if the GPUs that are here are too few or do not work."""
        if self.device == "gpu" and (self.nodes.total("GPU") or not can_grow()):
            self._check_count()
            with self._reserved(1) as [group]:
                if group.wait(_GLANCE_SECONDS):
                    self._works(group)

    def wait(self, on_progress: OnProgress, copies: int = 1) -> bool:
        """Decide whether to use GPUs. If so, wait until enough working ones are free, however long that takes.

        While it waits, it asks for `copies` times as many as it needs, so that an autoscaler adds them all at once.
        """
        if not self._is_wanted():
            return False
        self._check_count()
        with WaitLine(on_progress) as line, self._reserved(copies) as groups:
            started = time.monotonic()
            while self._is_wanted():
                ready = next((group for group in groups if placement_group_table(group)["state"] == "CREATED"), None)
                if ready and (works := self._works(ready)) is not None:
                    return works
                line.show(self._awaited() if time.monotonic() - started > _GLANCE_SECONDS else None)
                time.sleep(_POLL_SECONDS)
        return False

    def _is_wanted(self) -> bool:
        return self.device == "gpu" or (self.device == "auto" and self.nodes.total("GPU") > 0)

    def _check_count(self) -> None:
        if can_grow():
            return
        if not (present := self.nodes.total("GPU")):
            raise KpceError(
                f"{self.setting} is gpu, but Ray finds no CUDA GPU on this machine. Set it to cpu, set RAY_ADDRESS to "
                "a cluster, or try the settings without a GPU by setting gpu.rehearse=true."
            )
        if self.needed * self.share > present:
            raise KpceError(f"train.workers is {self.needed}, but this machine has {present:g} GPUs.")

    def _awaited(self) -> str:
        present, needed = int(self.nodes.total("GPU")), math.ceil(self.needed * self.share)
        if present < needed:
            return f"GPU nodes to join ({present} of {needed} GPUs are here)"
        return "other work to free a GPU" if needed == 1 else f"other work to free {needed} GPUs"

    @contextmanager
    def _reserved(self, copies: int) -> Iterator[list[PlacementGroup]]:
        bundles, selectors = [{"GPU": self.share}] * self.needed, [self.nodes.selector] * self.needed
        groups = [placement_group(bundles, bundle_label_selector=selectors) for _ in range(copies)]
        try:
            yield groups
        finally:
            for group in groups:
                remove_placement_group(group)

    def _works(self, group: PlacementGroup) -> bool | None:
        """Whether CUDA works on a group's nodes, or None if a node was lost meanwhile. A node is tried only once."""
        bundles = {node: bundle for bundle, node in placement_group_table(group)["bundles_to_node_id"].items()}
        trial: Any = ray.remote(num_cpus=0, num_gpus=self.share, max_retries=0)(_fault)
        trials = {
            (node, self.rehearse): trial.options(
                scheduling_strategy=PlacementGroupSchedulingStrategy(group, bundle)
            ).remote(self.rehearse)
            for node, bundle in bundles.items()
            if (node, self.rehearse) not in _faults
        }
        while ray.wait([*trials.values()], num_returns=len(trials), timeout=_GLANCE_SECONDS)[1] if trials else None:
            if not bundles.keys() <= self.nodes.resources().keys():
                return None
        for key, outcome in trials.items():
            try:
                _faults[key] = ray.get(outcome)
            except ray.exceptions.WorkerCrashedError:
                _faults[key] = "CUDA does not work: the process that tried it crashed."
            except ray.exceptions.NodeDiedError:
                return None
        fault = next(filter(None, (_faults[node, self.rehearse] for node in bundles)), None)
        if fault and self.device == "gpu":
            raise KpceError(f"{self.setting} is gpu, but {fault}")
        if fault:
            logger.warning("Ray counts GPUs here, but %s Using the CPUs, since %s is auto.", fault, self.setting)
        return not fault


def _fault(rehearse: bool) -> str | None:
    from kpce_ray.nn.devices import CudaError, gpu_device

    try:
        gpu_device(rehearse)
    except CudaError as error:
        return str(error)
    return None
