"""Every use of Ray's private code. These are why Ray is pinned to one minor version, and each has a test."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import ray

if TYPE_CHECKING:
    from ray.data import Dataset

ON_THE_HEAD = {"node:__internal_head__": 0.001}
"""The resources that a task claims to run on the cluster's head."""
_ABORT_SECONDS, _LINGER_SECONDS = 20, 0.003


@contextmanager
def starting_ray() -> Iterator[None]:
    """Start Ray with no API server, and without its taking over SIGTERM.

    Even with the dashboard and usage statistics off, that server asks cloud metadata addresses where it runs. Ray has
    two handlers of SIGTERM. The one in C++ also makes the signal fatal again when Ray shuts down.
    """
    with (
        patch("ray._private.node.Node.start_api_server"),
        patch("ray._private.utils.set_sigterm_handler"),
        patch("ray._private.ray_constants.RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
    ):
        yield


def free_resources() -> dict[str, dict[str, float]]:
    """The resources that are not claimed, by node id."""
    from ray._private.state import available_resources_per_node

    return available_resources_per_node()


class Execution:
    """A running dataset that another thread can stop. Ray's own iterators block until their next block comes.

    `iter_batches` would also send the statistics of every block so far to an actor, every few seconds.

    A worker gets its next task as soon as it has finished one. Ray Data would wait a tenth of a second for all tasks,
    and as long again for the thread that fetches their metadata.
    """

    def __init__(self, dataset: "Dataset") -> None:
        from ray.data._internal.execution import metadata_fetcher, streaming_executor_state

        vars(streaming_executor_state)["ray"] = SimpleNamespace(**vars(ray) | {"wait": _wait_for_one_more})
        with patch.object(metadata_fetcher, "_PREFETCH_ON_THREAD", False):
            self._executor = dataset._create_executor()
        self._bundles = dataset._build_bundle_iterator(self._executor)

    def blocks(self) -> Iterator[Any]:
        for bundle in self._bundles:
            blocks: list[Any] = list(bundle.block_refs)
            yield from ray.get(blocks)

    def stop(self) -> None:
        self._executor.shutdown(force=False)


def _wait_for_one_more(tasks: list[Any], num_returns: int, fetch_local: bool, timeout: float) -> Any:
    """Like `ray.wait`, but any new output ends the wait. An old one may be held back because the next step is full."""
    wait = partial(ray.wait, tasks, fetch_local=fetch_local)
    ready, _ = wait(num_returns=num_returns, timeout=0)
    wait(num_returns=min(len(ready) + 1, num_returns), timeout=timeout)
    return wait(num_returns=num_returns, timeout=_LINGER_SECONDS)  # A task ends just after its last output.


def fit_torch(*arguments: Any, **options: Any) -> None:
    """Run `TorchTrainer(...).fit()`. If it is interrupted, end the workers and raise the interruption again.

    Ray Train would take over Ctrl-C for the rest of the process, and answer it by exiting with status 0.
    """
    from ray.train.torch import TorchTrainer

    controllers: list[Any] = []
    try:
        with patch.object(TorchTrainer, "_register_sigint_handler", lambda _, it: controllers.append(it)):
            TorchTrainer(*arguments, **options).fit()
    except KeyboardInterrupt:
        with suppress(ray.exceptions.RayError):  # The controller answers by exiting.
            ray.get([controller.abort.remote() for controller in controllers], timeout=_ABORT_SECONDS)
        raise


def listen_on_the_nodes_address() -> None:
    """Bind a Serve replica's gRPC port to its node's address, not every interface. Call this from its constructor."""
    from ray._common.network_utils import build_address
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    address = build_address(ray.util.get_node_ip_address(), 0)
    vars(replica)["add_port_to_grpc_server"] = lambda server, _: add_port_to_grpc_server(server, address)


def serve_address() -> tuple[str, int]:
    """The host and port that Serve listens on, which are those that it was first started with."""
    from ray.serve.context import _get_global_client

    client: Any = _get_global_client()
    return client.http_config.host, client.http_config.port
