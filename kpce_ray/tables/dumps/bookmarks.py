"""Notes from which a killed job goes on in the middle of a file that one worker must read in order."""

import time
from collections.abc import Collection
from itertools import count

from pydantic import BaseModel, ConfigDict, ValidationError

from kpce_ray.storage.files import Location, list_files, write_bytes
from kpce_ray.tables.dumps.chunks import InputFile
from kpce_ray.tables.dumps.deflate import Place
from kpce_ray.tables.lists import SeparatorCheck


class Bookmark(BaseModel):
    """Where the part with the number `part` begins. It counts only if reading on from it gives the same `digest`."""

    model_config = ConfigDict(frozen=True, ser_json_bytes="base64", val_json_bytes="base64")

    part: int = 0
    digest: str = ""
    passed: int = 0  # The bytes of the file that the earlier parts stand for.
    places: tuple[Place, ...] = ()
    member: int = 0  # The place of the part's member in an archive.
    offset: int = 0  # A byte of that member shortly before the part, and the number of lines that end before it.
    lines: int = 0
    line: int = 0  # The part's first line, or 0 if the part opens its member.
    head: str = ""  # Declarations that are in force there.
    opening_lines: int = 0  # The member's first part, which is read again for the sake of its header.
    opening_records: int = 0
    row: int = 1  # The part's first row, in a table that is not read line by line.
    checks: dict[str, SeparatorCheck] = {}  # They may have seen rows beyond the part's start.


class Bookmarks:
    """The bookmarks of one file, of which a new one is due every `seconds`. `finished` has the names of parts."""

    def __init__(self, folder: Location, file: InputFile, finished: Collection[str], seconds: float) -> None:
        self._folder, self._file, self._finished, self.seconds = folder / file.key, file, finished, seconds
        self._saved = time.monotonic()

    def latest(self) -> Bookmark | None:
        """The last bookmark that has only finished parts before it. One that cannot be read is passed over."""
        first = next(number for number in count() if self._file.chunk_name(number) not in self._finished)
        numbers = (int(name) for name in list_files(self._folder) if name.isdecimal()) if first else ()
        for number in sorted((it for it in numbers if it <= first), reverse=True):
            try:
                return Bookmark.model_validate_json((self._folder / str(number)).read_bytes())
            except ValidationError:
                continue
        return None

    def is_due(self) -> bool:
        return time.monotonic() - self._saved >= self.seconds

    def save(self, bookmark: Bookmark) -> None:
        write_bytes(self._folder / str(bookmark.part), bookmark.model_dump_json().encode())
        self._saved = time.monotonic()
