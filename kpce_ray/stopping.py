"""Turns SIGTERM and Ctrl-C into one exception, so that a command unwinds and cleans up after itself."""

import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

requested = threading.Event()
"""Set once a signal has come. Threads that wait for a long time should wait on this."""

_SIGNALS = signal.SIGTERM, signal.SIGINT
_REPEAT_SECONDS = 0.5
_received: list[int] = []
_postponed = threading.local()


class Stopped(KeyboardInterrupt):
    """Raised when a signal stops the command. It is a KeyboardInterrupt so that libraries do not swallow it."""

    @property
    def exit_status(self) -> int:
        return 128 + _received[0]


@contextmanager
def stoppable() -> Iterator[None]:
    """Run a command in the main thread, where a signal raises `Stopped`. Its scratch files are removed afterwards."""
    over, before, scratch = threading.Event(), tempfile.tempdir, None
    earlier = {number: signal.getsignal(number) for number in _SIGNALS}
    try:
        with postponed():
            for number in _SIGNALS:
                signal.signal(number, _on_signal)
            threading.Thread(target=_repeat, args=[over], daemon=True).start()
            tempfile.tempdir = scratch = tempfile.mkdtemp(prefix="kpce-")
        yield
    except BaseException:
        if requested.is_set():  # Libraries turn an interruption into errors and exits of their own.
            raise Stopped from None
        raise
    finally:
        _postponed.depth = 1
        over.set()
        tempfile.tempdir = before
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)
        for number, handler in earlier.items():
            signal.signal(number, signal.SIG_IGN if _received else handler)
        _postponed.depth = 0


@contextmanager
def until_stopped() -> Iterator[None]:
    """Treat a stop signal as the normal end of a block, as it is for a server."""
    try:
        yield
    except BaseException as error:
        if not requested.is_set() and not isinstance(error, KeyboardInterrupt):
            raise
        requested.clear()


@contextmanager
def postponed() -> Iterator[None]:
    """Finish a short block that must not be cut in two. A signal that comes meanwhile takes effect after it."""
    _postponed.depth = getattr(_postponed, "depth", 0) + 1
    try:
        yield
    finally:
        _postponed.depth -= 1
    if threading.current_thread() is threading.main_thread():
        _raise_if_due()


def _on_signal(number: int, _frame: FrameType | None) -> None:
    _received.append(number)
    requested.set()
    _raise_if_due()


def _raise_if_due() -> None:
    """Raise `Stopped` if a signal has come, except in a postponed block or while an earlier stop is cleaning up."""
    error = sys.exception()
    while error and not isinstance(error, Stopped):
        error = error.__context__
    if requested.is_set() and not error and not getattr(_postponed, "depth", 0):
        raise Stopped


def _repeat(over: threading.Event) -> None:
    """Repeat a stop signal until the command ends, since Python drops an exception that is raised in a finaliser."""
    while not over.wait(_REPEAT_SECONDS):
        if requested.is_set():
            signal.pthread_kill(threading.main_thread().ident or 0, _received[0])
