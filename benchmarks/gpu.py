"""Times the GPU path from text to edges. It needs torch, transformers and pyarrow, but no Ray and no download.

Without --model, the weights are random, in the shapes of BERT-base and of the default model.
"""

import argparse
import gzip
import json
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # The package need not be installed.

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import torch
from tokenizers import BertWordPieceTokenizer, processors
from transformers import BertConfig, BertModel

from kpce_ray.inference.batching import entity_batches
from kpce_ray.inference.extractor import Extractor
from kpce_ray.inference.feeders import Feeders
from kpce_ray.inference.torch_runtime import TorchDevice
from kpce_ray.models.card import TOKENIZER, TOPICS, Card, ClassifierShape
from kpce_ray.models.networks import SpanExtractor, TopicClassifier, save_networks
from kpce_ray.records import Entity

ROOT = Path(__file__).resolve().parents[1]
SHAPES = {"default": (6, 384), "bert-base": (12, 768)}
VOCABULARY, BATCH_ENTITIES, END_SHARE = 30_522, 625, 0.015


def abstracts() -> list[str]:
    """The English training abstracts or, without them, the packaged sample's, which are shorter."""
    for file in (folder / "shared/data/concepts/en-train.jsonl.gz" for folder in (ROOT.parent, ROOT)):
        if file.exists():
            return [json.loads(line)["abstract"] for line in gzip.decompress(file.read_bytes()).splitlines()]
    return [
        text for text in pyarrow.csv.read_csv(ROOT / "kpce_ray/samples/entities.csv")["abstract"].to_pylist() if text
    ]


@torch.no_grad()
def random_model(folder: Path, layers: int, width: int) -> Path:
    """Its head ends a span at about as many tokens as a trained one does, so decoding has its usual work."""
    torch.manual_seed(0)
    tokenizer = BertWordPieceTokenizer()
    tokenizer.train_from_iterator(abstracts(), VOCABULARY, show_progress=False)
    tokenizer.post_processor = processors.BertProcessing(
        *((it, tokenizer.token_to_id(it)) for it in ("[SEP]", "[CLS]"))
    )
    card = Card("random", "conditional", 128, 16, True, ["person", "place"], ClassifierShape(VOCABULARY, 1, 64, 4, 64))
    shape = BertConfig(hidden_size=width, num_hidden_layers=layers, intermediate_size=4 * width)
    extractor = SpanExtractor(BertModel(shape), card).eval()
    ids = torch.tensor([tokenizer.encode(" ".join(abstracts()[n::16][:20])).ids[:128] for n in range(16)])
    extractor.head.end.weight *= 50
    extractor.head.end.bias -= extractor(ids, torch.full_like(ids, 2))[1].quantile(1 - END_SHARE)
    extractor.head.start.bias += 4
    extractor.head.barrier.bias += 4
    folder.mkdir()
    save_networks(folder, TopicClassifier(card), extractor)
    tokenizer.save(str(folder / TOKENIZER))
    (folder / TOPICS).write_text(json.dumps({"topics": [{"name": name} for name in card.prompts]}))
    card.save(folder)
    return folder


def work(folder: Path, options: argparse.Namespace, start) -> tuple[float, int]:
    """One worker's seconds and edges, after a pass that loads, compiles and meets the batches' shapes."""
    device = TorchDevice(folder, options.device, options.precision, "inductor" if options.compile else None)
    feeders = Feeders(device, partial(Extractor, folder), options.batch_tokens, options.feeders)
    texts = islice(cycle(abstracts()), options.entities // options.workers)
    batches = list(entity_batches([Entity(str(n), None, text) for n, text in enumerate(texts)], BATCH_ENTITIES))
    list(feeders.extract(batches[: max(len(batches) // 10, 2 * options.feeders, 1)]))
    start.wait(timeout=600)
    started, count = time.monotonic(), 0
    for batch, results in zip(batches, feeders.extract(batches), strict=True):
        pairs = zip(batch, results, strict=True)
        edges = [
            (it.id, result.topic, c.concept, c.start, c.end, c.score) for it, result in pairs for c in result.concepts
        ]
        columns = zip(
            ["entity_id", "topic", "concept", "start", "end", "score"], zip(*edges, strict=True), strict=False
        )
        pq.write_table(pa.table(dict(columns)), pa.BufferOutputStream(), compression="zstd")
        count += len(edges)
    seconds = time.monotonic() - started
    feeders.close()
    return seconds, count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="A model folder.")
    parser.add_argument("--shape", choices=SHAPES, action="append")
    parser.add_argument("--entities", type=int, default=300_000)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--precision", choices=["bf16", "fp16", "fp32"], default="bf16")
    parser.add_argument("--compile", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--batch-tokens", type=int, default=65_536)
    parser.add_argument("--workers", type=int, default=2, help="Processes that share the GPU.")
    parser.add_argument("--feeders", type=int, help="For each worker. By default, they take the other cores.")
    options, context = parser.parse_args(), get_context("spawn")
    if options.device == "cuda" and not torch.cuda.is_available():
        sys.exit("There is no GPU. To try this script, give --device cpu --no-compile --precision fp32 --entities 200.")
    if options.feeders is None:
        options.feeders = max(len(os.sched_getaffinity(0)) // options.workers - 1, 0)
    print(torch.cuda.get_device_name() if options.device == "cuda" else "CPU", vars(options))
    with tempfile.TemporaryDirectory() as scratch, context.Manager() as manager:
        for name in [options.model] if options.model else options.shape or SHAPES:
            folder = options.model or random_model(Path(scratch) / name, *SHAPES[name])
            with ProcessPoolExecutor(options.workers, context) as pool:
                run = partial(work, folder, options)
                seconds, edges = zip(*pool.map(run, [manager.Barrier(options.workers)] * options.workers), strict=True)
            rate = options.entities / max(seconds)
            print(f"{name}: {rate:,.0f} entities a second, with {sum(edges) / options.entities:.1f} edges each")


if __name__ == "__main__":
    main()
