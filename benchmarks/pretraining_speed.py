"""Tokens a second of `kpce pretrain`, beside a plain padded Hugging Face MLM loop on the same model, text and cores."""

import argparse
import random
import time
from itertools import islice
from tempfile import TemporaryDirectory

import torch
from common import cores, machine
from transformers import AutoModelForMaskedLM, AutoTokenizer, DataCollatorForLanguageModeling

import kpce_ray
from kpce_ray.config import Settings, load_settings
from kpce_ray.pretraining.corpus.folder import Corpus, to_segment
from kpce_ray.pretraining.training import STAGE
from kpce_ray.storage.files import locate

WARM_STEPS = 5


def plain_rate(corpus: Corpus, batch_size: int, seconds: float, settings: Settings) -> float:
    """Shuffled texts, tokenised beforehand and padded to each batch's longest. Dropout and the optimiser are ours."""
    name = corpus.manifest.encoder["name"]
    texts = [to_segment(it).ids.tolist() for row in islice(corpus.stream(0), 2000) for it in row.values]
    random.Random(0).shuffle(texts)
    model = AutoModelForMaskedLM.from_pretrained(name, attention_probs_dropout_prob=settings.pretrain.attention_dropout)
    collator = DataCollatorForLanguageModeling(AutoTokenizer.from_pretrained(name))
    optimizer = torch.optim.AdamW(model.train().parameters(), 1e-4, fused=True)
    marks, tokens = [], 0
    while len(marks) < 3 or marks[-1][0] - marks[1][0] < seconds:
        batch = collator([{"input_ids": texts.pop()} for _ in range(batch_size)])
        model(**batch).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        tokens += int(batch["attention_mask"].sum())
        marks.append((time.monotonic(), tokens))
    return (marks[-1][1] - marks[1][1]) / (marks[-1][0] - marks[1][0])


def our_rate(corpus: Corpus, taxonomy: str, settings: Settings) -> float:
    """The whole job on Ray Train and DeepSpeed, timed by its progress once it is under way."""
    marks = []

    def on_progress(stage: str, done: int, total: int | None) -> None:
        if stage == STAGE and done >= WARM_STEPS:
            marks.append((time.monotonic(), done))

    with TemporaryDirectory() as out:
        kpce_ray.pretrain(corpus, taxonomy, out, settings=settings, on_progress=on_progress)
    step_tokens = settings.pretrain.batch_size * corpus.counts["tokens"] / corpus.counts["rows"]
    return (marks[-1][1] - marks[0][1]) * step_tokens / (marks[-1][0] - marks[0][0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--taxonomy", required=True)
    arguments = parser.parse_args()
    corpus = Corpus.open(locate(arguments.corpus))
    # Holding nothing out makes every token of a row count.
    changes = ["pretrain.max_steps=45", "pretrain.head_steps=1", "pretrain.validation_share=0", "train.precision=fp32"]
    settings = load_settings(None, [*changes, "train.engine=deepspeed"])
    torch.set_num_threads(cores())
    plain = {size: plain_rate(corpus, size, 20, settings) for size in (16, 32, 80)}
    ours = our_rate(corpus, arguments.taxonomy, settings)
    print(f"\nTokens a second in fp32, without padding, on {machine()}")
    for size, rate in plain.items():
        print(f"Plain loop, {size} texts a batch  {rate:6,.0f}")
    print(f"kpce pretrain                 {ours:6,.0f}, or {ours / max(plain.values()):.2f} times the best of those")


if __name__ == "__main__":
    main()
