"""Trains both networks on one worker's share of the labelled entities."""

import math
import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from kpce_ray.errors import KpceError
from kpce_ray.extraction.card import TOKENIZER, TOPICS, TrainingReport
from kpce_ray.extraction.networks import TopicClassifier, read_classifier, save_networks
from kpce_ray.extraction.torch_runtime import predict_topics
from kpce_ray.labelling.augment import buried, checked_part, variations
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.labelling.seed_corpus import seed_rows
from kpce_ray.nn import group
from kpce_ray.nn.checkpoints import Stage
from kpce_ray.nn.loop import Fitted, Fitter
from kpce_ray.training.classifier import ClassificationTask, TopicExample
from kpce_ray.training.examples import SpanExample, span_examples
from kpce_ray.training.extractor import ExtractionTask
from kpce_ray.training.plan import TrainingPlan
from kpce_ray.training.splits import is_validation
from kpce_ray.training.types.fitting import fit_both_heads

_PARTLY_LABELLED_SHARE = 1 / 3
_REMINDERS = 400
_LEAST_SEED_SHARE, _MAX_SEED_COPIES = 1 / 4, 4


class _Item(NamedTuple):
    """An entity, the classifier's input for it, and the topic that the classifier should give it, if any."""

    entity: Labelled
    ids: np.ndarray
    topic: int | None


def train_networks(plan: TrainingPlan, entities: list[Labelled], fitter: Fitter, folder: Path) -> None:
    """Train together with the other workers. The first of them writes the networks to `folder`."""
    settings, framer = plan.settings, plan.framer
    counts: Counter[str] = Counter(dict.fromkeys(["training", "validation", "unlabelled", "unreadable"], 0))
    training: list[_Item] = []
    validation: list[_Item] = []
    for entity, topic in zip(entities, plan.topics_of(entities), strict=True):
        passage = framer.passage(entity.text, entity.subject, entity.language)
        counts.update(entity.counts)
        if not framer.can_read(passage, entity.language):
            counts["unreadable"] += 1
            continue
        held_out = is_validation(entity, settings)
        counts["unlabelled" if not entity.teaches else "validation" if held_out else "training"] += 1
        (validation if held_out else training).append(_Item(entity, framer.topic_row(passage), topic))

    classifier = _classifier(plan, training, fitter)
    predicted = predict_topics(classifier, [item.ids for item in validation])
    marks = [topic == item.topic for item, topic in zip(validation, predicted, strict=True) if item.topic is not None]
    marks = [mark for share in group.gather(marks) for mark in share]

    prompts = _prompts(plan, classifier, training, fmean(marks or [True]))
    examples = _with_seed(plan, classifier, [*zip((item.entity for item in training), prompts, strict=True)])
    counts["seed"] = len(_seed_share(plan))
    task = ExtractionTask(plan.card, plan.start, settings.extractor)
    fitted: Fitted[Any]
    if plan.types:
        fitted = fit_both_heads(
            plan, plan.types, task, examples, [item.entity for item in training + validation], fitter, folder
        )
        extractor = fitted.network.extractor
    elif any(group.gather(bool(examples))):
        fitted = fitter.fit(Stage("training-the-extractor", "Training the extractor"), task, examples, task.settings)
        extractor = fitted.network
    else:
        raise KpceError("No labelled abstract is left to train on after the validation split. Add entities.")
    held_out_examples = _examples(plan, zip((item.entity for item in validation), predicted, strict=True), False)
    shares = group.gather(counts)
    report: TrainingReport = {
        "counts": {key: sum(share[key] for share in shares) for key in sorted(set().union(*shares))},
        "steps": fitted.steps,
        "losses": fitted.kept_losses,
        "topic_accuracy": sum(marks) / len(marks) if marks else None,
        "validation_windows": sum(group.gather(len(held_out_examples))),
        "validation_loss": fitter.evaluate(task, extractor, held_out_examples),
    }
    if group.rank() == 0:
        save_networks(folder, classifier, extractor)
        (folder / TOKENIZER).write_text(plan.tokenizer, encoding="utf-8")
        (folder / TOPICS).write_text(plan.topics.model_dump_json(indent=2), encoding="utf-8")
        replace(plan.card, training=report).save(folder)


def _classifier(plan: TrainingPlan, items: list[_Item], fitter: Fitter) -> TopicClassifier:
    """Train or load the classifier. It never sees the entities on which types are measured."""
    if isinstance(plan.start, Path):
        return read_classifier(plan.start, plan.card).to(fitter.device)
    settings, unseen = plan.settings.classifier, plan.types.holds_out if plan.types else lambda _: False
    examples = [TopicExample(it.ids, it.topic) for it in items if it.topic is not None and not unseen(it.entity)]
    stage = Stage("training-the-topic-classifier", "Training the topic classifier")
    share = max(settings.max_entities // group.size(), 1)
    return fitter.fit(stage, ClassificationTask(plan.card, settings), examples[:share], settings).network


def _prompts(plan: TrainingPlan, classifier: TopicClassifier, items: list[_Item], accuracy: float) -> list[int]:
    """The topic that prompts each entity in the extractor's training. `accuracy` is the classifier's, held out."""
    topics = predict_topics(classifier, [item.ids for item in items])
    if isinstance(plan.start, Path):
        return topics
    if plan.settings.extractor.training_topics == "graph":
        return [topic if item.topic is None else item.topic for item, topic in zip(items, topics, strict=True)]
    # A classifier recalls the topics of the entities that it trained on, and those come from their labels.
    # Giving some entities another's topic makes the prompts as noisy as those at inference.
    generator = random.Random(plan.settings.train.seed)
    return [topic if generator.random() < accuracy else generator.choice(topics) for topic in topics]


def _seed_share(plan: TrainingPlan) -> list[Labelled]:
    return seed_rows(plan.sources.seed)[group.rank() :: group.size()]


def _with_seed(plan: TrainingPlan, classifier: TopicClassifier, own: list[tuple[Labelled, int]]) -> list[SpanExample]:
    """The examples of the prompted entities and of the seed, in shares that keep the seed from being crowded out."""
    seed, framer = _seed_share(plan), plan.framer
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
    return _examples(plan, prompted, augment) + _examples(plan, [(it, prompted[n][1]) for n, it in later], False)


def _examples(plan: TrainingPlan, prompted: Iterable[tuple[Labelled, int]], augment: bool) -> list[SpanExample]:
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
