"""Keeps stderr for a command's progress and notices."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TextIO

from rich.console import Console

from kpce_ray.errors import is_foreseen
from kpce_ray.execution.bars import progress_bars
from kpce_ray.languages.text import printable
from kpce_ray.records import OnProgress
from kpce_ray.stopping import requested

_HELD_BYTES = 20_000


@contextmanager
def show_progress() -> Iterator[OnProgress]:
    with (
        _stderr_to_ourselves() as stderr,
        _notices(console := Console(file=stderr)),
        progress_bars(console) as on_progress,
    ):
        yield on_progress


@contextmanager
def _notices(console: Console) -> Iterator[None]:
    """Show what the package logs."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            console.out(printable(record.getMessage()), highlight=False)

    logger, handler = logging.getLogger("kpce_ray"), Handler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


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
