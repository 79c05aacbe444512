"""The encoder that a training starts from."""

from dataclasses import dataclass, replace
from pathlib import Path

from kpce_ray.nn.encoders import Encoder
from kpce_ray.storage.files import Location, fingerprint, locate, read_json
from kpce_ray.storage.mirror import local_copy

PRETRAINING_MANIFEST = "pretraining.json"


@dataclass(frozen=True)
class BaseEncoder:
    """An encoder under a name that holds on every machine. One that is not from the hub has its `folder`."""

    encoder: Encoder
    folder: Location | None

    @classmethod
    def of(cls, encoder: Encoder, layers: int | None) -> "BaseEncoder":
        folder = encoder_folder(encoder.name)
        return cls(Encoder(str(folder or encoder.name), layers or encoder.layers), folder)

    def local(self) -> Encoder:
        """As this machine can open it."""
        return replace(self.encoder, name=str(local_copy(self.folder))) if self.folder else self.encoder


def encoder_folder(name: str) -> Location | None:
    """The folder that an encoder's name points to, unless it is a name on the hub."""
    return locate(name) if "://" in name or Path(name).is_dir() else None


def pretraining_fingerprint(encoder: str) -> dict[str, str]:
    """`kpce pretrain` can put another encoder under the same path, so its name alone does not identify it."""
    folder = encoder_folder(encoder)
    manifest = read_json(folder / PRETRAINING_MANIFEST) if folder else None
    return {"encoder": fingerprint(manifest["fingerprints"])} if manifest else {}
