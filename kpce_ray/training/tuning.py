"""Finishes a trained model: exports it for CPUs, and tunes its threshold on the exported networks."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from kpce_ray.extraction.card import EXTRACTOR_GRAPH, TrainingReport, Validation, read_card
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.onnx_export import export_graphs, quantize
from kpce_ray.labelling.augment import checked_part
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.languages.codes import ENGLISH
from kpce_ray.languages.text import concept_key, sentence_end
from kpce_ray.records import Result

MAX_ENTITIES = 500
_THRESHOLDS = np.arange(10, 91) / 100
_TOLERANCE = 0.01
_MAX_INT8_LOSS = 0.02
# A taught model is surer of real text than its labels justify.
_PREFERRED, _PREFERRED_IF_TAUGHT, _PREFERRED_FOR_SEED = 0.5, 0.7, 0.65
# The multilingual teacher makes more errors, so agreeing with it counts for less.
_PREFERRED_IF_MULTILINGUAL, _TOLERANCE_IF_MULTILINGUAL = 0.67, 0.04


def finish_model(
    folder: Path, validation: Sequence[Labelled], threshold: float | None, report: TrainingReport, int8: bool = True
) -> None:
    """Export, quantise and tune the model in a folder, and add `report` to its card. A given `threshold` is kept."""
    card = read_card(folder)
    validation = [*map(checked_part, validation[:: len(validation) // (MAX_ENTITIES + 1) + 1])]
    export_graphs(folder, card)
    chosen, exact = _tune(folder, validation, threshold)
    scores = exact | Validation(cpu_precision="fp32")
    if int8:
        graph, spare = folder / EXTRACTOR_GRAPH, folder / "fp32.onnx"
        quantize(graph.rename(spare), graph)
        rounded_threshold, rounded = _tune(folder, validation, threshold)
        if exact["f1"] - rounded["f1"] > max(_MAX_INT8_LOSS, 1 / max(len(validation), 1)):
            spare.replace(graph)
        else:
            chosen, scores = rounded_threshold, rounded | Validation(cpu_precision="int8")
            spare.unlink()
    scores |= Validation(fp32_f1=exact["f1"])
    replace(card, threshold=chosen, training=card.training | report | {"validation": scores}).save(folder)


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
