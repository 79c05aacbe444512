"""The options that every function takes, and how arguments become locations and settings."""

import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias, TypedDict, TypeGuard

from kpce_ray.config import Settings, check_settings, flatten, load_settings
from kpce_ray.errors import KpceError
from kpce_ray.records import WAITING, Frame, OnProgress
from kpce_ray.storage.files import Location, locate
from kpce_ray.storage.manifests import Stored
from kpce_ray.storage.s3 import S3Path

PathLike: TypeAlias = str | os.PathLike[str] | S3Path | Stored[Any]
"""A path, local or starting with s3://. A function's result can also be passed, and stands for its folder."""
Table: TypeAlias = PathLike | Frame
"""A file or a folder, local or on S3, or a pandas, Polars or Arrow table."""

BRIEF_TRAINING = {"extractor.max_steps": 360, "extractor.learning_rate": 3e-4}
"""The defaults of the demo and the starter model, which are to be ready within five minutes on two cores."""

logger = logging.getLogger("kpce_ray")


class Options(TypedDict, total=False):
    """`config` is a YAML file of settings. `settings` overrides it, as in `{"complete.threshold": 0.7}`.

    `overwrite` lets a function replace what a different run left in its folder. `on_progress` is called with a stage's
    name, the work done so far, and its total or None. By default, each finished stage is logged at the level INFO.
    """

    config: PathLike | None
    settings: Settings | Mapping[str, Any] | Sequence[str] | None
    overwrite: bool
    on_progress: OnProgress


def settings_of(options: Options, defaults: dict[str, Any] | None = None) -> Settings:
    if unknown := min(options.keys() - Options.__annotations__.keys(), default=None):
        raise TypeError(f"There is no argument {unknown!r}.")
    given, file = options.get("settings") or (), options.get("config")
    if isinstance(given, Settings):
        if file:
            raise KpceError("A Settings object is complete in itself, so give it without config.")
        return check_settings(dict(flatten(given.as_dict())))
    return load_settings(str(place(file)) if file else None, [given] if isinstance(given, str) else given, defaults)


def progress_of(options: Options) -> OnProgress:
    return options.get("on_progress") or _log_progress


def is_path(given: object) -> TypeGuard[PathLike]:
    return isinstance(given, str | os.PathLike | S3Path | Stored)


def place(given: object) -> Location:
    if not is_path(given):
        raise KpceError(f"Give a path here, and not a {type(given).__name__}.")
    return given.folder if isinstance(given, Stored) else given if isinstance(given, S3Path) else locate(given)


def optional_place(given: PathLike | None) -> Location | None:
    return place(given) if given else None


def places(given: PathLike | Iterable[PathLike] | None) -> list[Location]:
    return [*map(place, several(given))]


def several(given: Any) -> list[Any]:
    """An argument as a list: the items of a collection, a list of one for a single value, or [] for None."""
    return [] if given is None else [*given] if isinstance(given, list | tuple | set | Iterator) else [given]


def _log_progress(stage: str, done: int, total: int | None) -> None:
    if done == total:
        logger.info("%s: done", stage)
    elif WAITING in stage:
        logger.debug(stage)
