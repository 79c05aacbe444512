"""Local copies of folders on S3, for libraries that only open files."""

import shutil
from pathlib import Path

from filelock import FileLock

from kpce_ray.errors import KpceError
from kpce_ray.storage.cache import cache_folder
from kpce_ray.storage.files import Location, copy, fingerprint, in_parallel
from kpce_ray.storage.s3 import S3Path

MAX_FILES = 100


def local_copy(folder: Location) -> Path:
    """A local folder as it is, or a cached copy of one on S3. A machine downloads the same content only once."""
    if isinstance(folder, Path):
        return folder
    versions = _versions(folder)
    if not versions:
        raise KpceError(f"There is no folder {folder}.")
    (cache := cache_folder()).mkdir(mode=0o700, parents=True, exist_ok=True)
    target = cache / fingerprint([folder.access.endpoint, str(folder), versions])[:24]
    with FileLock(target.with_suffix(".lock")):
        if not target.exists():
            partial = target.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            in_parallel(lambda name: copy(folder / name, partial / name), versions)
            if _versions(folder) != versions:
                raise KpceError(f"{folder} changed while it was being read. Run again when nothing is writing to it.")
            partial.rename(target)
    return target


def forget_copy(folder: Location) -> None:
    """Remove this machine's copy of a folder on S3 that no later job will read."""
    if isinstance(folder, S3Path):
        shutil.rmtree(local_copy(folder), ignore_errors=True)


def _versions(folder: S3Path) -> dict[str, str]:
    versions = {}
    for name, version in folder.versions():
        # Leaving out hidden names and unfinished work also leaves out keys that would lead out of the copy.
        if all(part and not part.startswith((".", "_")) for part in name.split("/")):
            versions[name] = version
        if len(versions) > MAX_FILES:
            raise KpceError(f"{folder} is not a model folder: it has more than {MAX_FILES} files.")
    return versions
