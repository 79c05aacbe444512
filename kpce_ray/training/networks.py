"""Trains both networks on one worker's share of the labelled entities."""

import random
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from kpce_ray.errors import KpceError
from kpce_ray.extraction.card import TOKENIZER, TOPICS, TrainingReport
from kpce_ray.extraction.networks import TopicClassifier, read_classifier, save_networks
from kpce_ray.extraction.torch_runtime import predict_topics
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.nn import group
from kpce_ray.nn.checkpoints import Stage
from kpce_ray.nn.loop import Fitted, Fitter
from kpce_ray.training.classifier import ClassificationTask, TopicExample
from kpce_ray.training.extractor import ExtractionTask
from kpce_ray.training.mixing import examples_of, seed_share, with_seed
from kpce_ray.training.plan import TrainingPlan
from kpce_ray.training.splits import is_validation
from kpce_ray.training.types.fitting import fit_both_heads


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
    examples = with_seed(plan, classifier, [*zip((item.entity for item in training), prompts, strict=True)])
    counts["seed"] = len(seed_share(plan))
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
    held_out_examples = examples_of(plan, zip((item.entity for item in validation), predicted, strict=True), False)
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
