"""Training engines, which run a network's forward pass and optimiser step with plain torch or with DeepSpeed."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from kpce_ray.config import TrainSettings
from kpce_ray.errors import KpceError
from kpce_ray.nn import group

_MAX_GRADIENT_NORM = 1.0


class Engine(Protocol):
    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...] | Tensor:
        """The network's forward pass."""
        ...

    def step(self, loss: Tensor) -> None:
        """Accumulate one pass's gradient. After a step's last pass, update the weights by the mean gradient."""
        ...

    def save(self, folder: Path) -> None:
        """Write this worker's part of the weights and the optimiser. All workers must call it together."""
        ...

    def load(self, folder: Path) -> None:
        """Restore the weights and the optimiser from the parts that all the workers saved."""
        ...

    def weights(self) -> dict[str, Tensor]:
        """Return a full copy of the trainable parameters, in fp32 on the CPU. All workers must call it together."""
        ...

    def close(self) -> None: ...


def start_engine(
    network: nn.Module,
    optimizer: Optimizer,
    batch_size: int,
    passes: int,
    device: torch.device,
    settings: TrainSettings,
    bf16: bool,
) -> Engine:
    if settings.engine == "deepspeed":
        return DeepSpeedEngine(network, optimizer, batch_size, passes, settings.zero_stage, bf16)
    return TorchEngine(network, optimizer, passes, device, bf16)


def has_fast_bf16(device: torch.device, on_gpu: bool) -> bool:
    if on_gpu:
        return device.type != "cuda" or torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def unfuse_attention(network: nn.Module) -> None:
    """In bf16 on a CPU, the fused attention's backward pass takes ten times as long as plain matrix products."""
    for module in network.modules():
        if choose := getattr(module, "set_attn_implementation", None):
            choose("eager")


class TorchEngine:
    def __init__(self, network: nn.Module, optimizer: Optimizer, passes: int, device: torch.device, bf16: bool) -> None:
        self._network, self._optimizer, self._device, self._bf16 = network, optimizer, device, bf16
        self._forward: Any = (
            DistributedDataParallel(network, find_unused_parameters=True) if group.size() > 1 else network
        )
        self._passes = self._passes_left = passes

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...] | Tensor:
        quiet = self._passes_left > 1 and group.size() > 1  # Workers exchange gradients once a step.
        with (
            self._forward.no_sync() if quiet else nullcontext(),
            torch.autocast(self._device.type, torch.bfloat16, enabled=self._bf16),
        ):
            return self._forward(*inputs)

    def step(self, loss: Tensor) -> None:
        (loss / self._passes).backward()
        self._passes_left -= 1
        if self._passes_left:
            return
        self._passes_left = self._passes
        nn.utils.clip_grad_norm_(self._network.parameters(), _MAX_GRADIENT_NORM)
        self._optimizer.step()
        self._optimizer.zero_grad()

    def save(self, folder: Path) -> None:
        if group.rank() == 0:
            torch.save({"weights": self.weights(), "optimizer": self._optimizer.state_dict()}, folder / "engine.pt")

    def load(self, folder: Path) -> None:
        state = torch.load(folder / "engine.pt", map_location="cpu", weights_only=True)
        self._network.load_state_dict(state["weights"], strict=False)
        self._optimizer.load_state_dict(state["optimizer"])

    def weights(self) -> dict[str, Tensor]:
        return {
            name: p.detach().to("cpu", copy=True) for name, p in self._network.named_parameters() if p.requires_grad
        }

    def close(self) -> None:
        pass


class DeepSpeedEngine:
    def __init__(
        self, network: nn.Module, optimizer: Optimizer, batch_size: int, passes: int, stage: int, bf16: bool
    ) -> None:
        import deepspeed

        # Otherwise the first start on a CPU spends minutes compiling a shared-memory operator.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        config = {
            "train_micro_batch_size_per_gpu": batch_size,
            "gradient_accumulation_steps": passes,
            "gradient_clipping": _MAX_GRADIENT_NORM,
            "bf16": {"enabled": bf16},
            "zero_optimization": {
                "stage": stage,
                "reduce_bucket_size": 2 * 10**7,
                "allgather_bucket_size": 2 * 10**7,
            },
        }
        self._engine, *_ = deepspeed.initialize(model=network, optimizer=optimizer, config=config)

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, ...] | Tensor:
        return self._engine(*inputs)

    def step(self, loss: Tensor) -> None:
        self._engine.backward(loss)
        self._engine.step()

    def save(self, folder: Path) -> None:
        self._engine.save_checkpoint(str(folder), tag="engine", save_latest=False)

    def load(self, folder: Path) -> None:
        if self._engine.load_checkpoint(str(folder), tag="engine")[0] is None:
            raise KpceError("DeepSpeed cannot load the checkpoint. Remove the result's _work folder to start again.")

    def weights(self) -> dict[str, Tensor]:
        from deepspeed.utils import safe_get_full_fp32_param

        weights = {}
        for name, parameter in self._engine.module.named_parameters():
            if parameter.requires_grad:
                whole = safe_get_full_fp32_param(parameter)  # None where DeepSpeed keeps no second copy.
                weights[name] = (parameter if whole is None else whole).detach().float().cpu().clone()
        return weights

    def close(self) -> None:
        self._engine.destroy()
