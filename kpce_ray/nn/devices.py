"""The device that a GPU worker computes on."""

import logging

import torch

from kpce_ray.errors import KpceError

REQUIREMENTS = "The pinned torch needs an NVIDIA driver of version 580 or later, and a card from Turing (T4) onwards."


class CudaError(KpceError):
    """A GPU cannot be used. Trying again does not help."""


def gpu_device(rehearse: bool) -> torch.device:
    """Return this process's GPU, after checking that a real operation works on it.

    With `rehearse`, the CPU is returned instead. That is all that `gpu.rehearse` changes in the networks' code.
    """
    try:
        device = torch.device("cpu") if rehearse else torch.device("cuda", torch.cuda.current_device())
        ones = torch.ones(8, 8, dtype=torch.float16, device=device)
        (ones @ ones).sum().item()
    except (AssertionError, RuntimeError) as error:
        if torch.backends.cuda.is_built():
            cause = f"{str(error).strip().splitlines()[0].rstrip('.')}. {REQUIREMENTS}"
        else:
            cause = f"torch {torch.__version__} is built without CUDA. Only NVIDIA's cards can be used."
        raise CudaError(f"CUDA does not work: {cause}") from None
    return device


def own_device(setting: str, rehearse: bool) -> torch.device:
    """Choose the device for work in this process. `setting` is auto, cpu or gpu."""
    if setting == "gpu" or (setting == "auto" and torch.cuda.device_count()):
        try:
            return gpu_device(rehearse)
        except CudaError as error:
            if setting == "gpu":
                raise
            logging.getLogger(__name__).warning("%s Using the CPU.", error)
    return torch.device("cpu")
