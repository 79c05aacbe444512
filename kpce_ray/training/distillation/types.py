"""A student's concept head: its teacher's, with the probabilities and the promise measured again."""

import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from kpce_ray.concept_head.predictor import TypePredictor
from kpce_ray.extraction.card import TypeReport, read_card
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.records import Entity, OnProgress, Result
from kpce_ray.training.types.finishing import add_to_report, fit_scorer, promise, read_members
from kpce_ray.training.types.plan import TypePlan

_LEAST_JUDGED = 60


def finish_student_types(
    folder: Path,
    teacher: Path,
    training: Sequence[Entity],
    held_out: Sequence[tuple[Entity, Result]],
    precision: float | None,
    on_progress: OnProgress,
) -> None:
    """`held_out` are entities that the student has not seen, with the teacher's results.

    The graph judges the student if it gives classes to enough of them that the teacher held out too. Otherwise the
    teacher does, on those in none of its classes, which it cannot have learnt by heart.
    """
    head, earlier = TypePredictor.read(teacher), read_card(teacher).training["types"]
    classes, report = head.scorer.classes, TypeReport(judge="graph")
    plan = TypePlan(classes, [it.label for it in classes], earlier["held_out_share"], earlier["seed"])
    judged = [it for it in plan.typed(Labelled.blank(entity) for entity, _ in held_out) if plan.holds_out(it[0])]
    taught = [it for it in plan.typed(map(Labelled.blank, training)) if not plan.holds_out(it[0])]
    untyped = [(blank, result) for it, result in held_out if not plan.classes_of(blank := Labelled.blank(it))]
    if taught and len(judged) >= min(_LEAST_JUDGED, len(untyped) + 1):
        members, others = read_members(folder, plan, judged + taught, on_progress)
        blind = fit_scorer(folder, plan, others)
    else:
        drawn = [(it, _drawn(plan, it, result)) for it, result in untyped]
        members, _ = read_members(folder, replace(plan, share=1), drawn, on_progress)
        blind, report = head.scorer, TypeReport(judge="teacher")
    add_to_report(folder, earlier | report)
    TypePredictor(head.scorer, promise(folder, blind, members, precision or earlier["precision"])).save(folder)


def _drawn(plan: TypePlan, entity: Labelled, result: Result) -> list[int]:
    """Draw an entity's classes, each as often as the teacher's score says, and as seldom as possible none."""
    sums = [*accumulate((it.score for it in result.type_candidates), initial=random.Random(entity.id).random())]
    steps = zip(result.type_candidates, sums, sums[1:], strict=False)
    return [plan.classes.places[it.class_id] for it, before, after in steps if int(after) > int(before)]
