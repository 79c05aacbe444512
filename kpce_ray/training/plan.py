"""What is settled before any network trains: the encoder, the topics and the validation split."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from kpce_ray.config import ExtractorSettings, Settings
from kpce_ray.errors import KpceError
from kpce_ray.extraction.card import (
    FORMAT_VERSION,
    NEW_IN_FORMAT_2,
    NEW_IN_FORMAT_3,
    NEW_IN_FORMAT_4,
    TOKENIZER,
    TOPICS,
    Card,
    ClassifierShape,
    Summary,
    read_card,
)
from kpce_ray.extraction.gate import Gate
from kpce_ray.extraction.pattern_rules import LATER_WEIGHT
from kpce_ray.extraction.windows import MAX_FRAME_TOKENS, Framer
from kpce_ray.labelling.labelled import Labelled
from kpce_ray.labelling.seed_corpus import seed_rows
from kpce_ray.labelling.sources import LabelSources
from kpce_ray.languages.scripts import common_scripts
from kpce_ray.nn import encoders
from kpce_ray.nn.base_encoder import BaseEncoder
from kpce_ray.nn.batching import BUCKET
from kpce_ray.nn.masked_language_model import CONCEPT_WEIGHTS
from kpce_ray.nn.tokenizer import PlainTokenizer
from kpce_ray.nn.vocabulary import trimmed
from kpce_ray.storage.files import Location, fingerprint
from kpce_ray.storage.mirror import local_copy
from kpce_ray.topics.induction import induce_topics
from kpce_ray.topics.keywords import KeywordTopics
from kpce_ray.topics.topics import Topics, one_topic, read_topics
from kpce_ray.training.sample import spread
from kpce_ray.training.splits import is_validation
from kpce_ray.training.types.plan import TypePlan

_MAX_CLASSIFIER_VOCABULARY = 32_768
_NEIGHBOUR_WIDTH = 96
_MAX_MONOLINGUAL_VOCABULARY = 100_000


@dataclass(frozen=True)
class TrainingPlan:
    """A training's plan. `origin` is an encoder or the folder of a model to adapt, and `tokenizer` is JSON text."""

    settings: Settings
    card: Card
    topics: Topics
    origin: BaseEncoder | Location
    tokenizer: str
    keywords: KeywordTopics | None = None
    types: TypePlan | None = None
    sources: LabelSources = field(default_factory=LabelSources)
    reads_on: bool = True
    """Whether the model will read whole abstracts. A teacher reads only their openings."""

    @property
    def fingerprint(self) -> str:
        """Names the training's checkpoints. With no concept head it is as in model format 1, so those resume."""
        later = NEW_IN_FORMAT_3 if self.types else (*NEW_IN_FORMAT_2, *NEW_IN_FORMAT_3)
        is_as_before = not self.card.multilingual and (self.sources.patterns or self.card.languages == ["en"])
        left_out = (*later, *NEW_IN_FORMAT_4) if is_as_before else later
        card = {key: value for key, value in asdict(self.card).items() if key not in left_out}
        topics = [topic.model_dump() for topic in self.topics.topics]
        return fingerprint([card | {"format_version": 2 if self.types else 1}, topics])

    def topics_of(self, entities: Sequence[Labelled]) -> Sequence[int | None]:
        """The topic that the classifier should learn for each entity, or None where it has none."""
        if self.keywords:
            return self.keywords.of([entity.text for entity in entities])
        return [self.topics.of(entity.concepts, entity.heads, entity.language) for entity in entities]

    @cached_property
    def start(self) -> encoders.Encoder | Path:
        """The pre-trained encoder or the model to adapt, as this machine can open it."""
        return self.origin.local() if isinstance(self.origin, BaseEncoder) else local_copy(self.origin)

    @cached_property
    def framer(self) -> Framer:
        """The framer for training rows. If the model to adapt is a student, it reads one sentence at a time."""
        gate = None if isinstance(self.origin, BaseEncoder) else Gate.read(local_copy(self.origin))
        return Framer(PlainTokenizer(Tokenizer.from_str(self.tokenizer)), self.card, gate)


