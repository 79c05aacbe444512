"""Runs the deployments on Ray Serve: behind the HTTP ingress, or for the length of a completion job."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import regex
from fastapi import FastAPI
from ray import serve
from ray.serve import Application, RunTarget
from ray.serve.handle import DeploymentHandle

from kpce_ray.cluster.deployments import bind_stages, busy_calls
from kpce_ray.cluster.gpus import GpuRequest
from kpce_ray.cluster.handles import Handles
from kpce_ray.cluster.patches import ON_THE_HEAD, listen_on_the_nodes_address, serve_address
from kpce_ray.cluster.pool import Pool
from kpce_ray.cluster.session import can_grow
from kpce_ray.config import Settings, check_settings, flatten
from kpce_ray.endpoint.app import create_app
from kpce_ray.endpoint.joining import Extract
from kpce_ray.errors import KpceError
from kpce_ray.execution.listening import listening
from kpce_ray.extraction.loading import PinnedModel
from kpce_ray.records import OnProgress
from kpce_ray.stopping import postponed
from kpce_ray.storage.files import fingerprint, locate

_APPLICATION = "kpce"
_ON_ONE_MACHINE = ["kpce-topics", _APPLICATION]
_FIRST_ON_ONE_MACHINE = 2
_RETRIES = 2  # Few, so that a request which kills its replica does not go on to kill them all.


@serve.ingress()
class _Ingress:
    def __init__(
        self, classifier: DeploymentHandle, extractor: DeploymentHandle, create: Callable[[Extract], FastAPI]
    ) -> None:
        listen_on_the_nodes_address()
        self._app = create(Handles([classifier, extractor], _RETRIES).extract)

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._app


def application(arguments: dict[str, Any]) -> Application:
    """Build the Serve application that configs/serve.yaml names, for `serve deploy`."""
    digest = arguments.get("token_sha256")
    if "model" not in arguments or arguments.keys() - {"model", "settings", "token_sha256"}:
        raise KpceError("The application's args are model and, if wanted, settings and token_sha256.")
    if digest is not None and not regex.fullmatch("[0-9a-fA-F]{64}", str(digest)):
        raise KpceError("token_sha256 is the token's SHA-256 in 64 hexadecimal digits, not the token itself.")
    settings = check_settings(dict(flatten(arguments.get("settings") or {})))
    model, device = (
        PinnedModel.pin(locate(arguments["model"]), settings.complete, settings.types.precision),
        settings.complete.device,
    )
    # With `gpu`, the replicas themselves ask an autoscaler for nodes, and say so if CUDA does not work on them.
    on_gpu = device == "gpu" or (device == "auto" and GpuRequest.to_complete(settings).wait(lambda *_: None))
    return _bind(model, on_gpu, settings, digest and digest.lower())


def _bind(model: PinnedModel, on_gpu: bool, settings: Settings, digest: str | None) -> Application:
    pool = Pool.plan(settings, on_gpu)
    stages = bind_stages(model.placed(on_gpu, settings.gpu), pool, 1, for_job=False)
    # The ingress is one replica, on the head node, so that its limits and metrics cover every request.
    ingress = serve.deployment(
        _Ingress,
        name="ingress",
        ray_actor_options={"num_cpus": 0, "resources": ON_THE_HEAD},
        max_ongoing_requests=4 * settings.serve.max_requests + 64,
        max_queued_requests=1024,
        graceful_shutdown_wait_loop_s=0.2,
        logging_config={"enable_access_log": False},
    )
    return ingress.bind(*stages, _app_of(model, pool, digest))


def _app_of(model: PinnedModel, pool: Pool, digest: str | None) -> Callable[[Extract], FastAPI]:
    thresholds: dict[str, Any] = {"threshold": model.threshold, "type_threshold": model.type_threshold}
    return partial(create_app, settings=pool.settings.serve, digest=digest, lanes=busy_calls(pool), **thresholds)


@contextmanager
def serving_http(
    model: PinnedModel, settings: Settings, host: str, port: int, digest: str | None, on_progress: OnProgress
) -> Iterator[None]:
    if _APPLICATION in serve.status().applications:
        raise KpceError(f"This cluster already serves an application named {_APPLICATION}. `serve shutdown` ends it.")
    on_gpu = GpuRequest.to_complete(settings).wait(on_progress)
    with (_on_a_cluster if can_grow() else _on_one_machine)(model, on_gpu, settings, host, port, digest):
        yield


@contextmanager
def _on_a_cluster(
    model: PinnedModel, on_gpu: bool, settings: Settings, host: str, port: int, digest: str | None
) -> Iterator[None]:
    with _serve([_APPLICATION], "HeadOnly", {"host": host, "port": port}):
        if serve_address() != (host, port) or not serve.status().proxies:
            raise KpceError(f"Ray Serve already runs on this cluster, and does not listen on {host} port {port}.")
        target = RunTarget(_bind(model, on_gpu, settings, digest), _APPLICATION)
        serve.run_many([target], wait_for_applications_running=False)
        _wait_for_replicas([_APPLICATION])
        yield


@contextmanager
def _on_one_machine(
    model: PinnedModel, on_gpu: bool, settings: Settings, host: str, port: int, digest: str | None
) -> Iterator[None]:
    """This process is the ingress. Serve's proxy and a replica of the ingress would cost more than the models do.

    So would a call to a classifier of its own, unless that keeps a GPU's replica free of the work on text.
    """
    pool = Pool.plan(settings, on_gpu)
    first = 1 if on_gpu else min(pool.first, _FIRST_ON_ONE_MACHINE)
    stages = bind_stages(model.placed(on_gpu, settings.gpu), pool, first, for_job=False, is_joined=not on_gpu)
    with _running(stages, names := _ON_ONE_MACHINE[-len(stages) :], _RETRIES) as handles:
        _wait_for_replicas(names)
        with listening(_app_of(model, pool, digest)(handles.extract), host, port):
            yield


def _wait_for_replicas(names: list[str]) -> None:
    """Wait for one replica of each deployment. Serve would wait for all, which a busy cluster may never fit."""
    while not all(
        (found := _deployments([name])) and all("RUNNING" in it.replica_states for it in found) for name in names
    ):
        time.sleep(0.2)


@contextmanager
def serving_a_job(model: PinnedModel, pool: Pool, out: str) -> Iterator[tuple[Handles, Callable[[], object]]]:
    """Run a job's deployments during a block. Yield their handles, and a check that raises if a replica cannot start.

    This does not wait for replicas, since an idle deployment scales to zero and only a request brings it back.
    """
    stages, names = bind_stages(model, pool, pool.first, for_job=True), _job_names(out)
    with _running(stages, names, pool.settings.recovery.retries) as handles:
        yield handles, partial(_deployments, names)


@contextmanager
def _running(stages: list[Application], names: list[str], retries: int) -> Iterator[Handles]:
    """Run the classifier and the extractor as an application each, which only their handles can reach."""
    with _serve(names, "Disabled", None):
        targets = [RunTarget(stage, name, route_prefix=None) for stage, name in zip(stages, names, strict=True)]
        yield Handles(serve.run_many(targets, wait_for_applications_running=False), retries)


def remove_leftovers(out: str) -> None:
    """Remove the applications of a killed driver that wrote to the same output. They may be holding every GPU."""
    for name in serve.status().applications.keys() & _job_names(out):
        serve.delete(name)


def _job_names(out: str) -> list[str]:
    return [f"kpce-{fingerprint(out)[:8]}-{stage}" for stage in ("classifier", "extractor")]


def _deployments(names: list[str]) -> list[Any]:
    """The status of each deployment of the named applications. Raise an error if one has failed."""
    applications = serve.status().applications
    deployments = [each for name in names for each in applications[name].deployments.values()]
    if failed := next((each for each in deployments if each.status == "DEPLOY_FAILED"), None):
        raise KpceError(f"A replica cannot start: {failed.message.strip().splitlines()[-1]}")
    return deployments


@contextmanager
def _serve(names: list[str], proxies: str, http_options: dict[str, Any] | None) -> Iterator[None]:
    """Start or join Serve for a block. Then remove these applications, and stop Serve unless others use it."""
    ours = not serve.status().proxies
    try:
        with postponed():
            serve.start(proxies, http_options, logging_config={"enable_access_log": False})
        yield
    finally:
        if ours and serve.status().applications.keys() <= set(names):
            serve.shutdown()
        else:
            for name in names:
                serve.delete(name)
