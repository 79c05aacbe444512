"""The class vectors that training starts from: the classes' names, and any head that knows them already."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor
from torch.nn import functional

from kpce_ray.concept_head.classes import ClassIndex
from kpce_ray.concept_head.files import read_class_vectors
from kpce_ray.extraction.card import ENCODER
from kpce_ray.nn.batching import token_batches
from kpce_ray.nn.encoder_names import PRETRAINING_MANIFEST
from kpce_ray.nn.encoders import Encoder, load_encoder
from kpce_ray.nn.loop import Fitter
from kpce_ray.nn.masked_language_model import CONCEPT_WEIGHTS
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.storage.files import read_json
from kpce_ray.training.plan import TrainingPlan
from kpce_ray.training.types.plan import TypePlan

_NAME_TOKENS = 30
_BATCH_TOKENS = 2048
_PARENT_WEIGHT = 0.3


def starting_point(plan: TrainingPlan, types: TypePlan, fitter: Fitter) -> tuple[Tensor, dict[str, Tensor]]:
    """Return each class's first vector, and any of the extractor's weights that come from a pre-trained head."""
    start, classes = plan.start, types.classes
    encoder = Encoder(str(start / ENCODER)) if isinstance(start, Path) else start
    own = _embedded(encoder, plan.framer.tokenizer, types.texts, fitter)
    vectors = own.clone()
    for place, it in enumerate(classes):
        if it.parents:
            vectors[place] = functional.normalize(own[place] + _PARENT_WEIGHT * own[it.parents].mean(0), dim=0)
    if plan.card.summary == "mention":
        vectors = torch.cat([vectors, torch.zeros_like(vectors)], 1)
    if isinstance(start, Path):
        earlier = ClassIndex.read(start)
        for it, vector in zip(earlier, read_class_vectors(start) if earlier else (), strict=True):
            if it.id in classes.places:
                vectors[classes.places[it.id]] = torch.from_numpy(vector)
        return vectors, {}
    if plan.card.summary != "mention":
        return vectors, {}
    head, concepts = load_file(Path(start.name) / CONCEPT_WEIGHTS), read_json(Path(start.name) / PRETRAINING_MANIFEST)
    for concept, row in zip(concepts["concepts"], head["output.weight"], strict=True):
        for place in classes.of([concept["id"]]) or classes.of([concept["label"]]):
            vectors[place, len(row) :] = row
    return vectors, {f"summariser.{name}": head[name] for name in ("hidden.weight", "hidden.bias")}


@torch.no_grad()
def _embedded(encoder: Encoder, tokenizer: PlainTokenizer, texts: Sequence[str], fitter: Fitter) -> Tensor:
    """The mean of each text's token vectors, scaled to length 1."""
    network, device = load_encoder(encoder).to(fitter.device).eval(), fitter.device
    rows = [np.array([*tokenizer.prefix, *tokenizer.ids(it[:300])[:_NAME_TOKENS], *tokenizer.suffix]) for it in texts]
    vectors, done = torch.zeros(len(rows), network.config.hidden_size), 0
    for indices, _ in token_batches([*map(len, rows)], _BATCH_TOKENS, multiple=1):
        ids = torch.from_numpy(np.stack([rows[index] for index in indices])).to(device)
        vectors[indices] = functional.normalize(network(input_ids=ids).last_hidden_state.mean(1), dim=1).cpu()
        fitter.on_progress("Reading the classes' names", done := done + len(indices), len(rows))
    return vectors
