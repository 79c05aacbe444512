"""Makes the concept head's training rows, and trains it together with the extractor."""

import random
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from kpce_ray.concept_head.files import save_class_vectors
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.nn import group
from kpce_ray.nn.checkpoints import Stage
from kpce_ray.nn.loop import Fitted, Fitter, count_steps
from kpce_ray.training.examples import SpanExample, span_examples
from kpce_ray.training.extractor import ExtractionTask
from kpce_ray.training.plan import TrainingPlan
from kpce_ray.training.splits import is_validation
from kpce_ray.training.types.plan import TypePlan
from kpce_ray.training.types.start import InitialEmbeddings
from kpce_ray.training.types.task import JointNetwork, JointTask


def fit_both_heads(
    plan: TrainingPlan,
    types: TypePlan,
    spans: ExtractionTask,
    for_spans: list[SpanExample],
    entities: list[Labelled],
    fitter: Fitter,
    folder: Path,
) -> Fitted[JointNetwork]:
    """Train on a mix of both heads' rows, each for its own number of steps. The first worker saves the classes."""
    settings, schedule = plan.settings, plan.settings.extractor
    rows = [*_type_examples(plan, types, entities, silent=not any(group.gather(bool(for_spans))))]
    start = InitialEmbeddings(plan, types, fitter)
    rows = [row._replace(summary=it) for row, it in zip(rows, start.summaries(rows), strict=True)]
    taught = sorted(set().union(*group.gather({place for example in rows for place in example.classes})))
    for_types = replace(schedule, **settings.types.as_dict("epochs", "min_steps", "max_steps"))
    examples = [
        example
        for own, its in ((for_spans, schedule), (rows, for_types))
        for example in _repeated(own, count_steps(len(own), its) * schedule.batch_size, settings.train.seed)
    ]
    task = JointTask(spans, types.classes, *start.head(), {place: n for n, place in enumerate(taught)})
    names = start.names.half().numpy()
    del start  # It holds a second encoder.
    once = replace(schedule, epochs=1, min_steps=0, max_steps=None)
    fitted = fitter.fit(
        Stage("training-both-heads", "Training the extractor and the concept head"), task, examples, once
    )
    if group.rank() == 0:
        types.classes.save(folder)
        save_class_vectors(folder, fitted.network.class_vectors().numpy(), names)
    return fitted


def _type_examples(
    plan: TrainingPlan, types: TypePlan, entities: list[Labelled], silent: bool
) -> Iterator[SpanExample]:
    """The first window of each typed entity. It teaches spans too if a teacher read it or, if `silent`, none has any.

    The prompt is random, since the classifier would give away the classes of the entities that it trained on.
    """
    generator = random.Random(plan.settings.train.seed)
    for entity, classes in types.typed(entities):
        if not types.holds_out(entity):
            if not entity.is_taught or is_validation(entity, plan.settings):
                blank = Labelled(entity.id, entity.subject, entity.text, [], [], language=entity.language)
                entity = replace(blank, checked=None if silent else 0)
            prompt = generator.randrange(len(plan.card.prompts))
            for example in islice(span_examples(plan.framer, entity, prompt, plan.card.max_span_tokens), 1):
                yield example._replace(classes=classes)


def _repeated(examples: list[SpanExample], count: int, seed: int) -> list[SpanExample]:
    """Exactly `count` examples: all of them as often as fits, and a random sample for the rest."""
    times, rest = divmod(count, len(examples) or 1)
    return examples and examples * times + random.Random(seed).sample(examples, rest)
