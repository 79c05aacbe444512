"""Finds a benchmark's splits and reads their rows. Errors name the file, the row and the fault."""

import json
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar, cast, dataclass_transform

import regex

from kpce_ray.errors import KpceError
from kpce_ray.storage.files import Location
from kpce_ray.storage.manifests import adapter
from kpce_ray.tables.readers import reading
from kpce_ray.tables.sources import Source, list_sources, open_members

Row = TypeVar("Row")

MAX_FILE_BYTES = 2**31
ROLES = "train", "dev", "test"

_CARVED_SHARE = 0.1
# The first pattern that names a file wins. SemEval has several test files, and only one has sentences and labels.
_NAMES = {
    "train": [r"^train_file\.txt", r"(^|[-_.])train(ing)?[-_.]"],
    "dev": [r"(^|[-_.])(dev|val|valid|validation)[-_.]"],
    "test": [r"^test_file_full\.txt", r"(^|[-_.])test[-_.]", r"^exp\.label"],
}


@dataclass(frozen=True)
class Splits(Generic[Row]):
    """A benchmark's train, dev and test rows. `origins` names the file that each split came from."""

    train: list[Row]
    dev: list[Row]
    test: list[Row]
    origins: dict[str, str]

    @property
    def every_row(self) -> list[Row]:
        return [*self.train, *self.dev, *self.test]


def find_splits(folder: Location) -> dict[str, Source]:
    """Find the train, dev and test files, where present. Files in the folder itself win over those in subfolders."""
    if folder.is_file():
        raise KpceError(f"{folder} is a file. Give the folder that holds the train, dev and test files.")
    sources, found = list_sources(folder), {}
    for role, patterns in _NAMES.items():
        for pattern in patterns:
            named = [source for source in sources if regex.search(pattern, source.path.name.lower())]
            named = [it for it in named if it.name.count("/") == min(other.name.count("/") for other in named)]
            if len(named) > 1:
                raise KpceError(f"{folder} has several {role} files: {named[0].name} and {named[1].name}. Keep one.")
            if named:
                found[role] = named[0]
                break
    if not found:
        raise KpceError(f"{folder} has no file with train, dev or test in its name.")
    return found


def read_splits(folder: Location, read: Callable[[Source, bool], list[Row]], trains: bool = True) -> Splits[Row]:
    """Read the splits with `read(source, needs_labels)`. With only two files, 10% of the first becomes dev."""
    files = find_splits(folder)
    *earlier, last = files.values()
    if trains and not earlier:
        raise KpceError(f"{folder} has only {last.name}. Training needs a train file beside a dev or test file.")
    rows, test = [read(source, True) for source in earlier], read(last, False)
    names = [source.name for source in earlier]
    if len(rows) == 1:
        if len(rows[0]) < 2:
            raise KpceError(f"{earlier[0].path} has one row, which cannot be split into train and dev.")
        shuffled, cut = sample(rows[0], len(rows[0])), max(round(_CARVED_SHARE * len(rows[0])), 1)
        rows, names = [shuffled[cut:], shuffled[:cut]], [f"90% of {names[0]}", f"10% of {names[0]}"]
    train, dev = rows or ([], [])
    return Splits(train, dev, test, dict(zip(ROLES, names, strict=False)) | {"test": last.name})


def sample(rows: Sequence[Row], size: int) -> list[Row]:
    """Return a random sample of at most `size` rows, which is the same for every encoder and seed."""
    return random.Random(0).sample(rows, min(size, len(rows)))


def read_text(source: Source, encoding: str) -> str:
    with reading(source):
        parts = [stream.read(MAX_FILE_BYTES + 1) for _, stream in open_members(source)]
        if sum(map(len, parts)) > MAX_FILE_BYTES:
            raise KpceError(f"{source.path} has more than {MAX_FILE_BYTES:,} bytes.")
        return b"".join(parts).decode(encoding)


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield the lines that are not blank, with their line numbers."""
    return ((number, line) for number, line in enumerate(regex.split(r"\r\n?|\n", text), 1) if line.strip())


def json_rows(source: Source, text: str, expected: str) -> Iterator[tuple[int, Any]]:
    """The rows of one JSON array, or of JSON Lines."""
    try:
        whole = json.loads(text)
        yield from enumerate(whole if isinstance(whole, list) else [whole], 1)
        return
    except (ValueError, RecursionError) as error:
        if text.lstrip().startswith("["):
            raise wrong_row(source, getattr(error, "lineno", 1), f"invalid JSON ({error})", expected) from None
    for number, line in numbered_lines(text):
        try:
            yield number, json.loads(line)
        except (ValueError, RecursionError):
            raise wrong_row(source, number, "it is not JSON", expected) from None


def convert_rows(
    source: Source, rows: Iterable[tuple[int, Any]], convert: Callable[[Any], Iterable[Row]], expected: str
) -> list[Row]:
    """Convert numbered rows. A ValueError from `convert` becomes an error that names the file and the row."""
    converted: list[Row] = []
    for number, row in rows:
        try:
            converted += convert(row)
        except ValueError as error:
            raise wrong_row(source, number, str(error), expected) from None
    if not converted:
        raise KpceError(f"{source.path} has no rows. Expected {expected}.")
    return converted


def wrong_row(source: Source, number: int, fault: str, expected: str) -> KpceError:
    return KpceError(f"{source.path} row {number}: {fault}. Expected {expected}.")


@dataclass_transform(kw_only_default=True)
class Fields:
    """Base class for validated JSON rows. Setting `str_min_length` makes pydantic refuse invalid Unicode."""

    __pydantic_config__: ClassVar = {"str_min_length": 0}

    def __init_subclass__(cls) -> None:
        dataclass(kw_only=True)(cls)

    @classmethod
    def of(cls, row: Any) -> Self:
        from pydantic import ValidationError

        try:
            return adapter(cast(Any, cls)).validate_python(row)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, it['loc'])) or 'the row'}: {it['msg']}" for it in error.errors()[:4])
            raise ValueError("; ".join(faults)) from None


def has(row: Any, field: str) -> bool:
    return isinstance(row, dict) and field in row


def checked_span(start: int, end: int, length: int) -> tuple[int, int]:
    if not 0 <= start < end <= length:
        raise ValueError(f"the mention from {start} to {end} does not lie within its text of length {length}")
    return start, end


def char_span(tokens: Sequence[str], start: int, end: int) -> tuple[int, int]:
    """Convert the token range `start:end` to character offsets in the tokens joined by spaces."""
    checked_span(start, end, len(tokens))
    return sum(map(len, tokens[:start])) + start, sum(map(len, tokens[:end])) + end - 1
