"""What `manifest.json` says of an output."""

from dataclasses import dataclass, field
from typing import NotRequired

from typing_extensions import TypedDict

from kpce_ray.concept_head.expectation import Expectation
from kpce_ray.storage.manifests import Manifest


class RunSettings(TypedDict):
    """The settings that decide an output's rows."""

    threshold: float
    candidate_floor: float
    max_chars: NotRequired[int]
    runtime: NotRequired[str]
    max_topics: NotRequired[int]
    type_threshold: NotRequired[float]


@dataclass(frozen=True, kw_only=True)
class OutputManifest(Manifest):
    """Describes an output. `files` has each file's row count. `origin` locates its source output and its decisions.

    `types` is what the model's held-out entities promise at the threshold for types. It is None with no concept head.
    """

    settings: RunSettings
    counts: dict[str, int]
    files: dict[str, int]
    origin: dict[str, list[str]] = field(default_factory=dict)
    types: Expectation | None = None


def shard_of(file: str) -> str:
    """The name of the shard that wrote one of a manifest's `files`."""
    return file.split("-", 2)[2].removesuffix(".parquet")
