"""File operations that survive a crash."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from filelock import FileLock, Timeout

from kpce_ray.errors import KpceError

WORK = "_work"
"""Where a model or output folder keeps what is unfinished."""


def local_path(text: str) -> Path:
    """An absolute path, since workers do not share the caller's working directory."""
    if "://" in text:
        raise KpceError(f"{text} is a URL. This release reads and writes local and mounted folders only.")
    return Path(os.path.abspath(Path(text).expanduser()))  # noqa: PTH100 - a link keeps its own extension


@contextmanager
def write_atomically(file: Path) -> Iterator[BinaryIO]:
    """Write a file that is, at every moment, absent, as it was, or whole."""
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary = file.with_name(f".{file.name}.{uuid.uuid4().hex}.tmp")
    try:
        with temporary.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)


def write_json(file: Path, value: Any) -> None:
    with write_atomically(file) as stream:
        stream.write(json.dumps(value, ensure_ascii=False, indent=2).encode())


def read_json(file: Path) -> Any:
    """A file's value, or None if there is no such file."""
    try:
        return json.loads(file.read_bytes())
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise KpceError(f"{file} is damaged: {error}") from None


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Keep other runs out of a folder. The lock ends with the process, however that ends."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise KpceError(f"Another run is writing to {folder}.") from None
    with lock:
        yield


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def fingerprint_files(files: Iterable[Path]) -> str:
    digests = []
    for file in files:
        with file.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return fingerprint(digests)
