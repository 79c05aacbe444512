"""The networks and examples of gpu.py. They are made from the packaged sample, with no download."""

import gzip
import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from tokenizers import BertWordPieceTokenizer, Tokenizer, processors
from transformers import BertConfig, BertForMaskedLM

from kpce_ray.config import Settings
from kpce_ray.extraction.card import TOKENIZER, TOPICS, Card, ClassifierShape
from kpce_ray.extraction.networks import SpanExtractor, TopicClassifier, save_networks
from kpce_ray.extraction.windows import Framer
from kpce_ray.finetuning.benchmarks.copen import Choice
from kpce_ray.finetuning.benchmarks.files import Splits
from kpce_ray.finetuning.benchmarks.mentions import TypedMention
from kpce_ray.finetuning.benchmarks.relations import Pair
from kpce_ray.finetuning.benchmarks.triples import Triple
from kpce_ray.finetuning.marking import Marker
from kpce_ray.finetuning.tasks.base import DownstreamObjective
from kpce_ray.finetuning.tasks.entity_typing import Typing
from kpce_ray.finetuning.tasks.links import LinkPrediction
from kpce_ray.finetuning.tasks.probing import Probing
from kpce_ray.finetuning.tasks.relation import Relation
from kpce_ray.finetuning.tasks.triples import Triples
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.nn.encoders import Encoder, load_encoder
from kpce_ray.nn.loop import Feed
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.pretraining.corpus.packing import LinkedMention, Segment
from kpce_ray.pretraining.masking import Masker, collate
from kpce_ray.pretraining.objective import ConceptObjective, MicroBatch
from kpce_ray.pretraining.taxonomy.folder import EntityConcepts
from kpce_ray.records import Entity
from kpce_ray.tables.readers import read_records
from kpce_ray.tables.sources import Source
from kpce_ray.training.classifier import ClassificationTask, TopicExample
from kpce_ray.training.distillation.student import SoftExample, StudentTask
from kpce_ray.training.examples import span_examples
from kpce_ray.training.extractor import ExtractionTask

ROOT, SETTINGS = Path(__file__).resolve().parents[1], Settings()
SHAPES = {"default": (6, 384), "bert-base": (12, 768), "tiny": (1, 48)}
VOCABULARY, END_SHARE, JOINED = 30_522, 0.015, 7
CARD = Card("random", "conditional", 128, 16, True, ["person", "place"], ClassifierShape(VOCABULARY, 1, 64, 4, 64))


@cache
def sample() -> list[Entity]:
    records = read_records(Source(ROOT / "kpce_ray/samples/entities.csv", "entities.csv"), SETTINGS.input)
    return [entity for entity in records if entity.has_text]


@cache
def abstracts() -> list[str]:
    """The English training abstracts or, without them, the packaged sample's, joined to be about as long."""
    for file in (folder / "shared/data/concepts/en-train.jsonl.gz" for folder in (ROOT.parent, ROOT)):
        if file.exists():
            return [json.loads(line)["abstract"] for line in gzip.decompress(file.read_bytes()).splitlines()]
    texts = [entity.abstract for entity in sample()]
    return [" ".join((texts * 2)[first : first + JOINED]) for first in range(len(texts))]


def random_encoder(folder: Path, layers: int, width: int, texts: list[str] | None = None) -> Path:
    torch.manual_seed(0)
    tokenizer = BertWordPieceTokenizer()
    tokenizer.train_from_iterator(texts or [it.abstract for it in sample()], VOCABULARY, 1, show_progress=False)
    frame = ((token, tokenizer.token_to_id(token)) for token in ("[SEP]", "[CLS]"))
    tokenizer.post_processor = processors.BertProcessing(*frame)
    shape = {"hidden_size": width, "num_hidden_layers": layers, "intermediate_size": 4 * width}
    BertForMaskedLM(BertConfig(vocab_size=tokenizer.get_vocab_size(), **shape)).save_pretrained(folder)
    tokenizer.save(str(folder / TOKENIZER))
    return folder


def save_model(folder: Path, encoder: Path, classifier: TopicClassifier, extractor: SpanExtractor) -> Path:
    folder.mkdir(exist_ok=True)
    save_networks(folder, classifier, extractor)
    (folder / TOKENIZER).write_bytes((encoder / TOKENIZER).read_bytes())
    (folder / TOPICS).write_text(json.dumps({"topics": [{"name": name} for name in CARD.prompts]}))
    CARD.save(folder)
    return folder


@torch.no_grad()
def random_model(folder: Path, layers: int, width: int) -> Path:
    """Its head ends a span at about as many tokens as a trained one does, so decoding has its usual work."""
    encoder = random_encoder(folder / "start", layers, width, abstracts())
    tokenizer = Tokenizer.from_file(str(encoder / TOKENIZER))
    extractor = SpanExtractor(load_encoder(Encoder(str(encoder))), CARD).eval()
    ids = torch.tensor([tokenizer.encode(" ".join(abstracts()[n::16][:20])).ids[:128] for n in range(16)])
    extractor.head.end.weight *= 50
    extractor.head.end.bias -= extractor(ids, torch.full_like(ids, 2))[1].quantile(1 - END_SHARE)
    extractor.head.start.bias += 4
    extractor.head.barrier.bias += 4
    return save_model(folder, encoder, TopicClassifier(CARD), extractor)


