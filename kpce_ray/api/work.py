"""Where a function's work runs, and how a table reaches it."""

from typing import Any

from kpce_ray.api.options import Options, Table, is_path, place, progress_of, settings_of
from kpce_ray.cluster.executor import RayExecutor
from kpce_ray.errors import KpceError
from kpce_ray.execution.executor import Executor
from kpce_ray.execution.local import LocalExecutor, needs_ray
from kpce_ray.tables.fields import Layout
from kpce_ray.tables.frames import MemoryFile
from kpce_ray.tables.sources import Readable


def executor_of(options: Options, data: object = None, defaults: dict[str, Any] | None = None) -> Executor:
    """Choose the executor. Under `auto` it is Ray, unless `data` is a table in memory and no setting needs Ray."""
    settings = settings_of(options, defaults)
    choice, obstacle = settings.execution.executor, needs_ray(settings)
    if choice == "process" and obstacle:
        raise KpceError(f"This value of {obstacle} needs Ray, but execution.executor is process.")
    is_local = choice == "process" or (choice == "auto" and not obstacle and data is not None and not is_path(data))
    return (LocalExecutor if is_local else RayExecutor)(settings, progress_of(options))


def readable(table: Table, layout: Layout[Any]) -> Readable:
    return place(table) if is_path(table) else MemoryFile.of(table, layout)
