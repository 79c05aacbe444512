"""Linking accuracy: whether a concept that Wikidata holds for an entity is linked to that very class.

The entities' own concepts are hidden from the linker. A second pass hides only those that have homonyms, and so
measures what the entity's other classes add. A model with types must not have trained on the entities that are scored:
give the others in --held-out, or let --folds train a model for each part of the graph on the other parts.
"""

import argparse
import json
import random
import subprocess
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import smart_open
from common import KPCE, SHARED, dataset, rows, write_rows

from kpce_ray.config import InputSettings
from kpce_ray.graph.linking.linker import names
from kpce_ray.languages.nouns import name_key
from kpce_ray.tables.classes import read_classes

GRAPH = "en_wikipedia_wikidata", "entities"
Rows = list[dict[str, Any]]


def kpce(*arguments: object) -> None:
    subprocess.run([*KPCE, *map(str, arguments)], check=True)


def linked(table: Rows, model: Path, graph: Path, out: Path, shown: set[str]) -> dict[str, Rows]:
    """The linked edges of some entities in each pass. `shown` are the concepts that the second pass leaves in."""

    def with_known(row: dict[str, Any], kept: set[str]) -> dict[str, Any]:
        pairs = [pair for pair in zip(row["concepts"], row["concept_ids"], strict=True) if pair[0] in kept]
        return row | {"concepts": [label for label, _ in pairs], "concept_ids": [key for _, key in pairs]}

    for name, kept, options in [("bare", set(), []), ("known", shown, ["--previous", out / "bare"])]:
        entities = write_rows(out / f"{name}.jsonl", [with_known(row, kept) for row in table])
        kpce("complete", entities, "--model", model, "--out", out / name, *options)
        kpce("link", out / name, "--classes", graph)
    kpce("link", out / "bare/edges", "--classes", graph, "--out", out / "spans")
    passes = {"no types": "spans", "as output": "bare", "other classes known": "known"}
    return {name: pq.read_table(out / folder / "links/edges").to_pylist() for name, folder in passes.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--model", type=Path)
    source.add_argument("--folds", type=int)
    parser.add_argument("--held-out", type=Path, help="JSON lines with the `id` of each entity to score.")
    parser.add_argument("--out", type=Path, required=True)
    arguments, table = parser.parse_args(), rows(*GRAPH)
    graph = arguments.out / "graph"
    kpce("import", dataset(*GRAPH), SHARED / "data/wikidata", "--out", graph)
    named, gold = defaultdict(list), defaultdict(set)
    for found in read_classes(graph, InputSettings()):
        for key, _ in names(found):
            named[key].append((found.instances, found.id))
    for row in table:
        for label, class_id in zip(row["concepts"], row["concept_ids"], strict=True):
            gold[row["id"], name_key(label)].add(class_id)
    plain = {label for row in table for label in row["concepts"] if len(named[name_key(label)]) < 2}
    if arguments.held_out:
        with smart_open.open(arguments.held_out, encoding="utf-8") as lines:
            wanted = {json.loads(line)["id"] for line in lines}
        table = [row for row in table if row["id"] in wanted]

    folds, edges = arguments.folds or 1, defaultdict(list)
    for fold in range(folds):
        (out := arguments.out / f"fold-{fold}").mkdir(exist_ok=True)
        if not arguments.model:
            others = write_rows(out / "train.jsonl", [row for n, row in enumerate(table) if n % folds != fold])
            kpce("train", others, "--classes", graph, "--out", out / "model")
        for name, found in linked(table[fold::folds], arguments.model or out / "model", graph, out, plain).items():
            edges[name] += found

    counts, missed = defaultdict(Counter), []
    for name, edge in ((key, it) for key, found in edges.items() for it in found):
        if right := gold.get((edge["entity_id"], key := name_key(edge["concept"]))):
            outcome = "unlinked" if not edge["class_id"] else "right" if edge["class_id"] in right else "wrong"
            commonest = max(named[key], default=(0, None))[1] in right
            for group in ["all"] * (name == "as output") + ["homonyms"] * (len(named[key]) > 1):
                counts[group, name].update({"edges": 1, outcome: 1, "right by instances alone": commonest})
            missed += [edge | {"right": right}] * (name == "as output" and outcome != "right")
    for (group, name), count in counts.items():
        print(f"{group}, {name}: {count['right'] / count['edges']:.1%}", dict(count))
    print("Missed:")
    for it in missed:
        print("  {entity_name}: {concept} is {class_id}, not {right}".format_map(it))
    print("Other linked edges, to be read:")
    others = [
        it for it in edges["as output"] if it["class_id"] and (it["entity_id"], name_key(it["concept"])) not in gold
    ]
    described = {found.id: found.description for found in read_classes(graph, InputSettings())}
    for it in random.Random(0).sample(others, min(len(others), 100)):
        print("  {entity_name}: {concept}, by {match}: {class_label},".format_map(it), described[it["class_id"]])


if __name__ == "__main__":
    main()
