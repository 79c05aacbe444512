"""Resolves an encoder's name. This module does not import torch, so a command can check a name quickly."""

from pathlib import Path

from typing_extensions import TypedDict

from kpce_ray.storage.files import Location, fingerprint, locate, read_json

PRETRAINING_MANIFEST = "pretraining.json"


def encoder_folder(name: str) -> Location | None:
    """The folder that an encoder's name points to, unless it is a name on the hub."""
    return locate(name) if "://" in name or Path(name).is_dir() else None


def pretraining_fingerprint(encoder: str) -> dict[str, str]:
    """Fingerprint an encoder from `kpce pretrain`. Its path is not enough, since another may be written there."""
    folder = encoder_folder(encoder)
    manifest = read_json(folder / PRETRAINING_MANIFEST) if folder else None
    return {"encoder": fingerprint(manifest["fingerprints"])} if manifest else {}


class StoredEncoder(TypedDict):
    """An encoder as a manifest names it. `layers` is None if it has all of them."""

    name: str
    layers: int | None
