"""Running a model in the caller's process. These imports are kept light, so that one extraction starts quickly."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from kpce_ray.api.options import BRIEF_TRAINING, Options, PathLike, place, progress_of, settings_of
from kpce_ray.completion.model import Model
from kpce_ray.config import Settings, check_settings
from kpce_ray.extraction.loading import local_model
from kpce_ray.records import Result

_STARTER_SETTINGS = "encoder", "layers", "max_steps", "learning_rate"


def load(model: PathLike | None = None, **options: Unpack[Options]) -> Model:
    """Open a model's folder, local or on S3, to run on this machine's CPUs without Ray.

    With no `model`, this is the starter model, which reads English. Its first use trains it, and takes a few minutes.
    """
    settings = settings_of(options)
    return Model(_starter(settings, options) if model is None else local_model(place(model)), settings)


def extract(text: str, model: PathLike | None = None, *, name: str | None = None, **options: Unpack[Options]) -> Result:
    """Find the topic and the concepts of one entity. For several entities, `load` the model once and reuse it."""
    return load(model, **options).extract(text, name)


def _starter(settings: Settings, options: Options) -> Path:
    from kpce_ray.execution.local import LocalExecutor
    from kpce_ray.training.seed_models import SeedModel

    usual, given = Settings().extractor.as_dict(), settings.extractor.as_dict(*_STARTER_SETTINGS)
    changes = {f"extractor.{key}": value for key, value in given.items() if value != usual[key]}
    starter = SeedModel("starter", check_settings(BRIEF_TRAINING | changes).extractor)
    settings = replace(settings, train=replace(settings.train, workers=1, engine="torch"))
    with ExitStack() as stack:
        on_progress = progress_of(options)
        if not starter.is_cached:
            from rich.console import Console

            from kpce_ray.execution.bars import progress_bars
            from kpce_ray.training.duration import announce_starter

            announce_starter(starter, settings)
            if "on_progress" not in options and ((console := Console(stderr=True)).is_terminal or console.is_jupyter):
                on_progress = stack.enter_context(progress_bars(console))
        return starter.local(LocalExecutor(settings, on_progress))
