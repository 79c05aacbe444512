"""Finishes the concept head on the exported network: its word model, its centres, its probabilities and its promise."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kpce_ray.concept_head.expectation import DEFAULT_PRECISION, for_precision
from kpce_ray.concept_head.files import read_class_vectors
from kpce_ray.concept_head.predictor import TypePredictor
from kpce_ray.concept_head.shortlist import ClassScorer, Described
from kpce_ray.execution.local import count_threads
from kpce_ray.extraction.card import TypeReport, read_card
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.reader import Prompted
from kpce_ray.extraction.runtimes import OnnxRuntime
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.records import Entity, OnProgress
from kpce_ray.training.types.measuring import measure
from kpce_ray.training.types.plan import TypePlan
from kpce_ray.training.types.weights import HeldOut, fit_weights
from kpce_ray.training.types.words import fit_words

_MAX_ENTITIES = 11_000
_CENTRE_ENTITIES = 40
_MAX_NAMES = 1000
_NAME_WEIGHT = 2
_FOLDS = 3


class Member(NamedTuple):
    """A typed entity: its `classes`, its tokens and, if the network has read it, all that the head knows of it."""

    classes: list[int]
    ids: np.ndarray
    described: Described | None


def finish_types(
    folder: Path, plan: TypePlan, sample: Sequence[Labelled], precision: float | None, on_progress: OnProgress
) -> None:
    """Complete the head in a folder whose networks are exported, and put its threshold and report in the card."""
    typed = [(entity, classes) for entity in sample if (classes := plan.classes_of(entity))]
    held_out = [it for it in typed if plan.holds_out(it[0])]
    training = _varied([it for it in typed if not plan.holds_out(it[0])], _MAX_ENTITIES - len(held_out))
    members = read_members(folder, held_out, training, on_progress)
    fit_head(folder, plan, *members, precision, len(typed))


def fit_head(
    folder: Path, plan: TypePlan, held_out: list[Member], training: list[Member], precision: float | None, typed: int
) -> None:
    """Measure a head that has never seen the held-out entities, and then store one that learns from them too."""
    card, classes, precision = read_card(folder), plan.classes, precision or DEFAULT_PRECISION
    blind, described = _scorer(folder, plan, training), [it.described for it in held_out if it.described]
    own = [it.classes for it in held_out]
    entities = [*map(HeldOut, own, blind.shortlists(described), blind.shortlists(described, own))]
    marks, best_right = [], 0
    for fold in range(_FOLDS):  # No entity is scored by weights that it helped to fit.
        weights = fit_weights([it for number, it in enumerate(entities) if number % _FOLDS != fold], classes)
        for entity in entities[fold::_FOLDS]:
            candidates, broader = weights.rate(entity.found, classes)
            right = classes.with_ancestors(entity.classes)
            marks.append([(it.score, it.narrower_score, it.place in right) for it in candidates + broader])
            best_right += candidates[0].place in entity.classes
    del blind
    TypePredictor(_scorer(folder, plan, training + held_out), fit_weights(entities, classes)).save(folder)
    report = TypeReport(
        classes=len(classes),
        classes_with_entities=sum(it.instances > 0 for it in classes),
        entities=typed,
        held_out=len(entities),
        best_right=best_right / len(entities),
        precision=precision,
    )
    curve, reports = measure(marks), card.training | {"types": report}
    replace(card, type_curve=curve, type_threshold=for_precision(curve, precision), training=reports).save(folder)


def _varied(typed: list[tuple[Labelled, list[int]]], most: int) -> list[tuple[Labelled, list[int], bool]]:
    """At most so many entities, the rarer classes' first. The flag says if one is needed for its class's centre."""
    seen, turns = Counter[int](), []
    for _, classes in typed:
        seen.update(classes)
        turns.append(min(seen[place] for place in classes))
    order = sorted(range(len(typed)), key=turns.__getitem__)[:most]
    return [(*typed[number], turns[number] <= _CENTRE_ENTITIES) for number in order]


def read_members(
    folder: Path,
    held_out: list[tuple[Labelled, list[int]]],
    training: list[tuple[Labelled, list[int], bool]],
    on_progress: OnProgress,
) -> tuple[list[Member], list[Member]]:
    """Tokenise the entities, and run the network on those that need it. Any that it cannot read are left out."""
    extractor = Extractor(folder, OnnxRuntime(folder, threads=1))

    def member(number: int, entity: Labelled, classes: list[int], is_needed: bool = True) -> Member | None:
        is_held_out = number < len(held_out)
        [reading] = extractor.reader.read([Entity(entity.id, entity.subject, entity.text)])
        if not isinstance(reading, Prompted) or not (passage := reading.passage).windows:
            return None
        if not is_held_out:  # A centre needs only the summary, which comes from the first window.
            reading = reading._replace(passage=replace(passage, windows=passage.windows[:1], doubted=frozenset()))
        described = extractor.describe([reading])[0] if is_needed else None
        return Member(classes, passage.with_subject(), described)

    found, everyone = list[Member | None](), [*held_out, *training]
    with ThreadPoolExecutor(count_threads()) as pool:
        for it in pool.map(lambda numbered: member(numbered[0], *numbered[1]), enumerate(everyone)):
            found.append(it)
            on_progress("Measuring the types", len(found), len(everyone))
    return [*filter(None, found[: len(held_out)])], [*filter(None, found[len(held_out) :])]


def _scorer(folder: Path, plan: TypePlan, members: Sequence[Member]) -> ClassScorer:
    sizes = np.bincount(np.concatenate([it.classes for it in members]), minlength=len(plan.classes))
    centres = _NAME_WEIGHT * read_class_vectors(folder, "names")
    for it in members:
        if it.described:
            centres[it.classes] += it.described.summary[: centres.shape[1]]
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    # A class's own name is one more example of it, which counts most for the classes with few.
    tokenizer = PlainTokenizer.read(folder / TOKENIZER)
    named = np.argsort(np.where(sizes, sizes, np.inf), kind="stable")[:_MAX_NAMES].tolist()
    words = fit_words(
        [*(it.ids for it in members), *(np.array(tokenizer.ids(plan.texts[place]), np.int64) for place in named)],
        [*(it.classes for it in members), *([place] for place in named)],
    )
    return ClassScorer(plan.classes, read_class_vectors(folder), words, centres.astype(np.float16), sizes)
