"""Linking accuracy: whether a concept that Wikidata holds for an entity is linked to that very class.

The entities' own concepts are hidden from the linker.
"""

import argparse
import random
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pyarrow.parquet as pq
from common import KPCE, SHARED, dataset, rows, write_rows

from kpce_ray.config import InputSettings
from kpce_ray.graph.linking.linker import names
from kpce_ray.languages.nouns import name_key
from kpce_ray.tables.classes import read_classes

GRAPH = "en_wikipedia_wikidata", "entities"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--out", type=Path, required=True)
    arguments, table = parser.parse_args(), rows(*GRAPH)
    graph, out = arguments.out / "graph", arguments.out / "out"
    subprocess.run([*KPCE, "import", dataset(*GRAPH), SHARED / "data/wikidata", "--out", graph], check=True)
    bare = write_rows(arguments.out / "bare.jsonl", [row | {"concepts": []} for row in table])
    subprocess.run([*KPCE, "complete", bare, "--model", arguments.model, "--out", out], check=True)
    subprocess.run([*KPCE, "link", out, "--classes", graph], check=True)

    named = defaultdict(list)
    for found in read_classes(graph, InputSettings()):
        for key, _ in names(found):
            named[key].append((found.instances, found.id))
    gold, edges, counts = defaultdict(set), pq.read_table(out / "links/edges").to_pylist(), defaultdict(Counter)
    for row in table:
        for label, class_id in zip(row["concepts"], row["concept_ids"], strict=True):
            gold[row["id"], name_key(label)].add(class_id)
    for edge in edges:
        if right := gold.get((edge["entity_id"], key := name_key(edge["concept"]))):
            for group in ["all", "homonyms"][: 1 + (len(named[key]) > 1)]:
                outcome = "unlinked" if not edge["class_id"] else "right" if edge["class_id"] in right else "wrong"
                commonest = max(named[key], default=(0, None))[1] in right
                counts[group].update({"edges": 1, outcome: 1, "right by instances alone": commonest})
    for group, count in counts.items():
        print(group, dict(count))
    print("Other linked edges, to be read:")
    others = [it for it in edges if it["class_id"] and (it["entity_id"], name_key(it["concept"])) not in gold]
    described = {found.id: found.description for found in read_classes(graph, InputSettings())}
    for it in random.Random(0).sample(others, 100):
        print("  {entity_name}: {concept}, by {match}: {class_label},".format_map(it), described[it["class_id"]])


if __name__ == "__main__":
    main()
