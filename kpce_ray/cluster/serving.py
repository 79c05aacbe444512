"""Runs the deployments on Ray Serve: behind the HTTP ingress, or for the length of a completion job."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import regex
from fastapi import FastAPI
from ray import serve
from ray.serve import Application, RunTarget
from ray.serve._private.common import ReplicaState
from ray.serve.context import _get_global_client
from ray.serve.handle import DeploymentHandle

from kpce_ray.cluster.deployments import bind_stages, listen_on_the_nodes_address
from kpce_ray.cluster.handles import Handles
from kpce_ray.cluster.session import model_workers, use_gpus
from kpce_ray.config import ServeSettings, Settings, check_settings, flatten
from kpce_ray.endpoint.app import create_app
from kpce_ray.errors import KpceError
from kpce_ray.storage.files import fingerprint, locate
from kpce_ray.tasks.loading import PinnedModel

_APPLICATION = "kpce"
_HEAD = {"node:__internal_head__": 0.001}
_RETRIES = 2  # Few, so that a request which kills its replica does not go on to kill them all.


@serve.ingress()
class _Ingress:
    def __init__(
        self, classifier: DeploymentHandle, extractor: DeploymentHandle, settings: ServeSettings, digest: str | None
    ) -> None:
        listen_on_the_nodes_address()
        self._app = create_app(Handles(classifier, extractor, _RETRIES).extract, settings, digest)

    def __serve_build_asgi_app__(self) -> FastAPI:
        return self._app


def application(arguments: dict[str, Any]) -> Application:
    """What `serve deploy` builds from configs/serve.yaml."""
    digest = arguments.get("token_sha256")
    if "model" not in arguments or arguments.keys() - {"model", "settings", "token_sha256"}:
        raise KpceError("The application's args are model and, if wanted, settings and token_sha256.")
    if digest is not None and not regex.fullmatch("[0-9a-fA-F]{64}", str(digest)):
        raise KpceError("token_sha256 is the token's SHA-256 in 64 hexadecimal digits, not the token itself.")
    settings = check_settings(dict(flatten(arguments.get("settings") or {})))
    model, device = PinnedModel.pin(locate(arguments["model"]), settings.complete), settings.complete.device
    on_gpu = device == "gpu" or use_gpus(device, "complete.device")  # An autoscaler may have yet to start one.
    return _bind(replace(model, on_gpu=on_gpu), settings, digest and digest.lower())


def _bind(model: PinnedModel, settings: Settings, digest: str | None) -> Application:
    stages = bind_stages(model, settings.serve, 1, model_workers(model.settings, model.on_gpu)[1], for_job=False)
    # One replica, on the node that outlives the others, keeps the limits and the metrics whole.
    ingress = serve.deployment(
        _Ingress,
        name="ingress",
        ray_actor_options={"num_cpus": 0, "resources": _HEAD},
        max_ongoing_requests=4 * settings.serve.max_requests + 64,
        max_queued_requests=1024,
        graceful_shutdown_wait_loop_s=0.2,
        logging_config={"enable_access_log": False},
    )
    return ingress.bind(*stages, settings.serve, digest)


@contextmanager
def serving_http(model: PinnedModel, settings: Settings, host: str, port: int, digest: str | None) -> Iterator[None]:
    if _APPLICATION in serve.status().applications:
        raise KpceError(f"This cluster already serves an application named {_APPLICATION}. `serve shutdown` ends it.")
    model = replace(model, on_gpu=use_gpus(settings.complete.device, "complete.device"))
    with _serve([_APPLICATION], "HeadOnly", {"host": host, "port": port}):
        client: Any = _get_global_client()
        actual = client.http_config  # Serve keeps the options that it first started with.
        if (actual.host, actual.port) != (host, port) or not serve.status().proxies:
            raise KpceError(f"Ray Serve already runs on this cluster, and does not listen on {host} port {port}.")
        _run([RunTarget(_bind(model, settings, digest), _APPLICATION)])
        yield


@contextmanager
def serving_a_job(model: PinnedModel, settings: Settings, out: str, present: int, most: int) -> Iterator[Handles]:
    """The applications are named after the output, so a rerun replaces any that a killed driver left."""
    stages = bind_stages(model, settings.serve, present, most, for_job=True)
    names = [f"kpce-{fingerprint(out)[:8]}-{stage}" for stage in ("classifier", "extractor")]
    with _serve(names, "Disabled", None):
        for name in serve.status().applications.keys() & names:
            serve.delete(name)
        targets = [RunTarget(stage, name, route_prefix=None) for stage, name in zip(stages, names, strict=True)]
        classifier, extractor = _run(targets)
        yield Handles(classifier, extractor, settings.recovery.retries)


def _run(targets: list[RunTarget]) -> list[DeploymentHandle]:
    """Return once every deployment has a replica. Serve would wait for all, which a busy cluster may never fit."""
    handles = serve.run_many(targets, wait_for_applications_running=False)
    while True:
        applications = serve.status().applications
        deployments = [each for target in targets for each in applications[target.name].deployments.values()]
        if failed := next((each for each in deployments if each.status == "DEPLOY_FAILED"), None):
            raise KpceError(f"A replica cannot start: {failed.message.strip().splitlines()[-1]}")
        if deployments and all(each.replica_states.get(ReplicaState.RUNNING) for each in deployments):
            return handles
        time.sleep(0.2)


@contextmanager
def _serve(names: list[str], proxies: str, http_options: dict[str, Any] | None) -> Iterator[None]:
    """Join Serve or start it. Afterwards, remove these applications, and Serve too unless it is someone else's."""
    ours = not serve.status().proxies
    serve.start(proxies, http_options, logging_config={"enable_access_log": False})
    try:
        yield
    finally:
        if ours and serve.status().applications.keys() <= set(names):
            serve.shutdown()
        else:
            for name in names:
                serve.delete(name)
