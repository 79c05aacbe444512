"""Inspects a model: how accurate its topic classifier is, and what effect its prompt has."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from kpce_ray.evaluation.results import Attention, AttentionCase, TopicScores
from kpce_ray.extraction.card import TOPICS, read_card
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.networks import read_extractor
from kpce_ray.extraction.reader import AbstractReader, Prompted
from kpce_ray.extraction.runtimes import OnnxRuntime, OnnxTopics
from kpce_ray.extraction.windows import Framer
from kpce_ray.records import DEFAULT_MAX_CHARS, Entity
from kpce_ray.topics.topics import read_topics

# The paper's two cases, in model-written sentences. Each also names a related concept that the entity does not have.
CASES = {
    "en": [
        ("Louisa May Alcott", "Louisa May Alcott was an American writer, remembered for the novel Little Women."),
        ("Korean alphabet", "The Korean alphabet is a writing system in which the Korean language is set down."),
    ],
    "zh": [
        ("奥尔科特", "奥尔科特是一位美国作家，以小说《小妇人》闻名。"),
        ("谚文", "谚文是一种文字，用来书写朝鲜半岛的语言。"),
    ],
}


class WrongTopics(OnnxRuntime):
    """Prompts with the topic that the classifier finds least likely."""

    def topics(self, rows: Sequence[np.ndarray]) -> list[np.ndarray]:
        return [-logits for logits in super().topics(rows)]


def topic_scores(model: Path, entities: Sequence[Entity]) -> TopicScores:
    """Score the topic classifier against the graph, and report the score of each number of topics (figure 5).

    `confusion[i][j]` counts the entities of topic i that were given j. `unsure` is the share with several likely ones.
    """
    topics = read_topics(model / TOPICS)
    reader = AbstractReader(model, OnnxTopics(model).topics, DEFAULT_MAX_CHARS, max_topics=2)
    confusion, unsure = np.zeros((len(topics.topics),) * 2, dtype=int), 0
    for entity in entities:
        [reading], truth = reader.read([entity]), topics.of(entity.concepts, language=entity.language)
        if isinstance(reading, Prompted):
            unsure += len(reading.topics) > 1
            if truth is not None:
                confusion[truth, next(iter(reading.topics))] += 1
    total = int(confusion.sum())
    return {
        "names": [topic.name for topic in topics.topics],
        "entities": total,
        "accuracy": confusion.trace() / total if total else None,
        "unsure": unsure / len(entities),
        "confusion": confusion.tolist(),
        "k_scores": topics.k_scores,
    }


def attention_cases(model: Path, unprompted: Path | None, language: str) -> list[AttentionCase]:
    """Run the cases of the paper's figure 6 and table 3. If `unprompted` is None, `model` is run without its prompt."""
    return [
        {
            "name": name,
            "prompt": _attention(model, name, text, prompted=True),
            "no_prompt": _attention(unprompted or model, name, text, prompted=False),
        }
        for name, text in CASES[language]
    ]


@torch.inference_mode()
def _attention(model: Path, name: str, text: str, prompted: bool) -> Attention:
    """The last layer's attention from the first token to the text, as the mean of its heads, and the concepts."""
    card, runtime = read_card(model), OnnxRuntime(model)
    extractor = Extractor(model, runtime, floor=1e-3)
    if not prompted:
        card = replace(card, prompts=[""] * len(card.prompts))
    framer = extractor.reader.framer = Framer(extractor.reader.framer.tokenizer, card)
    passage = framer.passage(text, name)
    topic = int(runtime.topics([framer.topic_row(passage)])[0].argmax())
    row, network = framer.row(passage, passage.windows[0], topic), read_extractor(model, card)
    network.encoder.set_attn_implementation("eager")
    encoded = network.encode(torch.from_numpy(row.ids[None]), torch.from_numpy(row.roles[None]), output_attentions=True)
    weights = encoded.attentions[-1][0, :, 0, row.text_start : row.text_stop].mean(0)
    result = extractor.extract(text, name)
    return {
        "topic": card.prompts[topic],
        "tokens": [text[a:b] for a, b in zip(passage.starts, passage.ends, strict=True)][: len(weights)],
        "attention": (weights / weights.sum()).tolist(),
        "concepts": [found.concept for found in result.concepts],
        "scores": {found.concept: found.score for found in result.candidates[:5]},
    }
