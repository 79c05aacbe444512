"""An encoder's feed-forward layers lose the units that others can stand in for."""

import json
import shutil
from copy import deepcopy

import numpy as np
import pytest
import torch

import kpce_ray
from kpce_ray import KpceError
from kpce_ray.config import load_settings
from kpce_ray.extraction.card import read_card
from kpce_ray.extraction.networks import read_extractor
from kpce_ray.extraction.windows import Row
from kpce_ray.labelling.seed_corpus import seed_rows
from kpce_ray.training import tuning
from kpce_ray.training.narrowing import narrow
from kpce_ray.training.tuning import Narrowing, finish_model


def inner_units(folder):
    return json.loads((folder / "encoder/config.json").read_text())["intermediate_size"]


def test_a_unit_that_repeats_another_is_dropped_and_the_other_takes_over(model):
    network, generator = read_extractor(model, read_card(model)).eval(), np.random.default_rng(0)
    whole = network.encoder.config.intermediate_size
    for layer in network.encoder.encoder.layer:
        for values in layer.intermediate.dense.parameters():
            values.data[whole // 4 :] = torch.cat([values.data[: whole // 4]] * 3)
    rows = [Row(generator.integers(1000, 9000, 64), np.zeros(64, np.int64), 0, 64) for _ in range(25)]
    before, unseen = deepcopy(network), [torch.from_numpy(it[None]) for it in rows.pop()[:2]]
    assert narrow(network, 0.5, rows)
    assert network.encoder.encoder.layer[0].output.dense.in_features == whole // 2
    for layer in (halved := deepcopy(before)).encoder.encoder.layer:  # The same loss of units, with no new fit.
        layer.output.dense.weight.data[:, whole // 2 :] = 0
    right, fitted, unfitted = (it.encode(*unseen).last_hidden_state for it in (before, network, halved))
    assert 4 * (fitted - right).norm() < (unfitted - right).norm()
    assert not narrow(network, 1, rows)


@pytest.mark.parametrize(
    ("share", "count", "is_required", "units"),
    [(0.9, 400, False, 1376), (0.02, 400, False, 1536), (0.9, 20, False, 1536), (0.5, 20, True, 768)],
    ids=["harmless", "harmful", "too little text", "asked for"],
)
def test_a_model_is_narrowed_only_if_that_is_harmless_or_asked_for(
    model, tmp_path, monkeypatch, share, count, is_required, units
):
    monkeypatch.setattr(tuning, "TOKENS", 5000)
    folder = shutil.copytree(model, tmp_path / "model")
    narrowing = Narrowing(share, seed_rows(["en"])[::7][:count], is_required)
    finish_model(folder, seed_rows(["en"], held_out=True)[:50], None, {}, narrowing=narrowing)
    assert inner_units(folder) == units
    assert read_card(folder).training["validation"].get("inner_share") == (share if units < 1536 else None)
    assert "coastal city" in [it.concept for it in kpce_ray.load(folder).extract("Porto is a coastal city.").candidates]


@pytest.mark.parametrize("section", ["extractor", "distill"])
def test_some_units_must_stay(section):
    with pytest.raises(KpceError, match=f"{section}.inner_share"):
        load_settings(None, [f"{section}.inner_share=0"])
