"""The training loop that every task uses."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, Generic, Protocol, TypeVar

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from kpce_ray.config import Schedule, TrainSettings
from kpce_ray.errors import KpceError
from kpce_ray.records import OnProgress
from kpce_ray.training import group
from kpce_ray.training.checkpoints import Checkpoints, Mark
from kpce_ray.training.engines import Engine, start_engine

Network = TypeVar("Network", bound=nn.Module)
Example = TypeVar("Example")

_WARMUP_SHARE = 0.06
_SORTED_BATCHES = 32
_WEIGHTS = "weights.safetensors"


class Task(Protocol[Network, Example]):
    def network(self) -> Network:
        """A network to start from."""
        ...

    def parameter_groups(self, network: Network) -> list[dict[str, Any]]: ...

    def lengths(self, examples: list[Example]) -> list[int]: ...

    def loss(self, forward: Callable[..., Any], batch: list[Example], device: torch.device) -> Tensor:
        """The mean loss of some examples."""
        ...


@dataclass(frozen=True)
class Fitted(Generic[Network]):
    """A trained network, whole on every worker. `steps` has each worker's count, `losses` each step's mean."""

    network: Network
    steps: list[int]
    losses: list[float]


@dataclass(frozen=True)
class Fitter:
    """Trains on this worker's share of the examples. All workers must make the same calls."""

    settings: TrainSettings
    device: torch.device
    on_progress: OnProgress
    checkpoints: Checkpoints

    def fit(
        self, stage: str, task: Task[Network, Example], examples: list[Example], schedule: Schedule
    ) -> Fitted[Network]:
        """Train a network, going on from the stage's checkpoint if it has one."""
        mark = self.checkpoints.latest(stage)
        if mark.finished:
            with self.checkpoints.fetch(stage, mark) as folder:
                weights = load_file(folder / _WEIGHTS)
        else:
            try:
                weights, losses = self._train(stage, task, examples, schedule, mark)
            except torch.OutOfMemoryError:
                raise KpceError(f"{stage}: a batch does not fit in memory. Lower the batch size.") from None
            if not all(weight.isfinite().all() for weight in weights.values()):
                self.checkpoints.discard()
                raise KpceError(f"{stage}: the weights overflowed. Lower the learning rate.")
            mark = Mark(losses, finished=True)
            self.checkpoints.save(stage, mark, partial(_save_weights, weights))
        torch.manual_seed(self.settings.seed)
        trained = task.network()
        trained.load_state_dict(weights, strict=False)
        return Fitted(trained.to(self.device).eval(), group.gather(len(mark.losses)), mark.losses)

    def _train(
        self, stage: str, task: Task[Network, Example], examples: list[Example], schedule: Schedule, mark: Mark
    ) -> tuple[dict[str, Tensor], list[float]]:
        # A worker that took fewer steps would leave the others waiting for ever, so all take the
        # longest one's count. One without examples borrows some.
        shares = group.gather((len(examples), examples[: schedule.batch_size]))
        most, spare = max(shares, key=lambda share: share[0])
        examples = examples or spare
        total = max(schedule.epochs * math.ceil(most / schedule.batch_size), schedule.min_steps)
        total = min(total, schedule.max_steps or total) if most else 0

        torch.manual_seed(self.settings.seed)
        network = task.network().to(self.device).train()
        optimizer = torch.optim.AdamW(
            task.parameter_groups(network),
            schedule.learning_rate,
            weight_decay=schedule.weight_decay,
            fused=True,
        )
        rates = [parameters["lr"] for parameters in optimizer.param_groups]
        engine = start_engine(network, optimizer, schedule.batch_size, self.device, self.settings)
        seed = self.settings.seed + group.rank()
        torch.manual_seed(seed)
        losses = list(mark.losses)
        if losses:
            with self.checkpoints.fetch(stage, mark) as folder:
                _load_state(engine, self.device, folder)
        order = enumerate(batches(task.lengths(examples), schedule.batch_size, seed))
        for step, indices in islice(order, len(losses), total):
            for parameters, rate in zip(optimizer.param_groups, rates, strict=True):
                parameters["lr"] = rate * (_warm_then_decay(step, total) if schedule.decay == "linear" else 1)
            loss = task.loss(engine, [examples[index] for index in indices], self.device)
            engine.step(loss)
            reports = group.gather((loss.item(), self.checkpoints.due))
            losses.append(fmean(value for value, _ in reports))
            if reports[0][1] and step + 1 < total:  # The first worker's clock decides for all.
                self.checkpoints.save(stage, Mark(losses), partial(_save_state, engine, self.device))
            self.on_progress(stage, step + 1, total)
        return engine.weights(), losses

    @torch.inference_mode()
    def evaluate(self, task: Task[Network, Example], network: Network, examples: list[Example]) -> float | None:
        """The mean loss over all workers' examples, each scored once."""
        chunks = [examples[start : start + 16] for start in range(0, len(examples), 16)]
        loss = sum(float(task.loss(network, chunk, self.device)) * len(chunk) for chunk in chunks)
        count = sum(group.gather(len(examples)))
        return sum(group.gather(loss)) / count if count else None


def batches(lengths: Sequence[int], size: int, seed: int) -> Iterator[list[int]]:
    """Shuffled batches of similar lengths, epoch after epoch. Each epoch has every example once."""
    generator = random.Random(seed)
    order = list(range(len(lengths)))
    while order:
        generator.shuffle(order)
        epoch = []
        for start in range(0, len(order), size * _SORTED_BATCHES):
            pool = sorted(order[start : start + size * _SORTED_BATCHES], key=lengths.__getitem__)
            epoch += [pool[first : first + size] for first in range(0, len(pool), size)]
        generator.shuffle(epoch)
        yield from epoch


def _save_weights(weights: dict[str, Tensor], folder: Path) -> None:
    if group.rank() == 0:
        save_file({name: weight.contiguous() for name, weight in weights.items()}, folder / _WEIGHTS)


def _save_state(engine: Engine, device: torch.device, folder: Path) -> None:
    """Dropout draws from the generators, so the losses repeat only if those are restored too."""
    generators = {"cpu": torch.get_rng_state()}
    if device.type == "cuda":
        generators["cuda"] = torch.cuda.get_rng_state(device)
    save_file(generators, folder / f"generators-{group.rank()}.safetensors")
    engine.save(folder)


def _load_state(engine: Engine, device: torch.device, folder: Path) -> None:
    engine.load(folder)
    generators = load_file(folder / f"generators-{group.rank()}.safetensors")
    torch.set_rng_state(generators["cpu"])
    if device.type == "cuda" and "cuda" in generators:
        torch.cuda.set_rng_state(generators["cuda"], device)


def _warm_then_decay(step: int, total: int) -> float:
    return min((step + 1) / max(_WARMUP_SHARE * total, 1), 1) * (1 - step / total)
