"""Finishes the concept head on the exported network: its word model, its centres, its probabilities and its promise."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kpce_ray.concept_head.expectation import DEFAULT_PRECISION, for_precision
from kpce_ray.concept_head.files import read_class_vectors
from kpce_ray.concept_head.predictor import TypePredictor
from kpce_ray.concept_head.probabilities import Weights
from kpce_ray.concept_head.shortlist import ClassScorer, EntityFeatures
from kpce_ray.execution.local import count_threads
from kpce_ray.extraction.card import TOKENIZER, TypeReport, read_card
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.reader import Prompted
from kpce_ray.extraction.runtimes import OnnxRuntime
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.records import OnProgress
from kpce_ray.training.types.measuring import measure
from kpce_ray.training.types.plan import TypePlan
from kpce_ray.training.types.weights import fit_weights, held_out_cases
from kpce_ray.training.types.words import fit_words

_MAX_ENTITIES = 11_000
_CENTRE_ENTITIES = 40
_MAX_NAMES = 1000
_NAME_WEIGHT = 2
_FOLDS = 3


class Member(NamedTuple):
    """A typed entity. It is `described` only if the network has read it."""

    classes: list[int]
    text: str
    ids: np.ndarray
    described: EntityFeatures | None


@contextmanager
def finishing_types(
    folder: Path, plan: TypePlan, sample: Sequence[Labelled], precision: float | None, on_progress: OnProgress
) -> Iterator[None]:
    """Store and measure a head that has not seen the held-out entities. After the block, it learns from them too."""
    typed = plan.typed(sample)
    held_out, training = read_members(folder, plan, typed, on_progress)
    weights = promise(folder, blind := fit_scorer(folder, plan, training), held_out, precision)
    TypePredictor(blind, weights).save(folder)
    yield
    TypePredictor(fit_scorer(folder, plan, training + held_out), weights).save(folder)
    add_to_report(folder, TypeReport(entities=len(typed), held_out_share=plan.share, seed=plan.seed, judge="graph"))


def promise(folder: Path, blind: ClassScorer, held_out: list[Member], precision: float | None) -> Weights:
    """Fit the probabilities, and put in the card what they reach. `blind` must not have learnt from `held_out`."""
    classes, precision = blind.classes, precision or DEFAULT_PRECISION
    described, own = [it.described for it in held_out if it.described], [it.classes for it in held_out]
    entities = held_out_cases(blind, read_class_vectors(folder, "names"), described, own)
    marks, best_right = [], 0
    for fold in range(_FOLDS):  # No entity is scored by weights that it helped to fit.
        weights = fit_weights([it for number, it in enumerate(entities) if number % _FOLDS != fold], classes)
        rated = weights.rate([it.real.found for it in entities[fold::_FOLDS]], classes)
        for entity, (candidates, broader) in zip(entities[fold::_FOLDS], rated, strict=True):
            right = classes.with_ancestors(entity.real.classes)
            marks.append([(it.score, it.narrower_score, it.place in right) for it in candidates + broader])
            best_right += candidates[0].place in entity.real.classes
    curve = measure(marks)
    replace(read_card(folder), type_curve=curve, type_threshold=for_precision(curve, precision)).save(folder)
    report = TypeReport(classes=len(classes), classes_with_entities=sum(it.instances > 0 for it in classes))
    add_to_report(
        folder, report | {"held_out": len(marks), "best_right": best_right / max(len(marks), 1), "precision": precision}
    )
    return fit_weights(entities, classes)


def add_to_report(folder: Path, report: TypeReport) -> None:
    card = read_card(folder)
    replace(card, training=card.training | {"types": card.training.get("types", {}) | report}).save(folder)


def _varied(typed: list[tuple[Labelled, list[int]]], most: int) -> list[tuple[Labelled, list[int], bool]]:
    """At most so many entities, the rarer classes' first. The flag says if one is needed for its class's centre."""
    seen, turns = Counter[int](), []
    for _, classes in typed:
        seen.update(classes)
        turns.append(min(seen[place] for place in classes))
    order = sorted(range(len(typed)), key=turns.__getitem__)[:most]
    return [(*typed[number], turns[number] <= _CENTRE_ENTITIES) for number in order]


def read_members(
    folder: Path, plan: TypePlan, typed: list[tuple[Labelled, list[int]]], on_progress: OnProgress
) -> tuple[list[Member], list[Member]]:
    """Return the held-out and the training entities, with the network run on those that need it and are readable."""
    held_out = [it for it in typed if plan.holds_out(it[0])]
    training = _varied([it for it in typed if not plan.holds_out(it[0])], _MAX_ENTITIES - len(held_out))
    extractor = Extractor(folder, OnnxRuntime(folder, threads=1))

    def member(number: int, entity: Labelled, classes: list[int], is_needed: bool = True) -> Member | None:
        is_held_out = number < len(held_out)
        [reading] = extractor.reader.read([entity.as_entity()])
        if not isinstance(reading, Prompted) or not (passage := reading.passage).windows:
            return None
        if not is_held_out:  # A centre needs only the summary, which comes from the first row.
            first = passage.packs(passage.trusted)[0]
            reading = reading._replace(passage=passage._replace(windows=first, doubted=frozenset()))
        described = extractor.describe([reading])[0] if is_needed else None
        return Member(classes, passage.text, passage.with_subject(), described)

    found, everyone = list[Member | None](), [*held_out, *training]
    with ThreadPoolExecutor(count_threads()) as pool:
        for it in pool.map(lambda numbered: member(numbered[0], *numbered[1]), enumerate(everyone)):
            found.append(it)
            on_progress("Measuring the types", len(found), len(everyone))
    return [*filter(None, found[: len(held_out)])], [*filter(None, found[len(held_out) :])]


def fit_scorer(folder: Path, plan: TypePlan, members: Sequence[Member]) -> ClassScorer:
    sizes = np.bincount(np.concatenate([it.classes for it in members]), minlength=len(plan.classes))
    centres = _NAME_WEIGHT * read_class_vectors(folder, "names").astype(np.float32)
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
    scorer = ClassScorer(plan.classes, read_class_vectors(folder), words, centres.astype(np.float16), sizes, sizes * 0)
    counts = np.full((len(sizes), 2), 0.5)
    for it in members:
        for place in dict(scorer.named_in(it.text)):
            counts[place, int(place in it.classes)] += 1
    return replace(scorer, trust=np.log(counts[:, 1] / counts[:, 0]))
