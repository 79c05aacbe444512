"""`model.json`: what a model folder holds and how to run it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal, TypedDict, cast

from kpce_ray.errors import RETRAIN, DamagedError, KpceError, damage_in

FORMAT_VERSION = 1
CARD = "model.json"
TOPICS = "topics.json"
ENCODER = "encoder"
TOKENIZER = "tokenizer.json"
COMPOUNDS = "compounds.json"
GATE = "gate.safetensors"
CLASSIFIER_WEIGHTS = "classifier.safetensors"
POINTER_WEIGHTS = "pointer.safetensors"
CLASSIFIER_GRAPH = "classifier.onnx"
EXTRACTOR_GRAPH = "extractor.onnx"

# The values of the extractor's `roles` input on the abstract's tokens. Prompt and padding are 0.
CONTINUES_WORD = 1
BEGINS_WORD = 2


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


class TrainingReport(TypedDict, total=False):
    """How a model was trained. The fields from `gate` on describe a distilled student."""

    fingerprints: dict[str, str]
    settings: dict[str, dict[str, Any]]
    input: dict[str, int]
    counts: dict[str, int]
    steps: list[int]
    losses: list[float]
    topic_accuracy: float | None
    validation_windows: int
    validation_loss: float | None
    validation: Validation
    gate: dict[str, float]
    layers: int
    teacher_layers: int
    entities: int
    sentences: int


@dataclass(frozen=True)
class Card:
    """The contents of `model.json`. `prompts` are the topic names from training, so renaming changes no result."""

    encoder: str
    head: Literal["conditional", "softmax"]
    window_tokens: int
    max_span_tokens: int
    whole_words: bool
    prompts: list[str]
    classifier: ClassifierShape
    later_weight: float = 1.0
    threshold: float = 0.5
    training: TrainingReport = field(default_factory=TrainingReport)
    format_version: int = FORMAT_VERSION

    def save(self, folder: Path) -> None:
        (folder / CARD).write_text(json.dumps(asdict(self), ensure_ascii=False, indent=2), encoding="utf-8")


def read_card(folder: Path) -> Card:
    if not (folder / CARD).is_file():
        raise KpceError(f"{folder} is not a model folder: it has no {CARD}. `kpce train` makes one.")
    with damage_in(folder / CARD, RETRAIN):
        fields = json.loads((folder / CARD).read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise KpceError(f"{folder} has model format {fields['format_version']}. Upgrade kpce-ray to open it.")
        card = Card(**{**fields, "classifier": ClassifierShape(**fields["classifier"])})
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
        "whole_words": isinstance(card.whole_words, bool),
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
    """Read the word pairs, such as "science fiction", that a concept must not split. The file is optional."""
    with damage_in(folder / COMPOUNDS, RETRAIN):
        return set(json.loads((folder / COMPOUNDS).read_bytes())) if (folder / COMPOUNDS).is_file() else set()


def model_files(folder: Path) -> list[Path]:
    """Return the files that make up a model. Raise an error if a required one is missing."""
    read_card(folder)
    names = CARD, TOPICS, TOKENIZER, CLASSIFIER_WEIGHTS, POINTER_WEIGHTS, CLASSIFIER_GRAPH, EXTRACTOR_GRAPH
    files = [
        *(folder / name for name in names),
        folder / ENCODER / "config.json",
        folder / ENCODER / "model.safetensors",
    ]
    if missing := next((file for file in files if not file.is_file()), None):
        raise DamagedError(missing, "it is missing", RETRAIN)
    return [*files, *folder.glob(COMPOUNDS), *folder.glob(GATE)]
