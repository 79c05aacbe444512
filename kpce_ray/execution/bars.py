"""Shows progress: bars on a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskID, TextColumn
from rich.text import Text

from kpce_ray.records import WAITING, Bytes, OnProgress

_LOG_SECONDS = 20


def _figures(task: Task) -> str:
    """A stage's figures as text: the work done, the rate, and the time taken or left."""
    parts = []
    speed = task.finished_speed or task.speed
    if isinstance(task.total, Bytes):
        parts.append(f"{decimal(int(task.completed))}/{decimal(task.total)}")
        parts += [f"{decimal(int(speed))}/s"] if speed else []
    elif task.total != 1:
        parts.append(f"{task.completed:,.0f}" + (f"/{task.total:,.0f}" if task.total else ""))
        parts += [f"{speed:,.1f}/s"] if speed else []
    if task.finished or task.time_remaining is None:
        parts.append(str(timedelta(seconds=int(task.finished_time or task.elapsed or 0))))
    else:
        parts.append(f"{timedelta(seconds=task.time_remaining)} left")
    return "  ".join(parts)


class _Figures(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(_figures(task))


@contextmanager
def progress_bars(console: Console) -> Iterator[OnProgress]:
    columns = TextColumn("{task.description}"), BarColumn(20), _Figures()
    left_alone: dict[str, Any] = {"redirect_stdout": False, "redirect_stderr": False}
    is_live = console.is_terminal or console.is_jupyter
    bars = Progress(*columns, console=console, disable=not is_live, speed_estimate_period=120, **left_alone)
    stages: dict[str, TaskID] = {}
    logged_at = time.monotonic()

    def update(stage: str, done: int, total: int | None) -> None:
        nonlocal logged_at
        is_new_wait = stage not in stages and WAITING in stage
        if stage not in stages:
            stages[stage] = bars.add_task(stage, total=total, completed=done)
        bars.update(stages[stage], completed=done, total=total)
        if bars.disable and (done == total or is_new_wait or time.monotonic() - logged_at > _LOG_SECONDS):
            logged_at = time.monotonic()
            console.out(f"{stage}: {_figures(bars.tasks[stages[stage]])}", highlight=False)

    with bars:
        yield update
