"""The JSON file that describes a stored result."""

from dataclasses import dataclass, field
from functools import cache
from typing import Any, Generic, TypeVar, cast

from kpce_ray.errors import DamagedError, KpceError
from kpce_ray.storage.files import Location, read_json

Value = TypeVar("Value")

RELEASED_KEYS = {
    "linking": "linking settings",
    "rows": "encoder or row length",
    "relations": "relations or language",
    "init": "initial model",
}
"""How releases up to 0.4.0 spelt some keys of the fingerprints."""


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """The fields of every manifest, set when it is stored. `fingerprints` cover all that the result depends on."""

    format_version: int = 0
    fingerprints: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "fingerprints", with_present_keys(self.fingerprints))


@dataclass(frozen=True)
class Stored(Generic[Value]):
    """A finished result: its folder, and what its manifest says."""

    folder: Location
    manifest: Value


def with_present_keys(fingerprints: dict[str, str]) -> dict[str, str]:
    present = {old: new for new, old in RELEASED_KEYS.items()}
    return {present.get(key, key): value for key, value in fingerprints.items()}


def read_versioned(folder: Location, name: str, kind: str, command: str, version: int, remedy: str) -> dict[str, Any]:
    """Read the JSON file that describes a folder. A missing file, a foreign one or a newer format is an error."""
    fields = read_json(folder / name, remedy) if (folder / name).is_file() else None
    if fields is None:
        raise KpceError(f"{folder} is not {kind} folder: it has no {name}. `kpce {command}` makes one.")
    if not isinstance(fields, dict) or not isinstance(fields.get("format_version"), int):
        raise KpceError(f"{folder / name} belongs to another program, so {folder} is not {kind} folder.")
    if fields["format_version"] > version:
        raise KpceError(f"{folder} holds {kind} of format {fields['format_version']}. Upgrade kpce-ray to open it.")
    return fields


def validated(kind: type[Value], stored: Any, file: Location, remedy: str) -> Value:
    """Check a file's parsed content against a type, and convert it. The error names the place of the first fault."""
    from pydantic import ValidationError

    try:
        return adapter(cast(Any, kind)).validate_python(stored)
    except ValidationError as error:
        [fault, *_] = error.errors()
        raise DamagedError(file, f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}", remedy) from None


@cache
def adapter(kind: Any) -> Any:
    """The pydantic validator of a type, which is built only once."""
    from pydantic import TypeAdapter

    return TypeAdapter(kind)
