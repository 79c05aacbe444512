"""`model.json`: what a model folder holds and how to run it."""

import json
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias, TypedDict, cast, get_args

from kpce_ray.concept_head.expectation import Expectation, for_precision
from kpce_ray.concept_head.files import HEAD_FILES
from kpce_ray.errors import RETRAIN, DamagedError, KpceError, damage_in
from kpce_ray.languages.scripts import is_mostly_in
from kpce_ray.records import SectionValues

FORMAT_VERSION = 4
NEW_IN_FORMAT_2 = "summary", "type_threshold", "type_curve", "topic_threshold"
NEW_IN_FORMAT_3 = "decoder", "neighbour_width"
NEW_IN_FORMAT_4 = "languages", "multilingual", "scripts"
CARD = "model.json"
TOPICS = "topics.json"
ENCODER = "encoder"
TOKENIZER = "tokenizer.json"
COMPOUNDS = "compounds.json"
GATE = "gate.safetensors"
CLASSIFIER_WEIGHTS = "classifier.safetensors"
POINTER_WEIGHTS = "pointer.safetensors"
SUMMARY_WEIGHTS = "summary.safetensors"
CLASSIFIER_GRAPH = "classifier.onnx"
EXTRACTOR_GRAPH = "extractor.onnx"

_ENCODERS_LANGUAGES = {"sentence-transformers/all-MiniLM-L6-v2": ["en"], "google-bert/bert-base-chinese": ["zh"]}

# The values of the extractor's `roles` input on the abstract's tokens. Prompt and padding are 0.
CONTINUES_WORD = 1
BEGINS_WORD = 2
IN_SUBJECT = -1  # Only a model with a concept head marks the subject's tokens. Others have 0 there.

Summary: TypeAlias = Literal["none", "pooled", "mention"]
"""The vector that the concept head reads: none, the pooled tokens, or those and ConcEPT's view of the subject."""


@dataclass(frozen=True)
class ClassifierShape:
    vocabulary: int
    layers: int
    width: int
    heads: int
    max_tokens: int


class Validation(TypedDict, total=False):
    """The finished model's scores against the labels of the held-out entities."""

    entities: int
    precision: float
    recall: float
    f1: float
    fp32_f1: float
    cpu_precision: str
    inner_share: float


class TopicReport(TypedDict):
    """How many held-out `entities` were `named` a topic, and how many of those topics `agree` with the graph."""

    entities: int
    named: int
    agree: int


class TypeReport(TypedDict, total=False):
    """The concept head's training, or the `reason` for having none. `best_right` is measured on the `held_out`."""

    reason: str
    classes: int
    classes_with_entities: int
    entities: int
    held_out: int
    held_out_share: float
    seed: int
    judge: Literal["graph", "teacher"]
    best_right: float
    precision: float


class SkimReport(TypedDict):
    """Of the tokens after the opening, the share that a gate has `passed`. `recall` is that of the concepts."""

    passed: float
    recall: float


class TrainingReport(TypedDict, total=False):
    """How a model was trained. The fields from `gate` on describe a distilled student."""

    fingerprints: dict[str, str]
    settings: SectionValues
    input: dict[str, int]
    labelled_by: str
    counts: dict[str, int]
    steps: list[int]
    losses: list[float]
    topic_accuracy: float | None
    validation_windows: int
    validation_loss: float | None
    validation: Validation
    topics: TopicReport
    types: TypeReport
    skimming: dict[str, SkimReport]
    gate: dict[str, float]
    layers: int
    teacher_layers: int
    entities: int
    sentences: int


@dataclass(frozen=True)
class Card:
    """The contents of `model.json`. `prompts` are the topic names from training, so renaming changes no result.

    `type_threshold` is None without a concept head. A topic less sure than `topic_threshold` is given as "other".
    The `decoder` "rules" corrects a network that learnt from patterns, as all did before format 3.
    `languages` are those that the model was trained for, and are empty before format 4. A `multilingual` model also
    reads any other language that its vocabulary covers. `scripts` are those to which that was trimmed, if it was.
    """

    encoder: str
    head: Literal["conditional", "softmax"]
    window_tokens: int
    max_span_tokens: int
    whole_words: bool
    prompts: list[str]
    classifier: ClassifierShape
    decoder: Literal["plain", "rules"] = "rules"
    neighbour_width: int = 0
    later_weight: float = 1.0
    threshold: float = 0.5
    summary: Summary = "none"
    type_threshold: float | None = None
    type_curve: tuple[Expectation, ...] = ()
    topic_threshold: float | None = None
    languages: list[str] = field(default_factory=list)
    multilingual: bool = False
    scripts: list[str] = field(default_factory=list)
    training: TrainingReport = field(default_factory=TrainingReport)
    format_version: int = FORMAT_VERSION

    def type_threshold_for(self, given: float | None, precision: float | None = None) -> float | None:
        """The score that a type must reach: the one `given`, the one that assures `precision`, or the model's own."""
        return self.type_threshold and (
            given or (for_precision(self.type_curve, precision) if precision else self.type_threshold)
        )

    @property
    def likely_languages(self) -> list[str]:
        """The model's languages or, before format 4, that of its encoder if it is a default one."""
        return self.languages or _ENCODERS_LANGUAGES.get(self.encoder, [])

    def reads(self, text: str, language: str | None) -> bool:
        if not self.languages or language in (None, *self.languages):
            return True
        return self.multilingual and (not self.scripts or is_mostly_in(self.scripts, text))

    def save(self, folder: Path) -> None:
        (folder / CARD).write_text(json.dumps(asdict(self), ensure_ascii=False, indent=2), encoding="utf-8")


