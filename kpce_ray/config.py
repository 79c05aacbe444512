"""The settings. A YAML file overrides their defaults, and `key=value` overrides take precedence over both."""

import difflib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from kpce_ray.errors import KpceError
from kpce_ray.records import DEFAULT_FLOOR, DEFAULT_MAX_CHARS
from kpce_ray.storage.files import locate


class Limits:
    """A setting's bounds, as pydantic constraints. This spares importing pydantic until settings are checked."""

    def __init__(self, **bounds: float | str) -> None:
        self._bounds = bounds

    def __get_pydantic_core_schema__(self, source: type, handler: Callable[[type], dict[str, Any]]) -> dict[str, Any]:
        return handler(source) | self._bounds


Count = Annotated[int, Limits(ge=1)]
Share = Annotated[float, Limits(ge=0, le=1)]
KeptShare = Annotated[float, Limits(gt=0, le=1)]
Rate = Annotated[float, Limits(gt=0, lt=1)]
Dropout = Annotated[float, Limits(ge=0, lt=1)]
Threshold = Annotated[float, Limits(gt=0, le=2)]
Text = Annotated[str, Limits(min_length=1)]
Device = Literal["auto", "cpu", "gpu"]


@dataclass(frozen=True, kw_only=True)
class Section:
    __pydantic_config__: ClassVar = {"extra": "forbid", "coerce_numbers_to_str": True, "allow_inf_nan": False}

    def as_dict(self, *names: str) -> dict[str, Any]:
        """The named settings or sections as a dict. With no names, it holds all of them."""
        return {name: value for name, value in asdict(self).items() if name in names or not names}


@dataclass(frozen=True, kw_only=True)
class Columns(Section):
    id: Text = "id"
    name: Text = "name"
    abstract: Text = "abstract"
    concepts: Text = "concepts"
    language: Text = "language"


@dataclass(frozen=True, kw_only=True)
class InputSettings(Section):
    columns: Columns = Columns()
    format: Literal["auto", "parquet", "jsonl", "csv", "tsv", "xlsx"] = "auto"
    encoding: Text = "utf-8-sig"
    language: Text | None = None
    concept_separator: Text = "|"
    check_separator: bool = True
    similar_columns: bool = True
    max_reject_rate: Share = 0.05
    shard_rows: Count = 500

    def __post_init__(self) -> None:
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise ValueError("input.encoding is not a text encoding that Python knows") from None


@dataclass(frozen=True, kw_only=True)
class LabelSettings(Section):
    """Where labels come from. With no value for `patterns`, they label only what the seed corpus cannot teach."""

    seed: bool = True
    patterns: bool | None = None
    per_entity: Literal["all", "one"] = "all"


@dataclass(frozen=True, kw_only=True)
class TopicSettings(Section):
    source: Text = "graph"
    typical_concepts: Annotated[int, Limits(ge=1, le=2000)] = 100
    min_topics: Annotated[int, Limits(ge=2)] = 8
    max_topics: Annotated[int, Limits(ge=2)] = 30
    word_weight: Share = 0.7
    max_entities: Count = 100_000

    def __post_init__(self) -> None:
        if self.min_topics > self.max_topics:
            raise ValueError("topics.min_topics is above topics.max_topics")


@dataclass(frozen=True, kw_only=True)
class Schedule(Section):
    """How one network is optimised. `batch_size` is per worker."""

    epochs: Count = 2
    min_steps: Annotated[int, Limits(ge=0)] = 150
    max_steps: Count | None = 500
    batch_size: Count = 16
    learning_rate: Rate = 2e-4
    weight_decay: Share = 0.01
    decay: Literal["linear", "none"] = "linear"
    dropout: Dropout = 0.1
    attention_dropout: Dropout = 0.0  # Any other value rules out fused attention on CPUs.


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings(Schedule):
    epochs: Count = 5
    max_steps: Count | None = 1000
    batch_size: Count = 32
    learning_rate: Rate = 2e-3
    layers: Count = 1
    width: Count = 64
    heads: Count = 4
    max_tokens: Annotated[int, Limits(ge=8, le=512)] = 64
    max_entities: Count = 40_000
    token_dropout: Dropout = 0.2

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError("classifier.width must be a multiple of classifier.heads")


