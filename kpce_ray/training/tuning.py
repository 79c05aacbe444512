"""Finishes a trained model: exports it for CPUs, and tunes its threshold on the exported networks."""

import random
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from kpce_ray.extraction.card import ENCODER, EXTRACTOR_GRAPH, TrainingReport, Validation, read_card
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.networks import read_extractor
from kpce_ray.extraction.onnx_export import export_graphs, quantize
from kpce_ray.extraction.reader import Prompted
from kpce_ray.labelling.augment import checked_part
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.languages.codes import ENGLISH
from kpce_ray.languages.text import concept_key, sentence_end
from kpce_ray.nn.encoders import save_encoder
from kpce_ray.records import Result
from kpce_ray.training.narrowing import TOKENS, first_rows, narrow

MAX_ENTITIES = 500
_THRESHOLDS = np.arange(10, 91) / 100
_TOLERANCE = 0.01
_MAX_INT8_LOSS, _MAX_NARROWING_LOSS = 0.02, 0.015
# A taught model is surer of real text than its labels justify.
_PREFERRED, _PREFERRED_IF_TAUGHT, _PREFERRED_FOR_SEED = 0.5, 0.7, 0.65
# The multilingual teacher makes more errors, so agreeing with it counts for less.
_PREFERRED_IF_MULTILINGUAL, _TOLERANCE_IF_MULTILINGUAL = 0.67, 0.04


class Narrowing(NamedTuple):
    """The `share` of the encoder's inner units to keep, and the `entities` that show which those should be.

    Unless it `is_required`, narrowing needs enough text, and is undone if it costs F1 on the held-out entities.
    """

    share: float
    entities: Sequence[Labelled]
    is_required: bool = False


def finish_model(
    folder: Path,
    validation: Sequence[Labelled],
    threshold: float | None,
    report: TrainingReport,
    int8: bool = True,
    narrowing: Narrowing | None = None,
) -> None:
    """Export, quantise and tune the model in a folder, and add `report` to its card. A given `threshold` is kept."""
    card = read_card(folder)
    validation = [*map(checked_part, validation[:: len(validation) // (MAX_ENTITIES + 1) + 1])]
    export_graphs(folder, card)
    kept = Validation()
    if narrowing and narrowing.is_required and _narrow(folder, narrowing):
        kept = Validation(inner_share=narrowing.share)
    chosen, exact = _tune(folder, validation, threshold)
    scores = exact | Validation(cpu_precision="fp32")

    def take_in_int8(copy: Path, most_loss: float) -> bool:
        """Let a copy of the model replace it, with its graph in int8, unless that loses too much."""
        nonlocal chosen, scores
        quantize(copy / EXTRACTOR_GRAPH, copy / EXTRACTOR_GRAPH)
        own_threshold, own = _tune(copy, validation, threshold)
        if is_taken := exact["f1"] - own["f1"] <= max(most_loss, 1 / max(len(validation), 1)):
            chosen, scores = own_threshold, own | Validation(cpu_precision="int8")
            shutil.copytree(copy, folder, dirs_exist_ok=True)
        return is_taken

    if narrowing and not narrowing.is_required:
        with _copied(folder) as copy:
            if _narrow(copy, narrowing) and take_in_int8(copy, _MAX_NARROWING_LOSS):
                kept = Validation(inner_share=narrowing.share)
    if int8 and scores["cpu_precision"] == "fp32":
        with _copied(folder) as copy:
            take_in_int8(copy, _MAX_INT8_LOSS)
    scores |= kept | Validation(fp32_f1=exact["f1"])
    replace(card, threshold=chosen, training=card.training | report | {"validation": scores}).save(folder)


@contextmanager
def _copied(folder: Path) -> Iterator[Path]:
    with TemporaryDirectory() as scratch:
        yield shutil.copytree(folder, Path(scratch), dirs_exist_ok=True)


def _narrow(folder: Path, narrowing: Narrowing) -> bool:
    """Narrow the encoder in a folder and export it again. Return whether that was done."""
    reader, card = Extractor(folder).reader, read_card(folder)
    entities = random.Random(0).sample(narrowing.entities, len(narrowing.entities))
    readings = (reader.read([entity.as_entity()])[0] for entity in entities)
    rows = first_rows(
        reader.framer.row(it.passage, first, next(iter(it.topics)), more)
        for it in readings
        if isinstance(it, Prompted)
        for first, *more in it.passage.packs(it.passage.trusted)
    )
    if sum(len(row.ids) for row in rows) < TOKENS and not narrowing.is_required:
        return False
    if is_narrowed := narrow(network := read_extractor(folder, card), narrowing.share, rows):
        save_encoder(network.encoder, folder / ENCODER)
        export_graphs(folder, card)
    return is_narrowed


def _tune(folder: Path, validation: Sequence[Labelled], threshold: float | None) -> tuple[float, Validation]:
    extractor = Extractor(folder, threshold=threshold)
    results = extractor.extract_many([entity.as_entity() for entity in validation])
    thresholds = _THRESHOLDS if threshold is None else np.array([threshold])
    return best_threshold(validation, results, thresholds, read_card(folder).languages)


def best_threshold(
    entities: Sequence[Labelled], results: Sequence[Result], thresholds: np.ndarray, languages: Sequence[str] = ()
) -> tuple[float, Validation]:
    """The threshold with the best F1 against the labels, and its scores. Of near ties, it is the most usual."""
    right, wrong, labels = [], [], 0
    for entity, result in zip(entities, results, strict=True):
        later, likely = entity.checked, entity.likely
        if later is None:  # Patterns' labels past the first labelled sentence are unreliable, and count neither way.
            later = sentence_end(entity.text, min(end for _, end in likely), entity.language)
        keys = {concept_key(entity.text[start:end]) for start, end in likely if end <= later}
        optional = {concept_key(entity.text[start:end]) for start, end in entity.optional}
        doubted = () if entity.is_taught else [*entity.rated, *entity.unsure]
        ignored = [*doubted, *(span for span in likely if span[1] > later)]
        labels += len(keys)
        for found in result.candidates:
            if concept_key(found.concept) in keys:
                right.append(found.score)
            elif concept_key(found.concept) not in optional and not any(
                start < found.end <= end for start, end in ignored
            ):
                wrong.append(found.score)
    hits, misses = ((np.array(scores)[:, None] >= thresholds).sum(axis=0) for scores in (right, wrong))
    f1 = 2 * hits / np.maximum(hits + misses + labels, 1)
    preferred, tolerance = _PREFERRED, _TOLERANCE
    if any(entity.is_taught for entity in entities):
        preferred = _PREFERRED_FOR_SEED if all("seed" in it.counts for it in entities) else _PREFERRED_IF_TAUGHT
        if {*languages} - {ENGLISH}:
            preferred, tolerance = _PREFERRED_IF_MULTILINGUAL, _TOLERANCE_IF_MULTILINGUAL
    good = np.flatnonzero(f1 >= f1.max() - tolerance)
    best = good[np.abs(thresholds[good] - preferred).argmin()]
    return float(thresholds[best]), {
        "entities": len(entities),
        "precision": float(hits[best] / max(hits[best] + misses[best], 1)),
        "recall": float(hits[best] / max(labels, 1)),
        "f1": float(f1[best]),
    }
