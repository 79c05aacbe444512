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
from kpce_ray.storage.files import read_json
from kpce_ray.training.examples import SpanExample
from kpce_ray.training.plan import TrainingPlan
from kpce_ray.training.types.plan import TypePlan

_NAME_CHARS, _NAME_TOKENS = 300, 30
_BATCH_TOKENS = 2048
_PARENT_WEIGHT = 0.3


class InitialEmbeddings:
    """What the encoder makes of the classes and the entities before it is trained. `names` has a row for each class."""

    def __init__(self, plan: TrainingPlan, types: TypePlan, fitter: Fitter) -> None:
        self._plan, self._classes, self._fitter, start = plan, types.classes, fitter, plan.start
        self._encoder = load_encoder(Encoder(str(start / ENCODER)) if isinstance(start, Path) else start)
        rows = [plan.framer.tokenizer.ids(text[:_NAME_CHARS])[:_NAME_TOKENS] for text in types.texts]
        own = self._embedded(rows, "Reading the classes' names")
        self.names = own.clone()
        for place, it in enumerate(types.classes):
            if it.parents:
                self.names[place] = functional.normalize(own[place] + _PARENT_WEIGHT * own[it.parents].mean(0), dim=0)

    def summaries(self, examples: Sequence[SpanExample]) -> np.ndarray:
        """The untrained summary of each example's subject and text."""
        comma = self._plan.framer.tokenizer.comma
        rows = [[*ids[roles < 0].tolist(), *comma, *ids[roles > 0].tolist()] for (ids, roles, *_), *_ in examples]
        return self._embedded(rows, "Reading the typed entities").numpy()

    def head(self) -> tuple[Tensor, dict[str, Tensor]]:
        """Each class's first vector, and any of the extractor's weights that come from ConcEPT's pre-trained head."""
        start, classes, has_mention = self._plan.start, self._classes, self._plan.card.summary == "mention"
        vectors = functional.pad(self.names, (0, self.names.shape[1] * has_mention)).clone()
        if isinstance(start, Path) and (earlier := ClassIndex.read(start)):
            for it, vector in zip(earlier, read_class_vectors(start), strict=True):
                if it.id in classes.places:
                    vectors[classes.places[it.id]] = torch.from_numpy(vector).float()
        if isinstance(start, Path) or not has_mention:
            return vectors, {}
        head, manifest = (
            load_file(Path(start.name) / CONCEPT_WEIGHTS),
            read_json(Path(start.name) / PRETRAINING_MANIFEST),
        )
        for concept, row in zip(manifest["concepts"], head["output.weight"], strict=True):
            for place in classes.of([concept["id"]]) or classes.of([concept["label"]]):
                vectors[place, len(row) :] = row
        return vectors, {f"summariser.{name}": head[name] for name in ("hidden.weight", "hidden.bias")}

    @torch.no_grad()
    def _embedded(self, texts: Sequence[list[int]], stage: str) -> Tensor:
        """The mean of each text's token vectors, scaled to length 1."""
        tokenizer, device = self._plan.framer.tokenizer, self._fitter.device
        rows = [np.array([*tokenizer.prefix, *ids, *tokenizer.suffix]) for ids in texts]
        encoder = self._encoder.to(device).eval()
        vectors, done = torch.zeros(len(rows), encoder.config.hidden_size), 0
        for indices, _ in token_batches([*map(len, rows)], _BATCH_TOKENS, multiple=1):
            ids = torch.from_numpy(np.stack([rows[index] for index in indices])).to(device)
            vectors[indices] = functional.normalize(encoder(input_ids=ids).last_hidden_state.mean(1), dim=1).cpu()
            self._fitter.on_progress(stage, done := done + len(indices), len(rows))
        return vectors