@dataclass(frozen=True, kw_only=True)
class ExtractorSettings(Schedule):
    max_steps: Count | None = 900
    encoder: Text = "auto"
    layers: Count | None = None
    head: Literal["conditional", "softmax"] = "conditional"
    head_learning_rate: Rate = 2e-3
    start_weight: Rate = 0.5
    freeze_embeddings: bool = True
    frozen_share: Dropout | None = None
    inner_share: KeptShare | None = None
    training_topics: Literal["held_out", "graph"] = "held_out"
    augment: bool = True
    window_tokens: Count = 128
    max_span_tokens: Count = 16
    whole_words: bool = True
    later_weight: Share | None = None
    gate_recall: Share = 0.65
    threshold: Threshold | None = None

    def __post_init__(self) -> None:
        if self.window_tokens < 3 * self.max_span_tokens:
            raise ValueError("extractor.window_tokens must be at least 3 times extractor.max_span_tokens")


@dataclass(frozen=True, kw_only=True)
class TeacherSettings(Schedule):
    """The network that labels abstracts. With no value for `enabled`, a table of `min_entities` or more gets it."""

    enabled: bool | None = None
    min_entities: Count = 1000
    max_entities: Count = 4000
    encoder: Text = "auto"
    layers: Count | None = None
    max_steps: Count | None = None
    batch_size: Count = 8
    learning_rate: Rate | None = None  # type: ignore[assignment]
    frozen_share: Dropout = 0.32


@dataclass(frozen=True, kw_only=True)
class LlmSettings(Section):
    """How `kpce label` asks a language model."""

    parallel: Annotated[int, Limits(ge=1, le=256)] = 4
    max_tokens: Count = 2048
    timeout_seconds: Annotated[float, Limits(gt=0, le=86_400)] = 120
    retries: Annotated[int, Limits(ge=0)] = 6


@dataclass(frozen=True, kw_only=True)
class TypeSettings(Section):
    """The concept head. Its steps are added to the extractor's. With no `precision`, a model keeps its own."""

    enabled: bool = True
    precision: Rate | None = None
    epochs: Count = 4
    min_steps: Annotated[int, Limits(ge=0)] = 100
    max_steps: Count | None = 900
    max_classes: Count = 50_000


@dataclass(frozen=True, kw_only=True)
class TrainSettings(Section):
    max_entities: Count = 10_000
    languages: Text | None = None
    validation_share: Annotated[float, Limits(gt=0, le=0.5)] = 0.1
    seed: Annotated[int, Limits(ge=0, lt=2**31)] = 0
    device: Device = "auto"
    workers: Count = 1
    engine: Literal["torch", "deepspeed"] = "torch"
    zero_stage: Annotated[int, Limits(ge=0, le=3)] = 2
    precision: Literal["auto", "fp32", "bf16"] = "auto"


@dataclass(frozen=True, kw_only=True)
class CompleteSettings(Section):
    threshold: Threshold | None = None
    type_threshold: Threshold | None = None
    candidate_floor: Rate = DEFAULT_FLOOR
    max_chars: Count = DEFAULT_MAX_CHARS
    max_topics: Count = 1
    read_all: bool = False
    device: Device = "auto"
    workers: Count | None = None
    workers_per_gpu: Annotated[int, Limits(ge=1, le=16)] = 1
    batch_tokens: Count = 32_768
    gpu_precision: Literal["fp16", "bf16", "fp32"] = "fp16"
    max_removed: Share = 0.05
    compile: bool = False
    feeders: Annotated[int, Limits(ge=0, le=64)] | None = None
    via: Literal["actors", "serve"] = "actors"


