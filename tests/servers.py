"""Real servers on loopback, for the tests and the benchmarks."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread
from unittest.mock import patch

import httpx2 as httpx
import psutil
from huggingface_hub.constants import HF_HOME

from kpce_ray.errors import StorageError
from kpce_ray.storage.files import list_files, locate
from kpce_ray.storage.s3_client import Access

ROOT = Path(__file__).parents[1]
WEED = shutil.which("weed") or shutil.which("weed", path=ROOT / ".tools" / "bin")
INSTALL_WEED = (
    "SeaweedFS is missing: run `micromamba create -p ./.tools -c conda-forge seaweedfs`, or put `weed` on PATH"
)


def free_ports(count):
    """Ports below the range that the kernel hands out and Ray's workers take, so that they stay free."""
    found = []
    first = 5000 + 1000 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) + os.getpid() % 10 * 50
    for port in range(first + free_ports.taken, 9999):
        free_ports.taken += 1
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            found.append(port)
        if len(found) == count:
            return found
    raise OSError("No ports are free.")


free_ports.taken = 0


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"Gave up after {seconds} seconds."
        time.sleep(0.05)
    return found


def descendants(pid, title=""):
    """The live processes below one of ours whose command line holds `title`."""
    found = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if title in " ".join(process.cmdline()):
                found.append(process)
    return found


