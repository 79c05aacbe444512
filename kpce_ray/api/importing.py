"""Turning dumps and ontologies into the entity table."""

from collections.abc import Sequence
from typing import Unpack

from kpce_ray.api.options import Options, PathLike, place, places
from kpce_ray.api.work import executor_of
from kpce_ray.importing.folder import ImportManifest
from kpce_ray.importing.job import import_files
from kpce_ray.storage.manifests import Stored


def import_dumps(
    files: PathLike | Sequence[PathLike], out: PathLike, *, language: str | None = None, **options: Unpack[Options]
) -> Stored[ImportManifest]:
    """Join the abstracts and types of some dumps, ontologies or tables, and write the entity table to `out`.

    `language` is a code such as "en". By default, it is the language of most of the abstracts.
    """
    paths, folder, overwrite = places(files), place(out), options.get("overwrite", False)
    return Stored(folder, import_files(paths, folder, language, executor_of(options, files=paths), overwrite))
