"""Running a model in the caller's process. These imports are kept light, so that one extraction starts quickly."""

from typing import Unpack

from kpce_ray.api.options import Options, PathLike, place, settings_of
from kpce_ray.completion.model import Model
from kpce_ray.extraction.loading import local_model
from kpce_ray.records import Result


def load(model: PathLike, **options: Unpack[Options]) -> Model:
    """Open a model's folder, local or on S3, to run on this machine's CPUs without Ray."""
    return Model(local_model(place(model)), settings_of(options))


def extract(text: str, model: PathLike, *, name: str | None = None, **options: Unpack[Options]) -> Result:
    """Find the topic and the concepts of one entity. For several entities, `load` the model once and reuse it."""
    return load(model, **options).extract(text, name)
