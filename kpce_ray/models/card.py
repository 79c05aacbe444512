"""`model.json`: what a model folder holds and how to run it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from kpce_ray.errors import KpceError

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


@dataclass(frozen=True)
class Card:
    """`prompts` are the topics' names at training time, so renaming a topic cannot change a result."""

    encoder: str
    head: Literal["conditional", "softmax"]
    window_tokens: int
    max_span_tokens: int
    whole_words: bool
    prompts: list[str]
    classifier: ClassifierShape
    later_weight: float = 1.0
    threshold: float = 0.5
    training: dict[str, Any] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION

    def save(self, folder: Path) -> None:
        (folder / CARD).write_text(json.dumps(asdict(self), ensure_ascii=False, indent=2), encoding="utf-8")


def read_card(folder: Path) -> Card:
    if not (folder / CARD).is_file():
        raise KpceError(f"{folder} is not a model folder: it has no {CARD}. `kpce train` makes one.")
    try:
        fields = json.loads((folder / CARD).read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise KpceError(f"{folder} has model format {fields['format_version']}. Upgrade kpce-ray to open it.")
        return Card(**{**fields, "classifier": ClassifierShape(**fields["classifier"])})
    except (ValueError, KeyError, TypeError) as error:
        raise KpceError(f"{folder / CARD} is damaged: {error!r}") from None


def read_topic_names(folder: Path, card: Card) -> list[str]:
    """The topics' names as the user may have edited them."""
    try:
        names = [str(topic["name"]) for topic in json.loads((folder / TOPICS).read_bytes())["topics"]]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise KpceError(f"Cannot read the topics' names from {folder / TOPICS}: {error!r}") from None
    if len(names) != len(card.prompts):
        raise KpceError(
            f"{folder / TOPICS} lists {len(names)} topics, and the model has {len(card.prompts)}. "
            "Only names can change in place; to regroup topics, train with --set topics.source=FILE."
        )
    return names


def read_compounds(folder: Path) -> set[str]:
    """The pairs of words within which no concept starts. A model need not have any."""
    try:
        return set(json.loads((folder / COMPOUNDS).read_bytes())) if (folder / COMPOUNDS).is_file() else set()
    except (ValueError, TypeError) as error:
        raise KpceError(f"{folder / COMPOUNDS} is damaged: {error!r}") from None


def model_files(folder: Path) -> list[Path]:
    """The files that make up a model, all of which must be there."""
    read_card(folder)
    names = CARD, TOPICS, TOKENIZER, CLASSIFIER_WEIGHTS, POINTER_WEIGHTS, CLASSIFIER_GRAPH, EXTRACTOR_GRAPH
    files = [
        *(folder / name for name in names),
        folder / ENCODER / "config.json",
        folder / ENCODER / "model.safetensors",
    ]
    if missing := next((file for file in files if not file.is_file()), None):
        raise KpceError(f"The model folder is incomplete: {missing} is missing.")
    return [*files, *folder.glob(COMPOUNDS), *folder.glob(GATE)]
