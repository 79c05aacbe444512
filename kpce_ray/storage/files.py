"""File operations that survive a crash. A file is, at every moment, absent, as it was, or whole."""

import hashlib
import json
import os
import re
import shutil
import stat
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, TypeVar

from kpce_ray.errors import REBUILD, DamagedError, KpceError, StorageError
from kpce_ray.stopping import postponed
from kpce_ray.storage.s3 import S3Path

Location: TypeAlias = Path | S3Path
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

WORK = "_work"
"""The subfolder in which a result's folder keeps unfinished work."""

_THREADS = 16
_KEYS_PER_REQUEST = 1000
_SETTLED_SECONDS = 3  # Some file systems give the same time to writes that are two seconds apart.


def locate(text: str | os.PathLike[str]) -> Location:
    """Parse an S3 or local path. A local one is made absolute, since workers have other working directories."""
    text = os.fspath(text)
    if text.lower().startswith("s3://"):
        return S3Path.connect(text)
    if "://" in text:
        raise KpceError(f"A path is local or starts with s3://, not with {text.partition('://')[0]}://.")
    return Path(os.path.abspath(Path(text).expanduser()))  # noqa: PTH100 - a link keeps its own extension


def locate_from(folder: Location, name: str) -> Location:
    """Resolve a path that a file in `folder` records. It may be relative to that folder, absolute or on S3."""
    if isinstance(folder, S3Path) and name.startswith(prefix := f"s3://{folder.bucket}/"):
        return replace(folder, key=name.removeprefix(prefix))
    return locate(folder / name if isinstance(folder, Path) and "://" not in name else name)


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


def list_versions(folder: Location) -> Iterator[tuple[str, str | None]]:
    """Like `list_files`, with each file's ETag on S3 and None on disk. An ETag changes with the content."""
    return folder.versions() if isinstance(folder, S3Path) else ((name, None) for name in list_files(folder))


def subfolders(folder: Location) -> list[str]:
    if isinstance(folder, S3Path):
        return folder.subfolders()
    return [path.name for path in folder.iterdir() if os.path.isdir(path)] if os.access(folder, os.R_OK) else []  # noqa: PTH112


def parent(path: Location) -> Location:
    return path.parent if isinstance(path, Path) else replace(path, key=path.key.rpartition("/")[0])


def is_half_written(name: str) -> bool:
    """Whether a file is one that a killed `write_bytes` or `copy` left behind."""
    return bool(re.search(r"(^|/)\.[^/]+\.[0-9a-f]{32}\.tmp$", name))


def write_bytes(file: Location, content: bytes) -> str | None:
    """Write a file, and return its version as `list_versions` will give it."""
    if isinstance(file, S3Path):
        return file.client.put_object(**file.address, Body=content).get("ETag")
    with _replacing(file) as stream:
        stream.write(content)
    return None


def write_json(file: Location, value: Any) -> None:
    write_bytes(file, json.dumps(value, ensure_ascii=False, indent=2).encode())


def read_json(file: Location, remedy: str = REBUILD) -> Any:
    """A file's value, or None if there is no such file."""
    try:
        return json.loads(file.read_bytes())
    except FileNotFoundError:
        return None
    except (ValueError, RecursionError) as error:
        raise DamagedError(file, error, remedy) from None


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


def remove_if_empty(folder: Location, *names: str) -> None:
    """Remove each named subfolder that is empty, in the order given. On S3, which has no folders, do nothing."""
    for name in names if isinstance(folder, Path) else ():
        with suppress(OSError):
            Path(str(folder / name)).rmdir()


def in_parallel(operation: Callable[[Item], Outcome], items: Iterable[Item], held: int = 1000) -> list[Outcome]:
    """Apply an operation to many items in threads, so that waits for S3 overlap. The outcomes are in order.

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
    """A job checks its model several times, so a file that has been at rest is read only once until it changes."""
    digests = []
    for file in files:
        status = file.stat()
        digest = _digest if time.time() - status.st_ctime > _SETTLED_SECONDS else _digest.__wrapped__
        digests.append(digest(file, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)))
    return fingerprint(digests)


@lru_cache(maxsize=256)
def _digest(file: Path, _stamp: tuple[int, ...]) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def is_stream(file: Location) -> bool:
    """Whether a path leads to a pipe, a device or an open descriptor, which can be written but not replaced."""
    if not isinstance(file, Path):
        return False
    is_descriptor = bool(re.fullmatch(r"/dev/(stdout|stderr|fd/\d+)|/proc/\w+/fd/\d+", str(file)))
    return is_descriptor or (file.exists() and not file.is_file() and not file.is_dir())


def copy_together(sources: Mapping[Location, Path]) -> None:
    """Copy local files to their targets. At no moment do some targets hold the old content and others the new."""
    with ExitStack() as swap:
        local = {target: source for target, source in sources.items() if isinstance(target, Path)}
        with ExitStack() as files:
            for target, source in local.items():
                with source.open("rb") as old:
                    shutil.copyfileobj(old, new := files.enter_context(_replacing(target)), 2**20)
                    new.flush()
            swap.enter_context(postponed())
            for old_file in sources if len(sources) > 1 else ():
                if not is_stream(old_file):
                    remove(old_file.resolve() if isinstance(old_file, Path) else old_file)
    for remote in sources.keys() - local.keys():
        copy(sources[remote], remote)


@contextmanager
def _replacing(file: Path) -> Iterator[BinaryIO]:
    """Yield a stream whose content replaces a file at once. A symlink is followed, and the permissions are kept."""
    if is_stream(file):
        with file.open("ab") as stream:
            yield stream
        return
    file = file.resolve()
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary, old = file.with_name(f".{file.name}.{uuid.uuid4().hex}.tmp"), file.stat() if file.exists() else None
    try:
        with open(temporary, "xb", opener=partial(os.open, mode=0o600 if old else 0o666)) as stream:
            if old:
                with suppress(PermissionError):
                    os.fchown(stream.fileno(), old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
                os.fchmod(stream.fileno(), stat.S_IMODE(old.st_mode))
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(file)
    except OSError as error:
        error.filename = error.filename or str(file)
        raise
    finally:
        temporary.unlink(missing_ok=True)