@dataclass(frozen=True, kw_only=True)
class DistillSettings(Schedule):
    layers: Count | None = None
    max_steps: Count | None = 1500
    min_steps: Annotated[int, Limits(ge=0)] = 200
    batch_size: Count = 32
    learning_rate: Rate = 3e-4
    head_learning_rate: Rate = 1e-3
    max_entities: Count = 30_000
    inner_share: KeptShare | None = None
    gate_recall: Share | None = None


@dataclass(frozen=True, kw_only=True)
class ExportSettings(Section):
    base: Annotated[str, Limits(pattern=r"^[A-Za-z][A-Za-z0-9+.-]*:[A-Za-z0-9._~:/#@!$&'()*+,;=-]*$")] = "urn:kpce:"
    wikidata_ids: bool = True


@dataclass(frozen=True, kw_only=True)
class EvaluateSettings(Section):
    max_entities: Count = 2000
    transfer_examples: Count = 300


@dataclass(frozen=True, kw_only=True)
class CorpusSettings(Section):
    max_tokens: Annotated[int, Limits(ge=16, le=8192)] = 256
    link_repeats: bool = True
    min_score: float = 0.3
    wiki: Text | None = None


@dataclass(frozen=True, kw_only=True)
class TaxonomySettings(Section):
    relations: Text = "P31|P279|P106|P7937|P136|isA"
    language: Text | None = None
    min_mentions: Count | None = None
    min_searched_mentions: Count | None = None
    min_qrank: Count = 1_000_000
    single_word: bool = True


@dataclass(frozen=True, kw_only=True)
class PretrainSettings(Schedule):
    """Unlike in other schedules, `batch_size` here is the number of rows in one step, summed over all workers."""

    encoder: Text = "auto"
    layers: Count | None = None
    epochs: Count = 3
    min_steps: Annotated[int, Limits(ge=0)] = 100
    max_steps: Count | None = 1000
    batch_size: Count = 8
    micro_batch_size: Count = 8
    learning_rate: Rate = 1e-4
    head_learning_rate: Rate = 2e-3
    head_steps: Count = 100
    concept_weight: Annotated[float, Limits(ge=0)] = 1.0
    mask_rate: Rate = 0.15
    mention_mask_rate: Share = 0.15
    validation_share: Annotated[float, Limits(ge=0, le=0.5)] = 0.05
    validation_mentions: Count = 2000
    evaluate_steps: Count = 500


@dataclass(frozen=True, kw_only=True)
class FinetuneSettings(Schedule):
    encoder: Text = "auto"
    layers: Count | None = None
    epochs: Count = 3
    max_steps: Count | None = 2000
    learning_rate: Rate | None = None  # type: ignore[assignment]
    head_learning_rate: Rate = 1e-3
    freeze_embeddings: bool = True
    max_tokens: Annotated[int, Limits(ge=48)] = 128
    evaluations: Count = 3
    max_train_rows: Count | None = None
    max_dev_rows: Count = 2000
    max_test_rows: Count | None = None
    zero_shot: bool = False
    mentions_only: bool = False


@dataclass(frozen=True, kw_only=True)
class ExecutionSettings(Section):
    executor: Literal["auto", "ray", "process"] = "auto"


@dataclass(frozen=True, kw_only=True)
class GpuSettings(Section):
    rehearse: bool = False


@dataclass(frozen=True, kw_only=True)
class RecoverySettings(Section):
    save_seconds: Annotated[float, Limits(ge=0)] = 30
    retries: Annotated[int, Limits(ge=0)] = 10


@dataclass(frozen=True, kw_only=True)
class DeploymentSettings(Section):
    """How Ray Serve runs one network. A setting that is None is chosen to suit the hardware."""

    min_replicas: Count | None = None
    max_replicas: Count | None = None
    target_requests: Annotated[float, Limits(gt=0)] = 2
    batch_entities: Count | None = None
    batch_wait_ms: Annotated[float, Limits(ge=0, le=1000)] = 0

    def __post_init__(self) -> None:
        if self.max_replicas and (self.min_replicas or 0) > self.max_replicas:
            raise ValueError("min_replicas is above max_replicas")


