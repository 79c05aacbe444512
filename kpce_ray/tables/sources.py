"""Finds the input's files and opens them, unpacking archives and compression."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import IO, Any, NamedTuple, TypeAlias

import pyarrow as pa

from kpce_ray.config import InputSettings
from kpce_ray.errors import KpceError
from kpce_ray.storage.files import WORK, Location, list_files
from kpce_ray.tables.formats import check_extension
from kpce_ray.tables.frames import MemoryFile

Readable: TypeAlias = Location | MemoryFile

IMPORT_NOTES = "_import"
IMPORT_CARD = f"{IMPORT_NOTES}/import.json"

_FORMATS = {".parquet": "parquet", ".pq": "parquet", ".csv": "csv", ".tsv": "tsv", ".tab": "tsv"}
_FORMATS |= {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".xlsx": "xlsx", ".xlsm": "xlsx"}
BINARY_FORMATS = "parquet", "xlsx"
_CODECS: dict[str, Callable[[Any], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda stream: pa.CompressedInputStream(stream, "zstd"),
}
_ARCHIVES = (".tar", ".tgz", ".zip")
_ONTOLOGIES = (".obo", ".owl", ".rdf", ".rdfs", ".owx", ".ofn", ".omn", ".jsonld", ".ttl", ".skos")
_NOTES = ("readme", "license", "licence", "notice")


@dataclass(frozen=True)
class Source:
    """An input file. `name` is its path within the input, so moving the input changes nothing."""

    path: Readable
    name: str


class Member(NamedTuple):
    """What a file holds. In an archive it has an `entry`, and can be found again by its `place`."""

    place: int
    name: str
    stream: IO[bytes]
    entry: zipfile.ZipInfo | tarfile.TarInfo | None = None


def list_sources(path: Readable) -> list[Source]:
    """The file itself, or a folder's files in a fixed order."""
    if isinstance(path, MemoryFile) or path.is_file():
        sources = [Source(path, path.name)]
    elif path.is_dir():
        sources = [Source(path / name, name) for name in sorted(list_files(path)) if _is_data(name)]
    else:
        raise KpceError(f"There is no file or folder {path}.")
    if not sources:
        raise KpceError(f"{path} holds no input files.")
    return sources


def find_sources(entities: Readable, settings: InputSettings) -> list[Source]:
    """Return the files of an entity table, after checking that the format of each can be determined."""
    if isinstance(entities, MemoryFile):
        return list_sources(entities)
    if (entities / WORK / "import/job.json").is_file() and not (entities / IMPORT_CARD).is_file():
        raise KpceError(f"The import into {entities} did not finish. Run it again.")
    sources = list_sources(entities)
    for source in sources:
        if _suffixes(source.name)[0] not in _ARCHIVES:
            table_format(source.name, settings)
    return sources


def open_members(source: Source) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and decompressed bytes of what a file holds. Only archives have several members."""
    with source.path.open("rb") as file:
        yield from members_of(source.name, file)


def members_of(name: str, file: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    return ((it.name, it.stream) for it in members_from(name, decompressed(_suffixes(name)[1], file), 0))


def members_from(name: str, content: IO[bytes], first: int) -> Iterator[Member]:
    """Yield each member of a file's decompressed `content`, beginning at the place `first`."""

    def own(place: int, member: str, stream: IO[bytes], entry: zipfile.ZipInfo | tarfile.TarInfo) -> Member:
        return Member(place, f"{name}/{member}", decompressed(_suffixes(member)[1], stream), entry)

    suffix = _suffixes(name)[0]
    if suffix == ".zip":
        with zipfile.ZipFile(content) as archive:
            for number, entry in enumerate(archive.infolist()[first:], first):
                if not entry.is_dir() and _is_data(entry.filename):
                    yield own(number, entry.filename, archive.open(entry), entry)
    elif suffix in _ARCHIVES:
        if first:
            content.seek(first)
        with tarfile.open(fileobj=content) as tar:
            for member in tar:
                if member.isfile() and _is_data(member.name) and (stream := tar.extractfile(member)):
                    yield own(member.offset, member.name, stream, member)
    else:
        yield Member(0, name, content)


def packing_of(name: str) -> str | None:
    """The extension of a file's compression. It is empty if there is none, and None for an archive."""
    suffix, codec = _suffixes(name)
    return None if suffix in _ARCHIVES else codec


def codec_of(name: str, file: IO[bytes]) -> str:
    """The extension of the compression around a whole file, which may be an archive. Browsers unpack some `.tgz`."""
    suffix, codec = _suffixes(name)
    if suffix == ".tgz" and not codec:
        codec = ".gz" * (file.read(2) == b"\x1f\x8b")
        file.seek(0)
    return codec


def decompressed(codec: str, stream: IO[bytes]) -> IO[bytes]:
    return _CODECS[codec](stream) if codec else stream


def _is_data(name: str) -> bool:
    """Whether a file is meant as data, unlike `_SUCCESS`, `.DS_Store` or a README."""
    path = PurePosixPath(name.lower())
    is_note = path.stem in _NOTES and path.suffix not in _FORMATS
    return not is_note and not any(part.startswith((".", "_", "~$")) for part in path.parts)


def _suffixes(name: str) -> tuple[str, str]:
    """The extensions that give a file's format and its compression."""
    path = PurePosixPath(name.lower())
    return (path.with_suffix("").suffix, path.suffix) if path.suffix in _CODECS else (path.suffix, "")


def named_format(name: str) -> str | None:
    return _FORMATS.get(_suffixes(name)[0])


def is_named_ontology(name: str) -> bool:
    return _suffixes(name)[0] in _ONTOLOGIES


def table_format(name: str, settings: InputSettings) -> str:
    """The format of a table's file. That of a `.txt` file is "text", which its first line decides."""
    if found := named_format(name) if settings.format == "auto" else settings.format:
        return found
    if _suffixes(name)[0] == ".txt":
        return "text"
    if is_named_ontology(name):
        raise KpceError(f"Cannot read {name} as a table. `kpce import` makes one from an ontology or a dump.")
    check_name(name)
    raise KpceError(
        f"Cannot tell the format of {name}. A table is .parquet, .jsonl, .json, .csv, .tsv, .txt or .xlsx. If the file "
        "is one of those, set input.format. If it is a dump, `kpce import` makes a table from it. Otherwise convert "
        "it, or move it out of the input."
    )


def check_name(name: str) -> None:
    """Raise an error that names the file's format, if its extension is that of one which we do not read."""
    check_extension(name, _suffixes(name)[0])
