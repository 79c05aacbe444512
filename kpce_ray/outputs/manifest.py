"""What `manifest.json` says of an output."""

from dataclasses import dataclass, field
from typing import NotRequired

from typing_extensions import TypedDict

from kpce_ray.storage.manifests import Manifest


class RunSettings(TypedDict):
    """The settings that decide an output's rows."""

    threshold: float
    candidate_floor: float
    max_chars: NotRequired[int]
    runtime: NotRequired[str]
    max_topics: NotRequired[int]


@dataclass(frozen=True, kw_only=True)
class OutputManifest(Manifest):
    """Describes an output. `files` has each file's row count. `origin` locates its source output and its decisions."""

    settings: RunSettings
    counts: dict[str, int]
    files: dict[str, int]
    origin: dict[str, list[str]] = field(default_factory=dict)