def objectives(encoder: Path, folder: Path, steps: int, trained: dict) -> Iterator[tuple]:
    """Each objective's name, task, and examples or feed. The caller puts each trained network into `trained`."""
    start, tokenizer = Encoder(str(encoder)), PlainTokenizer.read(encoder / TOKENIZER)
    framer, labelled = Framer(tokenizer, CARD), list(_labelled())
    rows = [framer.topic_row(framer.passage(it.text, it.subject)) for it in labelled]
    topics = [TopicExample(ids, int(" was " in it.text)) for ids, it in zip(rows, labelled, strict=True)]
    yield "topics", ClassificationTask(CARD, SETTINGS.classifier), topics
    spans = [it for entity in labelled for topic in (0, 1) for it in span_examples(framer, entity, topic, 16)]
    yield "pointer", ExtractionTask(CARD, start, SETTINGS.extractor), spans
    yield "the paper's pointer", ExtractionTask(replace(CARD, head="softmax"), start, SETTINGS.extractor), spans
    untrained = SpanExtractor(load_encoder(start), CARD)
    teacher = save_model(folder / "teacher", encoder, trained["topics"], untrained)
    soft = [
        SoftExample(it.row, it.lasts[[number]], np.array([width]), np.array([0.9]))
        for it in spans
        for number, width in np.argwhere(it.starts[0] == 1)
    ]
    yield "student", StudentTask(teacher, CARD, 1, SETTINGS.distill), soft
    common = [concept for concept, _ in Counter(it.concepts[0] for it in labelled).most_common(4)]
    typed = [it for it in labelled if it.concepts[0] in common]
    yield "ConcEPT", *_pretraining(start, tokenizer, typed, common, steps)
    for task, rows in _downstream(Marker(tokenizer, 64), typed, common):
        task.know(Splits(rows, [], [], {}))
        yield type(task).__name__.lower(), DownstreamObjective(task, start, SETTINGS.finetune), task.examples(rows)


def _labelled() -> Iterator[Labelled]:
    for entity in sample():
        if found := next(filter(None, (re.search(rf"\b{it}\b", entity.abstract) for it in entity.concepts)), None):
            yield Labelled(entity.id, entity.name, entity.abstract, [found[0]], [found.span()])


def _pretraining(
    start: Encoder, tokenizer: PlainTokenizer, typed: list[Labelled], concepts: list[str], steps: int
) -> tuple:
    numbers = np.array([concepts.index(it.concepts[0]) for it in typed])
    members = EntityConcepts(pa.array([it.id for it in typed]), np.ones(len(typed)), np.arange(len(typed) + 1), numbers)
    segments = [
        Segment(
            np.array([*tokenizer.prefix, *tokenizer.ids(it.text), *tokenizer.suffix]),
            [LinkedMention(1, 2, str(number))],
        )
        for number, it in enumerate(typed)
    ]
    masker = Masker(tokenizer.backend.token_to_id("[MASK]"), np.arange(5, 100), (1, 1), 0.15, 0.15)

    def passes(done: int) -> Iterator[list[MicroBatch]]:
        for step in range(done, steps):
            rows = [[masker.at_random(it, np.random.default_rng([step, n]))] for n, it in enumerate(segments[:16])]
            batch = collate(rows, lambda names: np.array([*map(int, names)]))
            yield [MicroBatch(batch, len(batch.words), len(batch.entities))]

    prior = np.full(len(concepts), 1 / len(concepts))
    return ConceptObjective(start, members, prior, SETTINGS.pretrain), Feed(steps, 16, 1, passes)


def _downstream(marker: Marker, typed: list[Labelled], concepts: list[str]) -> Iterator[tuple]:
    facts = {"labels": concepts, "mentions_only": False, "kind": "cpj", "degrees": {}, "relations": {}}
    facts["entities"] = dict.fromkeys([*concepts, *(it.subject for it in typed)], "")
    yield Typing(facts, marker), [TypedMention(it.text, it.spans[0], it.concepts) for it in typed]
    yield Relation(facts, marker), [Pair(it.text, it.spans[0], (0, 2), it.concepts[0]) for it in typed]
    truths = [(it, int(it.concepts[0] in concepts[:2])) for it in typed]
    yield Probing(facts, marker), [Choice(0, "cpj", it.text, it.spans[0], [], {}, truth) for it, truth in truths]
    yield Triples(facts, marker), [Triple(it.subject, "is", it.concepts[0], bool(truth)) for it, truth in truths]
    yield LinkPrediction(facts, marker), [Triple(it.subject, "is", it.concepts[0]) for it in typed]
