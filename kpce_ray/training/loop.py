"""The training loop that every task uses."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Generic, Protocol, TypeVar

import torch
from torch import Tensor, nn

from kpce_ray.config import Schedule, TrainSettings
from kpce_ray.errors import KpceError
from kpce_ray.records import OnProgress
from kpce_ray.training import group
from kpce_ray.training.engines import start_engine

Network = TypeVar("Network", bound=nn.Module)
Example = TypeVar("Example")

_WARMUP_SHARE = 0.06
_SORTED_BATCHES = 32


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
    """A trained network, whole on every worker. `steps` has each worker's count."""

    network: Network
    steps: list[int]


@dataclass(frozen=True)
class Fitter:
    """Trains on this worker's share of the examples. All workers must make the same calls."""

    settings: TrainSettings
    device: torch.device
    on_progress: OnProgress

    def fit(
        self, stage: str, task: Task[Network, Example], examples: list[Example], schedule: Schedule
    ) -> Fitted[Network]:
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
        step = 0
        for indices in islice(batches(task.lengths(examples), schedule.batch_size, seed), total):
            for parameters, rate in zip(optimizer.param_groups, rates, strict=True):
                parameters["lr"] = rate * (_warm_then_decay(step, total) if schedule.decay == "linear" else 1)
            engine.step(task.loss(engine, [examples[index] for index in indices], self.device))
            step += 1
            self.on_progress(stage, step, total)

        weights = engine.weights()
        if not all(weight.isfinite().all() for weight in weights.values()):
            raise KpceError(f"{stage}: the weights overflowed. Lower the learning rate.")
        torch.manual_seed(self.settings.seed)
        trained = task.network()
        trained.load_state_dict(weights, strict=False)
        return Fitted(trained.to(self.device).eval(), group.gather(step))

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


def _warm_then_decay(step: int, total: int) -> float:
    return min((step + 1) / max(_WARMUP_SHARE * total, 1), 1) * (1 - step / total)