def make_plan(
    sample: Sequence[Labelled],
    settings: Settings,
    sources: LabelSources,
    init: Location | None = None,
    types: TypePlan | None = None,
) -> TrainingPlan:
    """Choose the encoder and the topics from a sample of labelled entities."""
    texts = [entity.text for entity in spread(sample) if entity.language in (None, *sources.languages)]
    weight = settings.extractor.later_weight
    decoding: dict[str, Any] = {
        "decoder": "rules" if sources.patterns else "plain",
        "later_weight": weight if weight is not None else LATER_WEIGHT if sources.patterns else 1.0,
    }
    if init:
        local = local_copy(init)
        card, tokenizer = read_card(local), PlainTokenizer.read(local / TOKENIZER)
        encoders.check_readable(str(init), tokenizer, texts)
        summary: Summary = "none" if not types else "pooled" if card.summary == "none" else card.summary
        card = replace(card, summary=summary, format_version=FORMAT_VERSION, type_threshold=None, type_curve=())
        reading = _reading([*dict.fromkeys([*card.likely_languages, *sources.languages])], tokenizer, card.multilingual)
        if not card.likely_languages and not reading["multilingual"]:
            reading["languages"] = []  # Nothing says which languages the model has read so far.
        card, topics = replace(card, **decoding, **reading), read_topics(local / TOPICS)
        return TrainingPlan(settings, card, topics, init, tokenizer.backend.to_str(), None, types, sources)

    extractor, classifier = settings.extractor, settings.classifier
    base = base_encoder(extractor, sources.languages)
    encoder, source = base.encoder, base.local().name
    tokenizer = PlainTokenizer(encoders.load_tokenizer(source))
    reading = _reading(sources.languages, tokenizer)
    if extractor.encoder == "auto" and reading["multilingual"]:
        reading["scripts"] = _scripts(sample, sources, types)
        smaller, kept = trimmed(tokenizer.backend, reading["scripts"])
        tokenizer, base = PlainTokenizer(smaller), replace(base, encoder=replace(encoder, tokens=kept))
    encoders.check_readable(encoder.name, tokenizer, texts)
    room = encoders.max_positions(source) - MAX_FRAME_TOKENS - BUCKET  # Batches pad up to a bucket's edge.
    if extractor.window_tokens > room:
        raise KpceError(f"Invalid setting extractor.window_tokens: {encoder.name} has room for {room}.")

    topics, keywords = _topics([entity for entity in sample if not is_validation(entity, settings)], settings)
    vocabulary = min(tokenizer.backend.get_vocab_size(), _MAX_CLASSIFIER_VOCABULARY)
    card = Card(
        encoder=encoder.name,
        head=extractor.head,
        window_tokens=extractor.window_tokens,
        max_span_tokens=extractor.max_span_tokens,
        whole_words=extractor.whole_words,
        **decoding,
        **reading,
        neighbour_width=0 if sources.patterns else _NEIGHBOUR_WIDTH,
        summary="none" if not types else "mention" if (Path(source) / CONCEPT_WEIGHTS).is_file() else "pooled",
        prompts=[""] if settings.topics.source == "none" else [topic.name for topic in topics.topics],
        classifier=ClassifierShape(
            vocabulary, classifier.layers, classifier.width, classifier.heads, classifier.max_tokens
        ),
    )
    return TrainingPlan(settings, card, topics, base, tokenizer.backend.to_str(), keywords, types, sources)


def base_encoder(settings: ExtractorSettings, languages: Sequence[str]) -> BaseEncoder:
    encoder = encoders.encoder_for(languages) if settings.encoder == "auto" else encoders.Encoder(settings.encoder)
    if encoder == encoders.MULTILINGUAL:  # Its top layers are those that make languages comparable.
        encoder = replace(encoder, layers=None)
    return BaseEncoder.of(encoder, settings.layers)


def _reading(languages: Sequence[str], tokenizer: PlainTokenizer, multilingual: bool = False) -> dict[str, Any]:
    """The card's fields that say what a model reads. An encoder of one language has a far smaller vocabulary."""
    is_large = tokenizer.backend.get_vocab_size() > _MAX_MONOLINGUAL_VOCABULARY
    return {"languages": [*languages], "multilingual": multilingual or is_large}


def _scripts(sample: Sequence[Labelled], sources: LabelSources, types: TypePlan | None) -> list[str]:
    """Latin, and the scripts of each language's abstracts and seed rows, and of the classes' names."""
    rows = [*sample, *seed_rows(sources.seed)]
    groups = [[it.text for it in spread([it for it in rows if it.language == code])] for code in sources.languages]
    return sorted({"LATIN"}.union(*(common_scripts("".join(it)) for it in [*groups, types.texts if types else []])))


def _topics(training: list[Labelled], settings: Settings) -> tuple[Topics, KeywordTopics | None]:
    source, seed = settings.topics.source, settings.train.seed
    if source == "lda":
        keywords = KeywordTopics([entity.text for entity in training], seed)
        return keywords.topics, keywords
    if source == "graph":
        return induce_topics(training, settings.topics, seed), None
    return one_topic() if source == "none" else read_topics(source), None
