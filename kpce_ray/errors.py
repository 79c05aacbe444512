"""The errors that a user can act on."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

RETRAIN = "Undo any edit, restore the model from a copy, or train it again with --overwrite."
REBUILD = "Restore it, or run the command that wrote it again with --overwrite."
_FULL_DISK = ["No space left on device", "Disk quota exceeded", "File too large", "Local disk is full"]
_FULL_DISK += ["PytorchStreamWriter failed writing"]


class KpceError(Exception):
    """A fault in the input, settings or folders. Its message names the cause."""


class StorageError(KpceError):
    """Object storage is out of reach, or refuses a request."""


class UnavailableError(KpceError):
    """Raised when no Ray Serve replica of a model answers a request."""


class DamagedError(KpceError):
    """A stored file is cut short, or was edited into something that cannot be used."""

    def __init__(self, file: object, cause: object = None, remedy: str = "") -> None:
        """With no `cause`, `file` is taken as the whole message, because pickle rebuilds the error that way."""
        cause = f"it lacks {cause}" if isinstance(cause, KeyError) else cause
        first_line = (str(cause).strip().splitlines() or [type(cause).__name__])[0][:200].rstrip(". ")
        super().__init__(file if cause is None else f"{file} is damaged: {first_line}. {remedy}".strip())


@contextmanager
def damage_in(file: object, remedy: str) -> Iterator[None]:
    """Turn any library's error in a block that only reads `file` into a DamagedError."""
    try:
        yield
    except (KpceError, MemoryError, ImportError, PermissionError):
        raise
    except Exception as error:
        raise DamagedError(file, error, remedy) from None


def full_disk(error: BaseException | None) -> KpceError | None:
    """A clear error to show if a full disk caused this one, or else None. Each library words that differently."""
    while error and not isinstance(error, KpceError):
        if any(sign in str(error) for sign in _FULL_DISK):
            scratch, file = os.environ.get("TMPDIR") or "/tmp", str(getattr(error, "filename", None) or "")
            if file and not file.startswith(tempfile.gettempdir()):
                return KpceError(f"There is no room to write {file}. Free some space there, and run again.")
            return KpceError(
                f"There is no room for {file or 'a scratch file'} under {scratch}. "
                "Free some space there or set TMPDIR to a larger disk, and run again."
            )
        error = error.__cause__ or error.__context__
    return None


def is_foreseen(error: Exception) -> bool:
    """Whether an error's message is all that the user needs, so that no traceback or log is shown."""
    return isinstance(error, KpceError | OSError) or full_disk(error) is not None
