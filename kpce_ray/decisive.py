"""Selects the settings that affect a trained network, and that therefore go into its fingerprint."""

from dataclasses import replace

from kpce_ray.config import Settings
from kpce_ray.records import SectionValues

_SCHEDULE = "epochs min_steps max_steps batch_size learning_rate weight_decay decay dropout attention_dropout "
# Stored fingerprints hold these keys, so never add one. Any other setting counts only if it differs from its default.
_ALWAYS = {
    "labels": "patterns per_entity",
    "topics": "source typical_concepts min_topics max_topics word_weight max_entities",
    "classifier": _SCHEDULE + "layers width heads max_tokens max_entities token_dropout",
    "extractor": _SCHEDULE + "encoder layers head head_learning_rate start_weight freeze_embeddings training_topics "
    "augment window_tokens max_span_tokens whole_words later_weight threshold",
    "types": "",
    "teacher": "",
    "train": "max_entities validation_share seed device workers engine zero_stage precision",
    "distill": _SCHEDULE + "layers head_learning_rate max_entities gate_recall",
    "pretrain": _SCHEDULE + "encoder layers micro_batch_size head_learning_rate head_steps concept_weight mask_rate "
    "mention_mask_rate validation_share validation_mentions evaluate_steps",
    "finetune": _SCHEDULE + "encoder layers head_learning_rate freeze_embeddings max_tokens evaluations max_train_rows "
    "max_dev_rows max_test_rows zero_shot mentions_only",
}


def decisive(settings: Settings, *sections: str) -> SectionValues:
    """The sections' values for a fingerprint. A setting not in `_ALWAYS` is left out if it is at its default."""
    defaults = Settings().as_dict(*sections)
    return {
        section: {
            key: it for key, it in values.items() if key in _ALWAYS[section].split() or it != defaults[section][key]
        }
        for section, values in settings.as_dict(*sections).items()
    }


def decisive_for_fitting(settings: Settings, section: str) -> SectionValues:
    """Like `decisive`, for pre-training or fine-tuning. It omits the `train` settings that do not affect those."""
    values = decisive(settings, section, "train")
    unused = "max_entities", "validation_share", "device", "languages"
    return values | {"train": {key: value for key, value in values["train"].items() if key not in unused}}


def changed(settings: Settings, section: str) -> SectionValues:
    """Like `decisive`, for a section that stored fingerprints lack. It is left out if all of it is at its defaults."""
    return {name: values for name, values in decisive(settings, section).items() if values}


def with_released_defaults(settings: Settings) -> Settings:
    """The settings with the defaults that releases up to 0.6.0 had, under which those stored their models."""
    labels, extractor = settings.labels, settings.extractor
    return replace(
        settings,
        labels=replace(labels, seed=True, patterns=labels.patterns is not False),
        extractor=replace(
            extractor,
            max_steps=500 if extractor.max_steps == Settings().extractor.max_steps else extractor.max_steps,
            later_weight=0.5 if extractor.later_weight is None else extractor.later_weight,
        ),
    )
