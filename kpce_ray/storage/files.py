"""File operations that survive a crash. A file is, at every moment, absent, as it was, or whole."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, TypeVar

from kpce_ray.errors import KpceError, StorageError
from kpce_ray.storage.s3 import S3Path

Location: TypeAlias = Path | S3Path
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

WORK = "_work"
"""Where a model or output folder keeps what is unfinished."""

_THREADS = 16
_KEYS_PER_REQUEST = 1000


def locate(text: str | os.PathLike[str]) -> Location:
    """A path on S3, or an absolute one, since workers do not share the caller's working directory."""
    text = os.fspath(text)
    if text.lower().startswith("s3://"):
        return S3Path.connect(text)
    if "://" in text:
        raise KpceError(f"A path is local or starts with s3://, not with {text.partition('://')[0]}://.")
    return Path(os.path.abspath(Path(text).expanduser()))  # noqa: PTH100 - a link keeps its own extension


def is_within(inner: Location, outer: Location) -> bool:
    if isinstance(inner, Path) and isinstance(outer, Path):
        return inner.resolve().is_relative_to(outer.resolve())
    return f"{inner}/".startswith(f"{str(outer).rstrip('/')}/")


def check_outside(out: Location, *inputs: Location) -> None:
    for given in inputs:
        if is_within(out, given):
            raise KpceError(f"{out} is within the input {given}, so the next run would read it. Choose another --out.")


def list_files(folder: Location) -> Iterator[str]:
    """The paths of the files below a folder, relative to it and in no order. An absent folder has none."""
    if isinstance(folder, S3Path):
        yield from (name for name, _ in folder.versions())
    elif folder.is_dir():
        for path in folder.iterdir():
            yield from (f"{path.name}/{name}" for name in list_files(path)) if path.is_dir() else [path.name]


def is_half_written(name: str) -> bool:
    """Whether a file is one that a killed `write_bytes` or `copy` left behind."""
    return bool(re.search(r"(^|/)\.[^/]+\.[0-9a-f]{32}\.tmp$", name))


def write_bytes(file: Location, content: bytes) -> None:
    if isinstance(file, S3Path):
        file.client.put_object(**file.address, Body=content)
    else:
        with _replacing(file) as stream:
            stream.write(content)


def write_json(file: Location, value: Any) -> None:
    write_bytes(file, json.dumps(value, ensure_ascii=False, indent=2).encode())


def read_json(file: Location) -> Any:
    """A file's value, or None if there is no such file."""
    try:
        return json.loads(file.read_bytes())
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise KpceError(f"{file} is damaged: {error}") from None


def copy_tree(source: Location, target: Location) -> None:
    in_parallel(lambda name: copy(source / name, target / name), list_files(source))


def copy(source: Location, target: Location) -> None:
    if isinstance(target, Path):
        with source.open("rb") as old, _replacing(target) as new:
            shutil.copyfileobj(old, new, 2**20)
    elif isinstance(source, Path):
        target.client.upload_file(str(source), **target.address)
    else:
        target.client.copy_object(CopySource=source.address, **target.address)


def move(source: Location, target: Location) -> None:
    """Move a file within one store. After a crash it may be in both places, but never in neither."""
    if isinstance(source, Path) and isinstance(target, Path):
        target.parent.mkdir(parents=True, exist_ok=True)
        source.replace(target)
    else:
        copy(source, target)
        remove(source)


def remove(file: Location) -> None:
    """Remove a file, if it is there."""
    if isinstance(file, S3Path):
        file.client.delete_object(**file.address)
    else:
        file.unlink(missing_ok=True)


def remove_all(folder: Location, names: Iterable[str]) -> None:
    if isinstance(folder, Path):
        for name in names:
            remove(folder / name)
        return
    keys = iter([{"Key": (folder / name).key} for name in names])
    while some := list(islice(keys, _KEYS_PER_REQUEST)):
        answer = folder.client.delete_objects(Bucket=folder.bucket, Delete={"Objects": some, "Quiet": True})
        if failed := answer.get("Errors"):
            raise StorageError(f"S3 refuses to delete s3://{folder.bucket}/{failed[0]['Key']}: {failed[0]['Code']}.")


def remove_tree(folder: Location) -> None:
    if isinstance(folder, S3Path):
        remove_all(folder, list_files(folder))
    else:
        with suppress(FileNotFoundError):
            shutil.rmtree(folder)


def in_parallel(operation: Callable[[Item], Outcome], items: Iterable[Item], held: int = 1000) -> list[Outcome]:
    """Do an operation on many files. One after another, they would spend their time waiting for S3.

    At most `held` items are taken up at once.
    """
    outcomes: list[Outcome] = []
    remaining = iter(items)
    with ThreadPoolExecutor(_THREADS) as pool:
        while some := list(islice(remaining, held)):
            outcomes += pool.map(operation, some)
    return outcomes


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def fingerprint_files(files: Iterable[Path]) -> str:
    digests = []
    for file in files:
        with file.open("rb") as stream:
            digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
    return fingerprint(digests)


@contextmanager
def _replacing(file: Path) -> Iterator[BinaryIO]:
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
