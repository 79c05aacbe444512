"""Progress on stderr: bars on a terminal, and a line now and then in a log."""

import logging
import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from datetime import timedelta
from typing import Any, TextIO

from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskID, TextColumn
from rich.text import Text

from kpce_ray.errors import is_foreseen
from kpce_ray.languages.text import printable
from kpce_ray.records import WAITING, Bytes, OnProgress
from kpce_ray.stopping import requested

_LOG_SECONDS = 20
_HELD_BYTES = 20_000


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
def show_progress() -> Iterator[OnProgress]:
    with _stderr_to_ourselves() as stderr, _notices(console := Console(file=stderr)), _bars(console) as on_progress:
        yield on_progress


@contextmanager
def _notices(console: Console) -> Iterator[None]:
    """Show what the package logs."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            console.out(printable(record.getMessage()), highlight=False)

    logger, handler = logging.getLogger("kpce_ray"), Handler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def _stderr_to_ourselves() -> Iterator[TextIO]:
    """Hold back what libraries print, even from C++, unless an unforeseen error comes. Yield the real stderr."""
    with os.fdopen(os.dup(2), "w", encoding="utf-8") as stderr, tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 2)
        try:
            with redirect_stdout(sys.stderr):  # Ray prints to stdout when a worker dies.
                yield stderr
        except Exception as error:
            if not is_foreseen(error) and not requested.is_set():
                held.seek(max(held.tell() - _HELD_BYTES, 0))
                stderr.write(held.read().decode(errors="replace"))
            raise
        finally:
            with suppress(OSError):
                sys.stderr.flush()
            os.dup2(stderr.fileno(), 2)


@contextmanager
def _bars(console: Console) -> Iterator[OnProgress]:
    columns = TextColumn("{task.description}"), BarColumn(20), _Figures()
    left_alone: dict[str, Any] = {"redirect_stdout": False, "redirect_stderr": False}
    bars = Progress(*columns, console=console, disable=not console.is_terminal, speed_estimate_period=120, **left_alone)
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
