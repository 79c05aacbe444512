"""Running a model on a whole table, or behind an HTTP endpoint."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Unpack

from kpce_ray.api.options import Options, PathLike, Table, optional_place, place, progress_of, settings_of
from kpce_ray.api.work import FEW_TO_COMPLETE, executor_of, readable
from kpce_ray.cluster.session import is_attached, ray_session
from kpce_ray.completion.estimate import Estimate, estimate_completion
from kpce_ray.completion.job import Completion
from kpce_ray.completion.refresh import Refresh
from kpce_ray.errors import KpceError
from kpce_ray.execution.survey import checked_sources, holding, survey_input
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.outputs.finished import FinishedOutput
from kpce_ray.outputs.folder import OutputFolder
from kpce_ray.storage.files import is_within
from kpce_ray.tables.fields import entity_layout


def complete(
    entities: Table,
    model: PathLike,
    out: PathLike,
    *,
    previous: PathLike | None = None,
    decisions: PathLike | None = None,
    confirm_removals: bool = False,
    **options: Unpack[Options],
) -> FinishedOutput:
    """Find the concepts of every entity, and write them to the folder `out`. The same call resumes a stopped job.

    If `previous` names an earlier output, the model reads only the entities that have changed. `decisions` is that
    output's folder of decisions, if not the usual one. `confirm_removals` lifts the limit on edges removed.
    """
    executor, folder = executor_of(options, entities, few_rows=FEW_TO_COMPLETE), place(out)
    settings, overwrite, refresh = executor.settings, options.get("overwrite", False), None
    pinned = PinnedModel.pin(place(model), settings.complete, settings.types.precision)
    OutputFolder(folder, {}).check_folder(overwrite)
    if earlier := optional_place(previous):
        if is_within(earlier, folder):
            raise KpceError(f"A refresh reads {earlier} until its end. Choose another --out.")
        max_removed = 1 if confirm_removals else settings.complete.max_removed
        refresh = Refresh.of(FinishedOutput.open(earlier), folder, max_removed, optional_place(decisions))
        pinned = refresh.with_threshold(pinned)
    with holding(readable(entities, entity_layout(settings.input)), executor, folder) as (sources, [lock]):
        executor.check_devices(complete=True)
        survey = survey_input(sources, executor, *((refresh.note, refresh.texts.update) if refresh else ()))
        return Completion(survey, pinned, folder, executor, refresh).run(overwrite, lock)


def estimate(entities: Table, model: PathLike, **options: Unpack[Options]) -> Estimate:
    """Predict from a sample how long `complete` would take and how many edges it would find. Nothing is written."""
    executor = executor_of(options, entities, few_rows=FEW_TO_COMPLETE)
    pinned = PinnedModel.pin(place(model), executor.settings.complete, executor.settings.types.precision)
    settings = executor.settings.input
    sources = checked_sources(readable(entities, entity_layout(settings)), settings)
    with executor.session():
        return estimate_completion(sources, pinned, executor)


@contextmanager
def serve(
    model: PathLike, *, host: str = "127.0.0.1", port: int = 8000, token: str | None = None, **options: Unpack[Options]
) -> Iterator[str]:
    """Serve a model over HTTP on Ray Serve during a `with` block. The block is given the endpoint's address.

    A `host` that is not a loopback address needs a `token`, which defaults to the variable KPCE_TOKEN.
    """
    from kpce_ray.endpoint.tokens import token_digest

    settings, on_progress = settings_of(options), progress_of(options)
    digest = token_digest(token or os.environ.get("KPCE_TOKEN") or None, host)
    pinned = PinnedModel.pin(place(model), settings.complete, settings.types.precision)
    if not is_attached():
        try:
            socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
        except OSError as error:
            raise KpceError(f"Cannot listen on {host} port {port}: {error.strerror}.") from None
    on_progress("Starting Ray Serve", 0, 1)
    with ray_session(settings, on_progress):
        from kpce_ray.cluster.serving import serving_http

        with serving_http(pinned, settings, host, port, digest, on_progress):
            on_progress("Starting Ray Serve", 1, 1)
            yield f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
