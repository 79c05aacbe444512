"""Scoring runs side by side."""

from collections.abc import Sequence
from functools import partial
from typing import Unpack

from kpce_ray.api.options import Options, PathLike, optional_place, place, places, several
from kpce_ray.api.training import train_with
from kpce_ray.api.work import executor_of
from kpce_ray.evaluation.job import Evaluation
from kpce_ray.evaluation.results import EvaluationReport
from kpce_ray.storage.manifests import Stored


def evaluate(
    entities: PathLike,
    out: PathLike,
    *,
    runs: PathLike | Sequence[PathLike] = (),
    reviews: PathLike | Sequence[PathLike] = (),
    model: PathLike | None = None,
    train: PathLike | None = None,
    ablations: str | Sequence[str] = (),
    encoders: str | Sequence[str] = (),
    transfer: PathLike | None = None,
    **options: Unpack[Options],
) -> EvaluationReport:
    """Score `runs` on some entities, and write the tables and figures to the folder `out`.

    A run is an output, a model or a table of edges. `model` is also examined for concept bias. With `train`, a table
    of entities, the model and its `ablations` and other `encoders` are trained first. `transfer` is a table of
    entities from another domain, to which the model is adapted.
    """
    overwrite = options.get("overwrite", False)
    return Evaluation(
        place(entities),
        place(out),
        executor_of(options, train or transfer),
        partial(train_with, overwrite=overwrite, kept_labels=place(out) / "models" / "labels"),
        runs={str(run.folder if isinstance(run, Stored) else run): place(run) for run in several(runs)},
        reviews=places(reviews),
        model=optional_place(model),
        train=optional_place(train),
        ablations=several(ablations),
        encoders=several(encoders),
        transfer=optional_place(transfer),
        overwrite=overwrite,
    ).run()
