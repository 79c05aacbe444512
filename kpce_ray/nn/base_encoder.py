"""The encoder that a training starts from."""

from dataclasses import dataclass, replace

from kpce_ray.nn.encoder_names import encoder_folder
from kpce_ray.nn.encoders import Encoder
from kpce_ray.storage.files import Location
from kpce_ray.storage.mirror import local_copy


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
