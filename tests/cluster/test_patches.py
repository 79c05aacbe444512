"""Each test fails if Ray changes the private code that one of our patches relies on."""

import inspect
import signal
import time
from threading import Timer
from unittest.mock import patch

import psutil
import pytest
import ray
from servers import wait_for

from kpce_ray.cluster import patches
from kpce_ray.cluster.datasets import apply, from_values, unpack

pytestmark = pytest.mark.usefixtures("shared_ray")


def test_ray_starts_with_no_api_server_and_leaves_sigterm_alone():
    from ray._private import node, worker

    assert "self.start_api_server(" in inspect.getsource(node.Node.start_head_processes)
    assert "ray._private.utils.set_sigterm_handler(" in inspect.getsource(worker.init)
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    assert not any("dashboard.py" in " ".join(it.cmdline()) for it in psutil.Process().children())


def test_the_head_has_the_resource_that_we_claim():
    assert patches.ON_THE_HEAD.keys() <= ray.cluster_resources().keys()


def test_free_resources_follow_a_claim():
    def free():
        return patches.free_resources()[ray.get_runtime_context().get_node_id()].get("CPU", 0)

    total = ray.cluster_resources()["CPU"]
    holder = ray.remote(num_cpus=0.25)(type("Holder", (), {})).remote()
    assert wait_for(lambda: free() == total - 0.25, 60)
    ray.kill(holder)


def test_an_execution_yields_its_blocks_and_another_thread_can_stop_it():
    execution = patches.Execution(apply(from_values([0, 3600]), lambda seconds: time.sleep(seconds) or seconds))
    blocks = execution.blocks()
    assert unpack(next(blocks)) == [0]
    Timer(0.5, execution.stop).start()
    assert list(blocks) == []


def test_an_execution_waits_for_any_new_output_and_reads_its_metadata_at_once():
    from ray.data._internal.execution import metadata_fetcher, streaming_executor_state

    execution = patches.Execution(apply(from_values([0]), abs))
    assert isinstance(execution._executor._metadata_fetcher, metadata_fetcher.InlineMetadataFetcher)
    assert [*map(unpack, execution.blocks())] == [[0]]
    assert "ready, _ = ray.wait(" in inspect.getsource(streaming_executor_state.process_completed_tasks)

    sleep = ray.remote(num_cpus=0)(lambda seconds: time.sleep(seconds))
    held_back, soon, never = ray.put(0), sleep.remote(1), sleep.remote(3600)
    found = streaming_executor_state.ray.wait([held_back, soon, never], num_returns=3, fetch_local=False, timeout=120)
    ray.cancel(never, force=True)
    assert found == ([held_back, soon], [never])


def test_ray_train_hands_its_controller_to_the_method_that_we_replace():
    from ray.train.torch import TorchTrainer
    from ray.train.v2._internal.execution.controller import TrainController

    assert "self._register_sigint_handler(controller)" in inspect.getsource(inspect.getmodule(TorchTrainer.fit))
    assert "controller.abort.remote()" in inspect.getsource(TorchTrainer._register_sigint_handler)
    assert callable(TrainController.abort)


def test_a_replica_opens_its_port_through_the_function_that_we_replace():
    import grpc
    from ray.serve._private import replica

    assert "add_port_to_grpc_server(" in inspect.getsource(replica)
    with patch.object(replica, "add_port_to_grpc_server"):
        patches.listen_on_the_nodes_address()
        port = replica.add_port_to_grpc_server(server := grpc.server(None), "not an address")
    assert (port > 0, server.stop(0) is not None) == (True, True)


def test_serve_tells_the_address_that_it_started_with():
    from ray import serve

    serve.start("Disabled", {"host": "127.0.0.1", "port": 7999})
    try:
        assert patches.serve_address() == ("127.0.0.1", 7999)
    finally:
        serve.shutdown()