def kill_family(pid):
    with suppress(psutil.NoSuchProcess):
        for process in [psutil.Process(pid), *descendants(pid)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()


class S3Server:
    """SeaweedFS. It can be stopped and started again on the same data."""

    def __init__(self, folder):
        self.folder, self.ports = folder, free_ports(8)
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.ports[0]}",
            "AWS_ACCESS_KEY_ID": f"id{uuid.uuid4().hex}",
            "AWS_SECRET_ACCESS_KEY": f"secret{uuid.uuid4().hex}",
            "AWS_DEFAULT_REGION": "us-east-1",
        }

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        assert WEED, INSTALL_WEED
        parts = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
        options = "-ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.peers=none -s3 -s3.port.iceberg=0"
        options += " -master.volumeSizeLimitMB=256 -volume.max=100 -volume.preStopSeconds=0"
        ports = [f"-{part}={port}" for part, port in zip(parts, self.ports, strict=True)]
        with (self.folder / "weed.log").open("a") as log:
            command = [WEED, "server", f"-dir={self.folder}", *options.split(), *ports]
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=os.environ | self.environment, stdout=log, stderr=log
            )
        wait_for(self._has_bucket, 60)

    def stop(self):
        self.process.kill()
        self.process.wait()

    @contextmanager
    def exported(self, **changes):
        """This server's settings, and no other's, in the environment. Ray's workers never have them."""
        kept = {key: value for key, value in os.environ.items() if not key.startswith("AWS_")}
        isolated = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.devnull}
        isolated["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull
        with patch.dict(os.environ, kept | isolated | self.environment | changes, clear=True):
            yield

    def new_folder(self):
        with self.exported():
            return locate(f"s3://kpce/{uuid.uuid4().hex[:8]}")

    def leaks(self, *folders):
        """The files that hold the secret key, in these folders or among the logs of this process's Ray."""
        import ray

        logs = [Path(ray._private.worker.global_worker.node.get_logs_dir_path())] if ray.is_initialized() else []
        secret = self.environment["AWS_SECRET_ACCESS_KEY"].encode()
        files = [folder / name for folder in (*folders, *logs) for name in list_files(folder)]
        return [str(file) for file in files if secret in file.read_bytes()]

    def _has_bucket(self):
        assert self.process.poll() is None, (self.folder / "weed.log").read_text()[-2000:]
        with self.exported(), suppress(StorageError):
            client = Access.of_this_process().client(patient=False)
            client.put_object(Bucket="kpce", Key=".ready", Body=b"ready")  # This server makes the bucket itself.
            return True


# `ray start --address` refuses to add a node to a cluster on loopback.
NODE = """
import json, signal, sys
from ray._private.node import Node
from ray._private.parameter import RayParams

ports = {"min_worker_port": 0, "max_worker_port": 0, "dashboard_agent_listen_port": 0}
node = Node(RayParams(object_store_memory=2**28, **ports, **json.loads(sys.argv[1])), head=False)
print("Joined", flush=True)
signal.pause()
"""


class RayCluster:
    """`ray start --head` with token authentication, and nodes that can join it and be lost."""

    def __init__(self, head_cpus=2):
        self.home = Path(tempfile.mkdtemp(dir="/tmp"))  # Socket paths must be short.
        self.ports, self.head_cpus, self.nodes = free_ports(4), head_cpus, []
        self.address, self.url = f"127.0.0.1:{self.ports[0]}", f"http://127.0.0.1:{self.ports[1]}"
        self.logs, self.scratch = self.home / "session_latest" / "logs", self.home / "tmp"
        self.environment = {key: value for key, value in os.environ.items() if key != "RAY_ADDRESS"} | {
            "HOME": str(self.home),
            "HF_HOME": HF_HOME,
            "TMPDIR": str(self.scratch),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": "the-heads-token",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "GLOO_SOCKET_IFNAME": "lo",
            # So that a lost node is noticed within seconds.
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "500",
        }

    def __enter__(self):
        self.scratch.mkdir()
        (self.home / "jobs").symlink_to(ROOT / "jobs")  # As in the checkout, which its jobs then leave clean.
        (self.home / "ray_bootstrap_config.yaml").write_text("{}")  # Or the head asks cloud metadata addresses.
        names = "port", "dashboard-port", "ray-client-server-port", "dashboard-agent-listen-port"
        options = [f"--{name}={port}" for name, port in zip(names, self.ports, strict=True)]
        options += [f"--num-cpus={self.head_cpus}", f"--temp-dir={self.home}", f"--object-store-memory={2**28}"]
        command = ["ray", "start", "--head", "--block", "--disable-usage-stats", *options]
        self.process = subprocess.Popen(command, env=self.environment, cwd=self.home, stdout=subprocess.DEVNULL)
        try:
            wait_for(self._refuses_strangers)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.remove_nodes()
        kill_family(self.process.pid)
        shutil.rmtree(self.home, ignore_errors=True)

    def add_node(self, cpus=1, gpus=1, **labels):
        """Ray needs no GPU to schedule as if there were one."""
        options = {"gcs_address": self.address, "num_cpus": cpus, "num_gpus": gpus, "labels": labels}
        options["runtime_env_dir_name"] = uuid.uuid4().hex  # Or one node removes the working directory of another.
        command = [sys.executable, "-c", NODE, json.dumps(options)]
        self.nodes.append(node := subprocess.Popen(command, env=self.environment, stdout=subprocess.PIPE, text=True))
        with node.stdout:
            assert "Joined\n" in node.stdout
        return node

    def remove_nodes(self, *nodes):
        """Without warning. By default, all of them."""
        for node in nodes or [*self.nodes]:
            kill_family(node.pid)
            node.wait()
            self.nodes.remove(node)

    def start(self, *command):
        """A client's command or a driver, whose output is gathered as it comes."""
        addresses = {"RAY_API_SERVER_ADDRESS": self.url, "RAY_DASHBOARD_ADDRESS": self.url}
        addresses = {"RAY_ADDRESS": self.address} if command[0] == "kpce" else addresses
        return Command(command, self.environment | addresses)

    def run(self, *command):
        return self.start(*command).finish()

    def _refuses_strangers(self):
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/api/jobs/", trust_env=False).status_code == 401


class Command(subprocess.Popen):
    """`log` is what it has printed so far."""

    def __init__(self, command, environment):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        super().__init__([*map(str, command)], env=environment, cwd=ROOT, **pipes)
        self.log, self._reader = "", Thread(target=self._read, daemon=True)
        self._reader.start()

    def until(self, condition, seconds=300):
        """Wait for some text in the log, or for a function to hold, while the command still runs."""
        holds = condition if callable(condition) else lambda: condition in self.log
        try:
            wait_for(lambda: holds() or self.poll() is not None, seconds)
            assert self.poll() is None
        except AssertionError as error:
            kill_family(self.pid)
            raise AssertionError(self.log) from error

    def finish(self, status=0, seconds=600):
        try:
            self.wait(seconds)
        except subprocess.TimeoutExpired:
            kill_family(self.pid)
        self._reader.join(10)
        assert self.returncode == status, self.log
        return self.log

    def _read(self):
        with self.stdout:
            for line in self.stdout:
                self.log += line
