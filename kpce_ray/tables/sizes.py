"""Tells, by reading a bounded part of it, whether an input is small.

Only local input counts as small. So does input that cannot be read, since its job will stop at once and say why.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from kpce_ray.config import InputSettings
from kpce_ray.errors import KpceError
from kpce_ray.records import Entity
from kpce_ray.storage.files import Location
from kpce_ray.tables.readers import read_records, reading
from kpce_ray.tables.sources import BINARY_FORMATS, Source, list_sources, named_format, open_members

SMALL_BYTES = 4 * 2**20
_MAX_FILES = 200
_CHARS_PER_ROW = 1000
_BINARY_PACKING = 5  # About how much Parquet and workbooks shrink text.


def has_few_rows(table: Location, settings: InputSettings, most: int) -> bool:
    """Whether an entity table has at most `most` records, and no more text than so many usual abstracts have."""
    rows = chars = 0
    with suppress(KpceError, OSError):
        if not (sources := _small_files([table])):
            return False
        for record in (it for source in sources for it in read_records(source, settings)):
            rows, chars = rows + 1, chars + (len(record.abstract or "") if isinstance(record, Entity) else 0)
            if rows > most or chars > most * _CHARS_PER_ROW:
                return False
    return True


def has_few_bytes(paths: Iterable[Location]) -> bool:
    """Whether some files and folders hold at most SMALL_BYTES once they are unpacked."""
    left = SMALL_BYTES
    with suppress(KpceError, OSError):
        if not (sources := _small_files([*paths])):
            return False
        for source in sources:
            with reading(source):
                for name, stream in open_members(source):
                    left -= len(stream.read(left + 1)) * (
                        _BINARY_PACKING if named_format(name) in BINARY_FORMATS else 1
                    )
                    if left < 0:
                        return False
    return True


def _small_files(paths: list[Location]) -> list[Source]:
    """The files of some paths, or none if they are remote, many, or large even as they are stored."""
    if not all(isinstance(path, Path) for path in paths):
        return []
    sources = [source for path in paths for source in list_sources(path)]
    is_small = len(sources) <= _MAX_FILES and sum(Path(str(it.path)).stat().st_size for it in sources) <= SMALL_BYTES
    return sources if is_small else []
