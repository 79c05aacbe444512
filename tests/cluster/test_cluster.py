"""The cluster's files, and the jobs on a real head."""

import hashlib
import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx2 as httpx
import pytest
import ray
import yaml
from helpers import ROOT, SAMPLE, edges
from ray.autoscaler._private.util import prepare_config, validate_config
from servers import free_ports, wait_for
from typer.testing import CliRunner

from kpce_ray import KpceError
from kpce_ray.cli.app import app
from kpce_ray.cluster.nodes import COMPLETION_NODES, STEADY_NODES, TRAINING_NODES
from kpce_ray.cluster.serving import application
from kpce_ray.storage.files import copy, copy_tree


def test_the_cluster_file_is_valid_pinned_and_private():
    config = prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))
    validate_config(config)
    commands = " ".join(command for key in config if key.endswith("_commands") for command in config[key])
    assert (config["auth_mode"], "--dashboard-host=127.0.0.1" in commands) == ("token", True)
    assert "0.0.0.0" not in commands
    installs = [command for command in config["head_setup_commands"] if "pip install" in command]
    assert installs
    assert all("==" in command or "--constraint" in command for command in installs)
    assert f"ray=={ray.__version__}" in (ROOT / "constraints.txt").read_text().split()
    assert all((ROOT / source).exists() for source in config["file_mounts"].values())

    nodes = config["available_node_types"]
    assert [name for name, node in nodes.items() if "InstanceMarketOptions" in node["node_config"]] == ["complete"]
    assert nodes["complete"]["labels"].items() <= STEADY_NODES.avoided.items()
    for name, others in {"complete": TRAINING_NODES, "train": COMPLETION_NODES}.items():
        assert {key: f"!{value}" for key, value in nodes[name]["labels"].items()} == others.selector
        assert nodes[name]["min_workers"] == 0 < nodes[name]["max_workers"]


@pytest.mark.parametrize("name", ["train", "complete", "pretrain"])
def test_a_script_takes_its_commands_arguments(name):
    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    assert f"kpce {name}" in subprocess.check_output(
        [ROOT / f"jobs/{name}.py", "--help"], env=os.environ | path, text=True
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({}, "args are model"), ({"model": "m", "token_sha256": "secret"}, "not the token itself")],
)
def test_bad_deploy_arguments_are_named(arguments, message):
    with pytest.raises(KpceError, match=message):
        application(arguments)


def test_pretraining_is_submitted_with_no_arguments(head):
    log = head.run("ray", "job", "submit", "jobs/pretrain.py")
    folder = Path(re.search(r"Encoder +(\S+)", log)[1])
    card = json.loads((folder / "pretraining.json").read_text())
    assert (card["settings"]["train"]["engine"], card["base"]["new_mlm_head"]) == ("deepspeed", True)
    assert card["losses"]["last"] < card["losses"]["first"]
    found = CliRunner().invoke(app, ["concepts", "--encoder", str(folder), "--top", "9", "The Oder flows.", "Oder"])
    assert [sorted(concept) for concept in json.loads(found.stdout)] == [["id", "label", "score"]] * 7


def test_a_deployed_endpoint_and_a_submitted_job_share_a_cluster(head, s3, bucket, demo, model, tmp_path, request):
    copy_tree(model, bucket / "model")
    copy(SAMPLE, bucket / SAMPLE.name)
    config, [port] = yaml.safe_load((ROOT / "configs/serve.yaml").read_text()), free_ports(1)
    config["http_options"]["port"] = port
    config["applications"][0]["args"] |= {"model": f"{bucket}/model", "token_sha256": hashlib.sha256(b"t").hexdigest()}
    (tmp_path / "serve.yaml").write_text(yaml.safe_dump(config))
    head.run("serve", "deploy", tmp_path / "serve.yaml")
    request.addfinalizer(lambda: head.run("serve", "shutdown", "--yes"))

    def concepts(token="t"):
        with suppress(httpx.TransportError), httpx.Client(trust_env=False, timeout=60) as client:
            body, headers = {"entities": [{"abstract": "Porto is a city."}]}, {"Authorization": f"Bearer {token}"}
            return client.post(f"http://127.0.0.1:{port}/v1/concepts", json=body, headers=headers).status_code

    wait_for(lambda: concepts() == 200)
    arguments = f"{bucket}/{SAMPLE.name} --model {bucket}/model --out {bucket}/out --config configs/cluster.yaml"
    arguments += " --set complete.device=cpu"
    log = head.run("ray", "job", "submit", "--working-dir", ".", "--", "jobs/complete.py", *arguments.split())
    assert "are new to the graph" in log
    assert edges(bucket / "out") == edges(demo[0])
    assert (concepts(), concepts("wrong")) == (200, 401)
    assert s3.leaks(head.logs, bucket / "out") == []
