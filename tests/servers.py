"""Real servers on loopback, for the tests and the benchmarks."""

import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import psutil

from kpce_ray.errors import StorageError
from kpce_ray.storage.files import list_files, locate
from kpce_ray.storage.s3_client import Access

WEED = shutil.which("weed") or shutil.which("weed", path=Path(__file__).parents[1] / ".tools" / "bin")
INSTALL_WEED = (
    "SeaweedFS is missing: run `micromamba create -p ./.tools -c conda-forge seaweedfs`, or put `weed` on PATH"
)


def free_ports(count):
    """Ports below the range that the kernel hands out and Ray's workers take, so that they stay free."""
    found = []
    first = 5000 + 1500 * (os.environ.get("PYTEST_XDIST_WORKER") == "gw1") + os.getpid() % 20 * 50
    for port in range(first + free_ports.taken, 8000):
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
