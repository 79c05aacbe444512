"""Mixes the extractor's examples from the labelled entities and the seed, and varies them."""

import math
import random
from collections.abc import Iterable
from pathlib import Path

from kpce_ray.extraction.networks import TopicClassifier
from kpce_ray.extraction.torch_runtime import predict_topics
from kpce_ray.labelling.augment import buried, checked_part, variations
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.labelling.seed_corpus import seed_rows
from kpce_ray.nn import group
from kpce_ray.training.examples import SpanExample, span_examples
from kpce_ray.training.plan import TrainingPlan

_PARTLY_LABELLED_SHARE = 1 / 3
_REMINDERS = 400
_LEAST_SEED_SHARE, _MAX_SEED_COPIES = 1 / 4, 4


def seed_share(plan: TrainingPlan) -> list[Labelled]:
    return seed_rows(plan.sources.seed)[group.rank() :: group.size()]


def with_seed(plan: TrainingPlan, classifier: TopicClassifier, own: list[tuple[Labelled, int]]) -> list[SpanExample]:
    """The examples of the prompted entities and of the seed, in shares that keep the seed from being crowded out."""
    seed, framer = seed_share(plan), plan.framer
    partly = [pair for pair in own if pair[0].checked == 0 and pair[0].spans and not pair[0].is_corrected]
    own = [pair for pair in own if pair[0].teaches and (pair[0].checked != 0 or pair[0].is_corrected)]
    if sum(entity.is_taught for entity, _ in own) < len(seed) * _PARTLY_LABELLED_SHARE:
        own += partly[: math.ceil(len(seed) * _PARTLY_LABELLED_SHARE)]
    schedule = plan.settings.extractor
    most = schedule.max_steps * schedule.batch_size if schedule.max_steps else len(seed)
    if isinstance(plan.start, Path):  # A model to adapt knows the seed, and needs only enough of it not to forget.
        most = min(most, max(len(own), _REMINDERS))
    if most < len(seed):
        seed = random.Random(plan.settings.train.seed).sample(seed, most)
    topics = predict_topics(classifier, [framer.topic_row(framer.passage(it.text, it.subject)) for it in seed])
    copies = min(math.ceil(_LEAST_SEED_SHARE * len(own) / (len(seed) or 1)), _MAX_SEED_COPIES) or 1
    if plan.types and any(entity.is_taught for entity, _ in own):
        copies += 1  # The concept head's rows teach the teacher's labels several times more.
    prompted, augment = [*own, *[*zip(seed, topics, strict=True)] * copies], plan.settings.extractor.augment
    later = buried([entity for entity, _ in prompted], plan.settings.train.seed) if augment and plan.reads_on else ()
    return examples_of(plan, prompted, augment) + examples_of(plan, [(it, prompted[n][1]) for n, it in later], False)


def examples_of(plan: TrainingPlan, prompted: Iterable[tuple[Labelled, int]], augment: bool) -> list[SpanExample]:
    """The extractor's examples. A corrected entity is not varied, since that could drop the corrected sentence."""

    def shown(entity: Labelled) -> Iterable[Labelled]:
        if entity.is_corrected:
            return [entity]
        return variations(entity, plan.settings.train.seed) if augment else [checked_part(entity)]

    return [
        example
        for given, topic in prompted
        if given.teaches
        for entity in shown(given)
        for example in span_examples(plan.framer, entity, topic, plan.card.max_span_tokens)
        if len(example.lasts) or (plan.card.head == "conditional" and example.taught.any())
    ]
