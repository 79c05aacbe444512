"""Says at the start how long a training will take, by timing one layer of each encoder on this machine."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import torch
from transformers import AutoModel

from kpce_ray.config import ExtractorSettings, Settings
from kpce_ray.extraction.card import ENCODER
from kpce_ray.labelling.seed_corpus import seed_rows
from kpce_ray.labelling.sources import LabelSources
from kpce_ray.labelling.stored import Excerpt
from kpce_ray.nn.encoders import Encoder, encoder_config
from kpce_ray.nn.engines import has_fast_bf16, unfuse_attention
from kpce_ray.nn.loop import count_steps
from kpce_ray.records import Entity
from kpce_ray.storage.mirror import local_copy
from kpce_ray.training.job import Training
from kpce_ray.training.plan import base_encoder
from kpce_ray.training.sample import spread
from kpce_ray.training.seed_models import SeedModel
from kpce_ray.training.teacher import SeedTeacher
from kpce_ray.training.types.plan import MIN_ENTITIES

logger = logging.getLogger(__name__)

_TIMED_SHAPE = 8, 64
_FRAME_TOKENS = 14
_BYTES_PER_TOKEN = 4.4
_READING = 0.3  # What it costs to read a token, as a share of what it costs to learn from it.
_FIXED_SECONDS = 30


def announce_training(
    training: Training,
    entities: Sequence[Entity],
    sources: LabelSources,
    teacher: SeedTeacher,
    taught: Sequence[Excerpt],
) -> None:
    settings, texts = training.executor.settings, [entity.abstract or "" for entity in spread(entities)]
    if training.init:
        encoder = Encoder(str(local_copy(training.init) / ENCODER))
    else:
        encoder = base_encoder(settings.extractor, sources.languages).local()
    window, seed = settings.extractor.window_tokens, [row.text for row in seed_rows(sources.seed)]
    own = [it.text for it in taught] or [entity.abstract or "" for entity in entities][
        : len(seed) // 3 if sources.is_seeded else None
    ]
    tokens = _trained_tokens([*own, *seed], settings.extractor)
    typed = sum(bool(entity.concepts) for entity in entities) * settings.types.enabled
    if typed >= MIN_ENTITIES:
        schedule = replace(settings.extractor, **settings.types.as_dict("epochs", "min_steps", "max_steps"))
        rows = count_steps(int(0.8 * typed), schedule) * schedule.batch_size + 2 * _READING * typed
        tokens += rows * _mean_tokens(texts, window)
    seconds, first = _FIXED_SECONDS + tokens * _seconds_per_token(encoder, settings), 0.0
    if sources.teacher and taught:
        cost = _seconds_per_token(base_encoder(teacher.model.extractor, sources.languages).local(), settings)
        seconds += _READING * cost * len(taught) * _mean_tokens(own, math.inf)
        first = 0 if teacher.model.is_cached else seed_model_seconds(teacher.model, settings)
    once = f" Of that, {_minutes(first)} go to the teacher, which this machine trains only once." if first else ""
    logger.info("On this machine's CPUs, training takes about %s.%s", _minutes(seconds + first), once)


def announce_starter(model: SeedModel, settings: Settings) -> None:
    took = _minutes(seed_model_seconds(model, settings))
    logger.warning("Building the starter model, which takes about %s on this machine's CPUs and happens once.", took)


def seed_model_seconds(model: SeedModel, settings: Settings) -> float:
    texts = [row.text for row in seed_rows(model.languages)]
    cost = _seconds_per_token(base_encoder(model.extractor, model.languages).local(), settings)
    return _FIXED_SECONDS + cost * _trained_tokens(texts, model.extractor)


def _trained_tokens(texts: Sequence[str], schedule: ExtractorSettings) -> float:
    return count_steps(len(texts), schedule) * schedule.batch_size * _mean_tokens(texts, schedule.window_tokens)


def _mean_tokens(texts: Sequence[str], most: float) -> float:
    return _FRAME_TOKENS + fmean([min(len(text.encode()) / _BYTES_PER_TOKEN, most) for text in texts] or [0])


def _seconds_per_token(encoder: Encoder, settings: Settings) -> float:
    """The time that learning from one token takes, scaled up from the best of three passes through one layer."""
    layers, precision = encoder_config(encoder).num_hidden_layers, settings.train.precision
    bf16 = precision == "bf16" or (precision == "auto" and has_fast_bf16(torch.device("cpu"), False))
    config = encoder_config(replace(encoder, layers=1), attention_dropout=0)
    config.update({"vocab_size": 2, "pad_token_id": 0})
    with torch.random.fork_rng([]):
        network, times = AutoModel.from_config(config, dtype=torch.float32), []
        if bf16:
            unfuse_attention(network)
        for _ in range(3):
            started = time.perf_counter()
            with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
                hidden = network(input_ids=torch.ones(_TIMED_SHAPE, dtype=torch.int64)).last_hidden_state
            hidden.sum().backward()
            times.append(time.perf_counter() - started)
    return layers * min(times) / math.prod(_TIMED_SHAPE)


def _minutes(seconds: float) -> str:
    minutes = math.ceil(seconds / 60)
    return "a minute" if minutes == 1 else f"{minutes:,} minutes"
