"""Decides whether a model must be trained, and puts a new one in place."""

import shutil
from pathlib import Path

from kpce_ray.config import Settings
from kpce_ray.data.topics import read_topics
from kpce_ray.errors import KpceError
from kpce_ray.models.card import CARD, model_files, read_card
from kpce_ray.storage import WORK, fingerprint, fingerprint_files


def training_fingerprints(settings: Settings, init: Path | None) -> dict[str, str]:
    """What a trained model depends on, besides its input."""
    used = settings.model_dump(exclude={"input", "complete"})
    if settings.topics.source != "graph":
        used["topics"]["source"] = read_topics(settings.topics.source).model_dump()
    initial = fingerprint_files(model_files(init)) if init else "none"
    return {"settings": fingerprint(used), "initial model": initial}


def needs_training(folder: Path, fingerprints: dict[str, str], overwrite: bool) -> bool:
    """False if the folder holds this very model. Another model is an error, unless it may be replaced."""
    if not (folder / CARD).exists():
        if not (folder / WORK).exists() and any(folder.glob("[!.]*")):
            raise KpceError(f"{folder} is not empty, and is not a model folder. Choose another --out.")
        return True
    earlier = read_card(folder).training.get("fingerprints", {})
    changed = [key for key, value in fingerprints.items() if earlier.get(key) != value]
    if changed and not overwrite:
        raise KpceError(
            f"{folder} holds a model trained with different {' and '.join(changed)}. "
            "Choose another --out, or pass --overwrite to replace it."
        )
    return bool(changed)


def install_model(staged: Path, folder: Path) -> None:
    """Move a finished model in. The card goes last, so a folder that has one is whole."""
    (folder / CARD).unlink(missing_ok=True)
    for entry in sorted(staged.iterdir(), key=lambda entry: entry.name == CARD):
        if (folder / entry.name).is_dir():
            shutil.rmtree(folder / entry.name)
        entry.replace(folder / entry.name)
