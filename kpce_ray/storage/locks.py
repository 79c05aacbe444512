"""Keeps two runs out of one folder."""

import json
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Lock, Thread
from typing import Any, TypeAlias

from filelock import FileLock, Timeout

from kpce_ray.errors import KpceError, StorageError
from kpce_ray.storage.files import Location, is_half_written, list_files, remove_all
from kpce_ray.storage.s3 import S3Path

Confirm: TypeAlias = Callable[[], None]
"""A function that raises if another run has taken the lock. It is cheap, so call it before any irreversible step."""

LOCK = ".lock"
_RENEWALS_PER_LEASE = 10
_LOOKS_PER_LEASE = 100


@contextmanager
def exclusive(folder: Location, lease_seconds: float = 15, wait_seconds: float = 0) -> Iterator[Confirm]:
    """Lock a folder for a block. If the process dies, the lock ends at once on disk, or after `lease_seconds` on S3.

    If another run holds the lock and does not release it within `wait_seconds`, that is an error.
    """
    if isinstance(folder, S3Path):
        with _Lease(folder, lease_seconds, wait_seconds) as lease:
            yield lease.confirm
        return
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK).acquire(wait_seconds, poll_interval=0.005)
    except Timeout:
        raise _busy(folder) from None
    with lock:
        try:
            yield lambda: None
        except KeyboardInterrupt:  # Workers are killed in mid-write, and leave temporary files.
            remove_all(folder, filter(is_half_written, list(list_files(folder))))
            raise


def _busy(folder: Location) -> KpceError:
    return KpceError(f"Another run is writing to {folder}.")


class _Lease:
    """A lock on S3: an object that its holder keeps rewriting with conditional puts.

    Another run watches the object, and takes over only if it stops changing. No two machines' clocks are compared.
    """

    def __init__(self, folder: S3Path, seconds: float, wait_seconds: float) -> None:
        self._folder, self._file, self._seconds = folder, folder / LOCK, seconds
        self._holder, self._renewed_at = uuid.uuid4().hex, 0.0
        self._renewing, self._released = Lock(), Event()
        self._waits_until = time.monotonic() + wait_seconds
        self._keeper = Thread(target=self._keep, daemon=True)

    def __enter__(self) -> "_Lease":
        client = self._file.client
        while not self._put(client, IfNoneMatch="*"):
            holder, version = self._read(client)
            if holder == self._holder:  # The put arrived, and its answer did not.
                break
            if version and self._is_abandoned(client, version) and self._put(client, IfMatch=version):
                break
        self._keeper.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._released.set()
        self._keeper.join()
        client = self._file.access.client(patient=False)
        with suppress(StorageError):
            if self._read(client)[0] == self._holder:
                client.delete_object(**self._file.address)

    def confirm(self) -> None:
        # The wall clock, unlike the monotonic one, runs on while a laptop sleeps.
        if not 0 <= time.time() - self._renewed_at < self._seconds / 2 and not self._renew(self._file.client):
            raise KpceError(f"Another run took over {self._folder} while this one was cut off from it.")

    def _is_abandoned(self, client: Any, version: str) -> bool:
        # This counts polls, not seconds, so that an S3 outage does not make a live holder look dead.
        for _ in range(_LOOKS_PER_LEASE):
            time.sleep(self._seconds / _LOOKS_PER_LEASE)
            if (latest := self._read(client)[1]) != version:
                if latest is not None and time.monotonic() > self._waits_until:
                    raise _busy(self._folder)
                return False
        return True

    def _keep(self) -> None:
        while not self._released.wait(self._seconds / _RENEWALS_PER_LEASE):
            with suppress(StorageError):
                if not self._renew(self._file.access.client(patient=False)):
                    return

    def _renew(self, client: Any) -> bool:
        with self._renewing:
            while True:
                holder, version = self._read(client)
                if holder != self._holder:
                    self._renewed_at = 0
                    return False
                if self._put(client, IfMatch=version):
                    return True

    def _read(self, client: Any) -> tuple[str | None, str | None]:
        """The lock's holder and version, if it exists."""
        try:
            found = client.head_object(**self._file.address)
        except client.exceptions.ClientError:
            return None, None
        return {key.lower(): value for key, value in found["Metadata"].items()}.get("holder"), found["ETag"]

    def _put(self, client: Any, **condition: str | None) -> bool:
        now = time.time()
        body = json.dumps({"format_version": 1, "holder": self._holder, "renewed_at": now})
        try:
            client.put_object(**self._file.address, Body=body.encode(), Metadata={"holder": self._holder}, **condition)
        except client.exceptions.ClientError:
            return False
        self._renewed_at = now
        return True
