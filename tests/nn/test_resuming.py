"""An interrupted fit goes on with the losses and weights of an undisturbed one, on every engine."""

import math

import pytest
import torch
from helpers import Crash, crash, join_workers, once
from servers import free_ports
from torch import nn

from kpce_ray import KpceError
from kpce_ray.config import Schedule, TrainSettings
from kpce_ray.nn.checkpoints import Checkpoints, Stage
from kpce_ray.nn.loop import Fitter
from kpce_ray.storage.files import list_files

STAGE = Stage("fitting", "Fitting")
SCHEDULE = Schedule(epochs=2, min_steps=0, batch_size=4, learning_rate=0.01)
ENGINES = [{"engine": "torch"}, *({"engine": "deepspeed", "zero_stage": stage} for stage in range(4))]
ENGINES += [{"engine": "deepspeed", "zero_stage": 2, "precision": "bf16"}]


class Regression:
    def network(self):
        network = nn.Sequential(nn.Embedding(64, 8), nn.Linear(8, 16), nn.Dropout(0.5), nn.Linear(16, 1))
        network[0].requires_grad_(False)
        return network

    def parameter_groups(self, network):
        return [{"params": list(network[1].parameters())}, {"params": list(network[3].parameters()), "lr": 0.1}]

    def lengths(self, examples):
        return examples

    def loss(self, forward, batch, device):
        return (forward(torch.tensor(batch))[:, 0].float() - torch.tensor(batch) / 64).square().mean()


def check_resuming(folder, settings, examples):
    def fit(name, on_progress):
        fitter = Fitter(settings, torch.device("cpu"), on_progress, Checkpoints(folder / name, 0))
        return fitter.fit(STAGE, Regression(), examples, SCHEDULE)

    whole = fit("whole", lambda *_: None)
    try:
        fit("resumed", once("Fitting", 5, crash))
    except Crash:
        watch = once(None, 0, None)
    resumed, finished = fit("resumed", watch), fit("resumed", watch)
    assert [step for _, step, _ in watch.seen] == list(range(6, 13)), settings
    assert len(set(whole.losses)) == 12
    for fitted in (resumed, finished):
        assert (fitted.losses, set(fitted.steps)) == (whole.losses, {12}), settings
        assert all(map(torch.equal, fitted.network.parameters(), whole.network.parameters())), settings


def test_one_worker_resumes(store):
    check_resuming(store, TrainSettings(precision="fp32"), list(range(23)))
    assert sorted(list_files(store / "resumed")) == ["fitting/finished/weights.safetensors", "fitting/latest.json"]


def worker(rank, port, folder):
    join_workers(rank, port, folder)
    for number, engine in enumerate(ENGINES):
        settings = TrainSettings(**{"precision": "fp32"} | engine)
        check_resuming(folder / str(number), settings, list(range(23) if rank else range(30, 39)))


@pytest.mark.training
def test_two_workers_with_unequal_shares_resume_on_every_engine(tmp_path):
    torch.multiprocessing.spawn(worker, (*free_ports(1), tmp_path), nprocs=2)
    assert len(list(tmp_path.glob("*/resumed/fitting/finished"))) == len(ENGINES)


def test_a_loss_that_overflows_stops_at_once_and_keeps_earlier_checkpoints(tmp_path):
    class Overflowing(Regression):
        def loss(self, forward, batch, device):
            return super().loss(forward, batch, device) * (math.inf if len(watch.seen) == 3 else 1)

    watch = once(None, 0, None)
    fitter = Fitter(TrainSettings(precision="fp32"), torch.device("cpu"), watch, Checkpoints(tmp_path, 0))
    with pytest.raises(KpceError, match="overflowed at step 4"):
        fitter.fit(STAGE, Overflowing(), list(range(23)), SCHEDULE)
    assert len(fitter.checkpoints.latest(STAGE).losses) == 3