@dataclass(frozen=True, kw_only=True)
class ServeSettings(Section):
    classifier: DeploymentSettings = DeploymentSettings()
    extractor: DeploymentSettings = DeploymentSettings()
    max_body_bytes: Count = 8 * 2**20
    max_entities: Count = 1000
    max_requests: Count = 128


@dataclass(frozen=True, kw_only=True)
class Settings(Section):
    input: InputSettings = InputSettings()
    labels: LabelSettings = LabelSettings()
    teacher: TeacherSettings = TeacherSettings()
    llm: LlmSettings = LlmSettings()
    topics: TopicSettings = TopicSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    extractor: ExtractorSettings = ExtractorSettings()
    types: TypeSettings = TypeSettings()
    train: TrainSettings = TrainSettings()
    complete: CompleteSettings = CompleteSettings()
    distill: DistillSettings = DistillSettings()
    export: ExportSettings = ExportSettings()
    evaluate: EvaluateSettings = EvaluateSettings()
    corpus: CorpusSettings = CorpusSettings()
    taxonomy: TaxonomySettings = TaxonomySettings()
    pretrain: PretrainSettings = PretrainSettings()
    finetune: FinetuneSettings = FinetuneSettings()
    execution: ExecutionSettings = ExecutionSettings()
    gpu: GpuSettings = GpuSettings()
    recovery: RecoverySettings = RecoverySettings()
    serve: ServeSettings = ServeSettings()


def load_settings(
    file: str | Path | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    defaults: dict[str, Any] | None = None,
) -> Settings:
    """Read and check the settings. `defaults` are one command's own defaults. An error names the key at fault.

    `overrides` are either `key=value` texts, or values under dotted keys or in nested sections.
    """
    values = (defaults or {}) | (dict(flatten(_read_file(file))) if file else {})
    if isinstance(overrides, Mapping):
        return check_settings(values | dict(flatten(dict(overrides))))
    for override in overrides:
        key, equals, value = override.partition("=")
        if not equals:
            raise KpceError(f"--set takes key=value, not {override!r}.")
        values[key.strip()] = None if value == "null" else value
    return check_settings(values)


def check_settings(values: dict[str, Any]) -> Settings:
    """Build the settings from values under dotted keys. An unknown key or an invalid value is an error."""
    if not values:
        return Settings()
    from pydantic import TypeAdapter, ValidationError

    known = dict(flatten(Settings().as_dict()))
    tree: dict[str, Any] = {}
    for key, setting in values.items():
        if key in known:
            *sections, leaf = key.split(".")
            node = tree
            for section in sections:
                node = node.setdefault(section, {})
            node[leaf] = str(setting) if isinstance(setting, Path) else setting
        elif setting is not None or not any(name.startswith(f"{key}.") for name in known):
            close = difflib.get_close_matches(key, known, n=1)
            raise KpceError(f"Unknown setting {key}." + (f" Did you mean {close[0]}?" if close else ""))
    try:
        return TypeAdapter(Settings).validate_python(tree)
    except ValidationError as error:
        faults = (
            f"Invalid setting {'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}."
            for fault in error.errors()
        )
        raise KpceError("\n".join(faults)) from None


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield nested settings under their dotted keys."""
    for key, value in tree.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", None if value == {} else value


def _read_file(file: str | Path) -> dict[str, Any]:
    import yaml

    try:
        tree = yaml.safe_load(locate(file).read_bytes()) or {}
    except (OSError, yaml.YAMLError) as error:
        raise KpceError(f"Cannot read the settings in {file}: {error}") from None
    if not isinstance(tree, dict):
        raise KpceError(f"{file} must hold sections of settings, such as 'train:'.")
    return tree
