"""The encoder that a training starts from."""

from dataclasses import dataclass, replace

from kpce_ray.nn.encoder_names import encoder_folder
from kpce_ray.nn.encoders import Encoder
from kpce_ray.storage.files import Location
from kpce_ray.storage.mirror import local_copy


@dataclass(frozen=True)
class BaseEncoder:
    """An encoder with a name that is valid on every machine. `folder` is set if it is not from the hub."""

    encoder: Encoder
    folder: Location | None

    @classmethod
    def of(cls, encoder: Encoder, layers: int | None) -> "BaseEncoder":
        folder = encoder_folder(encoder.name)
        return cls(Encoder(str(folder or encoder.name), layers or encoder.layers), folder)

    def local(self) -> Encoder:
        """Return the encoder with a name that this machine can load, downloading its folder if that is remote."""
        return replace(self.encoder, name=str(local_copy(self.folder))) if self.folder else self.encoder
