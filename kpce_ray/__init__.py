"""Completes a knowledge graph with the concepts that its entities' abstracts state. docs/python.md is the reference."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from kpce_ray.errors import KpceError
from kpce_ray.records import Concept, Entity, Prediction, Result, Type

if TYPE_CHECKING:
    from kpce_ray.api.completion import complete, estimate, serve
    from kpce_ray.api.edges import Linked
    from kpce_ray.api.evaluation import evaluate
    from kpce_ray.api.finetuning import build_figer_finer, build_probing, build_wiki_ckt, finetune, predict
    from kpce_ray.api.graph import calibrate, export, link, rethreshold, review, review_page
    from kpce_ray.api.importing import import_dumps
    from kpce_ray.api.labelling import label
    from kpce_ray.api.loading import extract, load
    from kpce_ray.api.pretraining import build_corpus, build_taxonomy, load_concepts, pretrain, pretrain_sample
    from kpce_ray.api.training import RunResult, TrainedModel, demo, distill, run, train
    from kpce_ray.completion.model import Completed, Completer, Model
    from kpce_ray.config import Settings
    from kpce_ray.outputs.finished import FinishedOutput

# ONNX Runtime reads this when it is imported. Otherwise it stores an id for the device, and reports on its use.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Each name's module is imported on first use, so that importing the package takes no time.
_NAMES = {
    "api.completion": "complete estimate serve",
    "api.labelling": "label",
    "api.loading": "extract load",
    "api.edges": "Linked",
    "api.evaluation": "evaluate",
    "api.finetuning": "build_figer_finer build_probing build_wiki_ckt finetune predict",
    "api.graph": "calibrate export link rethreshold review review_page",
    "api.importing": "import_dumps",
    "api.pretraining": "build_corpus build_taxonomy load_concepts pretrain pretrain_sample",
    "api.training": "RunResult TrainedModel demo distill run train",
    "completion.model": "Completed Completer Model",
    "config": "Settings",
    "outputs.finished": "FinishedOutput",
}
_MODULES = {name: module for module, names in _NAMES.items() for name in names.split()}

__all__ = ["Concept", "Entity", "KpceError", "Prediction", "Result", "Type"]
__all__ += _MODULES


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
