"""The workers that train together. A process on its own is a group of one."""

from typing import TypeVar

from torch import distributed

T = TypeVar("T")


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def gather(value: T) -> list[T]:
    """Every worker's value, by rank. All workers must call it together."""
    values = [value] * size()
    if size() > 1:
        distributed.all_gather_object(values, value)
    return values
