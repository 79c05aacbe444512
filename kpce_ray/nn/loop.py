"""The training loop that every task uses."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import islice
from operator import add
from pathlib import Path
from statistics import fmean
from typing import Any, Generic, Protocol, TypeVar

import torch
from safetensors.torch import load, load_file, save_file
from torch import Tensor, nn

from kpce_ray.config import Schedule, TrainSettings
from kpce_ray.errors import KpceError
from kpce_ray.nn import group
from kpce_ray.nn.checkpoints import Checkpoints, Stage, StageProgress
from kpce_ray.nn.engines import Engine, has_fast_bf16, start_engine, unfuse_attention
from kpce_ray.nn.parameters import ParameterGroups
from kpce_ray.records import OnProgress

Network = TypeVar("Network", bound=nn.Module)
Example = TypeVar("Example")
Batch = TypeVar("Batch")
Given = TypeVar("Given", contravariant=True)

_WARMUP_SHARE = 0.06
_SORTED_BATCHES = 32
_LOSSES_KEPT = 500
_WEIGHTS = "weights.safetensors"


class Objective(Protocol[Network, Given]):
    def network(self) -> Network:
        """Build the network in its initial state."""
        ...

    def parameter_groups(self, network: Network) -> ParameterGroups: ...

    def loss(self, forward: Callable[..., Any], batch: Given, device: torch.device, /) -> Tensor | dict[str, Tensor]:
        """A batch's mean loss, or its named parts."""
        ...


class Task(Objective[Network, list[Example]], Protocol[Network, Example]):
    """An objective whose examples fit in memory."""

    def lengths(self, examples: list[Example]) -> list[int]: ...


@dataclass(frozen=True)
class Feed(Generic[Batch]):
    """One worker's batches. `after(n)` yields, for each step past the first n, a batch for each of its passes."""

    steps: int
    batch_size: int
    passes: int
    after: Callable[[int], Iterator[list[Batch]]]


@dataclass(frozen=True)
class Step:
    """A finished training step. `losses` are means over the workers. If `saving`, a checkpoint follows."""

    number: int
    losses: dict[str, float]
    learning_rate: float
    saving: bool
    network: nn.Module
    forward: Callable[..., Any]


@dataclass(frozen=True)
class CheckpointChooser:
    """Scores the network `times` times, evenly spaced up to the last step. The best-scoring weights are kept."""

    score: Callable[[Callable[..., Any]], float]
    times: int

    def is_due(self, step: int, total: int) -> bool:
        return step * self.times // total > (step - 1) * self.times // total


