"""A model folder as a training sees it."""

import re

from kpce_ray.config import Settings
from kpce_ray.extraction.card import CARD, FORMAT_VERSION, GATE, RETRAIN, model_files, read_card
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.loading import encoder_folder, local_model
from kpce_ray.pretraining.folder import EncoderFolder
from kpce_ray.storage.files import Location, fingerprint, fingerprint_files, read_json
from kpce_ray.storage.integrity import check_whole
from kpce_ray.storage.results import ResultFolder
from kpce_ray.topics.topics import read_topics


def training_fingerprints(settings: Settings, init: Location | None) -> dict[str, str]:
    """What a trained model depends on, besides its input."""
    used = settings.of_training()
    if settings.topics.source not in ("graph", "lda", "none"):
        used["topics"]["source"] = read_topics(settings.topics.source).model_dump()
    initial = fingerprint_files(model_files(local_model(init))) if init else "none"
    encoder = {} if init else pretraining_fingerprint(settings.extractor.encoder)
    return {"settings": fingerprint(used), "initial model": initial, **encoder}


def pretraining_fingerprint(encoder: str) -> dict[str, str]:
    """`kpce pretrain` can put another encoder under the same path."""
    folder = encoder_folder(encoder)
    card = read_json(folder / EncoderFolder.card) if folder else None
    return {"encoder": fingerprint(card["fingerprints"])} if card else {}


class ModelFolder(ResultFolder):
    card, kind, command, version = CARD, "a model", "train", FORMAT_VERSION
    owned = re.escape(GATE)

    @property
    def networks(self) -> Location:
        """Where the first worker leaves the trained networks."""
        return self.work / "networks"

    def earlier_fingerprints(self) -> dict[str, str]:
        return read_card(local_model(self.folder)).training.get("fingerprints", {})

    def verify(self) -> None:
        folder = local_model(self.folder)
        for file in model_files(folder):
            check_whole(file, RETRAIN)
        Extractor(folder)