def read_card(folder: Path) -> Card:
    if not (folder / CARD).is_file():
        raise KpceError(f"{folder} is not a model folder: it has no {CARD}. `kpce train` makes one.")
    with damage_in(folder / CARD, RETRAIN):
        fields = json.loads((folder / CARD).read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise KpceError(f"{folder} has model format {fields['format_version']}. Upgrade kpce-ray to open it.")
        curve = tuple(Expectation(**point) for point in fields.get("type_curve", ()))
        card = Card(**{**fields, "classifier": ClassifierShape(**fields["classifier"]), "type_curve": curve})
        if wrong := next((name for name, is_right in _checks(card).items() if not is_right), None):
            raise ValueError(f"{wrong} cannot be {fields[wrong]!r:.60}")
        return card


def _checks(card: Card) -> dict[str, bool]:
    def is_between(value: object, low: float, high: float, kinds: tuple[type, ...] = (int, float)) -> bool:
        return type(value) in kinds and low <= cast(float, value) <= high

    return {
        "threshold": is_between(card.threshold, 1e-9, 2),
        "later_weight": is_between(card.later_weight, 0, 1),
        "max_span_tokens": (is_span := is_between(card.max_span_tokens, 1, 2**16, (int,))),
        "window_tokens": is_span and is_between(card.window_tokens, 3 * card.max_span_tokens, 2**20, (int,)),
        "head": card.head in ("conditional", "softmax"),
        "decoder": card.decoder in ("plain", "rules"),
        "neighbour_width": is_between(card.neighbour_width, 0, 2**16, (int,)),
        "type_threshold": card.type_threshold is None or is_between(card.type_threshold, 1e-9, 2),
        "type_curve": all(is_between(value, 0, 2) for point in card.type_curve for value in astuple(point)),
        "topic_threshold": card.topic_threshold is None or is_between(card.topic_threshold, 0, 2),
        "summary": card.summary in get_args(Summary),
        "whole_words": isinstance(card.whole_words, bool),
        "languages": isinstance(card.languages, list) and all(isinstance(code, str) for code in card.languages),
        "scripts": isinstance(card.scripts, list) and all(isinstance(script, str) for script in card.scripts),
        "multilingual": isinstance(card.multilingual, bool),
        "prompts": isinstance(card.prompts, list) and all(isinstance(prompt, str) for prompt in card.prompts),
        "classifier": all(is_between(size, 1, 2**24, (int,)) for size in asdict(card.classifier).values()),
        "training": isinstance(card.training, dict),
    }


def read_topic_names(folder: Path, card: Card) -> list[str]:
    """Read the topics' display names, which the user may have edited since training."""
    with damage_in(folder / TOPICS, RETRAIN):
        names = [str(topic["name"]) for topic in json.loads((folder / TOPICS).read_bytes())["topics"]]
    if len(names) != len(card.prompts):
        raise KpceError(
            f"{folder / TOPICS} lists {len(names)} topics, and the model has {len(card.prompts)}. "
            "Only names can change in place; to regroup topics, train with --set topics.source=FILE."
        )
    return names


def read_compounds(folder: Path) -> set[str]:
    """Read the word pairs, such as "science fiction", that a concept must not split. Only formats 1 and 2 have any."""
    with damage_in(folder / COMPOUNDS, RETRAIN):
        return set(json.loads((folder / COMPOUNDS).read_bytes())) if (folder / COMPOUNDS).is_file() else set()


def model_files(folder: Path) -> list[Path]:
    """Return the files that make up a model. Raise an error if a required one is missing."""
    head = (SUMMARY_WEIGHTS, *HEAD_FILES) if read_card(folder).summary != "none" else ()
    names = CARD, TOPICS, TOKENIZER, CLASSIFIER_WEIGHTS, POINTER_WEIGHTS, CLASSIFIER_GRAPH, EXTRACTOR_GRAPH
    files = [
        *(folder / name for name in (*names, *head)),
        folder / ENCODER / "config.json",
        folder / ENCODER / "model.safetensors",
    ]
    if missing := next((file for file in files if not file.is_file()), None):
        raise DamagedError(missing, "it is missing", RETRAIN)
    return [*files, *folder.glob(COMPOUNDS), *folder.glob(GATE)]
