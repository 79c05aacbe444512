"""What the concept head does to the spans' quality and to the speed, and how true a model's topics are."""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from common import edges, entities, judged_scores, machine, strict_scores
from graph_helpers import shard_tables

from kpce_ray import Entity
from kpce_ray.extraction.card import read_card
from kpce_ray.extraction.extractor import Extractor
from kpce_ray.extraction.runtimes import OnnxRuntime
from kpce_ray.nn.batching import entity_batches
from kpce_ray.tables.parquet import parquet_bytes
from kpce_ray.tables.shards import Shard


def seconds(model: Extractor, batch: list[Entity]) -> float:
    """The processor time to extract from some entities, and to build and encode their tables."""
    started, results = time.process_time(), model.extract_many(batch)
    for table in shard_tables(Shard("", batch), results, model.threshold, model.type_threshold, model.classes).values():
        parquet_bytes(table)
    return time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    folder = parser.parse_args().model
    models = {name: Extractor(folder, OnnxRuntime(folder, threads=1)) for name in ("With types", "Without")}
    models["Without"]._types = None
    print(machine(), "\nHeld-out topics:", read_card(folder).training.get("topics"))
    for text in ("Louisa May Alcott was an American novelist.", "Barack Obama is an American politician."):
        print(text, models["With types"].extract(text).topic)
    with TemporaryDirectory() as scratch:
        for name, model in models.items():
            print(name, "on strict:", strict_scores(model, file := Path(scratch) / "edges.jsonl"))
            print(
                name,
                "on judged:",
                judged_scores("en-judged", edges(model, entities("en-judged", "concepts"), file))["EDGES"],
            )
    batches = list(entity_batches(entities("en_wikipedia_unlabelled", "entities")[:640], 64))
    times = [[seconds(model, [*batch]) for model in models.values()] for batch in batches][1:]
    both, spans = map(sum, zip(*times, strict=True))
    print(f"The concept head costs {1 - spans / both:.1%} of the speed")


if __name__ == "__main__":
    main()
