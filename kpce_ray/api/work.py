"""Where a function's work runs, and how a table reaches it."""

from collections.abc import Iterable
from typing import Any

from kpce_ray.api.options import Options, Table, is_path, place, progress_of, settings_of
from kpce_ray.cluster.executor import RayExecutor
from kpce_ray.cluster.session import is_attached, is_running
from kpce_ray.config import Settings
from kpce_ray.errors import KpceError
from kpce_ray.execution.executor import Executor
from kpce_ray.execution.local import LocalExecutor, needs_ray
from kpce_ray.storage.files import Location
from kpce_ray.tables.fields import Layout
from kpce_ray.tables.frames import MemoryFile
from kpce_ray.tables.sizes import has_few_bytes, has_few_rows
from kpce_ray.tables.sources import Readable

# Up to these sizes, the work that one process cannot spread over its threads takes less time than Ray takes to start.
FEW_TO_COMPLETE, FEW_TO_TRAIN = 2000, 1000


def executor_of(
    options: Options,
    table: Table | None = None,
    defaults: dict[str, Any] | None = None,
    *,
    files: Iterable[Location] = (),
    few_rows: int = FEW_TO_TRAIN,
) -> Executor:
    """Choose the executor for work on a `table` of entities, or else on other `files`.

    Under `auto` it is the process, if the input is in memory or small and nothing calls for Ray.
    """
    settings = settings_of(options, defaults)
    choice, obstacle = settings.execution.executor, needs_ray(settings)
    if choice == "process" and obstacle:
        raise KpceError(f"This value of {obstacle} needs Ray, but execution.executor is process.")
    if choice != "auto" or obstacle:
        is_local = choice == "process"
    elif table is not None and not is_path(table):
        is_local = True
    elif is_attached() or is_running() or _asks_for_gpus(settings):
        is_local = False
    else:
        is_local = has_few_bytes(files) if table is None else has_few_rows(place(table), settings.input, few_rows)
    return (LocalExecutor if is_local else RayExecutor)(settings, progress_of(options))


def readable(table: Table, layout: Layout[Any]) -> Readable:
    return place(table) if is_path(table) else MemoryFile.of(table, layout)


def _asks_for_gpus(settings: Settings) -> bool:
    return settings.gpu.rehearse or "gpu" in (settings.train.device, settings.complete.device)