@dataclass(frozen=True)
class Fitted(Generic[Network]):
    """A trained network, whole on every worker. `steps` has each worker's step count, `losses` each step's mean."""

    network: Network
    steps: list[int]
    losses: list[float]
    scores: list[tuple[int, float]]

    @property
    def kept_losses(self) -> list[float]:
        """An evenly spaced sample of at most about 500 losses, small enough to store in a report."""
        return self.losses[:: len(self.losses) // (_LOSSES_KEPT + 1) + 1]


@dataclass(frozen=True)
class Fitter:
    """Trains on this worker's share of the examples. All workers must make the same calls."""

    settings: TrainSettings
    device: torch.device
    on_progress: OnProgress
    checkpoints: Checkpoints
    on_gpu: bool = False

    def fit(
        self,
        stage: Stage,
        task: Task[Network, Example],
        examples: list[Example],
        schedule: Schedule,
        chooser: CheckpointChooser | None = None,
    ) -> Fitted[Network]:
        """Train on examples that are in memory."""
        # A worker that took fewer steps would leave the others waiting for ever, so all take the
        # largest step count. A worker without examples borrows some.
        shares = group.gather((len(examples), examples[: schedule.batch_size]))
        most, spare = max(shares, key=lambda share: share[0])
        examples = examples or spare

        def after(done: int) -> Iterator[list[list[Example]]]:
            order = batches(task.lengths(examples), schedule.batch_size, self.settings.seed + group.rank())
            return ([[examples[index] for index in indices]] for indices in islice(order, done, None))

        feed = Feed(count_steps(most, schedule), schedule.batch_size, 1, after)
        return self.fit_feed(stage, task, feed, schedule, chooser=chooser)

    def fit_feed(
        self,
        stage: Stage,
        task: Objective[Network, Batch],
        feed: Feed[Batch],
        schedule: Schedule,
        watch: Callable[[Step], None] = lambda _: None,
        chooser: CheckpointChooser | None = None,
    ) -> Fitted[Network]:
        """Train a network on a feed of batches, resuming from the stage's checkpoint if it has one."""
        progress = self.checkpoints.latest(stage)
        if progress.finished:
            with self.checkpoints.fetch(stage, progress) as folder:
                weights = load_file(folder / _WEIGHTS)
        else:
            try:
                weights, progress = self._train(stage, task, feed, schedule, watch, chooser, progress)
            except torch.OutOfMemoryError:
                raise KpceError(f"{stage.label}: a batch does not fit in memory. Lower the batch size.") from None
            if not all(weight.isfinite().all() for weight in weights.values()):
                self.checkpoints.discard()
                raise KpceError(f"{stage.label}: the weights overflowed. Lower the learning rate.")
            self.checkpoints.save(stage, progress, partial(_save_weights, weights))
        torch.manual_seed(self.settings.seed)
        trained = task.network()
        trained.load_state_dict(weights, strict=False)
        return Fitted(
            trained.to(self.device).eval(), group.gather(len(progress.losses)), progress.losses, progress.scores
        )

    def _train(
        self,
        stage: Stage,
        task: Objective[Network, Batch],
        feed: Feed[Batch],
        schedule: Schedule,
        watch: Callable[[Step], None],
        chooser: CheckpointChooser | None,
        progress: StageProgress,
    ) -> tuple[dict[str, Tensor], StageProgress]:
        torch.manual_seed(self.settings.seed)
        network = task.network().to(self.device).train()
        optimizer = torch.optim.AdamW(
            task.parameter_groups(network),
            schedule.learning_rate,
            weight_decay=schedule.weight_decay,
            fused=True,
        )
        rates = [parameters["lr"] for parameters in optimizer.param_groups]
        bf16 = self._uses_bf16(progress)
        if bf16 and self.device.type == "cpu":
            unfuse_attention(network)
        engine = start_engine(network, optimizer, feed.batch_size, feed.passes, self.device, self.settings, bf16)
        torch.manual_seed(self.settings.seed + group.rank())
        losses, scores, best, total = list(progress.losses), list(progress.scores), dict[str, Tensor](), feed.steps
        if losses:
            with self.checkpoints.fetch(stage, progress) as folder:
                _load_state(engine, self.device, folder)
                best = load((folder / _WEIGHTS).read_bytes()) if scores else best
        for step, passes in zip(range(len(losses), total), feed.after(len(losses)), strict=False):
            factor = _warm_then_decay(step, total) if schedule.decay == "linear" else 1
            for parameters, rate in zip(optimizer.param_groups, rates, strict=True):
                parameters["lr"] = rate * factor
            parts = []
            for batch in passes:
                parts.append(_named(task.loss(engine, batch, self.device)))
                engine.step(reduce(add, parts[-1].values()))
            own = {name: fmean(part[name].item() for part in parts) for name in parts[0]}
            reports = group.gather((own, self.checkpoints.due))
            means = {name: fmean(values[name] for values, _ in reports) for name in own}
            losses.append(sum(means.values()))
            if not math.isfinite(losses[-1]):
                if not self.checkpoints.latest(stage).losses:  # Keep any checkpoint: the fault may be the hardware's.
                    self.checkpoints.discard()
                raise KpceError(f"{stage.label}: the loss overflowed at step {step + 1:,}. Lower the learning rate.")
            saving = reports[0][1] and step + 1 < total  # The first worker's clock decides for all.
            watch(Step(step + 1, means, rates[0] * factor, saving, network, engine))
            if chooser and chooser.is_due(step + 1, total):
                network.eval()
                scores.append((step + 1, group.gather(chooser.score(engine))[0]))
                network.train()
                best = engine.weights() if all(scores[-1][1] > score for _, score in scores[:-1]) else best
            if saving:
                self.checkpoints.save(
                    stage,
                    StageProgress(losses, scores=scores, bf16=bf16),
                    partial(_save_state, engine, self.device, best),
                )
            self.on_progress(stage.label, step + 1, total)
        weights = best or engine.weights()
        engine.close()
        return weights, StageProgress(losses, finished=True, scores=scores)

    def _uses_bf16(self, progress: StageProgress) -> bool:
        """Whether all workers use bf16. A resumed DeepSpeed run must keep the precision of its checkpoint."""
        if self.settings.precision != "auto":
            return self.settings.precision == "bf16"
        if self.settings.engine == "deepspeed" and progress.bf16 is not None:
            return progress.bf16
        return all(group.gather(has_fast_bf16(self.device, self.on_gpu)))

    @torch.inference_mode()
    def evaluate(self, task: Task[Network, Example], network: Network, examples: list[Example]) -> float | None:
        """The mean loss over all workers' examples, each scored once."""
        chunks = [examples[start : start + 16] for start in range(0, len(examples), 16)]
        loss = sum(
            float(part) * len(chunk)
            for chunk in chunks
            for part in _named(task.loss(network, chunk, self.device)).values()
        )
        count = sum(group.gather(len(examples)))
        return sum(group.gather(loss)) / count if count else None


def count_steps(examples: int, schedule: Schedule) -> int:
    steps = max(schedule.epochs * math.ceil(examples / schedule.batch_size), schedule.min_steps)
    return min(steps, schedule.max_steps or steps) if examples else 0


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


def _named(loss: Tensor | dict[str, Tensor]) -> dict[str, Tensor]:
    return loss if isinstance(loss, dict) else {"loss": loss}


def _save_weights(weights: dict[str, Tensor], folder: Path) -> None:
    if group.rank() == 0:
        save_file({name: weight.contiguous() for name, weight in weights.items()}, folder / _WEIGHTS)


def _save_state(engine: Engine, device: torch.device, best: dict[str, Tensor], folder: Path) -> None:
    """Save the engine, the best weights and the random generators, so that dropout repeats after a resume."""
    generators = {"cpu": torch.get_rng_state()}
    if device.type == "cuda":
        generators["cuda"] = torch.cuda.get_rng_state(device)
    save_file(generators, folder / f"generators-{group.rank()}.safetensors")
    engine.save(folder)
    if best:
        _save_weights(best, folder)


def _load_state(engine: Engine, device: torch.device, folder: Path) -> None:
    engine.load(folder)
    generators = load_file(folder / f"generators-{group.rank()}.safetensors")
    torch.set_rng_state(generators["cpu"])
    if device.type == "cuda" and "cuda" in generators:
        torch.cuda.set_rng_state(generators["cuda"], device)


def _warm_then_decay(step: int, total: int) -> float:
    return min((step + 1) / max(_WARMUP_SHARE * total, 1), 1) * (1 - step / total)
